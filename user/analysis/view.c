// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/view.h"

#define EACH_CALLBACK(apply) \
	apply(call);         \
	apply(op);           \
	apply(wait);         \
	apply(gpu_spans);    \
	apply(loss);         \
	apply(settled);      \
	apply(migration);    \
	apply(range);        \
	apply(resolved);     \
	apply(thread_span);  \
	apply(idle);         \
	apply(op_started);   \
	apply(supply)

#define TELL(view, callback, ...)                                                               \
	do {                                                                                    \
		if (unlikely((view)->outputs_changed))                                          \
			sort_out_takers(view);                                                  \
		for (struct observer **taker_ = (view)->takers.callback.outputs.items; *taker_; \
		     taker_++)                                                                  \
			(*taker_)->callback(*taker_, __VA_ARGS__);                              \
	} while (0)

#define TELL_UNCUT(view, callback, ...)                                                          \
	do {                                                                                     \
		if (unlikely((view)->uncut))                                                     \
			(view)->uncut->observer.callback(&(view)->uncut->observer, __VA_ARGS__); \
	} while (0)

static void forget_takers(struct view *view)
{
#define UNSUBSCRIBE(callback) array_free(&view->takers.callback.outputs)
	EACH_CALLBACK(UNSUBSCRIBE);
}

/*
 * Not before there is something to tell, so an output may be added before it is set up. Each list
 * ends with NULL.
 */
static __attribute__((cold)) void sort_out_takers(struct view *view)
{
#define SUBSCRIBE(callback)      \
	if ((*output)->callback) \
	array_push(&view->takers.callback.outputs, *output)
#define END_LIST(callback) array_push(&view->takers.callback.outputs, NULL)
	forget_takers(view);
	array_each(output, &view->all.outputs) {
		EACH_CALLBACK(SUBSCRIBE);
	}
	EACH_CALLBACK(END_LIST);
	view->outputs_changed = false;
	/* A plain report has no use for it. */
	view->observer.call = *view->takers.call.outputs.items ? view->observer.call : NULL;
}

static struct view *view_of(struct observer *observer)
{
	return container_of(observer, struct view, observer);
}

static bool shows_process(const struct view *view, uint32_t process)
{
	return !view->selection.pid ||
	       catalog_process(view->catalog, process)->pid == view->selection.pid;
}

static inline bool shows(const struct view *view, uint32_t process, uint64_t start_ns,
			 uint64_t end_ns)
{
	return view->shows_all ||
	       (start_ns < view_to_ns(view) &&
		(end_ns > view_from_ns(view) || start_ns >= view_from_ns(view)) &&
		shows_process(view, process));
}

bool view_selects_call(const struct view *view, const struct call *call)
{
	return shows(view, call->process, call->start_ns, call->end_ns);
}

static void view_call(struct observer *observer, const struct call *call, uint64_t first_serial)
{
	struct view *view = view_of(observer);

	if (view_shows_call(view, call))
		TELL(view, call, call, first_serial);
}

static void view_op(struct observer *observer, const struct activity *activity,
		    const struct call *launch)
{
	struct view *view = view_of(observer);
	const struct op *op = &activity->op;

	TELL_UNCUT(view, op, activity, launch);
	if (!shows(view, catalog_gpu(view->catalog, op->gpu)->process, op->start_ns, op->end_ns))
		return;
	if (launch && !view_shows_call(view, launch))
		launch = NULL;
	TELL(view, op, activity, launch);
}

static int by_serial(const void *a, const void *b)
{
	return ORDER_OF(((const struct absorbed *)a)->activity->serial,
			((const struct absorbed *)b)->activity->serial);
}

static void add_up(struct view *view, struct wait *wait)
{
	struct absorbed *absorbed;
	size_t kept = 0;

	view->absorbed.count = 0;
	for (size_t i = 0; i < wait->piece_count; i++) {
		const struct piece *piece = &wait->pieces[i];
		uint64_t ns = piece->end_ns - piece->start_ns;

		wait->part_ns[piece->part] += ns;
		if (piece->part == PART_DEVICE_WORK)
			array_push(&view->absorbed, (struct absorbed){ &piece->activity, ns });
	}
	array_sort(&view->absorbed, by_serial);
	absorbed = view->absorbed.items;
	for (size_t i = 0; i < view->absorbed.count; i++) {
		if (kept && !by_serial(&absorbed[kept - 1], &absorbed[i]))
			absorbed[kept - 1].ns += absorbed[i].ns;
		else
			absorbed[kept++] = absorbed[i];
	}
	wait->absorbed = absorbed;
	wait->absorbed_count = kept;
}

