// SPDX-License-Identifier: BSD-2-Clause
#include "steps/naming.h"

#include <stdio.h>

#include "base/clock.h"

/* A loop with under a tenth of a later one's work is part of its start-up, as loading weights is.
 */
#define START_UP_SHARE 10
/* Beside training, a loop evaluates if it runs the same kernels but none of the backward pass. */
#define EVALUATION_PERCENT 50

struct naming {
	struct step_history *history;
	struct span stepped; /* from the first step to the last; with none, all the work */
	bool has_loops;
	enum phase_kind before, after; /* what lies outside stepped */
	struct phase_list list;
	ARRAY(uint32_t) loops; /* of each phase */
};

static uint64_t first_start_ns(const struct known_loop *loop)
{
	return loop->steps.times.sample.count ? loop->steps.times.sample.items[0].start_ns : 0;
}

/* Takes the source from each loop that does not count. Returns whether any does. */
static bool sift_loops(struct step_history *history, const struct run_facts *run)
{
	const struct known_loop *largest = NULL;
	struct kernel_work looping = { 0 };
	bool marked = false, are_minor;

	array_each(loop, &history->loops) {
		if (!loop->first_step_ns || run->has_holes || history_is_inner_loop(loop))
			loop->source = STEPS_NONE;
		if (loop->source && (!largest || loop->work.ns > largest->work.ns))
			largest = loop;
		looping.ns += loop->source ? loop->work.ns : 0;
		looping.selected_ns += loop->source ? loop->work.selected_ns : 0;
		marked |= loop->source >= STEPS_FROM_OPTIMIZER;
	}
	if (!largest)
		return false;
	/* Loops that do under half of the work are not what the run is about, unless it is cut to
	 * them. */
	are_minor = !marked && looping.ns < history->work.ns / 2 &&
		    looping.selected_ns <= history->work.selected_ns / 2;
	array_each(loop, &history->loops) {
		if (are_minor || (loop->source < STEPS_FROM_OPTIMIZER && loop->kind == PHASE_LOOP &&
				  loop->span.end_ns <= largest->first_step_ns &&
				  loop->work.ns < largest->work.ns / START_UP_SHARE))
			loop->source = STEPS_NONE;
	}
	return largest->source;
}

static void find_evaluation(struct step_history *history, const struct event_types *types)
{
	array_each(training, &history->loops) {
		array_each(loop, &history->loops) {
			if (training->kind == PHASE_TRAINING && training->source &&
			    loop->kind == PHASE_LOOP &&
			    history_shared_percent(types, loop, training) >= EVALUATION_PERCENT)
				loop->kind = PHASE_EVALUATION;
		}
	}
}

static struct phase *phase_of(struct naming *naming, enum phase_kind kind, uint32_t loop,
			      uint64_t start_ns)
{
	struct phase phase = { kind, .start_ns = start_ns };
	size_t namesakes = 0;

	for (size_t i = 0; i < naming->loops.count; i++) {
		if (naming->list.phases.items[i].kind == kind && naming->loops.items[i] == loop)
			return &naming->list.phases.items[i];
		namesakes += naming->list.phases.items[i].kind == kind;
	}
	snprintf(phase.name, sizeof(phase.name), namesakes ? "%s %zu" : "%s",
		 phase_kind_names[kind], namesakes + 1);
	array_push(&naming->list.phases, phase);
	array_push(&naming->loops, loop);
	return array_last(&naming->list.phases);
}

static struct phase *add_stretch(struct naming *naming, enum phase_kind kind, uint32_t loop,
				 struct span span, uint64_t steps)
{
	struct phase *phase = phase_of(naming, kind, loop, span.start_ns);
	struct phase_stretch stretch = { span, phase - naming->list.phases.items, steps };
	struct phase_stretch none = { .phase = UINT32_MAX };
	struct phase_stretch *last =
		naming->list.stretches.count ? array_last(&naming->list.stretches) : &none;

	phase->duration_ns += span_length_ns(span);
	if (last->phase == stretch.phase && last->span.end_ns == span.start_ns) {
		last->span.end_ns = span.end_ns;
		last->steps += steps;
	} else {
		array_push(&naming->list.stretches, stretch);
	}
	return phase;
}

