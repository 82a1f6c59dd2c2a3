// SPDX-License-Identifier: BSD-2-Clause
#include "steps/finder.h"

#include "analysis/ranks.h"
#include "model/cuda_call.h"
#include "model/label.h"
#include "steps/naming.h"

/*
 * The window doubles until it has many steps. At most it has 4 MB of events and 6 MB of idle time,
 * and a loop is found if about four of its rounds fit.
 */
#define EVENTS_MIN (1 << 14)
#define EVENTS_MAX (1 << 17)
#define RANGES_MAX (1 << 20)

struct process_steps {
	struct step_window window;
	struct step_history history;
	bool has_overflowed;
};

struct step_finder {
	struct observer observer;
	const struct view *view;
	struct clue_finder clues;
	struct event_types types;
	struct map types_by_key, origins;
	ARRAY(struct process_steps *) processes; /* by id */
	bool option_matched;
};

struct known_type {
	struct event_type key;
	uint32_t number; /* its index, plus one */
};

struct known_origin {
	struct origin_key {
		uint32_t stack, name, kind;
		uint32_t function; /* of a launch with no name */
	} key;
	uint32_t type, site;
	bool is_known;
};

static struct step_finder *finder_of(struct observer *observer)
{
	return container_of(observer, struct step_finder, observer);
}

static __attribute__((noinline)) struct process_steps *add_process(struct step_finder *finder,
								   uint32_t id)
{
	struct process_steps *process = alloc_new(struct process_steps);

	process->window.room = EVENTS_MIN;
	process->window.types = &finder->types;
	process->history.catalog = finder->clues.catalog;
	process->history.process = id;
	process->history.covered_ns = catalog_process(finder->clues.catalog, id)->start_ns;
	process->history.selected = view_span(finder->view);
	return *array_at(&finder->processes, id) = process;
}

static inline struct process_steps *steps_of(struct step_finder *finder, uint32_t id)
{
	return array_get(&finder->processes, id) ?: add_process(finder, id);
}

static __attribute__((noinline)) void describe(struct step_finder *finder,
					       struct known_origin *origin)
{
	const struct catalog *catalog = finder->clues.catalog;
	const struct origin_key *key = &origin->key;
	struct stack_clues stack = clues_of_stack(&finder->clues, key->stack);
	struct event_type type = { 0, stack.operator_name, key->name ?: key->function, key->kind,
				   stack.clues };
	struct known_type *known;

	origin->site = catalog_site_of(catalog, key->stack);
	if (origin->site && catalog_site(catalog, origin->site)->file) {
		type.site = origin->site;
		type.operator_name = 0;
	}
	if (key->kind == EVENT_KERNEL)
		type.clues |= clues_of_kernel(&finder->clues, key->name);
	if (key->kind != EVENT_ORPHAN &&
	    catalog_role_of(catalog, key->stack).role == ROLE_COMPILING)
		type = (struct event_type){ .kind = EVENT_TUNING };
	/* With no name, function or line, all of a program's launches look like one. */
	if (type.kind == EVENT_KERNEL && !type.name &&
	    !(type.site && catalog_site(catalog, type.site)->line))
		type.kind = EVENT_OTHER;
	finder->option_matched |= type.clues & (CLUE_OPTION_CALL | CLUE_OPTION_KERNEL);
	known = map_obtain(&finder->types_by_key, &type, struct known_type);
	if (!known->number) {
		array_push(&finder->types.all, type);
		known->number = finder->types.all.count;
	}
	origin->type = known->number - 1;
	origin->is_known = true;
}

static int by_start(const void *a, const void *b)
{
	const struct span *left = a, *right = b;

	return ORDER_OF(left->start_ns, right->start_ns) ?: ORDER_OF(right->end_ns, left->end_ns);
}

