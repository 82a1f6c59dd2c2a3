// SPDX-License-Identifier: BSD-2-Clause
#include "steps/loops.h"

#include "base/clock.h"
#include "steps/openings.h"
#include "steps/updates.h"

#define LOOPS_MAX 6
#define MARKS_MIN 2
/* Without other evidence, a round opens a call if this share of its kernels are its own. */
#define OPENING_PERCENT 25
/* Where every round has some of its own, it takes this many times the usual number. */
#define OWN_KERNELS_FACTOR 4
/* In decoding it also does if it has this many times the usual device work. */
#define PREFILL_WORK 3

struct search {
	const struct step_window *window;
	bool in_calls;
	struct extent_list untaken;
	struct found_loops found;
};

static int by_first_event(const void *a, const void *b)
{
	return ORDER_OF(((const struct round *)a)->events.first,
			((const struct round *)b)->events.first);
}

/* Its micro-batches would vote against the loop that is sought next. */
static bool is_unfinished_step(const struct search *search, struct extent last)
{
	const struct found_loop *first = search->found.loops.items;

	return first->kind == PHASE_TRAINING &&
	       last.end - last.first < first->usual.end - first->usual.first &&
	       (window_clues_in(search->window, last) & CLUE_BACKWARD);
}

static void take_rounds(struct search *search, struct found_loop loop, struct round_list *list)
{
	struct round_list *all = &search->found.list;
	struct extent rest = { 0, search->window->events.count };

	array_each(round, &list->rounds) {
		round->loop = search->found.loops.count;
		array_push(&all->rounds, *round);
	}
	array_push(&search->found.loops, loop);
	array_sort(&all->rounds, by_first_event);
	search->untaken.extents.count = 0;
	array_each(round, &all->rounds) {
		if (round->events.first > rest.first)
			array_push(&search->untaken.extents,
				   (struct extent){ rest.first, round->events.first });
		rest.first = round->events.end;
	}
	if (rest.first < rest.end && !is_unfinished_step(search, rest))
		array_push(&search->untaken.extents, rest);
	if (search->found.has_too_few_updates)
		updates_leave_out_training(search->window, &search->untaken);
}

static enum phase_kind kind_of(const struct step_window *window, const struct round_list *list,
			       struct extent usual)
{
	uint32_t clues = window_clues_in(window, usual), evaluating = 0;

	if (clues & CLUES_OF_TRAINING)
		return PHASE_TRAINING;
	if ((clues & CLUE_SAMPLING) &&
	    ((clues | window_clues_in(window, list->rounds.items[0].events)) & CLUE_GENERATION))
		return PHASE_DECODE;
	for (uint32_t at = usual.first; at < usual.end; at++)
		evaluating += !!(window_type_at(window, at)->clues & CLUE_EVALUATION);
	return evaluating * 2 > usual.end - usual.first ? PHASE_EVALUATION : PHASE_LOOP;
}

static uint64_t work_in(const struct step_window *window, struct extent extent)
{
	uint64_t ns = 0;

	for (uint32_t at = extent.first; at < extent.end; at++)
		ns += span_length_ns(window->events.items[at].work);
	return ns;
}

/* The launches in a round of kernels that the two rounds nearest to it lack. */
static uint32_t own_kernels(const struct step_window *window, const struct round_list *list,
			    uint32_t index, uint32_t *seen_beside)
{
	const struct step_event *events = window->events.items;
	struct extent extent;
	uint32_t first = MIN(time_since(index, 1), time_since(list->rounds.count, 3)), own = 0;

	for (uint32_t other = first; other < MIN(first + 3, list->rounds.count); other++) {
		if (other == index)
			continue;
		extent = list->rounds.items[other].events;
		for (uint32_t at = extent.first; at < extent.end; at++)
			seen_beside[events[at].type] = index + 1;
	}
	extent = list->rounds.items[index].events;
	for (uint32_t at = extent.first; at < extent.end; at++)
		own += seen_beside[events[at].type] != index + 1 &&
		       window_type_at(window, at)->kind == EVENT_KERNEL;
	return own;
}

