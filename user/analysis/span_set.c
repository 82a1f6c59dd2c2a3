// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/span_set.h"

/* 1 MB, for a process that waits and waits, and runs nothing. Its oldest spans then go. */
#define SPANS_MAX (1 << 16)

void span_set_add(struct span_set *set, struct span span)
{
	struct span *at;

	if (fifo_length(&set->sorted) >= SPANS_MAX)
		fifo_drop(&set->sorted, SPANS_MAX / 2);
	fifo_push(&set->sorted, span);
	for (at = array_last(&set->sorted);
	     at > fifo_at(&set->sorted, 0) && at[-1].start_ns > span.start_ns; at--)
		*at = at[-1];
	*at = span;
}

void span_set_free(struct span_set *set)
{
	fifo_free(&set->sorted);
}