static void clip(struct view *view, struct wait *wait)
{
	struct span shown = view_clip(view, wait->start_ns, wait->end_ns);

	wait->start_ns = shown.start_ns;
	wait->end_ns = shown.end_ns;
	view->clipped.pieces.count = 0;
	for (size_t i = 0; i < wait->piece_count; i++) {
		shown = view_clip(view, wait->pieces[i].start_ns, wait->pieces[i].end_ns);
		piece_list_add(&view->clipped, &wait->pieces[i], shown.start_ns, shown.end_ns);
	}
	wait->pieces = view->clipped.pieces.items;
	wait->piece_count = view->clipped.pieces.count;
}

static void view_wait(struct observer *observer, const struct wait *whole)
{
	struct view *view = view_of(observer);
	struct wait wait = *whole;

	if (!shows(view, wait.origin.process, wait.start_ns, wait.end_ns))
		return;
	if (wait.start_ns < view_from_ns(view) || wait.end_ns > view_to_ns(view))
		clip(view, &wait);
	add_up(view, &wait);
	neighbours_add_up(&wait, &view->neighbours);
	TELL(view, wait, &wait);
}

static void tell_part_of_span(struct view *view, struct gpu_span span)
{
	struct span shown = view_clip(view, span.start_ns, span.end_ns);
	uint64_t returned_ns;

	if (!shows(view, catalog_gpu(view->catalog, span.gpu)->process, span.start_ns, span.end_ns))
		return;
	/* Between two periods the GPU may have done anything. */
	if (span.state == GPU_IDLE && view_unrecorded_ns(view, &span))
		span = (struct gpu_span){ span.start_ns, span.end_ns, span.gpu, GPU_UNKNOWN };
	returned_ns = span.end_ns - span.after_ns;
	span.start_ns = shown.start_ns;
	span.end_ns = shown.end_ns;
	span.after_ns = time_since(span.end_ns, returned_ns);
	if (returned_ns <= view_from_ns(view) || !span.after_ns) {
		span.after = NULL;
		span.after_ns = 0;
	}
	TELL(view, gpu_spans, &span, 1);
}

static void view_gpu_spans(struct observer *observer, const struct gpu_span *spans, size_t count)
{
	struct view *view = view_of(observer);

	if (view->shows_all && !view->catalog->gaps.count) {
		TELL(view, gpu_spans, spans, count);
		return;
	}
	for (size_t i = 0; i < count; i++)
		tell_part_of_span(view, spans[i]);
}

/* A loss at any time can leave a selected wait unexplained, so all of them are shown. */
static void view_loss(struct observer *observer, const struct loss *loss)
{
	struct view *view = view_of(observer);

	if (!loss->process || shows_process(view, loss->process))
		TELL(view, loss, loss);
}

static void view_settled(struct observer *observer, uint64_t time_ns)
{
	TELL(view_of(observer), settled, time_ns);
}

static void view_range(struct observer *observer, const struct range *whole)
{
	struct view *view = view_of(observer);
	struct span shown = view_clip(view, whole->start_ns, whole->end_ns);
	struct range range = *whole;

	TELL_UNCUT(view, range, whole);
	if (!shows(view, range.process, range.start_ns, range.end_ns))
		return;
	/* Those cut to one start may not come outermost first. */
	range.flags |= range.start_ns < view_from_ns(view) ? RANGE_OVERLAPS : 0;
	range.start_ns = shown.start_ns;
	range.end_ns = shown.end_ns;
	TELL(view, range, &range);
}

static void view_migration(struct observer *observer, const struct migration *migration)
{
	struct view *view = view_of(observer);

	if (shows(view, migration->process, migration->start_ns, migration->start_ns))
		TELL(view, migration, migration);
}

static void view_supply(struct observer *observer, const struct supply *supply)
{
	struct view *view = view_of(observer);

	if (shows(view, supply->process, supply->time_ns, supply->time_ns))
		TELL(view, supply, supply);
}