/* After a call of one token, a prefill is beside another. It is known by being like the first. */
static size_t mark_rounds_like_first(const struct step_window *window, struct round_list *list,
				     struct extent usual)
{
	bool *is_special = alloc_zeroed(window->types->all.count * sizeof(bool));
	const struct step_event *events = window->events.items;
	struct extent first = list->rounds.items[0].events;
	uint32_t in_first = 0;
	size_t marked = 0;

	for (uint32_t at = first.first; at < first.end; at++)
		is_special[events[at].type] = window_type_at(window, at)->kind == EVENT_KERNEL;
	for (uint32_t at = usual.first; at < usual.end; at++)
		is_special[events[at].type] = false;
	array_each(round, &list->rounds) {
		uint32_t count = 0;

		for (uint32_t at = round->events.first; at < round->events.end; at++)
			count += is_special[events[at].type];
		in_first = round == list->rounds.items ? count : in_first;
		marked += round->opens_call |= in_first >= 2 && count >= in_first;
	}
	free(is_special);
	return marked;
}

static size_t mark_rounds_with_own_kernels(const struct step_window *window,
					   struct round_list *list, uint32_t least)
{
	uint32_t *seen_beside = alloc_zeroed(window->types->all.count * sizeof(uint32_t));
	ARRAY(uint64_t) counts = { 0 };
	size_t count = 0;

	for (uint32_t i = 0; i < list->rounds.count; i++)
		array_push(&counts, own_kernels(window, list, i, seen_beside));
	least = MAX(least, percentile_of(counts.items, counts.count, 50) * OWN_KERNELS_FACTOR);
	memset(seen_beside, 0, window->types->all.count * sizeof(uint32_t));
	for (uint32_t i = 0; i < list->rounds.count; i++)
		count += list->rounds.items[i].opens_call =
			own_kernels(window, list, i, seen_beside) >= least;
	array_free(&counts);
	free(seen_beside);
	return count;
}

static size_t mark_heavy_rounds(const struct step_window *window, struct round_list *list,
				struct extent usual)
{
	uint64_t most_ns = work_in(window, usual) * PREFILL_WORK;
	size_t count = 0;

	array_each(round, &list->rounds)
		count += round->opens_call = work_in(window, round->events) > most_ns;
	return list->rounds.items[0].opens_call || count > MARKS_MIN ? count : 0;
}

static void find_calls(const struct step_window *window, struct round_list *list,
		       const struct found_loop *loop, bool inside_calls)
{
	bool decodes = loop->kind == PHASE_DECODE;
	uint32_t least = MAX(window_kernels_in(window, loop->usual) * OPENING_PERCENT / 100, 2);
	size_t count;

	if (loop->kind == PHASE_TRAINING)
		return;
	count = mark_rounds_with_own_kernels(window, list, inside_calls ? 1 : decodes ? 2 : least);
	if (decodes && list->rounds.items[0].opens_call)
		count = mark_rounds_like_first(window, list, loop->usual);
	if (!count && decodes)
		count = mark_heavy_rounds(window, list, loop->usual);
	if (count && count * 2 < list->rounds.count &&
	    (decodes || inside_calls ||
	     (count > 1 && count * 4 <= list->rounds.count && list->rounds.items[0].opens_call)))
		return;
	array_each(round, &list->rounds)
		round->opens_call = false;
}

static uint32_t events_of(const struct round_list *list)
{
	uint32_t count = 0;

	array_each(round, &list->rounds)
		count += round->events.end - round->events.first;
	return count;
}

static bool has_type(const struct step_window *window, struct extent extent, uint32_t type)
{
	for (uint32_t at = extent.first; at < extent.end; at++) {
		if (window->events.items[at].type == type)
			return true;
	}
	return false;
}

