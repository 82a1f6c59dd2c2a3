// SPDX-License-Identifier: BSD-2-Clause
#include "resolve/finish_times.h"

void finish_times_apply(struct finish_times *times, const struct order_edge *edge,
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

void finish_times_free(struct finish_times *times)
{
	array_free(&times->points);
}
