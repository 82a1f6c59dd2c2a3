// SPDX-License-Identifier: BSD-2-Clause
#include "resolve/order.h"

#include "base/clock.h"
#include "model/cuda_call.h"

struct order_stream {
	uint32_t id, point;
	enum stream_kind kind;
	struct order_context *context;
	bool ahead_of_legacy; /* has work that the legacy stream is not yet ordered after */
	uint64_t legacy_seen; /* the context's legacy_uses when it was last ordered after it */
};

struct order_context {
	uint32_t id, point;
	uint32_t parent;	 /* the id of a green context's */
	uint32_t barrier;	 /* from cuCtxWaitEvent: streams made later come after it too */
	uint64_t blind_until_ns; /* streams that we have not met may hold work until then */
	struct order_stream *legacy;
	uint64_t legacy_uses;
	struct order_stream
		gone; /* stands for the blocking streams that were destroyed or unseen */
	ARRAY(uint32_t) green_points; /* of the green contexts that are parts of it */
	ARRAY(struct order_stream *) streams;
	ARRAY(struct order_stream *) ahead_of_legacy;
};

struct order_event {
	uint64_t handle;
	uint64_t last_use;
	uint32_t point;
	bool foreign; /* another process or a graph records it */
};

#define tell(order, ...) (order)->take_edge(order, &(struct order_edge){ __VA_ARGS__ })

static uint32_t new_point(struct order *order)
{
	return order->spare_points.count ? order->spare_points.items[--order->spare_points.count] :
					   ++order->last_point;
}

static void end_point(struct order *order, uint32_t point)
{
	tell(order, EDGE_ENDS, point);
	array_push(&order->spare_points, point);
}

static bool may_block_legacy(const struct order_stream *stream)
{
	return stream->kind == STREAM_BLOCKING || stream->kind == STREAM_UNKNOWN;
}

static void mark_ahead_of_legacy(struct order_stream *stream)
{
	if (stream->ahead_of_legacy || !may_block_legacy(stream))
		return;
	stream->ahead_of_legacy = true;
	array_push(&stream->context->ahead_of_legacy, stream);
}

static void doubt_until_drained(struct order *order, const struct order_context *context,
				uint32_t point)
{
	if (context->blind_until_ns)
		tell(order, EDGE_UNSEEN, point, .until_ns = context->blind_until_ns);
}

static struct order_context *obtain_context(struct order *order, uint32_t id)
{
	struct order_context *context = map_obtain(&order->contexts, &id, struct order_context);

	if (context->point)
		return context;
	context->point = new_point(order);
	context->gone = (struct order_stream){ 0, new_point(order), STREAM_BLOCKING, context };
	tell(order, EDGE_WITHIN, context->gone.point, context->point);
	if (order->blind) {
		context->blind_until_ns = TIME_NEVER;
		context->legacy_uses = 1;
		doubt_until_drained(order, context, context->point);
		doubt_until_drained(order, context, context->gone.point);
		mark_ahead_of_legacy(&context->gone);
	}
	return context;
}

#define REMOVE_STREAM(list, stream)                                         \
	for (size_t i_ = 0; i_ < (list)->count; i_++) {                     \
		if ((list)->items[i_] == (stream))                          \
			(list)->items[i_] = (list)->items[--(list)->count]; \
	}

static void leave_context(struct order_stream *stream)
{
	struct order_context *context = stream->context;

	REMOVE_STREAM(&context->streams, stream);
	REMOVE_STREAM(&context->ahead_of_legacy, stream);
	if (context->legacy == stream)
		context->legacy = NULL;
	stream->context = NULL;
	stream->ahead_of_legacy = false;
	stream->legacy_seen = 0;
}

