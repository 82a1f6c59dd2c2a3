// SPDX-License-Identifier: BSD-2-Clause
/*
 * A thread that the scheduler's programs profile. Any part may read who it is and its history. The
 * rest is one struct for each part, which only that part looks inside.
 */
#pragma once

#include "capture/spans/changes.h"
#include "capture/spans/settle.h"
#include "capture/spans/suppliers.h"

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
	uint32_t parent; /* the thread that made it, if that was seen */
	struct span_process *process;
	uint64_t born_ns, ended_ns;
	uint64_t launched_ns;	     /* the last time */
	uint64_t parent_launched_ns; /* as it was at the birth */
	bool calls_cuda;	     /* only such threads have records */
	bool is_profiled;	     /* the scheduler's programs have told of it */
	struct intervals history;

	struct stretch stretch;
	struct change_state changes;
	struct waiter_state as_waiter;
	struct supplier supplier;
	struct settled settled;
	/* The last that the probes sent, which spans.c looks up for the events that name them. */
	struct known_stack_serial {
		uint32_t serial, frame;
	} call_stack, scheduler_stack;
};

/* Tids are those of our namespace, so one table serves all processes. NULL if there is none. */
static inline struct span_thread *span_thread_find(const struct map *threads, uint32_t tid)
{
	return map_find(threads, &tid);
}

/* See intervals_first_try. */
static inline size_t span_thread_first_try(const struct span_thread *thread, uint64_t now_ns)
{
	uint64_t since_ns = running_since_ns(&thread->stretch);

	return intervals_first_try(&thread->history, since_ns ? time_since(now_ns, since_ns) : 0,
				   thread->launched_ns);
}
