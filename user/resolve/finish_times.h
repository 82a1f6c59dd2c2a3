// SPDX-License-Identifier: BSD-2-Clause
/*
 * When the work of each point of an order finishes, as far as the recorded times tell. It is the
 * least that can be kept of the edges, for readers that need no more. Every launch passes here,
 * so it is inline.
 */
#pragma once

#include "base/array.h"
#include "resolve/order_edge.h"

struct finish_time {
	uint64_t ns;
	uint64_t without_legacy_ns; /* but for the legacy stream's edges since its last work */
	uint32_t within;
};

/* All zero is no work. */
struct finish_times {
	ARRAY(struct finish_time) points;
};

static inline struct finish_time finish_time_of(struct finish_times *times, uint32_t point)
{
	return *array_at(&times->points, point);
}

/* For EDGE_WORK, work_end_ns is when that work ended; 0 if that is not known. */
static inline void finish_times_apply(struct finish_times *times, const struct order_edge *edge,
				      uint64_t work_end_ns)
{
	uint64_t ns = edge->kind == EDGE_WORK ? work_end_ns : finish_time_of(times, edge->other).ns;
	struct finish_time *point = array_at(&times->points, edge->point);

	switch (edge->kind) {
	case EDGE_WORK:
		point->ns = point->without_legacy_ns = MAX(point->ns, ns);
		break;
	case EDGE_FOLLOWS:
		point->ns = MAX(point->ns, ns);
		if (!edge->by_legacy_stream)
			point->without_legacy_ns = MAX(point->without_legacy_ns, ns);
		break;
	case EDGE_BECOMES:
		point->ns = point->without_legacy_ns = ns;
		break;
	case EDGE_WITHIN:
		point->within = edge->other;
		break;
	case EDGE_ENDS:
		*point = (struct finish_time){ 0 };
		break;
	default:
		break;
	}
	if (point->within)
		times->points.items[point->within].ns =
			MAX(times->points.items[point->within].ns, point->ns);
}

static inline void finish_times_free(struct finish_times *times)
{
	array_free(&times->points);
}
