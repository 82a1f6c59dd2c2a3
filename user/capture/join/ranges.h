// SPDX-License-Identifier: BSD-2-Clause
/*
 * One process's NVTX ranges. A range holds the calls that its thread began while it is known to
 * have been open. After a lost record that is known of no range until its thread repeats what it
 * has open, and calls meanwhile are put under a frame for unknown ranges.
 */
#pragma once

#include "capture/join/agent_status.h"
#include "capture/join/intake.h"
#include "capture/join/range_names.h"
#include "capture/join/threads.h"

/* Set the first five; the rest is zero. */
struct ranges {
	struct intake *intake;
	struct join_process *process;
	struct definer *definer;
	struct agent_status *agent;
	const struct threads *callers;
	struct map open;     /* by the agent's id */
	struct map threads;  /* by inner tid */
	struct map pthreads; /* their inner tids */
	struct map rooted;   /* stacks that were put under a range */
	ARRAY(struct tracked_range *) enclosing;
	struct range_names names;
	FIFO(struct range_gap) gaps; /* in which records were lost, until calls have passed them */
	uint32_t gaps_passed;
	uint64_t known_until_ns; /* every change before this has been read */
	uint64_t lost;		 /* not yet reported */
	bool in_use;		 /* the process has been seen to use NVTX */
	bool ended;
	bool broken; /* a record made no sense, so no later one is believed */
	size_t name_length;
	char name[AGENT_RANGE_NAME_MAX + 1];
};

/* Returns false for the first record that makes no sense. */
bool ranges_take_record(struct ranges *ranges, const struct agent_record *record);
/* Follows the records that the report covers. */
void ranges_take_report(struct ranges *ranges, const struct agent_report *report, bool complete,
			bool damaged);
/* Queues the ranges that are still open. */
void ranges_end(struct ranges *ranges, uint64_t end_ns);

static inline bool ranges_may_come(const struct ranges *ranges, uint64_t time_ns)
{
	return !ranges->ended && ranges->known_until_ns < time_ns;
}

/*
 * The innermost frame of the ranges of a call's thread, or 0. Outside those are the ranges of the
 * thread that it works for, if any. `late`: the process ran before it was traced. A thread's times
 * must not go back.
 */
uint32_t ranges_around(struct ranges *ranges, const struct pending_call *pending, bool late);
/* The same stack with that frame as its outermost caller. */
uint32_t ranges_put_under(struct ranges *ranges, uint32_t root, uint32_t stack);

/* For a range whose entry leaves the queue: every call that it could hold has gone before. */
void ranges_emit(struct ranges *ranges, struct tracked_range *tracked, uint32_t process_id);
void ranges_free(struct ranges *ranges);
