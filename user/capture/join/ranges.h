// SPDX-License-Identifier: BSD-2-Clause
/*
 * One process's NVTX ranges. A range holds the calls that its thread began while it is known to
 * have been open. After a lost record that is known of no range until its thread repeats what it
 * has open, and calls meanwhile are put under a frame for unknown ranges.
 */
#pragma once

#include "capture/agents/agent_link.h"
#include "capture/join/range_names.h"

struct held_range;
struct join_process;
struct join_thread;

struct ranges {
	struct map open;     /* by the agent's id */
	struct map threads;  /* by inner tid */
	struct map pthreads; /* their inner tids */
	struct map rooted;   /* stacks that were put under a range */
	ARRAY(struct held_range *) enclosing;
	struct range_names names;
	ARRAY(struct range_gap) gaps; /* in which records were lost, until calls have passed them */
	uint32_t gaps_passed;
	uint64_t known_until_ns; /* every change before this has been read */
	uint64_t lost;		 /* not yet reported */
	bool in_use;		 /* the process has been seen to use NVTX */
	bool ended;
	bool broken; /* a record made no sense, so no later one is believed */
	size_t name_length;
	char name[AGENT_RANGE_NAME_MAX + 1];
};

void ranges_take_record(struct join_process *process, const struct agent_record *record);
/* Follows the records that the report covers. */
void ranges_take_report(struct join_process *process, const struct agent_report *report,
			bool complete, bool damaged);
/* Queues the ranges that are still open. */
void ranges_end_process(struct join_process *process, uint64_t end_ns);

static inline bool ranges_may_come(const struct ranges *ranges, uint64_t time_ns)
{
	return !ranges->ended && ranges->known_until_ns < time_ns;
}

/*
 * The call's stack with its thread's ranges outside it, and outside those the ranges of the
 * thread that it works for, if waiter is not 0. Times must not go back.
 */
uint32_t ranges_enclose(struct join_process *process, struct join_thread *thread, uint64_t waiter,
			const struct call *call);

/* For a range whose entry leaves the queue: every call that it could hold has gone before. */
void ranges_emit(struct join_process *process, struct held_range *held);
void ranges_free(struct join_process *process);
