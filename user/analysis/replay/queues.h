// SPDX-License-Identifier: BSD-2-Clause
/* A process's streams and events as marks on a tape, ordered by the edges that order.c tells of. */
#pragma once

#include "analysis/observer.h"
#include "analysis/replay/tape.h"
#include "base/map.h"
#include "model/catalog.h"

/* The end of every so many operations is marked, for the launches that find the queue full. */
#define QUEUE_STRIDE 16
#define QUEUE_SLOTS 128

struct replay_context {
	uint32_t id;
	uint32_t blocking, others; /* marks: the work of its blocking streams, and of the rest */
	uint32_t barrier, retired; /* marks of those points */
	bool has_blocking;
};

struct replay_stream {
	uint32_t id;
	uint32_t mark;
	enum stream_kind kind;
	struct replay_context *context;
	uint64_t ops;
	uint64_t slots_used, slots_passed;
	struct queue_slot {
		uint64_t ops;
		uint32_t mark;
	} * slots;
};

struct replay_queues {
	struct tape *tape;
	const struct catalog *catalog;
	bool blind;	/* a stream or an event that is new to us may hold work */
	uint64_t depth; /* at which a queue was seen to be full, or 0 */
	uint32_t gathered;
	struct map contexts, streams, events;
	struct replay_stream *recent;
};

/* NULL for stream 0. */
struct replay_stream *replay_stream(struct replay_queues *queues, uint32_t id);
/* The mark of its context that covers its work. */
static inline uint32_t replay_cover(const struct replay_stream *stream)
{
	return stream->kind == STREAM_BLOCKING ? stream->context->blocking :
						 stream->context->others;
}

/* Applies those of a call's edges that come before its own work, or those after. */
void replay_order(struct replay_queues *queues, const struct ruling *ruling, bool after_own_work);

/* Each gives a mark for work that was done by limit_ns. It holds until the next such question. */
uint32_t replay_stream_work(struct replay_queues *queues, uint32_t stream, double limit_ns);
uint32_t replay_event_work(struct replay_queues *queues, uint64_t event, double limit_ns);
uint32_t replay_context_work(struct replay_queues *queues, const struct call *call,
			     double limit_ns);

/* Counts operations that have just been queued. */
void replay_count_ops(struct replay_queues *queues, struct replay_stream *stream, uint32_t count);
/* What must be done before the stream takes more; MARK_ORIGIN if that is nothing new. */
uint32_t replay_room(struct replay_queues *queues, struct replay_stream *stream, double start_ns);
/* A call was held by a full queue until end_ns. Returns the last mark that had been passed. */
uint32_t replay_note_full(struct replay_queues *queues, struct replay_stream *stream,
			  double end_ns);

void replay_queues_free(struct replay_queues *queues);
