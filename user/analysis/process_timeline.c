// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/process_timeline.h"

void process_timeline_add(struct process_timeline *timeline, const struct timeline_op *op)
{
	struct timeline_op *copy;

	if (!fifo_length(&timeline->in_order) ||
	    array_last(&timeline->in_order)->span.start_ns <= op->span.start_ns) {
		fifo_push(&timeline->in_order, *op);
		return;
	}
	copy = alloc_new(struct timeline_op);
	*copy = *op;
	heap_push(&timeline->others, op->span.start_ns, copy);
}

static bool take_earliest(struct process_timeline *timeline, uint64_t until_ns,
			  struct timeline_op *op)
{
	const struct timeline_op *next = fifo_oldest(&timeline->in_order);
	struct timeline_op *other = heap_pop_until(
		&timeline->others, next ? MIN(until_ns, next->span.start_ns) : until_ns);

	if (other) {
		*op = *other;
		free(other);
		return true;
	}
	if (!next || next->span.start_ns > until_ns)
		return false;
	*op = fifo_pop(&timeline->in_order);
	return true;
}

bool process_timeline_take(struct process_timeline *timeline, uint64_t until_ns,
			   struct timeline_op *op, struct timeline_share *share)
{
	uint64_t from_ns, fed_ns;

	if (!take_earliest(timeline, until_ns, op))
		return false;
	from_ns = MIN(timeline->busy_until_ns, op->span.start_ns);
	/* What a host function holds back is held by the host. */
	fed_ns = gap_starved_until_ns(op->follows_host_function ? TIME_NEVER :
								  MAX(op->launched_ns, from_ns),
				      op->span.start_ns);
	*share = (struct timeline_share){ { from_ns, fed_ns },
					  { fed_ns, op->span.start_ns },
					  span_extend_union(&timeline->busy_until_ns, op->span) };
	return true;
}

void process_timeline_free(struct process_timeline *timeline)
{
	array_each(entry, &timeline->others.entries)
		free(entry->item);
	heap_free(&timeline->others);
	fifo_free(&timeline->in_order);
}
