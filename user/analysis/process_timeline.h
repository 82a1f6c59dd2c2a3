// SPDX-License-Identifier: BSD-2-Clause
/*
 * When any of a process's GPUs was busy. Operations go in as they are launched, and come out in the
 * order of their starts, each with the gap that it ends. Most are in order already, and cost
 * little. The engine has the only one, and tells what comes out to op_started() (observer.h).
 */
#pragma once

#include "analysis/timeline.h"
#include "base/fifo.h"
#include "base/heap.h"

struct timeline_op {
	struct span span;
	uint64_t busy_until_ns; /* of those that came out before it; 0 for the first */
	uint64_t serial;
	uint32_t process;
	uint32_t stack, name; /* as in its activity, like the next three */
	uint8_t kind, flags, direction;
	bool communicates;
	struct timeline_launch {
		uint64_t end_ns; /* TIME_NEVER if no launch was seen, and the rest is then 0 */
		uint64_t blocks; /* of its grid */
		uint32_t tid, stack;
		bool is_graph, follows_host_function;
	} launch;
};

/* What it adds to the time in which any GPU was busy. */
static inline uint64_t timeline_op_busy_ns(const struct timeline_op *op)
{
	return time_since(op->span.end_ns, MAX(op->span.start_ns, op->busy_until_ns));
}

/* The end of that time, with this operation in it. */
static inline uint64_t timeline_op_busy_until_ns(const struct timeline_op *op)
{
	return MAX(op->busy_until_ns, op->span.end_ns);
}

/* The two follow one another, up to an operation's start. */
struct timeline_gap {
	struct span starved; /* idle, for want of this work */
	struct span held_up; /* idle, although it was ready */
};

static inline struct timeline_gap timeline_gap_before(const struct timeline_op *op)
{
	uint64_t from_ns = MIN(op->busy_until_ns, op->span.start_ns);
	/* What a host function holds back is held by the host. */
	uint64_t fed_ns = gap_starved_until_ns(
		op->launch.follows_host_function ? TIME_NEVER : MAX(op->launch.end_ns, from_ns),
		op->span.start_ns);

	return (struct timeline_gap){ { from_ns, fed_ns }, { fed_ns, op->span.start_ns } };
}

/* All zero is an empty timeline. */
struct process_timeline {
	FIFO(struct timeline_op) in_order;
	struct heap others;	  /* those that start before one that was launched earlier */
	struct timeline_op taken; /* the last of those */
	uint64_t busy_until_ns;
};

struct timeline_op *process_timeline_add_early(struct process_timeline *timeline,
					       uint64_t start_ns);
struct timeline_op *process_timeline_take_early(struct process_timeline *timeline);

/* Returns its place, for the caller to fill: see fifo_extend. */
static inline struct timeline_op *process_timeline_add(struct process_timeline *timeline,
						       uint64_t start_ns)
{
	if (unlikely(fifo_length(&timeline->in_order) &&
		     array_last(&timeline->in_order)->span.start_ns > start_ns))
		return process_timeline_add_early(timeline, start_ns);
	return fifo_extend(&timeline->in_order);
}

/* Takes the earliest operation, if it began by until_ns. It holds until the timeline changes. */
static inline const struct timeline_op *process_timeline_take(struct process_timeline *timeline,
							      uint64_t until_ns)
{
	struct timeline_op *op = fifo_oldest(&timeline->in_order);

	if (unlikely(heap_peek_until(&timeline->others,
				     op ? MIN(until_ns, op->span.start_ns) : until_ns)))
		op = process_timeline_take_early(timeline);
	else if (op && op->span.start_ns <= until_ns)
		fifo_drop(&timeline->in_order, 1);
	else
		return NULL;
	op->busy_until_ns = timeline->busy_until_ns;
	timeline->busy_until_ns = timeline_op_busy_until_ns(op);
	return op;
}

void process_timeline_free(struct process_timeline *timeline);
