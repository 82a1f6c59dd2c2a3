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
	if (stream->context && stream->context->legacy == stream->mark)
		stream->context->legacy = MARK_ORIGIN;
	stream->context = context_of(queues, definition->context);
	stream->kind = definition->kind;
	stream->uses_seen = 0;
	if (stream->kind == STREAM_LEGACY)
		stream->context->legacy = stream->mark;
	return stream;
}

uint32_t replay_enter(struct replay_queues *queues, struct replay_stream *stream)
{
	struct replay_context *context = stream->context;

	if (stream->kind == STREAM_BLOCKING) {
		if (stream->uses_seen != context->legacy_uses)
			tape_join(queues->tape, stream->mark, context->legacy);
		stream->uses_seen = context->legacy_uses;
		context->blocking_uses++;
	} else if (stream->kind == STREAM_LEGACY) {
		if (stream->uses_seen != context->blocking_uses)
			tape_join(queues->tape, stream->mark, context->blocking);
		queues->tape->marks.items[context->blocking].unsure = false;
		stream->uses_seen = context->blocking_uses;
		context->legacy_uses++;
	}
	return replay_cover(stream);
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

void replay_record_event(struct replay_queues *queues, uint64_t event, uint32_t mark)
{
	tape_assign(queues->tape, obtain_event(queues, event), mark);
}

static void free_stream(struct replay_queues *queues, struct replay_stream *stream)
{
	if (stream->context->legacy == stream->mark)
		stream->context->legacy = MARK_ORIGIN;
	for (size_t i = 0; i < MIN(stream->slots_used, QUEUE_SLOTS); i++)
		tape_drop_mark(queues->tape, stream->slots[i].mark);
	tape_drop_mark(queues->tape, stream->mark);
	free(stream->slots);
	map_delete(&queues->streams, stream);
	queues->recent = NULL;
}

static void hold_stream(struct replay_queues *queues, struct replay_stream *stream, uint32_t event)
{
	uint32_t cover = replay_enter(queues, stream);

	tape_join(queues->tape, stream->mark, event);
	tape_join(queues->tape, cover, event);
}

static void hold_context(struct replay_queues *queues, const struct call *call)
{
	uint32_t event = obtain_event(queues, call->object);
	struct replay_stream *stream;

	map_each(stream, &queues->streams) {
		if (stream->context->id == call->context)
			tape_join(queues->tape, stream->mark, event);
	}
}

void replay_order(struct replay_queues *queues, const struct call *call)
{
	struct replay_stream *stream = replay_stream(queues, call->stream);

	if (call->kind == CALL_EVENT_IMPORT ||
	    (call->kind == CALL_EVENT_RECORD && (call->flags & CALL_CAPTURED))) {
		uint32_t mark = obtain_event(queues, call->object);

		tape_assign(queues->tape, mark, MARK_ORIGIN);
		queues->tape->marks.items[mark].unsure = true;
	} else if (call->flags & CALL_CAPTURED) {
		return;
	} else if (stream && call->kind == CALL_EVENT_RECORD) {
		replay_enter(queues, stream);
		replay_record_event(queues, call->object, stream->mark);
	} else if (stream && call->kind == CALL_STREAM_WAIT) {
		hold_stream(queues, stream, obtain_event(queues, call->object));
	} else if (stream && call->kind == CALL_STREAM_DESTROY) {
		free_stream(queues, stream);
	} else if (call->kind == CALL_EVENT_DESTROY) {
		forget_event(queues, map_find(&queues->events, &call->object));
	} else if (call->kind == CALL_CONTEXT_RECORD) {
		replay_record_event(queues, call->object,
				    replay_context_work(queues, call, queues->tape->end_ns));
	} else if (call->kind == CALL_CONTEXT_WAIT) {
		hold_context(queues, call);
	}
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
	behind = stream->kind == STREAM_LEGACY &&
		 stream->uses_seen != stream->context->blocking_uses;
	return gather(queues, stream->mark, behind ? stream->context->blocking : MARK_ORIGIN,
		      limit_ns);
}

uint32_t replay_event_work(struct replay_queues *queues, uint64_t handle, double limit_ns)
{
	const struct replay_event *event = map_find(&queues->events, &handle);

	return gather(queues, event ? event->mark : MARK_ORIGIN, MARK_ORIGIN, limit_ns);
}

uint32_t replay_context_work(struct replay_queues *queues, const struct call *call, double limit_ns)
{
	const struct replay_stream *stream = replay_stream(queues, call->stream);
	const struct replay_context *context =
		stream ? stream->context : context_of(queues, call->context);

	return gather(queues, context->others,
		      context->blocking_uses ? context->blocking : MARK_ORIGIN, limit_ns);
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
