// SPDX-License-Identifier: BSD-2-Clause
/* Decides how much of a thread's history is final, and gives that to the join as spans. */
#pragma once

#include "capture/spans/holders.h"

/* No history is final before it is this old, and longer intervals are cut after about as long. */
#define SETTLE_DELAY_NS (100 * NS_PER_MS)

struct settling {
	const struct map *threads;
	uint64_t now_ns;
	uint64_t patience_ns; /* how long a wait may hold up all records, for its waker's sake */
	struct thread_spans scratch;
};

/* How much of one thread's history the join has. */
struct settled {
	uint64_t until_ns;
	uint64_t short_spans_spent_ns; /* see coalesce_spans */
};

/* Nothing before a thread's first CUDA call is told. */
static inline void settle_begin(struct settled *settled, uint64_t first_call_ns)
{
	settled->until_ns = first_call_ns;
}

/* The time before which its next span cannot begin; TIME_NEVER if it has nothing to settle. */
uint64_t settle_pending_from_ns(const struct span_thread *thread);
/* Both are for threads that call CUDA. */
void settle_old(struct settling *settling, struct span_thread *thread);
void settle_until(struct settling *settling, struct span_thread *thread, uint64_t until_ns);
