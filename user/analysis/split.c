// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/split.h"

static const struct activity no_activity;

/* Layers are laid from the top down: each fills only what those before it left uncovered. */
struct canvas {
	struct splitter *splitter;
	struct piece_list *painted;
	struct span span;
};

static inline void add_to_layer(struct canvas *canvas, enum part part,
				const struct activity *activity, uint64_t start_ns, uint64_t end_ns)
{
	struct span span = span_clip((struct span){ start_ns, end_ns }, canvas->span);

	if (span.start_ns < span.end_ns)
		piece_list_append(&canvas->splitter->layer, part, span.start_ns, span.end_ns)
			->activity = *activity;
}

static int by_start(const void *a, const void *b)
{
	const struct piece *left = a, *right = b;

	return ORDER_OF(left->start_ns, right->start_ns) ?:
		       ORDER_OF(left->activity.serial, right->activity.serial);
}

static void swap_lists(struct piece_list *a, struct piece_list *b)
{
	struct piece_list was_a = *a;

	*a = *b;
	*b = was_a;
}

/* Where the layer's own pieces overlap, the one that began first shows. */
static void paint_layer(struct canvas *canvas)
{
	struct piece_list *layer = &canvas->splitter->layer, *merged = &canvas->splitter->merged;
	const struct piece *top = canvas->painted->pieces.items;
	size_t next = 0, count = canvas->painted->pieces.count;
	uint64_t at_ns = 0;

	if (!layer->pieces.count)
		return;
	array_sort(&layer->pieces, by_start);
	merged->pieces.count = 0;
	array_each(under, &layer->pieces) {
		at_ns = MAX(at_ns, under->start_ns);
		for (; next < count && top[next].start_ns < under->end_ns; next++) {
			piece_list_add(merged, under, at_ns, top[next].start_ns);
			piece_list_add(merged, &top[next], top[next].start_ns, top[next].end_ns);
			at_ns = MAX(at_ns, top[next].end_ns);
		}
		piece_list_add(merged, under, at_ns, under->end_ns);
		at_ns = MAX(at_ns, under->end_ns);
	}
	for (; next < count; next++)
		piece_list_add(merged, &top[next], top[next].start_ns, top[next].end_ns);
	layer->pieces.count = 0;
	swap_lists(canvas->painted, merged);
}

static struct work *later_of(struct work *a, struct work *b)
{
	if (!a || !b)
		return a ? a : b;
	return (ORDER_OF(a->activity.op.end_ns, b->activity.op.end_ns) ?:
			ORDER_OF(a->position, b->position)) > 0 ?
		       a :
		       b;
}

static struct work *latest_through(const struct work_graph *graph, struct work *work)
{
	if (!work_is_pending(graph, work))
		return NULL;
	return work->kind == WORK_TIMED ? work : work->latest;
}

/* Sets each node's latest predecessor, and returns the node that finished last of all. */
static struct work *link_predecessors(const struct work_graph *graph,
				      const struct work_list *awaited)
{
	struct work *last = NULL;

	array_each(entry, &awaited->nodes) {
		struct work *work = *entry;

		work->painted = false;
		work->latest = later_of(latest_through(graph, work->after[0]),
					latest_through(graph, work->after[1]));
		if (work->kind == WORK_TIMED)
			last = later_of(last, work);
	}
	return last;
}

/* Within a graph, a node that was still running cannot be what another one waited for. */
static struct work *critical_predecessor(const struct work *work)
{
	struct work *before = work->latest;

	while (work->graph_node && before && before->graph_node &&
	       before->activity.op.correlation == work->activity.op.correlation &&
	       before->activity.op.end_ns > work->activity.op.start_ns)
		before = before->latest;
	return before;
}

/* It is the top layer, and its pieces cannot overlap. */
static void paint_critical_path(struct canvas *canvas, struct work *last)
{
	struct piece_list *layer = &canvas->splitter->layer;
	uint64_t before_ns = TIME_NEVER;

	for (struct work *work = last; work; work = critical_predecessor(work)) {
		const struct op *op = &work->activity.op;
		uint64_t end_ns = MIN(op->end_ns, work->done_ns);

		add_to_layer(canvas, PART_DEVICE_WORK, &work->activity, op->start_ns,
			     MIN(end_ns, before_ns));
		work->painted = end_ns <= before_ns;
		before_ns = MIN(before_ns, op->start_ns);
	}
	array_reverse(&layer->pieces);
	swap_lists(canvas->painted, layer);
}