static void add_stepless(struct naming *naming, struct span span, enum phase_kind kind)
{
	const struct span parts[] = { { 0, naming->stepped.start_ns },
				      naming->stepped,
				      { naming->stepped.end_ns, TIME_NEVER } };
	const enum phase_kind kinds[] = { naming->before,
					  naming->has_loops ? PHASE_BETWEEN : PHASE_WORK,
					  naming->after };

	for (size_t i = 0; i < LENGTH_OF(parts); i++) {
		struct span part = span_clip(span, parts[i]);

		if (span_length_ns(part))
			add_stretch(naming, kind == PHASE_BETWEEN ? kinds[i] : kind, NO_LOOP, part,
				    0);
	}
}

static enum phase_kind opening_kind(const struct known_loop *loop)
{
	return loop->kind == PHASE_DECODE ? PHASE_PREFILL : PHASE_CALL_OPENING;
}

static const struct known_loop *loop_of(const struct naming *naming,
					const struct known_stretch *stretch)
{
	const struct known_loop *loops = naming->history->loops.items;

	return stretch->loop != NO_LOOP && loops[stretch->loop].source ? &loops[stretch->loop] :
									 NULL;
}

/* A selection's two edges have nothing in common, unless they touch. */
static enum phase_kind kind_of_part(const struct phase_list *list)
{
	array_each(phase, &list->phases) {
		if (phase->kind == PHASE_PART_OF_STEP &&
		    phase != &list->phases.items[array_last(&list->stretches)->phase])
			return PHASE_PART_OF_LATER_STEP;
	}
	return PHASE_PART_OF_STEP;
}

static void add_stretches(struct naming *naming)
{
	uint64_t listed_until_ns = 0;

	array_each(stretch, &naming->history->stretches) {
		const struct known_loop *loop = loop_of(naming, stretch);
		struct phase *phase;

		listed_until_ns = stretch->span.end_ns;
		if (!loop) {
			add_stepless(naming, stretch->span,
				     stretch->loop == NO_LOOP ? stretch->kind : PHASE_BETWEEN);
		} else if (stretch->kind == PHASE_PART_OF_STEP) {
			add_stretch(naming, kind_of_part(&naming->list), NO_LOOP, stretch->span, 0);
		} else if (stretch->kind == PHASE_WARM_UP) {
			phase = add_stretch(naming, PHASE_WARM_UP, NO_LOOP, stretch->span, 1);
			phase->source = loop->source;
			step_times_add(&phase->steps, stretch->span);
		} else {
			add_stretch(naming,
				    stretch->kind == PHASE_LOOP ? loop->kind : opening_kind(loop),
				    stretch->loop, stretch->span, stretch->steps);
		}
	}
	for (enum phase_kind kind = PHASE_WARM_UP; kind < PHASE_KIND_COUNT; kind++) {
		if (naming->history->unlisted_ns[kind])
			phase_of(naming, kind, NO_LOOP, listed_until_ns)->duration_ns +=
				naming->history->unlisted_ns[kind];
	}
}

static void move_times(struct step_times *to, struct step_times *from)
{
	*to = *from;
	*from = (struct step_times){ 0 };
	step_times_finish(to);
}

/* What does not count is moved to a phase that is thrown away. */
static struct phase *move_steps(struct naming *naming, struct known_loop *loop,
				struct loop_steps *steps, struct phase_list *discarded)
{
	struct phase *phase = array_at(&discarded->phases, discarded->phases.count);

	if (loop->source && steps->times.count)
		phase = phase_of(naming, steps == &loop->steps ? loop->kind : opening_kind(loop),
				 loop - naming->history->loops.items, first_start_ns(loop));
	phase->source = loop->source;
	phase->duration_ns = steps->times.total_ns + steps->tails_ns;
	move_times(&phase->steps, &steps->times);
	slow_steps_finish(&steps->slow, naming->history->catalog, phase);
	return phase;
}

