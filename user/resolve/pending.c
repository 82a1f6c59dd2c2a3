// SPDX-License-Identifier: BSD-2-Clause
#include "resolve/pending.h"

#include "base/fifo.h"
#include "model/cuda_call.h"

struct pending_point {
	struct work *tail;
	struct work *adopted;	      /* the last operation from before the trace */
	FIFO(struct work *) launches; /* each operation takes a slot in its stream */
	uint32_t within;
	ARRAY(uint32_t) members; /* the points within this one */
};

static __attribute__((cold)) struct pending_point *add_points(struct pending *pending,
							      uint32_t last)
{
	return array_at(&pending->points, last);
}

/* Good until a higher point is asked for. */
static inline struct pending_point *point_at(struct pending *pending, uint32_t point)
{
	return likely(point < pending->points.count) ? &pending->points.items[point] :
						       add_points(pending, point);
}

static inline void drop_finished_launches(struct pending *pending, struct pending_point *stream)
{
	while (fifo_length(&stream->launches) &&
	       !work_is_pending(&pending->graph, *fifo_at(&stream->launches, 0)))
		work_assign(&pending->graph, &fifo_pop(&stream->launches), NULL);
}

static inline void note_launch(struct pending *pending, struct pending_point *stream,
			       struct work *work)
{
	drop_finished_launches(pending, stream);
	fifo_push(&stream->launches, NULL);
	work_assign(&pending->graph, array_last(&stream->launches), work);
}

static void add_untimed(struct pending *pending, struct pending_point *stream,
			const struct call *call, const struct activity *activity)
{
	struct work *work = work_append(&pending->graph, &stream->tail, WORK_UNTIMED, activity);

	work->on_device = call_kind_runs_on_device(call->kind);
	pending->graph.untimed_open += work->on_device;
	note_launch(pending, stream, work);
}

static int by_end(const void *a, const void *b)
{
	const struct activity *left = a, *right = b;

	return ORDER_OF(left->op.end_ns, right->op.end_ns) ?: ORDER_OF(left->serial, right->serial);
}

static void add_timed(struct pending *pending, struct pending_point *stream,
		      const struct call *call, const struct activity *activity)
{
	struct work *work = work_append(&pending->graph, &stream->tail, WORK_TIMED, activity);

	work->queued_ns = call->end_ns;
	work->graph_node = call->op_count > 1;
	work->inferred = call->flags & CALL_INFERRED;
	note_launch(pending, stream, work);
}

/* A graph's own edges are not recorded, so its nodes are chained in the order that they ended. */
static void add_ops(struct pending *pending, struct pending_point *stream, const struct call *call,
		    uint64_t first_serial)
{
	pending->graph_nodes.count = 0;
	for (uint32_t i = 0; i < call->op_count; i++)
		array_push(&pending->graph_nodes, activity_of(call, i, first_serial));
	array_sort(&pending->graph_nodes, by_end);
	array_each(node, &pending->graph_nodes) {
		if (!(node->op.flags & OP_UNTIMED))
			add_timed(pending, stream, call, node);
	}
}

static bool is_one_timed_op(const struct call *call)
{
	return call->op_count == 1 && !(call->ops[0].flags & OP_UNTIMED) &&
	       !(call->flags & CALL_OPS_MISSING) && !call_kind_runs_unrecorded(call->kind);
}

