// SPDX-License-Identifier: BSD-2-Clause
#include "import/thread_spans.h"

#include "base/numbers.h"
#include "import/hand_overs.h"
#include "model/label.h"

/* Most Python calls are far briefer. Each counts as part of its caller, and costs no record. */
#define NESTED_SPAN_MIN_NS (20 * (int64_t)NS_PER_US)
/* A sample stands for the time until the next, unless that is this many usual intervals away. */
#define SAMPLE_REACH 2

static void drop_brief_spans(struct table *table)
{
	struct table_span outermost = { .end_ns = INT64_MIN };
	size_t kept = 0;

	array_each(span, &table->spans) {
		bool is_nested = span->tid == outermost.tid && span->end_ns <= outermost.end_ns;
		/* An operator and its call stack come as two spans. */
		bool is_twin = is_nested && span->start_ns == outermost.start_ns &&
			       span->end_ns == outermost.end_ns;

		if (!is_nested)
			outermost = *span;
		if (!is_nested || is_twin || span->status ||
		    span->end_ns - span->start_ns >= NESTED_SPAN_MIN_NS)
			table->spans.items[kept++] = *span;
	}
	table->spans.count = kept;
}

static bool has_next(const struct table *table, const struct table_span *leaf)
{
	return leaf < array_last(&table->leaves) && leaf[1].tid == leaf->tid;
}

static void give_samples_lengths(struct table *table)
{
	ARRAY(int64_t) intervals = { 0 };
	int64_t usual_ns;

	array_each(leaf, &table->leaves) {
		if (leaf->kind == SPAN_SAMPLE && has_next(table, leaf) &&
		    leaf[1].kind == SPAN_SAMPLE)
			array_push(&intervals, leaf[1].start_ns - leaf->start_ns);
	}
	array_sort(&intervals, compare_i64);
	usual_ns =
		intervals.count ? MIN(intervals.items[intervals.count / 2], (int64_t)NS_PER_S) : 0;
	array_each(leaf, &table->leaves) {
		bool reaches = has_next(table, leaf) &&
			       leaf[1].start_ns - leaf->start_ns <= SAMPLE_REACH * usual_ns;

		if (leaf->kind == SPAN_SAMPLE)
			leaf->end_ns = reaches ? leaf[1].start_ns : leaf->start_ns + usual_ns;
	}
	array_free(&intervals);
}

/* The first of a thread's spans in a sorted array. */
#define first_of(spans, thread) array_bisect(row, spans, row->tid < (thread))
#define of_thread(spans, index, thread)                                      \
	((index) < (spans)->count && (spans)->items[index].tid == (thread) ? \
		 &(spans)->items[index] :                                    \
		 NULL)

static bool continues(const struct table_doing *last, const struct table_doing *next)
{
	return last->end_ns == next->start_ns && last->stack == next->stack &&
	       last->status == next->status;
}

static void add_doing(struct host_thread *thread, struct table_doing doing)
{
	if (thread->doings.count && continues(array_last(&thread->doings), &doing))
		array_last(&thread->doings)->end_ns = doing.end_ns;
	else
		array_push(&thread->doings, doing);
}

static void follow_thread(struct span_frames *frames, const struct table *table,
			  struct host_thread *thread)
{
	struct sweep sweep = { thread->tid, first_of(&table->spans, thread->tid) };
	size_t next_leaf = first_of(&table->leaves, thread->tid);
	struct table_doing doing = { .end_ns = table->start_ns, .tid = thread->tid };

	while (doing.end_ns < table->end_ns) {
		struct open_span open = sweep_to(frames, table, &sweep, doing.end_ns);
		const struct table_span *next =
			of_thread(&table->spans, sweep.next_span, thread->tid);
		const struct table_span *leaf, *innermost = open.span;

		doing.start_ns = doing.end_ns;
		doing.end_ns = MIN(table->end_ns, next ? next->start_ns : INT64_MAX);
		doing.end_ns = MIN(doing.end_ns, open.span ? open.first_end_ns : INT64_MAX);
		doing.stack = open.frame;
		while ((leaf = of_thread(&table->leaves, next_leaf, thread->tid)) &&
		       leaf->end_ns <= doing.start_ns)
			next_leaf++;
		if (leaf && leaf->start_ns <= doing.start_ns) {
			innermost = leaf;
			doing.stack = span_frames_define(frames, &open, leaf);
		}
		if (leaf)
			doing.end_ns = MIN(doing.end_ns,
					   leaf == innermost ? leaf->end_ns : leaf->start_ns);
		if (!innermost)
			continue;
		doing.status = open.in_collection	      ? THREAD_COLLECTING :
			       innermost->kind == SPAN_SAMPLE ? THREAD_RUNNING :
			       innermost->status	      ?:
								THREAD_UNSEEN;
		add_doing(thread, doing);
	}
	array_free(&sweep.open);
}

/* Most of what it does at the top level is a node of the backward pass. */
static bool runs_autograd(const struct profile *profile, const struct table *table, uint32_t tid)
{
	const struct table_span *span;
	int64_t until_ns = INT64_MIN, votes = 0;

	for (size_t i = first_of(&table->spans, tid); (span = of_thread(&table->spans, i, tid));
	     i++) {
		if (span->start_ns < until_ns || span->kind == SPAN_CALL_STACK)
			continue;
		until_ns = span->end_ns;
		votes += label_is_autograd_node(string_pool_text(&profile->strings, span->name)) ?
				 1 :
				 -1;
	}
	return votes > 0;
}

static int by_start(const void *a, const void *b)
{
	const struct table_doing *left = a, *right = b;

	return ORDER_OF(left->start_ns, right->start_ns) ?: ORDER_OF(left->tid, right->tid);
}

void thread_spans_make(struct span_frames *frames, struct table *table)
{
	struct host_threads threads = { 0 };
	struct map by_tid = { 0 };

	array_each(call, &table->calls) {
		struct host_thread *thread =
			call->flags & CALL_IMPLIED ?
				NULL :
				map_obtain(&by_tid, &call->tid, struct host_thread);

		if (thread && !thread->calls++)
			array_push(&threads.list, thread);
	}
	drop_brief_spans(table);
	array_sort(&table->leaves, table_span_compare);
	give_samples_lengths(table);
	array_each(thread, &threads.list) {
		(*thread)->is_autograd = runs_autograd(frames->profile, table, (*thread)->tid);
		follow_thread(frames, table, *thread);
	}
	array_free(&table->spans);
	array_free(&table->leaves);
	hand_overs_infer(&threads, table);
	array_each(thread, &threads.list) {
		array_each(doing, &(*thread)->doings)
			array_push(&table->doings, *doing);
		array_free(&(*thread)->doings);
	}
	array_sort(&table->doings, by_start);
	array_free(&threads.list);
	map_free(&by_tid);
}
