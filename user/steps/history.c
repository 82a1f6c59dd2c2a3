// SPDX-License-Identifier: BSD-2-Clause
#include "steps/history.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "steps/loops.h"
#include "steps/tails.h"
#include "steps/timing.h"

#define LOOPS_MAX 12
#define STRETCHES_MAX 4096
/* Two windows have the same loop if they share so many of its kernels. */
#define SAME_LOOP_PERCENT 70
#define COMPARED_ROUNDS 16
/* A step is a warm-up if it is this slow, and among the first few or follows another. */
#define WARM_UP_FACTOR 3
#define WARM_UP_WITHIN 3
/* The next window needs some rounds to find the loop again. */
#define ROUNDS_KEPT 4
/* The less that shows rounds to be steps and not layers or micro-batches, the more it takes. */
#define MANY_STEPS 16
#define MANY_PASSES 64
#define MANY_ROUNDS 256
/* Other work that comes after fewer of a loop's events than this is left to the election. */
#define LONG_RUN_EVENTS (1 << 14)
/* With the run after them, they are the three rounds that a loop needs. */
#define LONG_RUNS_MIN 2
/* Printed times are rounded, so a step is whole though a selection lacks a fiftieth of it. */
#define CUT_OFF_SHARE 50

static bool is_selected(const struct step_history *history, struct span span)
{
	uint64_t ns = span_length_ns(span);

	return span_length_ns(span_clip(span, history->selected)) >= ns - ns / CUT_OFF_SHARE;
}

static void add_recorded(struct step_history *history, struct known_stretch stretch)
{
	struct known_stretch none = { .kind = PHASE_KIND_COUNT };
	struct known_stretch *last =
		history->stretches.count ? array_last(&history->stretches) : &none;

	stretch.span = span_clip(stretch.span, history->selected);
	if (!span_length_ns(stretch.span))
		return;
	if (last->kind == stretch.kind && last->loop == stretch.loop &&
	    last->span.end_ns == stretch.span.start_ns && stretch.kind != PHASE_WARM_UP) {
		last->span.end_ns = stretch.span.end_ns;
		last->steps += stretch.steps;
	} else if (history->stretches.count < STRETCHES_MAX) {
		array_push(&history->stretches, stretch);
	} else {
		history->lacks_stretches = true;
		history->unlisted_ns[stretch.kind] += span_length_ns(stretch.span);
	}
}

/* It leaves out the gaps between the process's periods. */
static void add_stepless(struct step_history *history, enum phase_kind kind, uint64_t until_ns)
{
	struct span rest = { history->covered_ns, until_ns };
	const struct gap *gap;

	if (until_ns <= history->covered_ns)
		return;
	for (size_t i = 0;
	     catalog_unrecorded_ns(history->catalog, history->process, rest.start_ns, until_ns) &&
	     (gap = catalog_gap(history->catalog, history->process, i));
	     i++) {
		add_recorded(history, (struct known_stretch){
					      span_clip(rest, (struct span){ 0, gap->start_ns }),
					      kind, NO_LOOP });
		rest.start_ns = MAX(rest.start_ns, gap->end_ns);
	}
	add_recorded(history, (struct known_stretch){ rest, kind, NO_LOOP });
	history->covered_ns = until_ns;
	history->follows_step = false;
}

void history_cover(struct step_history *history, const struct step_window *window,
		   uint64_t until_ns)
{
	while (history->covered_ns < until_ns) {
		struct pause pause =
			timing_first_pause(window, (struct span){ history->covered_ns, until_ns });

		add_stepless(history, PHASE_BETWEEN, pause.span.start_ns ?: until_ns);
		add_stepless(history, pause.kind, pause.span.end_ns);
	}
}

/* In some of a loop's rounds, since they may differ. */
static struct positions kernel_types_of(const struct step_window *window,
					const struct round_list *list, uint32_t loop)
{
	struct positions types = { 0 };
	size_t kept = 0, rounds = 0;

	array_each(round, &list->rounds) {
		if (round->loop != loop || rounds++ >= COMPARED_ROUNDS)
			continue;
		for (uint32_t at = round->events.first; at < round->events.end; at++) {
			if (window_type_at(window, at)->kind == EVENT_KERNEL)
				array_push(&types.at, window->events.items[at].type);
		}
	}
	array_sort(&types.at, compare_u32);
	array_each(type, &types.at) {
		if (!kept || *type != types.at.items[kept - 1])
			types.at.items[kept++] = *type;
	}
	types.at.count = kept;
	return types;
}

