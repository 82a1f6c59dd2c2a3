// SPDX-License-Identifier: BSD-2-Clause
/* Follows a wait from waker to waker, to find where the thread that it waited for spent that time.
 */
#pragma once

#include "base/map.h"
#include "capture/spans/intervals.h"
#include "model/record.h"

struct span_thread;

/* What a thread's earlier waits tell of its next. */
struct waiter_state {
	uint64_t answered_ns; /* the end of its last wait that had a holder */
	/* Of its last wait for a request: the thread at which it ended, and that one's parent. */
	uint32_t server, server_parent;
	uint32_t request_stack; /* its own, in that wait */
};

struct thread_spans {
	ARRAY(struct thread_span) spans;
};

/*
 * Appends spans for this part of one of the thread's intervals. `may_be_retried`: it is a try of a
 * wait that is not over.
 */
void holders_describe(const struct map *threads, struct span_thread *thread,
		      const struct interval *interval, uint64_t start_ns, uint64_t end_ns,
		      bool may_be_retried, struct thread_spans *list);
