// SPDX-License-Identifier: BSD-2-Clause
/* What each watched thread has done lately, as a row of intervals that do not overlap. */
#pragma once

#include "base/clock.h"
#include "base/fifo.h"
#include "base/map.h"
#include "capture/join/join.h"
#include "scheduler_events.h"

/* Beside those of enum block_reason. */
#define REASON_RUNNING BLOCK_REASONS
#define REASON_THROTTLED (BLOCK_REASONS + 1)

struct interval {
	uint64_t start_ns;
	uint64_t end_ns; /* TIME_NEVER while the thread is in it */
	uint32_t stack;
	uint32_t waker; /* a tid, or 0 */
	uint8_t reason;
	uint8_t flags; /* enum scheduler_flag */
	uint8_t files;
};

struct sample {
	uint64_t time_ns;
	uint32_t stack;
	uint8_t flags;
};

/* The time since a thread's last interval, while it runs: see running.h. */
struct stretch {
	uint64_t start_ns; /* 0 unless it is running */
	uint32_t start_stack;
	uint32_t origin; /* the stack of its last call or block */
	ARRAY(struct sample) samples;
	struct sample interrupted;
	uint64_t call_ns; /* its last CUDA call */
	uint32_t call_stack;
	bool in_call;
	bool after_wait; /* and it has queued no work since */
};

/* See suppliers.h. */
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

struct span_process {
	struct spans *spans;
	struct join_process *joined; /* NULL once it has ended */
	uint32_t references;
	uint32_t pid;
	uint32_t gate;
	bool calls_cuda;
	uint64_t launched_ns;
	uint64_t born_ns;	  /* 0 if that was before the trace */
	uint64_t first_waited_ns; /* the end of the first wait that it was the holder of */
};

struct span_thread {
	uint32_t tid;
	struct span_process *process;
	FIFO(struct interval) history;
	struct stretch stretch;
	uint32_t parent; /* the thread that made it, if that was seen */
	uint64_t born_ns, ended_ns;
	uint64_t parent_launched_ns; /* as it was at the birth */
	uint64_t python_state;
	struct supplier supplier;

	/* What its events have said so far: changes.c. */
	struct known_stack_serial {
		uint32_t serial, frame;
	} call_stack, scheduler_stack;
	uint32_t last_stacks[BLOCK_REASONS];
	uint32_t last_gil_holder;
	uint64_t throttled_ns;
	struct probe_scheduler early_wake; /* one that overtook the thread's leaving its CPU */
	bool watched;			   /* by the scheduler's programs */

	/* Only threads that call CUDA have records: settle.c. */
	uint64_t settled_ns; /* 0 for any other */
	uint64_t launched_ns;
	uint64_t short_spans_spent_ns;
	uint64_t answered_ns; /* the end of its last wait that had a holder */
	/* The thread at which its last wait for a request ended, that one's parent, and its own
	 * stack. */
	uint32_t server, server_parent, server_waited_stack;
};

/* Tids are those of our namespace, so one table serves all processes. NULL if there is none. */
static inline struct span_thread *span_thread_find(const struct map *threads, uint32_t tid)
{
	return map_find(threads, &tid);
}

/* NULL if it has none. */
static inline struct interval *intervals_last(const struct span_thread *thread)
{
	return fifo_length(&thread->history) ? array_last(&thread->history) : NULL;
}

/* The one in which it is off its CPU now, or NULL. */
static inline struct interval *intervals_open(const struct span_thread *thread)
{
	struct interval *last = intervals_last(thread);

	return last && last->end_ns == TIME_NEVER ? last : NULL;
}

/* The index of the first that ends after this time. */
static inline size_t intervals_from(const struct span_thread *thread, uint64_t time_ns)
{
	return bisect(index, 0, fifo_length(&thread->history),
		      fifo_at(&thread->history, index)->end_ns <= time_ns);
}

/* Whether another thread or process can end it. */
static inline bool interval_awaits_others(const struct interval *interval)
{
	return interval->reason == BLOCK_GIL || interval->reason == BLOCK_FUTEX ||
	       interval->reason == BLOCK_PROCESS || interval->reason == BLOCK_READ ||
	       interval->reason == BLOCK_WRITE;
}

/* None may be open. It is clipped to begin after the last, and joins that if they are alike. */
void intervals_add(struct span_thread *thread, struct interval interval);

/*
 * A wait with a timeout may be tried again and again. This is the index of the first try of the
 * thread's last wait, unless it has moved on since; then it is the length of its history.
 */
size_t intervals_first_try(const struct span_thread *thread, uint64_t now_ns);

void intervals_forget_before(struct span_thread *thread, uint64_t time_ns);
/* None may be open. */
void intervals_forget_after(struct span_thread *thread, uint64_t time_ns);
