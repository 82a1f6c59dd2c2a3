// SPDX-License-Identifier: BSD-2-Clause
#include "model/merge.h"

#include "base/clock.h"

void merge_add(struct merge *merge, struct merge_source *source, uint64_t first_due_ns)
{
	if (first_due_ns != TIME_NEVER)
		heap_push(&merge->due, first_due_ns, source);
}

void merge_run(struct merge *merge)
{
	struct merge_source *source;

	while ((source = heap_pop_until(&merge->due, TIME_NEVER)))
		merge_add(merge, source, source->advance(source));
	heap_free(&merge->due);
}
