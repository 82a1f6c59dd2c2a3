// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/neighbours.h"

#include "analysis/timeline.h"

void neighbours_find(struct gpu_timeline *theirs, const struct piece *piece, uint32_t process,
		     bool uncertain, struct shared_span_list *list)
{
	struct piece pending = { piece->start_ns, piece->end_ns, PART_QUEUED };
	struct piece_list split = { 0 };

	gpu_timeline_split(theirs, &pending, &split);
	array_each(busy, &split.pieces) {
		if (busy->part == PART_OTHER_WORK)
			array_push(&list->spans,
				   (struct shared_span){ busy->start_ns, busy->end_ns, process,
							 piece->part == PART_DEVICE_WORK,
							 uncertain });
	}
	array_free(&split.pieces);
}

static int by_start(const void *a, const void *b)
{
	const struct shared_span *left = a, *right = b;

	return ORDER_OF(left->start_ns, right->start_ns) ?: ORDER_OF(left->process, right->process);
}

void neighbours_sort(struct shared_span_list *list)
{
	array_sort(&list->spans, by_start);
}

void neighbour_merge(struct neighbour *into, const struct neighbour *from)
{
	into->uncertain |= from->uncertain;
	into->overlap_ns += from->overlap_ns;
	into->other_work_ns += from->other_work_ns;
}

static struct neighbour *total_of(struct neighbour_list *list, uint32_t process)
{
	array_each(total, &list->totals) {
		if (total->process == process)
			return total;
	}
	array_push(&list->totals, (struct neighbour){ .process = process });
	return array_last(&list->totals);
}

void neighbours_add_up(struct wait *wait, struct neighbour_list *list)
{
	uint64_t counted_until_ns = 0;

	list->totals.count = 0;
	for (size_t i = 0; i < wait->shared_count; i++) {
		const struct shared_span *span = &wait->shared[i];
		struct span within = span_clip((struct span){ span->start_ns, span->end_ns },
					       (struct span){ wait->start_ns, wait->end_ns });
		struct neighbour share = { .uncertain = span->uncertain };

		if (!span_length_ns(within))
			continue;
		if (span->overlaps_awaited) {
			share.overlap_ns = span_length_ns(within);
			wait->overlap_ns += span_extend_union(&counted_until_ns, within);
		} else {
			share.other_work_ns = span_length_ns(within);
		}
		neighbour_merge(total_of(list, span->process), &share);
	}
	wait->neighbours = list->totals.items;
	wait->neighbour_count = list->totals.count;
}

int neighbour_compare(const void *a, const void *b)
{
	const struct neighbour *left = *(const struct neighbour *const *)a;
	const struct neighbour *right = *(const struct neighbour *const *)b;

	return ORDER_OF(right->overlap_ns + right->other_work_ns, left->overlap_ns + left->other_work_ns) ?:
		       ORDER_OF(left->process, right->process);
}
