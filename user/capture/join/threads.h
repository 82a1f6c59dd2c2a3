// SPDX-License-Identifier: BSD-2-Clause
/*
 * One process's threads. The probes know a thread by its id in our pid namespace, and the agent by
 * the one that it has for itself. A thread that has ended is kept until its last call has left.
 */
#pragma once

#include "agent_channel.h"
#include "base/fifo.h"
#include "capture/join/handles.h"
#include "capture/join/kernel_names.h"
#include "probe_events.h"
#include "symbols/resolved_stack.h"

struct last_stack {
	uint32_t serial;
	struct resolved_stack resolved;
};

struct join_thread {
	uint32_t tid, kernel_tid, inner_tid;
	uint32_t references; /* by its calls, and by the table until it ends */
	char name[THREAD_NAME_SIZE + 1];

	/* What its sources have said so far: calls.c. */
	struct last_stack probed_stack, agent_stack;
	struct runtime_launch runtime_launch;
	struct entry *latest;		    /* its last call, until that has left */
	FIFO(struct entry *) unlogged;	    /* calls whose logs may yet come */
	uint64_t unlogged_entry_ns;	    /* of the last call that went on without its log */
	uint64_t busy_until_ns;		    /* the end of the last call that left `unlogged` */
	uint64_t agent_only_ns;		    /* the entry of its last call that no probe saw */
	struct agent_entry_event arguments; /* the last that its agent sent */
	struct probe_return polls; /* the same; with no count, none of that run has returned */

	/* As of its last call that was resolved: emit.c. */
	bool defined;
	struct thread_contexts contexts;
	uint32_t range_gaps_made_good; /* how many there had been when its ranges were last known */
};

struct thread_slot {
	uint32_t tid;
	struct join_thread *thread;
};

/* All zero is none. */
struct threads {
	struct map living; /* of struct thread_slot */
	struct map by_inner_tid;
	uint64_t unlogged_entry_ns; /* the latest among those that are gone */
	uint32_t searches;
};

/* Each is NULL if there is none. */
static inline struct join_thread *threads_find(const struct threads *threads, uint32_t tid)
{
	const struct thread_slot *slot = map_find(&threads->living, &tid);

	return slot ? slot->thread : NULL;
}

static inline struct join_thread *threads_find_inner(const struct threads *threads, uint32_t tid)
{
	const struct thread_slot *slot = map_find(&threads->by_inner_tid, &tid);

	return slot ? slot->thread : NULL;
}

/* No living thread may have its tid. */
struct join_thread *threads_add(struct threads *threads, const struct probe_thread *event);
/* For one that no probe has told of: /proc has the rest. NULL if its id is another thread's. */
struct join_thread *threads_add_inner(struct threads *threads, int proc_fd, uint32_t inner_tid);
void threads_end(struct threads *threads, struct join_thread *thread);
/* Drops one reference. */
void threads_release(struct threads *threads, struct join_thread *thread);
/* All must have ended. */
void threads_free(struct threads *threads);