static void enter_context(struct order *order, struct order_stream *stream,
			  const struct stream *definition)
{
	struct order_context *context = obtain_context(order, definition->context);

	stream->context = context;
	if (definition->parent && definition->parent != context->id && !context->parent) {
		context->parent = definition->parent;
		array_push(&obtain_context(order, context->parent)->green_points, context->point);
	}
	array_push(&context->streams, stream);
	tell(order, EDGE_WITHIN, stream->point, context->point);
	if (context->barrier)
		tell(order, EDGE_FOLLOWS, stream->point, context->barrier);
	if (!definition->seen_created)
		doubt_until_drained(order, context, stream->point);
}

void order_define_stream(struct order *order, const struct stream *definition)
{
	struct order_stream *stream =
		map_obtain(&order->streams, &definition->id, struct order_stream);

	stream->point = stream->point ?: new_point(order);
	if (stream->context && stream->context->id != definition->context)
		leave_context(stream);
	if (!stream->context)
		enter_context(order, stream, definition);
	stream->kind = definition->kind;
	if (stream->kind == STREAM_LEGACY)
		stream->context->legacy = stream;
	else if (stream->context->legacy == stream)
		stream->context->legacy = NULL;
}

/* An edge that rests on a stream's unknown kind must not blame the work at its other end. */
static void follow_by_legacy_rule(struct order *order, uint32_t point, uint32_t other,
				  const struct order_stream *blocking)
{
	tell(order, blocking->kind == STREAM_BLOCKING ? EDGE_FOLLOWS : EDGE_MAY_FOLLOW, point,
	     other, .by_legacy_stream = true);
}

static void destroy_stream(struct order *order, struct order_stream *stream)
{
	struct order_context *context = stream->context;

	tell(order, EDGE_FOLLOWS, context->point, stream->point);
	if (stream->ahead_of_legacy && may_block_legacy(stream)) {
		follow_by_legacy_rule(order, context->gone.point, stream->point, stream);
		mark_ahead_of_legacy(&context->gone);
	}
	end_point(order, stream->point);
	leave_context(stream);
	map_delete(&order->streams, stream);
}

/* The legacy stream waits for the blocking streams' earlier work, and they wait for its. */
static void order_against_legacy(struct order *order, struct order_stream *stream)
{
	struct order_context *context = stream->context;

	if (stream == context->legacy) {
		array_each(other, &context->ahead_of_legacy) {
			(*other)->ahead_of_legacy = false;
			if (may_block_legacy(*other))
				follow_by_legacy_rule(order, stream->point, (*other)->point,
						      *other);
		}
		context->ahead_of_legacy.count = 0;
		context->legacy_uses++;
		return;
	}
	if (may_block_legacy(stream) && context->legacy &&
	    stream->legacy_seen != context->legacy_uses) {
		follow_by_legacy_rule(order, stream->point, context->legacy->point, stream);
		if (stream->kind == STREAM_BLOCKING)
			stream->legacy_seen = context->legacy_uses;
	}
	mark_ahead_of_legacy(stream);
}

static struct order_event *record_event(struct order *order, uint64_t handle, uint32_t point,
					bool inferred)
{
	struct order_event *event = map_obtain(&order->events, &handle, struct order_event);

	event->point = event->point ?: new_point(order);
	event->foreign = false;
	event->last_use = ++order->event_uses;
	tell(order, EDGE_BECOMES, event->point, point, inferred);
	return event;
}

static void forget_event(struct order *order, struct order_event *event)
{
	if (!event)
		return;
	end_point(order, event->point);
	map_delete(&order->events, event);
}

/* An event that was never recorded counts as complete. */
static uint32_t point_of_event(struct order *order, uint64_t handle)
{
	struct order_event *event = map_find(&order->events, &handle);
	bool foreign = event && event->foreign;

	if (foreign || (!event && order->blind)) {
		event = record_event(order, handle, POINT_NONE, false);
		event->foreign = foreign;
		tell(order, EDGE_UNSEEN, event->point, .until_ns = TIME_NEVER);
	} else if (!event && order->forgotten_until_ns) {
		event = record_event(order, handle, POINT_NONE, false);
		tell(order, EDGE_UNSEEN, event->point, .until_ns = order->forgotten_until_ns);
	} else if (event) {
		event->last_use = ++order->event_uses;
	}
	return event ? event->point : POINT_NONE;
}