unsigned int history_shared_percent(const struct event_types *types, const struct known_loop *loop,
				    const struct known_loop *other)
{
	struct map names = { 0 };
	size_t shared = 0;

	array_each(type, &other->types.at)
		map_obtain(&names, &types->all.items[*type].name, uint32_t);
	array_each(type, &loop->launches.at)
		shared += map_find(&names, &types->all.items[*type].name) != NULL;
	map_free(&names);
	return shared * 100 / MAX(loop->launches.at.count, 1);
}

/* Marks and tokens are one loop whatever their kernels. */
static unsigned int likeness(const struct known_loop *loop, const struct known_loop *known)
{
	size_t shared = 0;

	if (MAX(loop->source, known->source) >= STEPS_FROM_OPTIMIZER)
		return loop->source == known->source ? 100 : 0;
	if (loop->kind != known->kind || loop->kind == PHASE_DECODE)
		return loop->kind == known->kind ? 100 : 0;
	array_each(type, &loop->types.at)
		shared += known->types.at.count &&
			  bsearch(type, known->types.at.items, known->types.at.count, sizeof(*type),
				  compare_u32);
	return shared * 100 / MAX(MAX(loop->types.at.count, known->types.at.count), 1);
}

/* Where a window has too few of a loop's long steps to find it again, it finds what is in them. */
static bool is_inside_known_steps(const struct step_history *history,
				  const struct step_window *window, const struct found_loop *seen)
{
	array_each(known, &history->loops) {
		if (!seen->may_be_inner || known->launches.at.count < LONG_RUN_EVENTS)
			continue;
		for (uint32_t at = seen->usual.first; at < seen->usual.end; at++) {
			if (bsearch(&window->events.items[at].type, known->types.at.items,
				    known->types.at.count, sizeof(uint32_t), compare_u32))
				return true;
		}
	}
	return false;
}

/* Its index; or NO_LOOP if its rounds are no steps, or there is no room for another. */
static uint32_t recognise(struct step_history *history, const struct step_window *window,
			  const struct found_loops *found, uint32_t which)
{
	const struct found_loop *seen = &found->loops.items[which];
	const struct round *first = found->list.rounds.items;
	struct known_loop loop = { seen->source, seen->kind };
	uint32_t index = 0;

	if (is_inside_known_steps(history, window, seen))
		return NO_LOOP;
	if (history->going_on && first->loop == which &&
	    first->events.first < seen->usual.end - seen->usual.first &&
	    history->loops.items[history->going_on - 1].kind == seen->kind)
		return history->going_on - 1;
	loop.types = kernel_types_of(window, &found->list, which);
	while (index < history->loops.count &&
	       likeness(&loop, &history->loops.items[index]) < SAME_LOOP_PERCENT)
		index++;
	if (index < history->loops.count || index == LOOPS_MAX) {
		array_free(&loop.types.at);
		return index < LOOPS_MAX ? index : NO_LOOP;
	}
	for (uint32_t at = seen->usual.first; at < seen->usual.end; at++) {
		if (window_type_at(window, at)->kind == EVENT_KERNEL)
			array_push(&loop.launches.at, window->events.items[at].type);
	}
	array_push(&history->loops, loop);
	return index;
}

/* How many of a new loop's rounds load, tune or compile. */
static size_t count_warm_up(const struct round_list *list, uint32_t loop)
{
	ARRAY(uint64_t) lengths = { 0 };
	uint64_t first_ns[WARM_UP_WITHIN * 4] = { 0 }, median_ns;
	size_t count = 0;

	array_each(round, &list->rounds) {
		if (round->loop != loop || round->opens_call)
			continue;
		if (lengths.count < LENGTH_OF(first_ns))
			first_ns[lengths.count] = span_length_ns(round->span);
		array_push(&lengths, span_length_ns(round->span));
	}
	median_ns = percentile_of(lengths.items, lengths.count, 50);
	for (size_t i = 0; i < MIN(LENGTH_OF(first_ns), lengths.count / 2); i++) {
		if (first_ns[i] / WARM_UP_FACTOR > median_ns && (i < WARM_UP_WITHIN || i == count))
			count = i + 1;
	}
	array_free(&lengths);
	return count;
}

