// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/queues.h"

/* Real queues are full at 1,013 to 1,065 operations. */
#define USUAL_DEPTH 1024
/* Beyond this many events that were never destroyed, all are forgotten. */
#define EVENTS_MAX 16384

struct replay_event {
	uint64_t handle;
	uint32_t mark;
};

static uint32_t new_mark(struct replay_queues *queues, bool unsure)
{
	uint32_t mark = tape_new_mark(queues->tape);

	queues->tape->marks.items[mark].unsure = unsure;
	return mark;
}

static struct replay_context *context_of(struct replay_queues *queues, uint32_t id)
{
	struct replay_context *context = map_obtain(&queues->contexts, &id, struct replay_context);

	if (!context->others) {
		context->blocking = new_mark(queues, false);
		context->others = new_mark(queues, false);
		context->barrier = new_mark(queues, false);
		context->retired = new_mark(queues, false);
	}
	return context;
}

/* A stream's definition can change, so each use looks at it again. */
struct replay_stream *replay_stream(struct replay_queues *queues, uint32_t id)
{
	struct replay_stream *stream = queues->recent;
	const struct stream *definition;

	if (!id)
		return NULL;
	definition = catalog_stream(queues->catalog, id);
	if (!stream || stream->id != id)
		stream = queues->recent = map_obtain(&queues->streams, &id, struct replay_stream);
	if (!stream->mark)
		stream->mark = new_mark(queues, queues->blind && !definition->seen_created);
	if (stream->context && stream->context->id == definition->context &&
	    stream->kind == definition->kind)
		return stream;
	stream->context = context_of(queues, definition->context);
	stream->kind = definition->kind;
	stream->context->has_blocking |= stream->kind == STREAM_BLOCKING;
	return stream;
}

static void forget_event(struct replay_queues *queues, struct replay_event *event)
{
	if (!event)
		return;
	tape_drop_mark(queues->tape, event->mark);
	map_delete(&queues->events, event);
}

static uint32_t obtain_event(struct replay_queues *queues, uint64_t handle)
{
	struct replay_event *event = map_find(&queues->events, &handle);

	if (event)
		return event->mark;
	if (map_count(&queues->events) >= EVENTS_MAX) {
		map_each(event, &queues->events)
			forget_event(queues, event);
		queues->blind = true;
	}
	event = map_obtain(&queues->events, &handle, struct replay_event);
	event->mark = new_mark(queues, queues->blind);
	return event->mark;
}

static void free_stream(struct replay_queues *queues, struct replay_stream *stream)
{
	for (size_t i = 0; i < MIN(stream->slots_used, QUEUE_SLOTS); i++)
		tape_drop_mark(queues->tape, stream->slots[i].mark);
	tape_drop_mark(queues->tape, stream->mark);
	free(stream->slots);
	map_delete(&queues->streams, stream);
	queues->recent = NULL;
}

/* What outlasted a call was not awaited by it, whatever the rules say. */
static uint32_t gather(struct replay_queues *queues, uint32_t first, uint32_t second,
		       double limit_ns)
{
	struct tape *tape = queues->tape;

	first = tape_time(tape, first) <= limit_ns ? first : MARK_ORIGIN;
	second = tape_time(tape, second) <= limit_ns ? second : MARK_ORIGIN;
	if (!first || !second)
		return first ?: second;
	if (!queues->gathered)
		queues->gathered = tape_new_mark(tape);
	tape_assign(tape, queues->gathered, first);
	tape_join(tape, queues->gathered, second);
	return queues->gathered;
}

uint32_t replay_stream_work(struct replay_queues *queues, uint32_t id, double limit_ns)
{
	const struct replay_stream *stream = replay_stream(queues, id);
	bool behind;

	if (!stream)
		return MARK_ORIGIN;
	behind = stream->kind == STREAM_LEGACY && stream->context->has_blocking;
	return gather(queues, stream->mark, behind ? stream->context->blocking : MARK_ORIGIN,
		      limit_ns);
}

uint32_t replay_event_work(struct replay_queues *queues, uint64_t handle, double limit_ns)
{
	const struct replay_event *event = map_find(&queues->events, &handle);

	return gather(queues, event ? event->mark : MARK_ORIGIN, MARK_ORIGIN, limit_ns);
}

static uint32_t context_work(struct replay_queues *queues, const struct replay_context *context,
			     double limit_ns)
{
	return gather(queues, context->others,
		      context->has_blocking ? context->blocking : MARK_ORIGIN, limit_ns);
}