static void follow_event(struct order *order, uint32_t point, uint64_t handle, bool inferred)
{
	uint32_t event = point_of_event(order, handle);

	if (event)
		tell(order, EDGE_FOLLOWS, point, event, inferred);
}

static void make_context_wait(struct order *order, const struct call *call)
{
	struct order_context *context = obtain_context(order, call->context);

	if (!context->barrier) {
		context->barrier = new_point(order);
		tell(order, EDGE_WITHIN, context->barrier, context->point);
	}
	follow_event(order, context->barrier, call->object, false);
	array_each(stream, &context->streams)
		tell(order, EDGE_FOLLOWS, (*stream)->point, context->barrier);
}

static bool took_effect(const struct call *call)
{
	return !call->result && !(call->flags & CALL_UNRESOLVED);
}

static bool enqueues(const struct call *call)
{
	return call_kind_enqueues(call->kind) && took_effect(call) &&
	       !(call->flags & CALL_CAPTURED);
}

uint32_t order_begin_call(struct order *order, const struct call *call)
{
	struct order_stream *stream = order->stream =
		call->stream ? map_find(&order->streams, &call->stream) : NULL;

	order->awaited.count = 0;
	order->enqueues = stream && enqueues(call);
	if (order->enqueues) {
		order_against_legacy(order, stream);
		/* Launches of one executable graph run one after another. */
		if (call->kind == CALL_GRAPH_LAUNCH && call->object)
			follow_event(order, stream->point, call->object, false);
	}
	return stream ? stream->point : POINT_NONE;
}

static void enqueue(struct order *order, uint32_t point, const struct call *call)
{
	bool inferred = call->flags & CALL_INFERRED;

	if (call->kind == CALL_EVENT_RECORD)
		record_event(order, call->object, point, inferred);
	else if (call->kind == CALL_STREAM_WAIT)
		follow_event(order, point, call->object, inferred);
	else
		tell(order, EDGE_WORK, point);
	if (call->kind == CALL_GRAPH_LAUNCH && call->object)
		record_event(order, call->object, point, false);
}

static void change_objects(struct order *order, const struct call *call)
{
	if (call->kind == CALL_EVENT_IMPORT ||
	    (call->kind == CALL_EVENT_RECORD && (call->flags & CALL_CAPTURED)))
		record_event(order, call->object, POINT_NONE, false)->foreign = true;
	else if (call->flags & CALL_CAPTURED)
		return;
	else if (call->kind == CALL_STREAM_DESTROY && order->stream)
		destroy_stream(order, order->stream);
	else if (call->kind == CALL_EVENT_DESTROY)
		forget_event(order, map_find(&order->events, &call->object));
	else if (call->kind == CALL_CONTEXT_RECORD)
		record_event(order, call->object, obtain_context(order, call->context)->point,
			     false);
	else if (call->kind == CALL_CONTEXT_WAIT)
		make_context_wait(order, call);
}

void order_end_call(struct order *order, const struct call *call)
{
	if (order->enqueues)
		enqueue(order, order->stream->point, call);
	else if (took_effect(call))
		change_objects(order, call);
}

void order_mark_stream(struct order *order, uint64_t handle)
{
	record_event(order, handle, order->stream->point, false);
}

static void await(struct order *order, uint32_t point, enum await_kind kind)
{
	if (point)
		array_push(&order->awaited, (struct awaited_point){ point, kind });
}

bool order_may_await_other_streams(enum stream_kind kind)
{
	return kind == STREAM_LEGACY;
}

static void await_stream(struct order *order, const struct order_stream *stream)
{
	await(order, stream->point, AWAIT_ALWAYS);
	if (!order_may_await_other_streams(stream->kind))
		return;
	array_each(other, &stream->context->ahead_of_legacy) {
		if (may_block_legacy(*other))
			await(order, (*other)->point,
			      (*other)->kind == STREAM_BLOCKING ? AWAIT_IF_DONE :
								  AWAIT_IF_BLOCKING);
	}
}