static bool has_kernels(const struct step_window *window, const struct round_list *list)
{
	array_each(round, &list->rounds) {
		if (window_kernels_in(window, round->events))
			return true;
	}
	return false;
}

/* A checkpoint's copies are no further loop, nor are the layers of a step that is cut short. */
static bool is_too_small(const struct search *search, const struct anchor *anchor,
			 const struct round_list *list)
{
	const struct found_loop *first = search->found.loops.items;

	if (list->rounds.count < MARKS_MIN || !search->found.loops.count)
		return list->rounds.count < MARKS_MIN;
	if (!has_kernels(search->window, list))
		return true;
	return events_of(list) < (first->usual.end - first->usual.first) * 2 &&
	       (!anchor->is_whole_pass ||
		(first->source == STEPS_FROM_OPTION &&
		 has_type(search->window, first->usual,
			  search->window->events.items[anchor->positions.at.items[0]].type)));
}

/* The micro-batches of a training step that is cut short begin as an evaluation's steps do. */
static void drop_training_rounds(const struct search *search, struct round_list *list,
				 struct extent usual)
{
	size_t kept = 0;

	if (!search->found.loops.count || search->found.loops.items[0].kind != PHASE_TRAINING ||
	    (window_clues_in(search->window, usual) & CLUES_OF_TRAINING))
		return;
	array_each(round, &list->rounds) {
		if (!(window_clues_in(search->window, round->events) & CLUE_BACKWARD))
			list->rounds.items[kept++] = *round;
	}
	list->rounds.count = kept;
}

/* Returns whether each of the steps makes several. */
static bool find_tokens(struct search *search, struct found_loop *loop, size_t steps)
{
	uint32_t clues = window_clues_in(search->window, loop->usual);
	struct round_list *tokens = &search->found.tokens;
	struct anchor anchor;

	if (!(clues & CLUE_SAMPLING) || (clues & CLUES_OF_TRAINING))
		return false;
	anchor = election_find_anchor(search->window, &search->untaken);
	if (anchor.closes && anchor.positions.at.count >= steps * 2) {
		rounds_cut(search->window, &search->untaken, &anchor, tokens);
		loop->kind = PHASE_LOOP;
	}
	array_free(&anchor.positions.at);
	return tokens->rounds.count;
}

/* Frees the anchor. Returns whether it had a loop. */
static bool take_loop(struct search *search, struct anchor anchor)
{
	struct found_loop loop = { anchor.source, .is_whole_pass = anchor.is_whole_pass,
				   .may_be_inner = anchor.may_be_inner &&
						   anchor.source == STEPS_FROM_KERNELS };
	struct round_list list = { 0 };
	bool taken;

	if (anchor.positions.at.count >= MARKS_MIN)
		loop.usual = rounds_cut(search->window, &search->untaken, &anchor, &list);
	drop_training_rounds(search, &list, loop.usual);
	taken = !is_too_small(search, &anchor, &list);
	if (taken) {
		bool in_calls =
			anchor.inside_calls || (search->in_calls && !search->found.loops.count);

		loop.kind = kind_of(search->window, &list, loop.usual);
		if (loop.source != STEPS_FROM_OPTION ||
		    !find_tokens(search, &loop, list.rounds.count)) {
			find_calls(search->window, &list, &loop, in_calls);
			if (loop.kind != PHASE_TRAINING)
				openings_add(search->window, &search->untaken, &list, in_calls);
			/* The name of a prefill's kernel may be all the evidence. */
			loop.kind = kind_of(search->window, &list, loop.usual);
		}
		take_rounds(search, loop, &list);
	}
	array_free(&anchor.positions.at);
	array_free(&list.rounds);
	return taken;
}

/* The last event of each run of those with a clue; or each such event. */
static struct anchor anchor_at(const struct step_window *window, enum clue clue,
			       enum step_source source)
{
	struct anchor anchor = { .source = source, .closes = source == STEPS_FROM_OPTIMIZER };
	bool in_run = false;

