// SPDX-License-Identifier: BSD-2-Clause
/* Takes back what the order knew, when calls went by unseen or the process is over. */
#include "analysis/order_state.h"

/* Drops every reference to work, leaving what is known of streams and contexts. */
static void forget_work(struct order *order)
{
	struct order_context *context;
	struct order_stream *stream;

	map_each(stream, &order->streams) {
		work_assign(&order->graph, &stream->tail, NULL);
		work_assign(&order->graph, &stream->adopted, NULL);
		order_clear_launches(order, stream);
	}
	map_each(context, &order->contexts) {
		work_assign(&order->graph, &context->barrier, NULL);
		work_assign(&order->graph, &context->hidden, NULL);
		work_assign(&order->graph, &context->retired, NULL);
		work_assign(&order->graph, &context->guess, NULL);
	}
}

static void forget_events(struct order *order)
{
	struct order_event *event;

	map_each(event, &order->events) {
		if (event->foreign)
			work_assign(&order->graph, &event->snapshot, NULL);
		else
			order_forget_event(order, event);
	}
}

/* Losses come in their thousands, and one open doubt says as much as a chain of them. */
static bool is_open_doubt(const struct work *work)
{
	if (work && work->kind == WORK_JOIN && work->references == 1)
		work = work->after[1];
	return work && work->kind == WORK_UNSEEN && work->done_ns == TIME_NEVER &&
	       work->references == 1 && !work->after[0];
}

static void open_doubt(struct order *order, struct work **tail)
{
	if (!is_open_doubt(*tail))
		order_add_doubt(order, tail, TIME_NEVER);
}

/*
 * The stream may have been destroyed and its handle given to another, or have been capturing, so
 * only its context is sure to hold the work that we knew of.
 */
static void lose_stream(struct order *order, struct order_stream *stream)
{
	struct work *tail = stream->tail;

	if (stream->kind != STREAM_LEGACY && !(is_open_doubt(tail) && tail->kind != WORK_JOIN)) {
		work_join(&order->graph, &stream->context->hidden, tail, false);
		work_assign(&order->graph, &stream->tail, NULL);
	}
	open_doubt(order, &stream->tail);
}

void order_lose_track(struct order *order)
{
	struct order_context *context;
	struct order_stream *stream;

	order->blind = true;
	/* An event may have been recorded again, so its old snapshot could blame the wrong work. */
	forget_events(order);
	map_each(stream, &order->streams)
		lose_stream(order, stream);
	map_each(context, &order->contexts) {
		context->blind_until_ns = TIME_NEVER;
		context->legacy_uses++;
		open_doubt(order, &context->hidden);
		open_doubt(order, &context->retired);
	}
}

void order_start_over(struct order *order)
{
	struct work_graph *graph = &order->graph;
	uint64_t now_ns = graph->now_ns;

	forget_work(order);
	forget_events(order);
	work_advance(graph, TIME_NEVER);
	graph->now_ns = now_ns;
	graph->untimed_until_ns = MIN(graph->untimed_until_ns, now_ns);
	order_lose_track(order);
}

void order_free(struct order *order)
{
	struct order_context *context;

	forget_work(order);
	forget_events(order);
	map_each(context, &order->contexts) {
		array_free(&context->streams);
		array_free(&context->ahead_of_legacy);
	}
	map_free(&order->contexts);
	map_free(&order->streams);
	map_free(&order->events);
	array_free(&order->graph_nodes);
	array_free(&order->edges);
	work_graph_free(&order->graph);
}