/* Which context a green one is a part of was deduced, so its work counts only if it did end. */
static void await_context(struct order *order, const struct order_context *context)
{
	await(order, context->point, AWAIT_ALWAYS);
	array_each(point, &context->green_points)
		await(order, *point, AWAIT_IF_DONE);
}

void order_await_object(struct order *order, const struct call *call)
{
	order->awaited.count = 0;
	if (call->kind == CALL_CONTEXT_SYNC)
		await_context(order, obtain_context(order, call->context));
	else if (call->kind == CALL_EVENT_SYNC || call->kind == CALL_EVENT_POLL)
		await(order, point_of_event(order, call->object), AWAIT_ALWAYS);
	else if (order->stream)
		await_stream(order, order->stream);
}

void order_await_context(struct order *order, const struct call *call)
{
	const struct order_context *context =
		order->stream ? order->stream->context : obtain_context(order, call->context);

	order->awaited.count = 0;
	await(order, context->point, AWAIT_IF_DONE);
}

uint32_t order_adopt(struct order *order, uint32_t id)
{
	struct order_stream *stream = map_find(&order->streams, &id);

	if (!stream)
		return POINT_NONE;
	tell(order, EDGE_WORK, stream->point);
	mark_ahead_of_legacy(stream);
	stream->context->legacy_uses += stream->kind == STREAM_LEGACY;
	return stream->point;
}

void order_lose_track(struct order *order)
{
	struct order_context *context;
	struct order_stream *stream;
	struct order_event *event;

	order->blind = true;
	/* An event may have been recorded again, so what it captured could be the wrong work. */
	map_each(event, &order->events) {
		if (!event->foreign)
			forget_event(order, event);
	}
	if (!map_count(&order->events))
		map_free(&order->events);
	/*
	 * A stream may have been destroyed and its handle given to another, or have been capturing,
	 * so only its context is sure to hold the work that we knew of.
	 */
	map_each(stream, &order->streams)
		tell(order, EDGE_LOST, stream->point,
		     stream->kind == STREAM_LEGACY ? POINT_NONE : stream->context->point);
	map_each(context, &order->contexts) {
		context->blind_until_ns = TIME_NEVER;
		context->legacy_uses++;
		tell(order, EDGE_LOST, context->point);
		tell(order, EDGE_LOST, context->gone.point);
		mark_ahead_of_legacy(&context->gone);
	}
}

size_t order_forget_events(struct order *order, size_t uses_kept,
			   uint64_t (*done_ns)(struct order *order, uint32_t point))
{
	size_t before = map_count(&order->events);
	struct order_event *event;

	map_each(event, &order->events) {
		uint64_t until_ns;

		if (event->last_use + uses_kept > order->event_uses)
			continue;
		until_ns = event->foreign ? TIME_NEVER : MAX(done_ns(order, event->point), 1);
		order->forgotten_until_ns = MAX(order->forgotten_until_ns, until_ns);
		forget_event(order, event);
	}
	return before - map_count(&order->events);
}

void order_context_drained(struct order *order, uint32_t id, uint64_t time_ns)
{
	struct order_context *context = obtain_context(order, id);

	context->blind_until_ns = MIN(context->blind_until_ns, time_ns);
}

uint32_t order_stream_point(const struct order *order, uint32_t id)
{
	const struct order_stream *stream = map_find(&order->streams, &id);

	return stream ? stream->point : POINT_NONE;
}

uint32_t order_context_point(const struct order *order, uint32_t id)
{
	const struct order_context *context = map_find(&order->contexts, &id);

	return context ? context->point : POINT_NONE;
}

void order_free(struct order *order)
{
	struct order_context *context;

	map_each(context, &order->contexts) {
		array_free(&context->green_points);
		array_free(&context->streams);
		array_free(&context->ahead_of_legacy);
	}
	map_free(&order->contexts);
	map_free(&order->streams);
	map_free(&order->events);
	array_free(&order->spare_points);
	array_free(&order->awaited);
}
