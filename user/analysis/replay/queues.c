// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/queues.h"

/* Real queues are full at 1,013 to 1,065 operations. */
#define USUAL_DEPTH 1024
/* Beyond this many events that were never destroyed, all are forgotten. */
#define EVENTS_MAX 16384

static uint32_t fence_of(struct replay_queues *queues, uint32_t id)
{
	struct replay_point *point = array_at(&queues->points, id);

	if (id && !point->fence)
		point->fence = schedule_new_fence(queues->schedule);
	return point->fence;
}

struct replay_stream *replay_stream(struct replay_queues *queues,
				    const struct resolved_call *resolved)
{
	struct replay_stream *stream =
		map_obtain(&queues->streams, &resolved->stream_point, struct replay_stream);

	if (!stream->fence) {
		stream->id = resolved->call->stream;
		stream->fence = fence_of(queues, stream->point);
	}
	return stream;
}

static void end_point(struct replay_queues *queues, uint32_t id)
{
	struct replay_stream *stream = map_find(&queues->streams, &id);
	struct replay_point *point = array_at(&queues->points, id);

	if (point->fence)
		schedule_drop_fence(queues->schedule, point->fence);
	queues->events -= point->is_event;
	*point = (struct replay_point){ 0 };
	if (!stream)
		return;
	for (size_t i = 0; i < MIN(stream->slots_used, QUEUE_SLOTS); i++)
		schedule_drop_fence(queues->schedule, stream->slots[i].fence);
	free(stream->slots);
	map_delete(&queues->streams, stream);
}

static uint32_t fence_of_event(struct replay_queues *queues, uint32_t id)
{
	if (array_at(&queues->points, id)->is_event)
		return fence_of(queues, id);
	if (queues->events >= EVENTS_MAX) {
		for (uint32_t other = 0; other < queues->points.count; other++) {
			if (queues->points.items[other].is_event)
				end_point(queues, other);
		}
		queues->forgot_events = true;
	}
	queues->points.items[id].is_event = true;
	queues->events++;
	return fence_of(queues, id);
}

/* An event that was forgotten, and has no fence now, may stand for anything. */
static void follow(struct replay_queues *queues, const struct order_edge *edge)
{
	struct replay_point other = *array_at(&queues->points, edge->other);
	uint32_t fence = fence_of(queues, edge->point);
	uint32_t cover = queues->points.items[edge->point].cover;

	queues->schedule->fences.items[fence].unsure |= !other.fence && queues->forgot_events;
	if (fence != other.cover)
		schedule_join(queues->schedule, fence, other.fence);
	/* An event's work may be another context's, which this one's fence must now cover. */
	if (cover && cover != other.cover)
		schedule_join(queues->schedule, cover, other.fence);
}

void replay_apply(struct replay_queues *queues, const struct order_edge *edge)
{
	uint32_t fence;

	switch (edge->kind) {
	case EDGE_FOLLOWS:
		follow(queues, edge);
		break;
	case EDGE_BECOMES:
		fence = fence_of_event(queues, edge->point);
		schedule_assign(queues->schedule, fence, fence_of(queues, edge->other));
		break;
	case EDGE_WITHIN:
		fence = fence_of(queues, edge->other);
		array_at(&queues->points, edge->point)->cover = fence;
		break;
	case EDGE_UNSEEN:
		fence = fence_of(queues, edge->point);
		queues->schedule->fences.items[fence].unsure = true;
		break;
	case EDGE_ENDS:
		end_point(queues, edge->point);
		break;
	default:
		break;
	}
}

uint32_t replay_awaited(struct replay_queues *queues, const struct resolved_call *resolved,
			double limit_ns)
{
	struct schedule *schedule = queues->schedule;
	uint32_t all = FENCE_NONE;

	for (size_t i = 0; i < resolved->awaited_count; i++) {
		uint32_t fence = array_at(&queues->points, resolved->awaited[i].point)->fence;

		/* What outlasted a call was not awaited by it, whatever the rules say. */
		if (!fence || resolved->awaited[i].kind == AWAIT_IF_BLOCKING ||
		    schedule_time(schedule, fence) > limit_ns)
			continue;
		if (all && all != queues->gathered) {
			queues->gathered = queues->gathered ?: schedule_new_fence(schedule);
			schedule_assign(schedule, queues->gathered, all);
			all = queues->gathered;
		}
		all = all ?: fence;
		schedule_join(schedule, all, fence);
	}
	return all;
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
	slot->fence = slot->fence ?: schedule_new_fence(queues->schedule);
	schedule_assign(queues->schedule, slot->fence, stream->fence);
	if (stream->slots_used - stream->slots_passed > QUEUE_SLOTS)
		stream->slots_passed++;
}

uint32_t replay_room(struct replay_queues *queues, struct replay_stream *stream, double start_ns)
{
	uint32_t fence = FENCE_NONE;

	for (; stream->slots_passed < stream->slots_used; stream->slots_passed++) {
		const struct queue_slot *slot = slot_at(stream, stream->slots_passed);

		/* The recording may show the queue to be deeper than we thought. */
		if (stream->ops - slot->ops < (queues->depth ?: USUAL_DEPTH) ||
		    schedule_time(queues->schedule, slot->fence) > start_ns)
			break;
		fence = slot->fence;
	}
	return fence;
}

uint32_t replay_note_full(struct replay_queues *queues, struct replay_stream *stream, double end_ns)
{
	uint64_t oldest = stream->slots_used - MIN(stream->slots_used, QUEUE_SLOTS);
	uint64_t done =
		bisect(slot, oldest, stream->slots_used,
		       schedule_time(queues->schedule, slot_at(stream, slot)->fence) <= end_ns);

	if (done == oldest)
		return FENCE_NONE;
	queues->depth = MAX(queues->depth, stream->ops - slot_at(stream, done - 1)->ops);
	return slot_at(stream, done - 1)->fence;
}

void replay_queues_free(struct replay_queues *queues)
{
	struct replay_stream *stream;

	map_each(stream, &queues->streams)
		free(stream->slots);
	map_free(&queues->streams);
	array_free(&queues->points);
}
