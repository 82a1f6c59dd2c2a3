// SPDX-License-Identifier: BSD-2-Clause
/* Asks the order what a wait would be held up by. */
#include "analysis/order_state.h"

static void add_root(struct order *order, struct work_list *roots, struct work *work)
{
	if (work_is_pending(&order->graph, work))
		array_push(&roots->nodes, work);
}

void order_stream_work(struct order *order, uint32_t id, struct work_list *roots)
{
	const struct order_stream *stream = order_find_stream(order, id);

	if (stream)
		add_root(order, roots, stream->tail);
}

void order_legacy_work(struct order *order, uint32_t id, struct work_list *roots)
{
	const struct order_stream *stream = order_find_stream(order, id);
	struct order_context *context;

	if (!stream)
		return;
	context = stream->context;
	work_assign(&order->graph, &context->guess, NULL);
	if (stream->kind == STREAM_LEGACY) {
		add_root(order, roots, context->retired);
		array_each(other, &context->ahead_of_legacy) {
			if ((*other)->kind == STREAM_BLOCKING)
				add_root(order, roots, (*other)->tail);
			else if ((*other)->kind == STREAM_UNKNOWN)
				order_follow(order, &context->guess, (*other)->tail, false);
		}
	} else if (order_may_block_legacy(stream) && context->legacy) {
		order_follow(order, &context->guess, context->legacy->tail,
			     stream->kind == STREAM_BLOCKING);
	}
	add_root(order, roots, context->guess);
}

void order_event_work(struct order *order, uint64_t event, struct work_list *roots)
{
	add_root(order, roots, order_snapshot_of(order, event));
}

void order_context_work(struct order *order, uint32_t id, struct work_list *roots)
{
	const struct order_context *context = order_find_context(order, id);

	add_root(order, roots, context->hidden);
	add_root(order, roots, context->retired);
	add_root(order, roots, context->barrier);
	array_each(stream, &context->streams)
		add_root(order, roots, (*stream)->tail);
}

static size_t depth_of(struct order *order, struct order_stream *stream)
{
	order_drop_finished_launches(order, stream);
	return stream->launches.nodes.count - stream->first_launch;
}

size_t order_stream_depth(struct order *order, uint32_t id)
{
	struct order_stream *stream = order_find_stream(order, id);

	return stream ? depth_of(order, stream) : 0;
}

size_t order_queue_head(struct order *order, uint32_t id, uint64_t time_ns, struct work_list *roots)
{
	struct order_stream *stream = order_find_stream(order, id);
	size_t depth = stream ? depth_of(order, stream) : 0, ended = 0;
	struct work **queued = depth ? stream->launches.nodes.items + stream->first_launch : NULL;

	while (ended < depth && queued[ended]->done_ns <= time_ns)
		ended++;
	if (ended)
		add_root(order, roots, queued[ended - 1]);
	return ended;
}

bool order_is_legacy(const struct order *order, uint32_t id)
{
	const struct order_stream *stream = order_find_stream(order, id);

	return stream && stream->kind == STREAM_LEGACY;
}

uint32_t order_context_of(const struct order *order, const struct call *call)
{
	const struct order_stream *stream = order_find_stream(order, call->stream);

	return stream ? stream->context->id : call->context;
}

void order_context_drained(struct order *order, uint32_t id, uint64_t time_ns)
{
	struct order_context *context = order_find_context(order, id);

	context->blind_until_ns = MIN(context->blind_until_ns, time_ns);
}