/* One of the window's loops, while its rounds are taken in. */
struct intake {
	uint32_t index;
	size_t warm_up;
	struct round_list steps, openings;
};

void history_end_call(const struct step_history *history, struct known_loop *loop)
{
	if (loop->open_call.end_ns && is_selected(history, loop->open_call))
		step_times_add(&loop->calls, span_clip(loop->open_call, history->selected));
	loop->open_call = (struct span){ 0 };
}

static void note_call(const struct step_history *history, struct known_loop *loop,
		      const struct round *round)
{
	bool goes_on = !round->opens_call && loop->open_call.end_ns == round->span.start_ns;

	if (!goes_on)
		history_end_call(history, loop);
	if (round->opens_call)
		loop->open_call = round->span;
	else if (goes_on)
		loop->open_call.end_ns = round->span.end_ns;
}

static void note_work(const struct step_history *history, struct known_loop *loop,
		      const struct step_window *window, struct extent events)
{
	for (uint32_t at = events.first; at < events.end; at++) {
		if (window_type_at(window, at)->kind == EVENT_KERNEL)
			history_add_work(history, &loop->work, window->events.items[at].work);
	}
}

static bool mostly_compiles(const struct step_window *window, struct span span)
{
	uint64_t ns = 0;

	array_each(part, &window->idle)
		ns += part->cause == IDLE_COMPILE ? span_length_ns(span_clip(part->span, span)) : 0;
	return ns * 2 > span_length_ns(span);
}

static void take_tail(struct step_history *history, uint32_t index, const struct round *round,
		      enum phase_kind kind)
{
	struct known_loop *loop = &history->loops.items[index];
	struct span tail = { round->span.end_ns, round->span.end_ns + round->tail_ns };

	add_recorded(history, (struct known_stretch){ tail, kind, index });
	if (kind != PHASE_PART_OF_STEP)
		(round->opens_call ? &loop->openings : &loop->steps)->tails_ns +=
			span_length_ns(span_clip(tail, history->selected));
	if (loop->open_call.end_ns == tail.start_ns)
		loop->open_call.end_ns = tail.end_ns;
	history->covered_ns = tail.end_ns;
}

static void take_round(struct step_history *history, const struct step_window *window,
		       struct intake *intake, struct round round)
{
	struct known_loop *loop = &history->loops.items[intake->index];
	bool follows = history->follows_step && history->covered_ns == round.span.start_ns;
	/* Nothing shows when the host began to prepare it. */
	bool is_first = !loop->rounds && !follows && !round.mark.start_ns;
	enum phase_kind kind = round.opens_call ? PHASE_CALL_OPENING : PHASE_LOOP, kept_as;