uint32_t replay_context_work(struct replay_queues *queues, const struct call *call, double limit_ns)
{
	const struct replay_stream *stream = replay_stream(queues, call->stream);

	return context_work(queues, stream ? stream->context : context_of(queues, call->context),
			    limit_ns);
}

static uint32_t mark_of(struct replay_queues *queues, struct order_point point)
{
	switch (point.kind) {
	case POINT_STREAM:
		return replay_stream(queues, point.id)->mark;
	case POINT_EVENT:
		return obtain_event(queues, point.id);
	case POINT_CONTEXT:
		return context_work(queues, context_of(queues, point.id), queues->tape->end_ns);
	case POINT_BARRIER:
		return context_of(queues, point.id)->barrier;
	case POINT_RETIRED:
		return context_of(queues, point.id)->retired;
	default:
		return MARK_ORIGIN;
	}
}

static void follow(struct replay_queues *queues, const struct order_edge *edge)
{
	uint32_t other = mark_of(queues, edge->other);

	tape_join(queues->tape, mark_of(queues, edge->point), other);
	/* An event's work may be another context's, which this one's marks must now cover. */
	if (edge->other.kind != POINT_EVENT)
		return;
	tape_join(queues->tape,
		  edge->point.kind == POINT_STREAM ?
			  replay_cover(replay_stream(queues, edge->point.id)) :
			  context_of(queues, edge->point.id)->others,
		  other);
}

static void become(struct replay_queues *queues, const struct order_edge *edge)
{
	uint32_t mark = mark_of(queues, edge->point);

	tape_assign(queues->tape, mark, mark_of(queues, edge->other));
	queues->tape->marks.items[mark].unsure |= edge->other.kind == POINT_UNSEEN;
}

void replay_order(struct replay_queues *queues, const struct ruling *ruling, bool after_own_work)
{
	for (size_t i = 0; i < ruling->edge_count; i++) {
		const struct order_edge *edge = &ruling->edges[i];

		if (edge->after_own_work != after_own_work)
			continue;
		if (edge->kind == EDGE_FOLLOWS)
			follow(queues, edge);
		else if (edge->kind == EDGE_BECOMES)
			become(queues, edge);
		else if (edge->point.kind == POINT_STREAM)
			free_stream(queues, replay_stream(queues, edge->point.id));
		else
			forget_event(queues, map_find(&queues->events, &edge->point.id));
	}
}

static struct queue_slot *slot_at(const struct replay_stream *stream, uint64_t index)
{
	return &stream->slots[index % QUEUE_SLOTS];
}

void replay_count_ops(struct replay_queues *queues, struct replay_stream *stream, uint32_t count)
{
	struct queue_slot *slot;

	stream->ops += count;
	if (stream->ops / QUEUE_STRIDE == (stream->ops - count) / QUEUE_STRIDE)
		return;
	if (!stream->slots)
		stream->slots = alloc_zeroed(QUEUE_SLOTS * sizeof(*stream->slots));
	slot = slot_at(stream, stream->slots_used++);
	slot->ops = stream->ops;
	slot->mark = slot->mark ?: tape_new_mark(queues->tape);
	tape_assign(queues->tape, slot->mark, stream->mark);
	if (stream->slots_used - stream->slots_passed > QUEUE_SLOTS)
		stream->slots_passed++;
}

uint32_t replay_room(struct replay_queues *queues, struct replay_stream *stream, double start_ns)
{
	uint32_t mark = MARK_ORIGIN;

	for (; stream->slots_passed < stream->slots_used; stream->slots_passed++) {
		const struct queue_slot *slot = slot_at(stream, stream->slots_passed);

		/* The recording may show the queue to be deeper than we thought. */
		if (stream->ops - slot->ops < (queues->depth ?: USUAL_DEPTH) ||
		    tape_time(queues->tape, slot->mark) > start_ns)
			break;
		mark = slot->mark;
	}
	return mark;
}

uint32_t replay_note_full(struct replay_queues *queues, struct replay_stream *stream, double end_ns)
{
	uint64_t oldest = stream->slots_used - MIN(stream->slots_used, QUEUE_SLOTS);
	uint64_t done = bisect(slot, oldest, stream->slots_used,
			       tape_time(queues->tape, slot_at(stream, slot)->mark) <= end_ns);

	if (done == oldest)
		return MARK_ORIGIN;
	queues->depth = MAX(queues->depth, stream->ops - slot_at(stream, done - 1)->ops);
	return slot_at(stream, done - 1)->mark;
}

void replay_queues_free(struct replay_queues *queues)
{
	struct replay_stream *stream;

	map_each(stream, &queues->streams)
		free(stream->slots);
	map_free(&queues->contexts);
	map_free(&queues->streams);
	map_free(&queues->events);
}
