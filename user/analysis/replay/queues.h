// SPDX-License-Identifier: BSD-2-Clause
/*
 * The points of a process's order as fences on a schedule, and the depth of its streams' queues. It
 * applies the edges of each resolved call, and knows none of CUDA's rules.
 */
#pragma once

#include "analysis/replay/schedule.h"
#include "base/map.h"
#include "resolve/resolved_call.h"

/* The end of every so many operations is marked, for the launches that find the queue full. */
#define QUEUE_STRIDE 16
#define QUEUE_SLOTS 128

struct replay_point {
	uint32_t fence;
	uint32_t cover; /* the fence of the point that it is within; or FENCE_NONE */
	bool is_event;
};

/* A point at which work has been queued. */
struct replay_stream {
	uint32_t point;
	uint32_t id; /* in the catalog */
	uint32_t fence;
	uint64_t ops;
	uint64_t slots_used, slots_passed;
	struct queue_slot {
		uint64_t ops;
		uint32_t fence;
	} * slots;
};

struct replay_queues {
	struct schedule *schedule;
	uint64_t depth; /* at which a queue was seen to be full, or 0 */
	uint32_t gathered;
	ARRAY(struct replay_point) points;
	size_t events;
	bool forgot_events;
	struct map streams;
};

/* That of a call which has one. */
struct replay_stream *replay_stream(struct replay_queues *queues,
				    const struct resolved_call *resolved);
/* The fence of its context, which covers its work. */
static inline uint32_t replay_cover(const struct replay_queues *queues,
				    const struct replay_stream *stream)
{
	return queues->points.items[stream->point].cover;
}

/* For any edge but EDGE_WORK. */
void replay_apply(struct replay_queues *queues, const struct order_edge *edge);
/* A fence for what a call awaits, of the work that was done by limit_ns. It holds until the next.
 */
uint32_t replay_awaited(struct replay_queues *queues, const struct resolved_call *resolved,
			double limit_ns);

/* Counts operations that have just been queued. */
void replay_count_ops(struct replay_queues *queues, struct replay_stream *stream, uint32_t count);
/* What must be done before the stream takes more; FENCE_NONE if that is nothing new. */
uint32_t replay_room(struct replay_queues *queues, struct replay_stream *stream, double start_ns);
/* A call was held by a full queue until end_ns. Returns the last fence that had been passed. */
uint32_t replay_note_full(struct replay_queues *queues, struct replay_stream *stream,
			  double end_ns);

void replay_queues_free(struct replay_queues *queues);