	for (uint32_t at = 0; at < window->events.count; at++) {
		const struct event_type *type = window_type_at(window, at);

		if (type->kind == EVENT_ORPHAN)
			continue;
		if ((type->clues & clue) && in_run)
			*array_last(&anchor.positions.at) = at;
		else if (type->clues & clue)
			array_push(&anchor.positions.at, at);
		in_run = (type->clues & clue) && clue != CLUE_OPTION_KERNEL;
	}
	if (anchor.positions.at.count && clue == CLUE_OPTION_KERNEL)
		anchor.closes =
			window_type_at(window, anchor.positions.at.items[0])->clues & CLUE_SAMPLING;
	return anchor;
}

/* The first event after each time that the GPU idled at the line that --step names. */
static struct positions events_after_option(const struct step_window *window)
{
	struct positions found = { 0 };

	array_each(part, &window->idle) {
		uint32_t at;

		if (!(part->clues & CLUE_OPTION_CALL))
			continue;
		at = array_bisect(event, &window->events, event->called_ns < part->span.start_ns);
		if (at < window->events.count && (!found.at.count || at > *array_last(&found.at)))
			array_push(&found.at, at);
	}
	return found;
}

/*
 * A line that calls no CUDA is seen only where the GPU idles, which may be in few of the steps. If
 * it ever comes before two events of one type running, it is taken to come before them all.
 */
static struct anchor anchor_after_idle_line(const struct step_window *window)
{
	struct anchor anchor = { events_after_option(window), STEPS_FROM_OPTION };
	const struct step_event *events = window->events.items;
	const uint32_t *seen = anchor.positions.at.items;

	for (size_t i = 1; i < anchor.positions.at.count; i++) {
		uint32_t type = events[seen[i]].type, at = seen[i] - 1;

		while (at > seen[i - 1] && events[at].type != type)
			at--;
		if (at > seen[i - 1] || events[at].type != type)
			continue;
		anchor.positions.at.count = 0;
		for (at = 0; at < window->events.count; at++) {
			if (events[at].type == type)
				array_push(&anchor.positions.at, at);
		}
		break;
	}
	return anchor;
}

/* Of several optimizers, as a GAN has, the one that steps most often; or else the last. */
static struct anchor anchor_at_optimizer(const struct step_window *window)
{
	struct anchor anchor = anchor_at(window, CLUE_OPTIMIZER_STEP, STEPS_FROM_OPTIMIZER);
	struct line_count {
		uint32_t site, count;
	} * line, most = { 0 };
	struct map lines = { 0 };
	size_t kept = 0;

	array_each(at, &anchor.positions.at) {
		line = map_obtain(&lines, &window_type_at(window, *at)->site, struct line_count);
		if (++line->count >= most.count)
			most = *line;
	}
	map_free(&lines);
	array_each(at, &anchor.positions.at) {
		if (window_type_at(window, *at)->site == most.site)
			anchor.positions.at.items[kept++] = *at;
	}
	anchor.positions.at.count = kept;
	return anchor;
}

/* A line that makes all of a step's calls has one long run of them, with the loop inside. */
static bool take_loop_under_option(struct search *search)
{
	struct extent_list under = { 0 };
	struct anchor anchor = { 0 };

	for (uint32_t at = 0; at < search->window->events.count; at++) {
		if (!(window_type_at(search->window, at)->clues & CLUE_OPTION_CALL))
			continue;
		if (!under.extents.count)
			array_push(&under.extents, (struct extent){ at });
		under.extents.items[0].end = at + 1;
	}
	if (under.extents.count)
		anchor = election_find_anchor(search->window, &under);
	anchor.source = STEPS_FROM_OPTION;
	array_free(&under.extents);
	return take_loop(search, anchor);
}

static bool take_ranges(struct search *search, const struct step_ranges *ranges,
			enum step_source source)
{
	struct round_list list = { 0 };
	struct found_loop loop = { source };