static void move_loops(struct naming *naming)
{
	struct phase_list discarded = { 0 };

	array_each(loop, &naming->history->loops) {
		struct phase *phase = move_steps(naming, loop, &loop->steps, &discarded);

		history_end_call(naming->history, loop);
		move_times(&phase->outer, &loop->calls);
		move_times(&phase->inner, &loop->tokens);
		move_steps(naming, loop, &loop->openings, &discarded);
		array_free(&loop->types.at);
		array_free(&loop->launches.at);
	}
	phase_list_free(&discarded);
}

static const struct phase *longest_phase(const struct phase_list *list)
{
	const struct phase *longest = list->phases.items;

	array_each(phase, &list->phases)
		longest = phase->duration_ns > longest->duration_ns ? phase : longest;
	return longest;
}

/* The longest loop. One that --step names comes first, and a prefill only after its decoding. */
static const struct phase *choose_main(struct phase_list *list)
{
	const struct phase *main = NULL;

	array_each(phase, &list->phases) {
		if (phase->kind == PHASE_WARM_UP)
			step_times_finish(&phase->steps);
		if (phase->kind == PHASE_LOOP && phase->steps.count == 1)
			snprintf(phase->name, sizeof(phase->name), "step");
		if (phase->kind >= PHASE_PREFILL && phase->kind != PHASE_WORK)
			continue;
		if (!main || phase->source == STEPS_FROM_OPTION ||
		    (main->source != STEPS_FROM_OPTION && phase->duration_ns > main->duration_ns))
			main = phase;
	}
	return main;
}

struct phase_list naming_make_phases(struct step_history *history, const struct step_window *window,
				     const struct run_facts *run)
{
	struct naming naming = { history, run->work, sift_loops(history, run), PHASE_START_UP,
				 window->joined_late ? PHASE_TRACE_END : PHASE_END };

	/* With no loop, the work is known only within the selection. */
	if (window->joined_late ||
	    (!naming.has_loops &&
	     history->selected.start_ns >
		     catalog_process(history->catalog, history->process)->start_ns))
		naming.before = PHASE_TRACE_START;
	find_evaluation(history, window->types);
	array_each(loop, &history->loops)
		naming.list.has_overlong_steps |= history_is_inner_loop(loop);
	if (naming.has_loops) {
		naming.stepped = (struct span){ TIME_NEVER, 0 };
		array_each(loop, &history->loops) {
			if (!loop->source)
				continue;
			naming.stepped.start_ns = MIN(naming.stepped.start_ns, loop->span.start_ns);
			naming.stepped.end_ns = MAX(naming.stepped.end_ns, loop->span.end_ns);
		}
	}
	add_stretches(&naming);
	move_loops(&naming);
	naming.list.lacks_stretches = history->lacks_stretches;
	naming.list.has_too_few_updates = history->has_too_few_updates;
	naming.list.main = choose_main(&naming.list);
	naming.list.lacks_whole_step = naming.has_loops && !naming.list.main;
	if (naming.list.lacks_whole_step)
		naming.list.main = longest_phase(&naming.list);
	array_free(&naming.loops);
	array_free(&history->loops);
	array_free(&history->stretches);
	return naming.list;
}

struct phase_list naming_make_one_step(const struct chosen_step *step, struct span whole)
{
	struct span span = span_clip((struct span){ step->start_ns, step->end_ns }, whole);
	struct naming naming = { .stepped = span,
				 .before = PHASE_BEFORE_STEP,
				 .after = PHASE_AFTER_STEP };
	struct phase *phase;

	add_stepless(&naming, (struct span){ whole.start_ns, span.start_ns }, PHASE_BETWEEN);
	phase = add_stretch(&naming, step->phase_kind, 0, span, 1);
	phase->source = step->step_source;
	step_times_add(&phase->steps, span);
	step_times_finish(&phase->steps);
	add_stepless(&naming, (struct span){ span.end_ns, whole.end_ns }, PHASE_BETWEEN);
	naming.list.main = phase_of(&naming, step->phase_kind, 0, span.start_ns);
	array_free(&naming.loops);
	return naming.list;
}
