// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/queues.h"

/* Real queues are full at 1,013 to 1,065 operations. */
#define USUAL_DEPTH 1024
/* Beyond this many events that were never destroyed, all are forgotten. */
#define EVENTS_MAX 16384

static uint32_t mark_of(struct replay_queues *queues, uint32_t id)
{
	struct replay_point *point = array_at(&queues->points, id);

	if (id && !point->mark)
		point->mark = tape_new_mark(queues->tape);
	return point->mark;
}

struct replay_stream *replay_stream(struct replay_queues *queues,
				    const struct resolved_call *resolved)
{
	struct replay_stream *stream =
		map_obtain(&queues->streams, &resolved->stream_point, struct replay_stream);

	if (!stream->mark) {
		stream->id = resolved->call->stream;
		stream->mark = mark_of(queues, stream->point);
	}
	return stream;
}

static void end_point(struct replay_queues *queues, uint32_t id)
{
	struct replay_stream *stream = map_find(&queues->streams, &id);
	struct replay_point *point = array_at(&queues->points, id);

	if (point->mark)
		tape_drop_mark(queues->tape, point->mark);
	queues->events -= point->is_event;
	*point = (struct replay_point){ 0 };
	if (!stream)
		return;
	for (size_t i = 0; i < MIN(stream->slots_used, QUEUE_SLOTS); i++)
		tape_drop_mark(queues->tape, stream->slots[i].mark);
	free(stream->slots);
	map_delete(&queues->streams, stream);
}

static uint32_t mark_of_event(struct replay_queues *queues, uint32_t id)
{
	if (array_at(&queues->points, id)->is_event)
		return mark_of(queues, id);
	if (queues->events >= EVENTS_MAX) {
		for (uint32_t other = 0; other < queues->points.count; other++) {
			if (queues->points.items[other].is_event)
				end_point(queues, other);
		}
		queues->forgot_events = true;
	}
	queues->points.items[id].is_event = true;
	queues->events++;
	return mark_of(queues, id);
}

/* An event that was forgotten, and has no mark now, may stand for anything. */
static void follow(struct replay_queues *queues, const struct order_edge *edge)
{
	struct replay_point other = *array_at(&queues->points, edge->other);
	uint32_t mark = mark_of(queues, edge->point);
	uint32_t cover = queues->points.items[edge->point].cover;

	queues->tape->marks.items[mark].unsure |= !other.mark && queues->forgot_events;
	if (mark != other.cover)
		tape_join(queues->tape, mark, other.mark);
	/* An event's work may be another context's, which this one's mark must now cover. */
	if (cover && cover != other.cover)
		tape_join(queues->tape, cover, other.mark);
}

void replay_apply(struct replay_queues *queues, const struct order_edge *edge)
{
	uint32_t mark;

	switch (edge->kind) {
	case EDGE_FOLLOWS:
		follow(queues, edge);
		break;
	case EDGE_BECOMES:
		mark = mark_of_event(queues, edge->point);
		tape_assign(queues->tape, mark, mark_of(queues, edge->other));
		break;
	case EDGE_WITHIN:
		mark = mark_of(queues, edge->other);
		array_at(&queues->points, edge->point)->cover = mark;
		break;
	case EDGE_UNSEEN:
		mark = mark_of(queues, edge->point);
		queues->tape->marks.items[mark].unsure = true;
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
	struct tape *tape = queues->tape;
	uint32_t all = MARK_ORIGIN;

	for (size_t i = 0; i < resolved->awaited_count; i++) {
		uint32_t mark = array_at(&queues->points, resolved->awaited[i].point)->mark;

		/* What outlasted a call was not awaited by it, whatever the rules say. */
		if (!mark || resolved->awaited[i].kind == AWAIT_IF_BLOCKING ||
		    tape_time(tape, mark) > limit_ns)
			continue;
		if (all && all != queues->gathered) {
			queues->gathered = queues->gathered ?: tape_new_mark(tape);
			tape_assign(tape, queues->gathered, all);
			all = queues->gathered;
		}
		all = all ?: mark;
		tape_join(tape, all, mark);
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
	map_free(&queues->streams);
	array_free(&queues->points);
}