/* What was queued before a selection shapes it, so those calls are passed on too. */
static void view_resolved(struct observer *observer, const struct resolved_call *resolved)
{
	struct view *view = view_of(observer);
	const struct call *call = resolved->call;

	TELL_UNCUT(view, resolved, resolved);
	if (!view->shows_all) {
		if (!shows_process(view, call->process))
			return;
		*array_at(&view->callers, call->process) |= !(call->flags & CALL_IMPLIED);
		if (call->start_ns >= view_to_ns(view))
			return;
	}
	TELL(view, resolved, resolved);
}

struct span view_life_of(const struct view *view, uint32_t process)
{
	const struct process *definition = catalog_process(view->catalog, process);

	return view_clip(view, definition->start_ns, definition->end_ns ?: view->catalog->end_ns);
}

bool view_cuts_into_process(const struct view *view, uint32_t process)
{
	struct span life;

	if (!selection_cuts_time(&view->selection) || !array_get(&view->callers, process))
		return false;
	life = view_life_of(view, process);
	return span_length_ns(life) &&
	       span_length_ns(life) >
		       catalog_unrecorded_ns(view->catalog, process, life.start_ns, life.end_ns);
}

static void view_thread_span(struct observer *observer, const struct thread_span *whole)
{
	struct view *view = view_of(observer);
	struct span shown = view_clip(view, whole->start_ns, whole->end_ns);
	struct thread_span span = *whole;

	if (!span_length_ns(shown) || !shows_process(view, span.process))
		return;
	span.start_ns = shown.start_ns;
	span.end_ns = shown.end_ns;
	TELL(view, thread_span, &span);
}

static void view_idle(struct observer *observer, const struct idle_piece *piece)
{
	struct view *view = view_of(observer);
	struct idle_piece part;

	if (!view->shows_all) {
		struct span shown = view_clip(view, piece->start_ns, piece->end_ns);

		TELL_UNCUT(view, idle, piece);
		if (!span_length_ns(shown) || !shows_process(view, piece->process))
			return;
		part = *piece;
		part.start_ns = shown.start_ns;
		part.end_ns = shown.end_ns;
		piece = &part;
	}
	TELL(view, idle, piece);
}

static __attribute__((noinline)) void tell_part_of_op(struct view *view, struct timeline_op op)
{
	if (!shows(view, op.process, op.span.start_ns, op.span.end_ns))
		return;
	op.span = view_clip(view, op.span.start_ns, op.span.end_ns);
	op.busy_until_ns =
		op.busy_until_ns > view_from_ns(view) ? MIN(op.busy_until_ns, view_to_ns(view)) : 0;
	if (op.launch.end_ns < view_from_ns(view))
		op.launch = (struct timeline_launch){ TIME_NEVER };
	TELL(view, op_started, &op);
}

static void view_op_started(struct observer *observer, const struct timeline_op *op)
{
	struct view *view = view_of(observer);

	if (likely(view->shows_all))
		TELL(view, op_started, op);
	else
		tell_part_of_op(view, *op);
}

void view_init(struct view *view, const struct catalog *catalog, const struct selection *selection)
{
	*view = (struct view){
		.observer = { view_call, view_op, view_wait, view_gpu_spans, view_loss,
			      view_settled, view_migration, view_range, view_resolved,
			      view_thread_span, view_idle, view_op_started, view_supply },
		.catalog = catalog,
		.selection = *selection,
		.outputs_changed = true,
		.shows_all =
			!selection->pid && !selection->from_ns && selection->to_ns == TIME_NEVER,
	};
}

void view_add_output(struct view *view, struct observer *output)
{
	array_push(&view->all.outputs, output);
	view->outputs_changed = true;
	view->observer.call = view_call;
}

struct view *view_uncut(struct view *view)
{
	if (!view->uncut && selection_cuts_time(&view->selection)) {
		view->uncut = alloc_new(struct view);
		view_init(view->uncut, view->catalog,
			  &(struct selection){ .to_ns = TIME_NEVER, .pid = view->selection.pid });
	}
	return view->uncut ?: view;
}

void view_remove_outputs(struct view *view)
{
	if (view->uncut) {
		array_free(&view->uncut->all.outputs);
		forget_takers(view->uncut);
		free(view->uncut);
		view->uncut = NULL;
	}
	array_free(&view->all.outputs);
	forget_takers(view);
	view->outputs_changed = true;
}

void view_free(struct view *view)
{
	view_remove_outputs(view);
	array_free(&view->clipped.pieces);
	array_free(&view->absorbed);
	array_free(&view->callers);
	array_free(&view->neighbours.totals);
}
