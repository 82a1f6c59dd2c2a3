// SPDX-License-Identifier: BSD-2-Clause
/* One sweep per thread over its spans and calls. */
#include "import/backward.h"
#include "import/stages.h"
#include "import/thread_spans.h"

static void assign(struct span_frames *frames, const struct table *table, struct sweep *sweep,
		   struct table_call *call)
{
	/* The middle, since rounded times can put either end of a call outside its span. */
	struct open_span outer = sweep_to(frames, table, sweep,
					  call->start_ns + (call->end_ns - call->start_ns) / 2);

	call->stack = outer.frame;
	if (outer.in_operator)
		call->import_flags |= IMPORT_IN_OPERATOR;
}

static void keep_only_ranges(struct span_frames *frames, struct table *table)
{
	__typeof__(table->spans) ranges = { 0 };

	array_each(span, &table->spans) {
		if (span->kind == SPAN_RANGE)
			array_push(&ranges, *span);
	}
	thread_spans_make(frames, table);
	table->spans = ranges;
}

void stacks_assign(const struct profile *profile, struct table *table, struct definer *definer)
{
	struct span_frames frames = { profile, definer };
	struct map sweeps = { 0 };
	struct sweep *sweep;

	array_sort(&table->spans, table_span_compare);
	if (table->has_autograd_nodes)
		backward_link_nodes(&frames, table);
	array_free(&table->sequences);
	array_each(span, &table->spans) {
		if (span == table->spans.items || span[-1].tid != span->tid)
			map_obtain(&sweeps, &span->tid, struct sweep)->next_span =
				span - table->spans.items;
	}
	array_each(call, &table->calls) {
		sweep = map_find(&sweeps, &call->tid);
		if (sweep && !(call->flags & CALL_IMPLIED))
			assign(&frames, table, sweep, call);
	}
	map_each(sweep, &sweeps)
		array_free(&sweep->open);
	map_free(&sweeps);
	keep_only_ranges(&frames, table);
	span_frames_free(&frames);
}
