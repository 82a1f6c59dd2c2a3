// SPDX-License-Identifier: BSD-2-Clause
/* Applies calls to the order. */
#include "analysis/order_state.h"

#include "model/cuda_call.h"

/* Beyond this many nodes (about 40 MB) the process's queues are forgotten, as after a loss. */
#define LIVE_WORK_MAX (1 << 18)

#define POINT(kind, id) ((struct order_point){ POINT_##kind, id })

static struct order_edge *tell_edge(struct order *order, enum edge_kind kind,
				    struct order_point point, struct order_point other)
{
	array_push(&order->edges, (struct order_edge){ kind, point, other });
	return array_last(&order->edges);
}

static void add_unseen(struct order *order, struct work **tail)
{
	work_append(&order->graph, tail, WORK_UNSEEN, NULL);
}

/* Something that we cannot name may hold the stream up, but not beyond until_ns. */
void order_add_doubt(struct order *order, struct work **tail, uint64_t until_ns)
{
	struct work *doubt = NULL;

	if (until_ns <= order->graph.now_ns)
		return;
	/* Beside the tail, not after it: it may be in another stream, and running already. */
	add_unseen(order, &doubt);
	work_finished_by(&order->graph, doubt, until_ns);
	work_join(&order->graph, tail, doubt, false);
	work_assign(&order->graph, &doubt, NULL);
}

/* An edge that depends on a stream's unknown kind must not blame the work at its other end. */
void order_follow(struct order *order, struct work **tail, struct work *other, bool certain)
{
	if (certain)
		work_join(&order->graph, tail, other, false);
	else if (other)
		order_add_doubt(order, tail, other->done_ns);
}

static void follow_stream(struct order *order, struct order_point point, struct work **tail,
			  const struct order_stream *other, bool certain)
{
	order_follow(order, tail, other->tail, certain);
	if (certain)
		tell_edge(order, EDGE_FOLLOWS, point, POINT(STREAM, other->id));
}

static void follow_event(struct order *order, struct order_point point, struct work **tail,
			 uint64_t handle, bool inferred)
{
	work_join(&order->graph, tail, order_snapshot_of(order, handle), inferred);
	tell_edge(order, EDGE_FOLLOWS, point, POINT(EVENT, handle));
}

static void follow_barrier(struct order *order, struct order_stream *stream)
{
	if (!stream->context->has_barrier)
		return;
	work_join(&order->graph, &stream->tail, stream->context->barrier, false);
	tell_edge(order, EDGE_FOLLOWS, POINT(STREAM, stream->id),
		  POINT(BARRIER, stream->context->id));
}

struct order_context *order_find_context(struct order *order, uint32_t id)
{
	struct order_context *context = map_find(&order->contexts, &id);

	if (context)
		return context;
	context = map_obtain(&order->contexts, &id, struct order_context);
	context->blind_until_ns = order->blind ? TIME_NEVER : 0;
	context->legacy_uses = order->blind;
	order_add_doubt(order, &context->hidden, context->blind_until_ns);
	order_add_doubt(order, &context->retired, context->blind_until_ns);
	return context;
}

struct order_stream *order_find_stream(const struct order *order, uint32_t id)
{
	return map_find(&order->streams, &id);
}