static void paint_timed_work(struct canvas *canvas)
{
	array_each(entry, &canvas->splitter->awaited.nodes) {
		const struct work *work = *entry;

		if (work->kind == WORK_TIMED && !work->painted)
			add_to_layer(canvas, PART_DEVICE_WORK, &work->activity,
				     work->activity.op.start_ns,
				     MIN(work->activity.op.end_ns, work->done_ns));
	}
	paint_layer(canvas);
}

/* Work with no times ran, if at all, between its predecessors' end and its successors' start. */
static void paint_untimed_work(struct canvas *canvas)
{
	array_each(entry, &canvas->splitter->awaited.nodes) {
		const struct work *work = *entry;

		if (work->kind == WORK_UNTIMED || work->kind == WORK_UNSEEN)
			add_to_layer(canvas, PART_UNEXPLAINED, &no_activity,
				     work->latest ? work->latest->activity.op.end_ns : 0,
				     work->done_ns);
	}
	paint_layer(canvas);
}

/* A gap belongs to the GPU of the awaited operation that runs next. After the last it is `rest`. */
static void fill_gaps(struct canvas *canvas, const struct work *last, enum part rest)
{
	const struct piece *pieces = canvas->painted->pieces.items;
	size_t count = canvas->painted->pieces.count, next_work = 0;
	struct piece_list *filled = &canvas->splitter->merged;
	uint64_t pending_until_ns = last ? MIN(last->activity.op.end_ns, last->done_ns) : 0;
	uint64_t at_ns = canvas->span.start_ns;

	filled->pieces.count = 0;
	for (size_t i = 0; i <= count; i++) {
		uint64_t gap_end_ns = i < count ? pieces[i].start_ns : canvas->span.end_ns;

		while (next_work < count &&
		       (next_work < i || pieces[next_work].part != PART_DEVICE_WORK))
			next_work++;
		if (next_work < count) {
			piece_list_add_gap(filled, PART_QUEUED, pieces[next_work].activity.op.gpu,
					   at_ns, gap_end_ns);
		} else {
			piece_list_add_gap(filled, PART_QUEUED, last ? last->activity.op.gpu : 0,
					   at_ns, MIN(pending_until_ns, gap_end_ns));
			piece_list_add_gap(filled, rest, 0, MAX(at_ns, pending_until_ns),
					   gap_end_ns);
		}
		if (i < count) {
			at_ns = pieces[i].end_ns;
			piece_list_add(filled, &pieces[i], pieces[i].start_ns, at_ns);
		}
	}
	swap_lists(canvas->painted, filled);
}

void split_wait(struct splitter *splitter, struct work_graph *graph, const struct work_list *roots,
		uint64_t start_ns, uint64_t end_ns, bool opaque, struct split *split)
{
	struct canvas canvas = { splitter, &split->timeline, { start_ns, end_ns } };
	struct work *last;

	work_collect(graph, roots, &splitter->awaited);
	swap_lists(&split->timeline, &splitter->retired);
	split->timeline.pieces.count = 0;
	last = link_predecessors(graph, &splitter->awaited);
	paint_critical_path(&canvas, last);
	paint_timed_work(&canvas);
	paint_untimed_work(&canvas);
	fill_gaps(&canvas, last, opaque ? PART_UNEXPLAINED : PART_DRIVER);
	if (last)
		split->last = last->activity;

	array_each(entry, &splitter->awaited.nodes) {
		split->inferred |= (*entry)->inferred;
		if ((*entry)->kind == WORK_UNTIMED)
			array_push(&split->outstanding, (*entry)->activity);
	}
}

void split_retire(struct splitter *splitter, struct split *split)
{
	if (split->timeline.pieces.capacity > splitter->retired.pieces.capacity)
		swap_lists(&split->timeline, &splitter->retired);
	array_free(&split->timeline.pieces);
	array_free(&split->outstanding);
}

void splitter_free(struct splitter *splitter)
{
	array_free(&splitter->awaited.nodes);
	array_free(&splitter->layer.pieces);
	array_free(&splitter->merged.pieces);
	array_free(&splitter->retired.pieces);
}