static __attribute__((noinline)) void take_steps(struct process_steps *process, bool is_end)
{
	const struct step_history *history = &process->history;

	process->window.joined_late =
		catalog_process(history->catalog, history->process)->flags & PROCESS_JOINED_LATE;
	array_sort(&process->window.option_ranges.spans, by_start);
	array_sort(&process->window.profiler_ranges.spans, by_start);
	if (history_take(&process->history, &process->window,
			 is_end				   ? TAKE_ALL :
			 process->window.room < EVENTS_MAX ? TAKE_IF_MANY :
							     TAKE_EARLIER))
		process->has_overflowed = true;
	else
		process->window.room *= 2;
	/* A small window stays in the cache. */
	if (process->history.runs_flat_out)
		process->window.room = EVENTS_MIN;
}

static inline __attribute__((always_inline)) void add_event(struct step_finder *finder, uint32_t id,
							    struct origin_key key,
							    uint64_t called_ns, struct span work)
{
	struct known_origin *origin = map_obtain(&finder->origins, &key, struct known_origin);
	struct process_steps *process = steps_of(finder, id);
	struct step_window *window = &process->window;

	if (unlikely(!origin->is_known))
		describe(finder, origin);
	if (unlikely(window->events.count >= window->room))
		take_steps(process, false);
	if (window->events.count)
		called_ns = MAX(called_ns, array_last(&window->events)->called_ns);
	if (finder->types.all.items[origin->type].kind == EVENT_KERNEL)
		history_add_work(&process->history, &process->history.work, work);
	*array_extend(&window->events) =
		(struct step_event){ called_ns, work, origin->type, origin->site };
}

static enum event_kind kind_of(const struct op *op)
{
	if (op->kind == OP_KERNEL)
		return EVENT_KERNEL;
	if (op->kind == OP_COPY && op->direction == COPY_TO_HOST)
		return EVENT_READBACK;
	return op->kind == OP_COPY && op->direction == COPY_TO_DEVICE ? EVENT_UPLOAD : EVENT_OTHER;
}

static void note_op(struct observer *observer, const struct activity *activity,
		    const struct call *launch)
{
	struct step_finder *finder = finder_of(observer);
	const struct op *op = &activity->op;
	struct span work = { op->start_ns, MAX(op->start_ns, op->end_ns) };

	add_event(finder, catalog_gpu(finder->clues.catalog, op->gpu)->process,
		  (struct origin_key){ launch ? launch->stack : 0, op->name,
				       launch ? kind_of(op) : EVENT_ORPHAN },
		  launch ? launch->start_ns : 0, work);
}

static void note_call(struct observer *observer, const struct resolved_call *resolved)
{
	struct step_finder *finder = finder_of(observer);
	const struct call *call = resolved->call;
	bool waits = call_kind_is_sync(call->kind) ||
		     (resolved->is_wait && resolved->origin.cause == WAIT_POLLING);
	bool timed =
		catalog_process(finder->clues.catalog, call->process)->flags & PROCESS_DEVICE_TIMES;
	uint64_t end_ns = timed ? 0 : call->end_ns;
	struct origin_key key = { call->stack, call->api, EVENT_SYNC };

	if (!timed && call_is_launch(call))
		key = (struct origin_key){ call->stack, call->kernel, EVENT_KERNEL,
					   call->kernel ? 0 : (uint32_t)call->object };
	else if (!(waits || (!timed && resolved->is_wait)) || !resolved->feeds_gpu)
		return;
	if (!(call->flags & CALL_IMPLIED))
		add_event(finder, call->process, key, call->start_ns,
			  (struct span){ end_ns, end_ns });
}

static void note_idle(struct observer *observer, const struct idle_piece *piece)
{
	struct step_finder *finder = finder_of(observer);
	struct process_steps *process = steps_of(finder, piece->process);
	struct step_window *window = &process->window;
	struct idle_part none = { .cause = IDLE_CAUSE_COUNT };
	struct idle_part *last = window->idle.count ? array_last(&window->idle) : &none;
	struct idle_part part = { { piece->start_ns, piece->end_ns },
				  piece->site,
				  piece->cause,
				  clues_of_stack(&finder->clues, piece->stack).clues };

	finder->option_matched |= part.clues & CLUE_OPTION_CALL;
	if (last->span.end_ns == piece->start_ns && last->site == part.site &&
	    last->cause == part.cause && last->clues == part.clues) {
		last->span.end_ns = piece->end_ns;
		return;
	}
	if (unlikely(window->idle.count >= window_idle_room(window)))
		take_steps(process, false);
	array_push(&window->idle, part);
}