bool order_may_block_legacy(const struct order_stream *stream)
{
	return stream->kind == STREAM_BLOCKING || stream->kind == STREAM_UNKNOWN;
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

void order_define_stream(struct order *order, const struct stream *definition)
{
	struct order_stream *stream =
		map_obtain(&order->streams, &definition->id, struct order_stream);

	if (stream->context && stream->context->id != definition->context)
		leave_context(stream);
	if (!stream->context) {
		stream->context = order_find_context(order, definition->context);
		array_push(&stream->context->streams, stream);
		follow_barrier(order, stream);
		if (!definition->seen_created)
			order_add_doubt(order, &stream->tail, stream->context->blind_until_ns);
	}
	stream->kind = definition->kind;
	if (stream->kind == STREAM_LEGACY)
		stream->context->legacy = stream;
	else if (stream->context->legacy == stream)
		stream->context->legacy = NULL;
}

void order_clear_launches(struct order *order, struct order_stream *stream)
{
	array_each(launch, &stream->launches.nodes)
		work_assign(&order->graph, launch, NULL);
	array_free(&stream->launches.nodes);
	stream->first_launch = 0;
}

static void destroy_stream(struct order *order, struct order_stream *stream)
{
	struct order_context *context = stream->context;

	work_join(&order->graph, &context->hidden, stream->tail, false);
	if (stream->ahead_of_legacy && order_may_block_legacy(stream)) {
		follow_stream(order, POINT(RETIRED, context->id), &context->retired, stream,
			      stream->kind == STREAM_BLOCKING);
		context->has_retired = true;
	}
	tell_edge(order, EDGE_ENDS, POINT(STREAM, stream->id), POINT(UNSEEN, 0));
	work_assign(&order->graph, &stream->tail, NULL);
	work_assign(&order->graph, &stream->adopted, NULL);
	order_clear_launches(order, stream);
	leave_context(stream);
	map_delete(&order->streams, stream);
}

static void mark_ahead_of_legacy(struct order_stream *stream)
{
	if (stream->ahead_of_legacy || !order_may_block_legacy(stream))
		return;
	stream->ahead_of_legacy = true;
	array_push(&stream->context->ahead_of_legacy, stream);
}

/* Adds the edges that the legacy stream implies for whatever is put on this stream next. */
static void order_against_legacy(struct order *order, struct order_stream *stream)
{
	struct order_point point = POINT(STREAM, stream->id);
	struct order_context *context = stream->context;

	if (stream == context->legacy) {
		array_each(other, &context->ahead_of_legacy) {
			(*other)->ahead_of_legacy = false;
			if (order_may_block_legacy(*other))
				follow_stream(order, point, &stream->tail, *other,
					      (*other)->kind == STREAM_BLOCKING);
		}
		work_join(&order->graph, &stream->tail, context->retired, false);
		work_assign(&order->graph, &context->retired, NULL);
		if (context->has_retired)
			tell_edge(order, EDGE_FOLLOWS, point, POINT(RETIRED, context->id));
		context->has_retired = false;
		context->ahead_of_legacy.count = 0;
		context->legacy_uses++;
		return;
	}
	if (order_may_block_legacy(stream) && context->legacy &&
	    stream->legacy_seen != context->legacy_uses) {
		bool certain = stream->kind == STREAM_BLOCKING;

		follow_stream(order, point, &stream->tail, context->legacy, certain);
		if (certain)
			stream->legacy_seen = context->legacy_uses;
	}
	mark_ahead_of_legacy(stream);
}

void order_drop_finished_launches(struct order *order, struct order_stream *stream)
{
	struct work **launches = stream->launches.nodes.items;

	while (stream->first_launch < stream->launches.nodes.count &&
	       !work_is_pending(&order->graph, launches[stream->first_launch]))
		work_assign(&order->graph, &launches[stream->first_launch++], NULL);
	if (stream->first_launch > stream->launches.nodes.count / 2) {
		array_remove(&stream->launches.nodes, 0, stream->first_launch);
		stream->first_launch = 0;
	}
}

static void note_launch(struct order *order, struct order_stream *stream, struct work *work)
{
	order_drop_finished_launches(order, stream);
	array_push(&stream->launches.nodes, NULL);
	work_assign(&order->graph, array_last(&stream->launches.nodes), work);
}

static void add_untimed(struct order *order, struct order_stream *stream, const struct call *call,
			const struct activity *activity)
{
	struct work *work = work_append(&order->graph, &stream->tail, WORK_UNTIMED, activity);

	work->on_device = call_kind_runs_on_device(call->kind);
	order->graph.untimed_open += work->on_device;
	note_launch(order, stream, work);
}

static int by_end(const void *a, const void *b)
{
	const struct activity *left = a, *right = b;

	return ORDER_OF(left->op.end_ns, right->op.end_ns) ?: ORDER_OF(left->serial, right->serial);
}

static void add_timed(struct order *order, struct order_stream *stream, const struct call *call,
		      const struct activity *activity)
{
	struct work *work = work_append(&order->graph, &stream->tail, WORK_TIMED, activity);

	work->graph_node = call->op_count > 1;
	work->inferred = call->flags & CALL_INFERRED;
	note_launch(order, stream, work);
}

/* A graph's own edges are not recorded, so its nodes are chained in the order that they ended. */
static void add_ops(struct order *order, struct order_stream *stream, const struct call *call,
		    uint64_t first_serial)
{
	order->graph_nodes.count = 0;
	for (uint32_t i = 0; i < call->op_count; i++)
		array_push(&order->graph_nodes, activity_of(call, i, first_serial));
	array_sort(&order->graph_nodes, by_end);
	array_each(node, &order->graph_nodes) {
		if (!(node->op.flags & OP_UNTIMED))
			add_timed(order, stream, call, node);
	}
}

static bool is_one_timed_op(const struct call *call)
{
	return call->op_count == 1 && !(call->ops[0].flags & OP_UNTIMED) &&
	       !(call->flags & CALL_OPS_MISSING) && call->kind != CALL_HOST_FUNCTION;
}

static void add_work(struct order *order, struct order_stream *stream, const struct call *call,
		     uint64_t first_serial)
{
	struct work_graph *graph = &order->graph;
	struct work *before = NULL, *timed = NULL;

	if (is_one_timed_op(call)) {
		struct activity activity = activity_of(call, 0, first_serial);

		add_timed(order, stream, call, &activity);
		return;
	}
	work_assign(graph, &before, stream->tail);
	add_ops(order, stream, call, first_serial);

	/* Nodes with no times may have run at any moment of their launch, so they go beside it. */
	work_assign(graph, &timed, stream->tail);
	work_assign(graph, &stream->tail, before);
	array_each(node, &order->graph_nodes) {
		if (node->op.flags & OP_UNTIMED)
			add_untimed(order, stream, call, node);
	}
	if ((call->flags & CALL_OPS_MISSING) || call->kind == CALL_HOST_FUNCTION)
		add_untimed(order, stream, call,
			    &(struct activity){ .stack = call->stack,
						.api = call->api,
						.op = { .correlation = call->correlation,
							.name = call->kernel,
							.flags = OP_UNTIMED } });
	if (stream->tail == before)
		work_assign(graph, &stream->tail, timed);
	else if (timed != before)
		work_join(graph, &stream->tail, timed, false);
	work_assign(graph, &before, NULL);
	work_assign(graph, &timed, NULL);
}

struct work *order_snapshot_of(struct order *order, uint64_t handle)
{
	struct order_event *event = map_find(&order->events, &handle);

	if (!event && !order->blind)
		return NULL; /* never recorded, which counts as complete */
	if (!event || event->foreign) {
		event = map_obtain(&order->events, &handle, struct order_event);
		work_assign(&order->graph, &event->snapshot, NULL);
		add_unseen(order, &event->snapshot);
	}
	return event->snapshot;
}

static struct order_event *record_event(struct order *order, uint64_t handle, struct work *work,
					struct order_point point)
{
	struct order_event *event = map_obtain(&order->events, &handle, struct order_event);

	tell_edge(order, EDGE_BECOMES, POINT(EVENT, handle), point)->after_own_work = true;
	event->foreign = point.kind == POINT_UNSEEN;
	work_assign(&order->graph, &event->snapshot, work);
	return event;
}

void order_forget_event(struct order *order, struct order_event *event)
{
	if (!event)
		return;
	tell_edge(order, EDGE_ENDS, POINT(EVENT, event->handle), POINT(UNSEEN, 0));
	work_assign(&order->graph, &event->snapshot, NULL);
	map_delete(&order->events, event);
}

static void launch_graph(struct order *order, struct order_stream *stream, const struct call *call,
			 uint64_t first_serial)
{
	if (call->object)
		follow_event(order, POINT(STREAM, stream->id), &stream->tail, call->object, false);
	add_work(order, stream, call, first_serial);
	if (call->object)
		record_event(order, call->object, stream->tail, POINT(STREAM, stream->id));
}

static void enqueue(struct order *order, struct order_stream *stream, const struct call *call,
		    uint64_t first_serial)
{
	bool inferred = call->flags & CALL_INFERRED;
	struct work *point = NULL;

	order_against_legacy(order, stream);
	switch (call->kind) {
	case CALL_GRAPH_LAUNCH:
		launch_graph(order, stream, call, first_serial);
		break;
	case CALL_EXTERNAL_WAIT:
		add_unseen(order, &stream->tail);
		break;
	case CALL_EVENT_RECORD:
		work_join(&order->graph, &point, stream->tail, inferred);
		record_event(order, call->object, point, POINT(STREAM, stream->id));
		work_assign(&order->graph, &point, NULL);
		break;
	case CALL_STREAM_WAIT:
		follow_event(order, POINT(STREAM, stream->id), &stream->tail, call->object,
			     inferred);
		break;
	default:
		add_work(order, stream, call, first_serial);
	}
}

static void record_context(struct order *order, const struct call *call)
{
	struct order_context *context = order_find_context(order, call->context);
	struct order_event *event =
		record_event(order, call->object, context->hidden, POINT(CONTEXT, context->id));

	work_join(&order->graph, &event->snapshot, context->barrier, false);
	array_each(stream, &context->streams)
		work_join(&order->graph, &event->snapshot, (*stream)->tail, false);
}

static void hold_context(struct order *order, const struct call *call)
{
	struct order_context *context = order_find_context(order, call->context);

	follow_event(order, POINT(BARRIER, context->id), &context->barrier, call->object, false);
	context->has_barrier = true;
	array_each(stream, &context->streams)
		follow_barrier(order, *stream);
}

static void keep_within_memory(struct order *order)
{
	if (order->graph.live < LIVE_WORK_MAX)
		return;
	order->overflowed = true;
	order_start_over(order);
}

void order_apply(struct order *order, const struct call *call, uint64_t first_serial)
{
	struct order_stream *stream = order_find_stream(order, call->stream);

	if (call->result || (call->flags & CALL_UNRESOLVED))
		return;
	if (call->kind == CALL_EVENT_IMPORT ||
	    (call->kind == CALL_EVENT_RECORD && (call->flags & CALL_CAPTURED)))
		record_event(order, call->object, NULL, POINT(UNSEEN, 0));
	else if (call->flags & CALL_CAPTURED)
		return;
	else if (stream && call_kind_enqueues(call->kind))
		enqueue(order, stream, call, first_serial);
	else if (stream && call->kind == CALL_STREAM_DESTROY)
		destroy_stream(order, stream);
	else if (call->kind == CALL_EVENT_DESTROY)
		order_forget_event(order, map_find(&order->events, &call->object));
	else if (call->kind == CALL_CONTEXT_RECORD)
		record_context(order, call);
	else if (call->kind == CALL_CONTEXT_WAIT)
		hold_context(order, call);
	keep_within_memory(order);
}

void order_adopt(struct order *order, const struct activity *activity)
{
	struct order_stream *stream = order_find_stream(order, activity->op.stream);

	if (!stream)
		return;
	/* Beside the tail, not after it: its start says nothing of what else was queued unseen. */
	work_append(&order->graph, &stream->adopted, WORK_TIMED, activity);
	work_join(&order->graph, &stream->tail, stream->adopted, false);
	note_launch(order, stream, stream->adopted);
	mark_ahead_of_legacy(stream);
	stream->context->legacy_uses += stream->kind == STREAM_LEGACY;
	keep_within_memory(order);
}
