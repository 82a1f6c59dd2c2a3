// SPDX-License-Identifier: BSD-2-Clause
/*
 * A supplier is a thread that works for a launching thread's loop, through a queue: a loader's
 * worker, a producer, a writer. The loop may never wait for it, and yet be unable to go faster than
 * it works. So its work goes into SUPPLY records: see docs/internals/idle-capture.md.
 */
#pragma once

#include "base/map.h"
#include "capture/join/join.h"
#include "capture/spans/intervals.h"

struct span_thread;

struct supplier {
	uint32_t consumer; /* the launching thread that it works for; 0 if it has no record */
	bool is_needed;
	uint64_t recorded_ns, woken_ns; /* of its last record, and the last with SUPPLY_WOKEN */
	/* Its work since that record, as far as it is counted. */
	uint64_t counted_ns, work_ns, longest_ns;
	uint32_t stack;
	uint32_t judged_stack; /* of a child process: the last that was not a loader's */
	struct awaited {
		uint32_t waiter, stack;
		uint64_t start_ns;
		bool at_pipe;
	} awaited; /* a wait for it that is yet to be judged */
};

/* Comes before the wake is put into the thread's history. */
void suppliers_take_wake(const struct map *threads, const struct definer *definer,
			 struct span_thread *thread, const struct probe_scheduler *wake);
/* The waiter spent a part of its wait on that interval of the holder's. */
void suppliers_note_awaited(struct span_thread *holder, const struct interval *interval,
			    const struct span_thread *waiter, const struct interval *wait);
/* Comes before any of its intervals are forgotten. */
void suppliers_flush(const struct map *threads, const struct definer *definer,
		     struct span_thread *thread, uint64_t now_ns);