	if (is_first)
		round.span.start_ns = timing_first_start_ns(window, &round);
	if (!round.opens_call && !round.mark.end_ns && !loop->has_openings &&
	    (is_first || loop->rounds < intake->warm_up))
		kind = PHASE_WARM_UP;
	loop->rounds++;
	note_work(history, loop, window, round.events);
	if (kind == PHASE_WARM_UP && window->joined_late) {
		/* In mid-run nothing warms up, and what has no known beginning is no step. */
		history_cover(history, window, round.span.end_ns);
		history->follows_step = true;
		return;
	}
	if (!span_length_ns(round.span) ||
	    catalog_unrecorded_ns(history->catalog, history->process, round.span.start_ns,
				  round.span.end_ns) ||
	    (kind == PHASE_WARM_UP && mostly_compiles(window, round.span)))
		return;
	if (loop->rounds == 1 && round.mark.start_ns && !history->stretches.count) {
		history_cover(history, window, MIN(round.mark.start_ns, round.span.start_ns));
		if (window_type_at(window, 0)->kind == EVENT_ORPHAN)
			add_stepless(history, PHASE_EARLIER_WORK, round.span.start_ns);
	}
	history_cover(history, window, round.span.start_ns);
	kept_as = is_selected(history, round.span) ? kind : PHASE_PART_OF_STEP;
	add_recorded(history, (struct known_stretch){ round.span, kept_as, intake->index, 1 });
	loop->span.start_ns = loop->span.start_ns ?: round.span.start_ns;
	history->covered_ns = loop->span.end_ns = round.span.end_ns;
	history->follows_step = true;
	if (kind == PHASE_WARM_UP)
		return;
	loop->has_openings |= round.opens_call;
	if (!round.opens_call && !loop->first_step_ns)
		loop->first_step_ns = round.span.start_ns;
	note_call(history, loop, &round);
	take_tail(history, intake->index, &round, kept_as);
	if (kept_as == PHASE_PART_OF_STEP)
		return;
	round.span = span_clip(round.span, history->selected);
	step_times_add(round.opens_call ? &loop->openings.times : &loop->steps.times, round.span);
	if (round.opens_call)
		array_push(&intake->openings.rounds, round);
	else
		array_push(&intake->steps.rounds, round);
}

/* A call's first token also has its prefill, and all that came between the calls. */
static void take_tokens(struct known_loop *loop, const struct round_list *tokens,
			const struct round_list *steps)
{
	array_each(token, &tokens->rounds) {
		size_t at =
			array_bisect(step, &steps->rounds, step->events.end <= token->events.first);

		if (at < steps->rounds.count &&
		    steps->rounds.items[at].events.first < token->events.first &&
		    token->span.start_ns > steps->rounds.items[at].span.start_ns)
			step_times_add(&loop->tokens, token->span);
	}
}

static uint32_t kernels_and_waits_in(const struct step_window *window, struct extent extent)
{
	uint32_t count = window_kernels_in(window, extent);

	for (uint32_t at = extent.first; at < extent.end; at++)
		count += event_is_wait(window_type_at(window, at));
	return count;
}

/* `events` are those of a round, with any between it and the round before. */
static void note_run(struct known_loop *loop, const struct step_window *window,
		     struct extent events, struct extent usual)
{
	loop->unbroken_events += events.end - events.first;
	if (events.end - events.first <= usual.end - usual.first ||
	    kernels_and_waits_in(window, events) <= kernels_and_waits_in(window, usual))
		return;
	loop->long_runs += loop->unbroken_events >= LONG_RUN_EVENTS;
	loop->unbroken_events = 0;
}

bool history_is_inner_loop(const struct known_loop *loop)
{
	return loop->long_runs >= LONG_RUNS_MIN;
}

static void take_rounds(struct step_history *history, const struct step_window *window,
			struct found_loops *found, size_t count)
{
	ARRAY(struct intake) intakes = { 0 };

	while (intakes.count < found->loops.count) {
		struct intake intake = { recognise(history, window, found, intakes.count),
					 window->joined_late ?
						 0 :
						 count_warm_up(&found->list, intakes.count) };

		array_push(&intakes, intake);
	}
	for (size_t i = 0; i < count; i++) {
		const struct round *round = &found->list.rounds.items[i];
		const struct found_loop *seen = &found->loops.items[round->loop];
		struct intake *intake = array_at(&intakes, round->loop);

		if (intake->index == NO_LOOP)
			continue;
		take_round(history, window, intake, *round);
		if (seen->may_be_inner)
			note_run(&history->loops.items[intake->index], window,
				 (struct extent){ i ? round[-1].events.end : 0, round->events.end },
				 seen->usual);
	}
	history->going_on = 0;
	if (count && count < found->list.rounds.count &&
	    found->list.rounds.items[count].events.first ==
		    found->list.rounds.items[count - 1].events.end)
		history->going_on =
			array_at(&intakes, found->list.rounds.items[count].loop)->index + 1;
	array_each(intake, &intakes) {
		if (intake->index != NO_LOOP) {
			struct known_loop *loop = &history->loops.items[intake->index];

			slow_steps_add(&loop->steps.slow, window, &intake->steps);
			slow_steps_add(&loop->openings.slow, window, &intake->openings);
			take_tokens(loop, &found->tokens, &intake->steps);
		}
		array_free(&intake->steps.rounds);
		array_free(&intake->openings.rounds);
	}
	array_free(&intakes);
}

