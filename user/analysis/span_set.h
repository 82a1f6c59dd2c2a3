// SPDX-License-Identifier: BSD-2-Clause
/* Spans of recent time, which are asked about in order and then forgotten. */
#pragma once

#include "analysis/timeline.h"
#include "base/fifo.h"

/* All zero is an empty set. */
struct span_set {
	FIFO(struct span) sorted; /* by their starts; they may overlap */
};

void span_set_add(struct span_set *set, struct span span);
/* How much of a span they cover. No later question may begin before its end. */
static inline uint64_t span_set_take(struct span_set *set, struct span asked)
{
	const struct span *span;
	uint64_t covered_ns = 0;

	while ((span = fifo_oldest(&set->sorted))) {
		covered_ns += span_extend_union(&asked.start_ns, span_clip(*span, asked));
		if (span->end_ns > asked.end_ns)
			break;
		fifo_drop(&set->sorted, 1);
	}
	return covered_ns;
}

void span_set_free(struct span_set *set);