	loop.usual = rounds_cut_at_ranges(search->window, ranges, &list);
	if (!list.rounds.count)
		return false;
	loop.kind = kind_of(search->window, &list, loop.usual);
	find_tokens(search, &loop, list.rounds.count);
	take_rounds(search, loop, &list);
	array_free(&list.rounds);
	return true;
}

static bool take_option(struct search *search)
{
	const struct step_window *window = search->window;

	return take_ranges(search, &window->option_ranges, STEPS_FROM_OPTION) ||
	       take_loop(search, anchor_at(window, CLUE_OPTION_CALL, STEPS_FROM_OPTION)) ||
	       take_loop_under_option(search) ||
	       take_loop(search, anchor_at(window, CLUE_OPTION_KERNEL, STEPS_FROM_OPTION));
}

/* Updates overrule it only in a trace's sole window, since another might count micro-batches. */
static struct anchor elect(struct search *search)
{
	const struct step_window *window = search->window;
	struct anchor anchor = election_find_anchor(window, &search->untaken);

	if (window->is_whole && !window->profiler_ranges.seen &&
	    updates_overrule(window, &search->untaken, &anchor) && !anchor.positions.at.count) {
		array_free(&anchor.positions.at);
		search->found.has_too_few_updates = true;
		updates_leave_out_training(window, &search->untaken);
		anchor = election_find_anchor(window, &search->untaken);
	}
	/* What is left then may be the layers of one batch. */
	if (search->found.has_too_few_updates && !anchor.is_whole_pass)
		anchor.positions.at.count = 0;
	return anchor;
}

/* One ProfilerStep around everything may be a step, or may only have switched the profiler on. */
static bool take_inferred(struct search *search)
{
	const struct step_window *window = search->window;
	struct anchor anchor = elect(search);
	bool may_be_layers = !anchor.is_whole_pass;

	if (window->profiler_ranges.seen)
		may_be_layers |= !anchor.closes &&
				 (window_clues_in(window, search->untaken.extents.items[0]) &
				  CLUE_OPTIMIZER_STEP);
	else
		may_be_layers &= (window->is_excerpt || !anchor.is_regular) &&
				 anchor.is_among_single_kernels;
	if (may_be_layers)
		anchor.positions.at.count = 0;
	return take_loop(search, anchor);
}

static void take_first_loop(struct search *search, uint32_t clues)
{
	const struct step_window *window = search->window;
	const struct step_ranges *profiled = &window->profiler_ranges;
	struct round *first;

	if (((window->option_ranges.seen || (clues & (CLUE_OPTION_CALL | CLUE_OPTION_KERNEL))) &&
	     take_option(search)) ||
	    (!(clues & CLUE_OPTION_CALL) && take_loop(search, anchor_after_idle_line(window))) ||
	    (profiled->seen >= MARKS_MIN && take_ranges(search, profiled, STEPS_FROM_PROFILER)))
		return;
	if (!((clues & CLUE_OPTIMIZER_STEP) && take_loop(search, anchor_at_optimizer(window))) &&
	    !take_inferred(search)) {
		take_ranges(search, profiled, STEPS_FROM_PROFILER);
		return;
	}
	first = search->found.list.rounds.items;
	if (first && profiled->spans.count &&
	    profiled->spans.items[0].start_ns <=
		    window->events.items[first->events.first].called_ns)
		first->mark.start_ns = profiled->spans.items[0].start_ns;
}

struct found_loops loops_find(const struct step_window *window, bool in_calls)
{
	struct search search = { window, in_calls };
	struct extent all = { 0, window->events.count };

	if (!all.end)
		return search.found;
	array_push(&search.untaken.extents, all);
	take_first_loop(&search, window_clues_in(window, all));
	while (search.found.loops.count && search.found.loops.count < LOOPS_MAX &&
	       take_loop(&search, elect(&search)))
		;
	array_free(&search.untaken.extents);
	return search.found;
}

void found_loops_free(struct found_loops *found)
{
	array_free(&found->loops);
	array_free(&found->list.rounds);
	array_free(&found->tokens.rounds);
}