void pending_add_call(struct pending *pending, uint32_t point, const struct call *call,
		      uint64_t first_serial)
{
	struct pending_point *stream = point_at(pending, point);
	struct work_graph *graph = &pending->graph;
	struct work *before = NULL, *timed = NULL;

	if (call->kind == CALL_EXTERNAL_WAIT) {
		work_append(graph, &stream->tail, WORK_UNSEEN, NULL);
		return;
	}
	if (is_one_timed_op(call)) {
		struct activity activity = activity_of(call, 0, first_serial);

		add_timed(pending, stream, call, &activity);
		return;
	}
	work_assign(graph, &before, stream->tail);
	add_ops(pending, stream, call, first_serial);

	/* Nodes with no times may have run at any moment of their launch, so they go beside it. */
	work_assign(graph, &timed, stream->tail);
	work_assign(graph, &stream->tail, before);
	array_each(node, &pending->graph_nodes) {
		if (node->op.flags & OP_UNTIMED)
			add_untimed(pending, stream, call, node);
	}
	if ((call->flags & CALL_OPS_MISSING) || call_kind_runs_unrecorded(call->kind))
		add_untimed(pending, stream, call,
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

void pending_adopt(struct pending *pending, uint32_t point, const struct activity *activity)
{
	struct pending_point *stream = point_at(pending, point);

	/* Beside the tail, not after it: its start says nothing of what else was queued unseen. */
	work_append(&pending->graph, &stream->adopted, WORK_TIMED, activity);
	work_join(&pending->graph, &stream->tail, stream->adopted, false);
	note_launch(pending, stream, stream->adopted);
}

static void drop_work(struct pending *pending, struct pending_point *point)
{
	work_assign(&pending->graph, &point->tail, NULL);
	work_assign(&pending->graph, &point->adopted, NULL);
	while (fifo_length(&point->launches))
		work_assign(&pending->graph, &fifo_pop(&point->launches), NULL);
	fifo_free(&point->launches);
}

static void move_within(struct pending *pending, uint32_t id, uint32_t within)
{
	struct pending_point *points = pending->points.items, *before = &points[points[id].within];

	for (size_t i = 0; i < before->members.count; i++) {
		if (before->members.items[i] == id)
			before->members.items[i] = before->members.items[--before->members.count];
	}
	points[id].within = within;
	if (within)
		array_push(&points[within].members, id);
}

static void follow(struct pending *pending, struct work **tail, const struct pending_point *other,
		   bool inferred)
{
	work_join(&pending->graph, tail, other->tail, inferred);
	array_each(member, &other->members)
		work_join(&pending->graph, tail, pending->points.items[*member].tail, inferred);
}

/* Losses come in their thousands, and one open doubt says as much as a chain of them. */
static bool is_open_doubt(const struct work *work)
{
	if (work && work->kind == WORK_JOIN && work->references == 1)
		work = work->after[1];
	return work && work->kind == WORK_UNSEEN && work->done_ns == TIME_NEVER &&
	       work->references == 1 && !work->after[0];
}

static void lose(struct pending *pending, const struct order_edge *edge)
{
	struct work **tail = &point_at(pending, edge->point)->tail;
	struct work_graph *graph = &pending->graph;

	if (edge->other && !(is_open_doubt(*tail) && (*tail)->kind != WORK_JOIN)) {
		work_join(graph, &pending->points.items[edge->other].tail, *tail, false);
		work_assign(graph, tail, NULL);
	}
	if (!is_open_doubt(*tail))
		work_add_doubt(graph, tail, TIME_NEVER);
}

void pending_apply(struct pending *pending, const struct order_edge *edge)
{
	struct work_graph *graph = &pending->graph;
	struct pending_point *point, *other;

	point_at(pending, MAX(edge->point, edge->other));
	point = &pending->points.items[edge->point];
	other = &pending->points.items[edge->other];
	switch (edge->kind) {
	case EDGE_FOLLOWS:
		follow(pending, &point->tail, other, edge->inferred);
		break;
	case EDGE_MAY_FOLLOW:
		work_add_doubt(graph, &point->tail, other->tail ? other->tail->done_ns : 0);
		break;
	case EDGE_BECOMES:
		work_assign(graph, &point->tail, NULL);
		follow(pending, &point->tail, other, edge->inferred);
		break;
	case EDGE_WITHIN:
		move_within(pending, edge->point, edge->other);
		break;
	case EDGE_UNSEEN:
		work_add_doubt(graph, &point->tail, edge->until_ns);
		break;
	case EDGE_LOST:
		lose(pending, edge);
		break;
	case EDGE_ENDS:
		drop_work(pending, point);
		move_within(pending, edge->point, POINT_NONE);
		break;
	case EDGE_WORK:
		break;
	}
}

static void add_root(struct pending *pending, struct work_list *roots, struct work *work)
{
	if (work_is_pending(&pending->graph, work))
		array_push(&roots->nodes, work);
}

void pending_list(struct pending *pending, uint32_t id, struct work_list *roots)
{
	const struct pending_point *point = point_at(pending, id);

	add_root(pending, roots, point->tail);
	array_each(member, &point->members)
		add_root(pending, roots, pending->points.items[*member].tail);
}

uint64_t pending_done_ns(struct pending *pending, uint32_t point)
{
	const struct work *tail = point_at(pending, point)->tail;

	return tail ? tail->done_ns : 0;
}

uint64_t pending_nearest_end(struct pending *pending, uint32_t point)
{
	return work_nearest_end(&pending->graph, point_at(pending, point)->tail);
}

size_t pending_depth(struct pending *pending, uint32_t point)
{
	struct pending_point *stream = point_at(pending, point);

	drop_finished_launches(pending, stream);
	return fifo_length(&stream->launches);
}

size_t pending_list_head(struct pending *pending, uint32_t point, uint64_t time_ns,
			 struct work_list *roots)
{
	size_t depth = pending_depth(pending, point), ended = 0;
	const struct pending_point *stream = point_at(pending, point);

	while (ended < depth && (*fifo_at(&stream->launches, ended))->done_ns <= time_ns)
		ended++;
	if (ended)
		add_root(pending, roots, *fifo_at(&stream->launches, ended - 1));
	return ended;
}

void pending_forget(struct pending *pending)
{
	struct work_graph *graph = &pending->graph;
	uint64_t now_ns = graph->now_ns;

	array_each(point, &pending->points)
		drop_work(pending, point);
	work_advance(graph, TIME_NEVER);
	graph->now_ns = now_ns;
	graph->untimed_until_ns = MIN(graph->untimed_until_ns, now_ns);
}

void pending_free(struct pending *pending)
{
	pending_forget(pending);
	array_each(point, &pending->points)
		array_free(&point->members);
	array_free(&pending->points);
	array_free(&pending->graph_nodes);
	work_graph_free(&pending->graph);
}
