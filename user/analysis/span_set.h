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
uint64_t span_set_take(struct span_set *set, struct span asked);
void span_set_free(struct span_set *set);