/* The last quarter waits for the next window, since its idle time may not have been told. */
static size_t count_ready(const struct step_window *window, const struct round_list *list)
{
	size_t half =
		array_bisect(round, &list->rounds, round->events.end <= window->events.count / 2);
	size_t most = array_bisect(round, &list->rounds,
				   round->events.end <= window->events.count / 4 * 3);

	return MAX(half, MIN(most, time_since(list->rounds.count, ROUNDS_KEPT)));
}

static void forget_ranges(struct step_ranges *ranges, uint64_t until_ns)
{
	size_t count = array_bisect(range, &ranges->spans, range->start_ns < until_ns);

	array_remove(&ranges->spans, 0, count);
}

/* A round that is too long for the window loses its first events, but not its start. */
static void make_room(struct step_history *history, struct step_window *window,
		      const struct round_list *list, size_t taken)
{
	const struct round *next = taken < list->rounds.count ? &list->rounds.items[taken] : NULL;
	uint32_t done = taken ? list->rounds.items[taken - 1].events.end : 0;
	uint32_t stepless =
		MIN(next ? next->events.first : UINT32_MAX, window->events.count / 4 * 3);
	size_t least = window->events.count >= window->room ? window->room / 4 : 0;
	size_t least_idle =
		window->idle.count >= window_idle_room(window) ? window->idle.count / 4 : 0;
	size_t idle;

	if (done) {
		const struct round *last = &list->rounds.items[taken - 1];
		uint64_t called_ns = window->events.items[done - 1].called_ns + 1;

		forget_ranges(&window->option_ranges, MAX(called_ns, last->mark.start_ns + 1));
		forget_ranges(&window->profiler_ranges, MAX(called_ns, last->mark.start_ns + 1));
		history_cover(history, window, last->span.end_ns);
	}
	if (done < least && stepless > done) {
		history_cover(
			history, window,
			timing_work_end_ns(window, (struct extent){ done, stepless },
					   (struct extent){ stepless, window->events.count }));
		done = stepless;
	}
	array_remove(&window->events, 0, MAX(done, least));
	idle = array_bisect(part, &window->idle, part->span.end_ns <= history->covered_ns);
	if (!next && idle < least_idle)
		history_cover(history, window, window->idle.items[least_idle].span.start_ns);
	array_remove(&window->idle, 0, MAX(idle, least_idle));
}

static bool has_many_steps(const struct step_history *history, const struct found_loops *found)
{
	const struct found_loop *first = found->loops.items;
	size_t count = 0;

	array_each(round, &found->list.rounds)
		count += !round->loop;
	if (count < MANY_STEPS || (first->may_be_inner && !history->runs_flat_out))
		return false;
	return count >= MANY_ROUNDS || first->source >= STEPS_FROM_OPTIMIZER ||
	       first->kind == PHASE_DECODE || (first->is_whole_pass && count >= MANY_PASSES);
}

bool history_take(struct step_history *history, struct step_window *window, enum taking taking)
{
	bool in_calls =
		history->going_on && history->loops.items[history->going_on - 1].has_openings;
	struct found_loops found = loops_find(window, in_calls);
	size_t count =
		taking == TAKE_ALL ? found.list.rounds.count : count_ready(window, &found.list);
	bool takes = taking != TAKE_IF_MANY || has_many_steps(history, &found);

	if (takes) {
		timing_set_spans(window, &found.list, history->covered_ns);
		tails_set_apart(window, &found.list);
		timing_set_spans(window, &found.tokens, history->covered_ns);
		take_rounds(history, window, &found, count);
	}
	history->has_too_few_updates = found.has_too_few_updates;
	history->runs_flat_out = takes && history->going_on && found.loops.items[0].may_be_inner;
	if (takes && taking != TAKE_ALL)
		make_room(history, window, &found.list, count);
	found_loops_free(&found);
	return takes;
}