static void note_range(struct observer *observer, const struct range *range)
{
	struct step_finder *finder = finder_of(observer);
	const char *name = catalog_text(finder->clues.catalog, range->name);
	struct step_ranges *ranges;

	if (finder->clues.option && range_is_named(name, finder->clues.option)) {
		finder->option_matched = true;
		ranges = &steps_of(finder, range->process)->window.option_ranges;
	} else if (range_is_named(name, PROFILER_STEP_RANGE)) {
		ranges = &steps_of(finder, range->process)->window.profiler_ranges;
	} else {
		return;
	}
	/* One that is cut is no whole step. */
	if (range->flags & RANGE_UNFINISHED || ranges->spans.count >= RANGES_MAX)
		return;
	array_push(&ranges->spans, (struct span){ range->start_ns, range->end_ns });
	ranges->seen++;
}

struct step_finder *step_finder_new(struct catalog *catalog, const struct view *view,
				    const char *option)
{
	struct step_finder *finder = alloc_new(struct step_finder);

	*finder = (struct step_finder){
		.observer = { .op = note_op,
			      .resolved = note_call,
			      .idle = note_idle,
			      .range = note_range },
		.view = view,
		.clues = { catalog, option },
	};
	return finder;
}

struct observer *step_finder_observer(struct step_finder *finder)
{
	return &finder->observer;
}

const char *step_finder_unmatched_option(const struct step_finder *finder)
{
	return finder && !finder->option_matched ? finder->clues.option : NULL;
}

/* Collectives keep the ranks of a job in step. */
static bool is_in_step_with(const struct catalog *catalog, uint32_t id, uint32_t other)
{
	const struct process *process = catalog_process(catalog, id);

	return id == other || (process->rank != RANK_NONE &&
			       ranks_are_alike(catalog, process, catalog_process(catalog, other)));
}

struct phase_list step_finder_finish(struct step_finder *finder, uint32_t id,
				     const struct run_facts *run)
{
	struct process_steps *process = steps_of(finder, id);
	struct step_window *window = &process->window;
	const struct chosen_step *chosen = &finder->view->selection.step;
	uint64_t start_ns = MAX(catalog_process(finder->clues.catalog, id)->start_ns,
				view_from_ns(finder->view));
	struct phase_list list;

	window->is_whole = !process->has_overflowed;
	window->is_excerpt = run->joined_late && window->is_whole;
	/* Work may outlast the trace. */
	process->history.selected.end_ns = MIN(process->history.selected.end_ns, run->end_ns);
	take_steps(process, true);
	history_cover(&process->history, window, run->end_ns);
	list = naming_make_phases(&process->history, window, run);
	if (chosen->end_ns && is_in_step_with(finder->clues.catalog, id, chosen->process)) {
		phase_list_free(&list);
		list = naming_make_one_step(chosen, (struct span){ start_ns, run->end_ns });
	}
	array_free(&window->events);
	array_free(&window->idle);
	array_free(&window->option_ranges.spans);
	array_free(&window->profiler_ranges.spans);
	free(process);
	finder->processes.items[id] = NULL;
	return list;
}

void step_finder_free(struct step_finder *finder)
{
	if (!finder)
		return;
	for (uint32_t id = 0; id < finder->processes.count; id++) {
		struct phase_list unasked;

		if (!finder->processes.items[id])
			continue;
		unasked = step_finder_finish(finder, id, &(struct run_facts){ 0 });
		phase_list_free(&unasked);
	}
	array_free(&finder->processes);
	array_free(&finder->types.all);
	map_free(&finder->types_by_key);
	map_free(&finder->origins);
	clue_finder_free(&finder->clues);
	free(finder);
}
