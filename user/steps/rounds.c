// SPDX-License-Identifier: BSD-2-Clause
/*
 * The anchor may lie anywhere in a step. The types of event that come once in most rounds are its
 * landmarks, and those that come before its first time are the ones that a step begins with.
 */
#include "steps/rounds.h"

#include "base/clock.h"

#define SAMPLED_ROUNDS 15
#define LANDMARK_PERCENT 80
/* The first round may lack so many landmarks in a row, since it loads and tunes. */
#define LANDMARKS_SKIPPED_MAX 3
/* A step reads its result back within so many events of the optimizer or the sampling. */
#define READBACK_WITHIN 32
#define INTERRUPTION_MIN 3
#define OTHER_LOOP_MIN 3
#define NOWHERE UINT32_MAX

struct type_facts {
	uint32_t sample, count; /* in the sample that it was last seen in */
	uint32_t once;		/* the samples that had it just once */
	uint32_t rank;		/* among the landmarks, from 1; or 0 */
	bool is_usual;		/* the usual round has it */
};

struct cutter {
	const struct step_window *window;
	const struct anchor *anchor;
	struct type_facts *types;
	struct extent usual;	    /* from after one anchor to after the next */
	struct positions landmarks; /* in that round, ending with the anchor */
	/* A step's first and last landmark, and its events before and after them. */
	uint32_t opener, closer, lead, tail;
	bool opens_with_anchor, closes_with_anchor;
};

static uint32_t type_at(const struct cutter *cutter, uint32_t at)
{
	return cutter->window->events.items[at].type;
}

static struct type_facts *facts_at(const struct cutter *cutter, uint32_t at)
{
	return &cutter->types[type_at(cutter, at)];
}

static int by_length(const void *a, const void *b)
{
	const struct extent *left = a, *right = b;

	return ORDER_OF(left->end - left->first, right->end - right->first) ?:
		       ORDER_OF(right->first, left->first);
}

static void add_landmark(struct cutter *cutter, uint32_t at)
{
	array_push(&cutter->landmarks.at, at);
	facts_at(cutter, at)->rank = cutter->landmarks.at.count;
	facts_at(cutter, at)->is_usual = true;
}

static void find_landmarks(struct cutter *cutter)
{
	const uint32_t *at = cutter->anchor->positions.at.items;
	size_t rounds = cutter->anchor->positions.at.count - 1, count = MIN(rounds, SAMPLED_ROUNDS);
	struct extent samples[SAMPLED_ROUNDS] = { 0 };
	uint32_t usable = 0;

	for (size_t i = 0; i < count; i++) {
		size_t index = i * 1000003 % rounds;

		samples[i] = (struct extent){ at[index] + 1, at[index + 1] + 1 };
	}
	qsort(samples, count, sizeof(*samples), by_length);
	cutter->usual = samples[time_since(count, 1) / 2];
	/* The longest may hold another loop. */
	while (usable < count && samples[usable].end - samples[usable].first <=
					 (cutter->usual.end - cutter->usual.first) * 2) {
		struct extent sample = samples[usable++];

		for (uint32_t i = sample.first; i < sample.end; i++) {
			struct type_facts *facts = facts_at(cutter, i);

			facts->count = facts->sample == usable ? facts->count + 1 : 1;
			facts->sample = usable;
			facts->once += (facts->count == 1) - (facts->count == 2);
		}
	}
	for (uint32_t i = cutter->usual.first; i + 1 < cutter->usual.end; i++) {
		struct type_facts *facts = facts_at(cutter, i);

		facts->is_usual = true;
		if (!facts->rank && facts->once * 100 >= usable * LANDMARK_PERCENT &&
		    window_type_at(cutter->window, i)->kind < EVENT_OTHER)
			add_landmark(cutter, i);
	}
	add_landmark(cutter, cutter->usual.end - 1);
}

/* Where in the usual round a step begins, going by what came before the first anchor. */
static uint32_t start_by_first_round(const struct cutter *cutter, uint32_t low)
{
	uint32_t at = cutter->anchor->positions.at.items[0], found = at, start;
	uint32_t rank = cutter->landmarks.at.count;

	while (at-- > low) {
		uint32_t other = facts_at(cutter, at)->rank;

		if (other && other < rank && rank - other <= LANDMARKS_SKIPPED_MAX) {
			rank = other;
			found = at;
		}
	}
	start = cutter->landmarks.at.items[rank - 1];
	while (found > low && start > cutter->usual.first && !facts_at(cutter, start - 1)->rank &&
	       type_at(cutter, found - 1) == type_at(cutter, start - 1)) {
		found--;
		start--;
	}
	return start;
}

/* The end of a step that an anchor closes: after the wait for its result, if one soon follows. */
static uint32_t end_after_readback(const struct cutter *cutter, uint32_t anchor, uint32_t high)
{
	const struct step_window *window = cutter->window;
	uint32_t within = MIN(READBACK_WITHIN, (cutter->usual.end - cutter->usual.first) / 4 + 1);

	for (uint32_t at = anchor + 1;
	     at < MIN(high, anchor + 1 + within) && cutter->anchor->source != STEPS_FROM_SYNC;
	     at++) {
		const struct event_type *type = window_type_at(window, at);

		if (type->kind == EVENT_UPLOAD ||
		    (!facts_at(cutter, at)->is_usual && facts_at(cutter, anchor)->is_usual))
			break;
		if (event_is_wait(type))
			return at + 1 +
			       (at + 1 < high &&
				window_type_at(window, at + 1)->kind == EVENT_SYNC);
	}
	return anchor + 1;
}

/* Of the steps that begin at this place of the usual round. */
static void find_edges(struct cutter *cutter, uint32_t start)
{
	const uint32_t *landmarks = cutter->landmarks.at.items;
	size_t next = array_bisect(at, &cutter->landmarks.at, *at < start);
	uint32_t closer = next ? landmarks[next - 1] : cutter->usual.first - 1;

	cutter->opener = type_at(cutter, landmarks[next]);
	cutter->lead = landmarks[next] - start;
	cutter->opens_with_anchor = next + 1 == cutter->landmarks.at.count;
	cutter->closer = type_at(cutter, closer);
	cutter->tail = start - closer - 1;
	cutter->closes_with_anchor = !next;
}

/* Of the step around an anchor, by its last landmark; or NOWHERE if it has none before high. */
static uint32_t end_of_step(const struct cutter *cutter, uint32_t anchor, uint32_t high)
{
	uint32_t at = anchor;

	if (cutter->anchor->closes && cutter->closes_with_anchor && !cutter->tail)
		return anchor + 1;
	if (cutter->anchor->closes)
		return end_after_readback(cutter, anchor, high);
	while (!cutter->closes_with_anchor && at < high && type_at(cutter, at) != cutter->closer)
		at++;
	return at < high ? at + 1 + cutter->tail : NOWHERE;
}

static uint32_t start_of_step(const struct cutter *cutter, uint32_t anchor, uint32_t low)
{
	uint32_t at = anchor;

	while (!cutter->opens_with_anchor && at > low && type_at(cutter, at) != cutter->opener)
		at--;
	if (!cutter->opens_with_anchor && type_at(cutter, at) != cutter->opener)
		return NOWHERE;
	return MAX(time_since(at, cutter->lead), low);
}

/* The first step lacks what a step leaves for the next, and other work stands in its place. */
static uint32_t without_strangers(const struct cutter *cutter, uint32_t start, uint32_t anchor)
{
	while (start < anchor && !facts_at(cutter, start)->is_usual)
		start++;
	return start;
}

/* A pass that chooses a token at a line of its own is a prefill, however few its kernels. */
static bool has_other_sampler(const struct cutter *cutter, struct extent between)
{
	if (!(window_clues_in(cutter->window, cutter->usual) & CLUE_SAMPLING) ||
	    (window_clues_in(cutter->window, cutter->usual) & CLUES_OF_TRAINING))
		return false;
	for (uint32_t at = between.first; at < between.end; at++) {
		if ((window_type_at(cutter->window, at)->clues & CLUE_SAMPLING) &&
		    !facts_at(cutter, at)->is_usual)
			return true;
	}
	return false;
}

/* Not merely more layers, or more micro-batches. */
static bool is_interruption(const struct cutter *cutter, struct extent between)
{
	const struct step_window *window = cutter->window;
	uint32_t kernels, landmarks = 0, new_kernels = 0;

	if (between.end <= between.first ||
	    (kernels = window_kernels_in(window, between)) < INTERRUPTION_MIN)
		return false;
	if (has_other_sampler(cutter, between))
		return true;
	if (kernels < window_kernels_in(window, cutter->usual))
		return false;
	for (uint32_t at = between.first; at < between.end; at++) {
		if (window_type_at(window, at)->kind != EVENT_KERNEL)
			continue;
		landmarks += facts_at(cutter, at)->rank != 0;
		new_kernels += !facts_at(cutter, at)->is_usual;
	}
	if (window_clues_in(window, between) & CLUE_BACKWARD &&
	    cutter->anchor->source == STEPS_FROM_OPTIMIZER)
		return false;
	return landmarks > 1 || new_kernels * 2 >= kernels ||
	       (window_clues_in(window, cutter->usual) & ~window_clues_in(window, between) &
		CLUE_BACKWARD);
}

/* How many events beside an anchor, going by +1 or -1, are as in the usual round. */
static uint32_t count_usual(const struct cutter *cutter, struct extent beside, int way)
{
	struct extent usual = { cutter->usual.first, cutter->usual.end - 1 };
	uint32_t most = MIN(beside.end - beside.first, usual.end - usual.first), count = 0;

	while (count < most && (way > 0 ? type_at(cutter, beside.first + count) ==
						  type_at(cutter, usual.first + count) :
					  type_at(cutter, beside.end - 1 - count) ==
						  type_at(cutter, usual.end - 1 - count)))
		count++;
	return count;
}

static bool follows_wait(const struct cutter *cutter, uint32_t at)
{
	return event_is_wait(window_type_at(cutter->window, at - 1)) &&
	       !event_is_wait(window_type_at(cutter->window, at));
}

/*
 * Other work comes between steps, so the usual round breaks off where a step begins. Returns that
 * place; or NOWHERE if these events, between two anchors or one and an edge, do not show it.
 */
static uint32_t start_by_other_work(const struct cutter *cutter, struct extent between,
				    bool after_anchor, bool before_anchor)
{
	uint32_t first = cutter->usual.first, last = cutter->usual.end - 1;
	uint32_t earliest = before_anchor ? last - count_usual(cutter, between, -1) : first;
	uint32_t latest = after_anchor ? first + count_usual(cutter, between, +1) : last;
	/* That work may begin or end as a step does, and steps of several shapes differ sooner. */
	uint32_t low = MIN(earliest, latest), high = MAX(earliest, latest);
	uint32_t start = earliest > latest ? NOWHERE : before_anchor ? earliest : latest;

	for (uint32_t i = 0; i <= high - low; i++) {
		uint32_t at = before_anchor ? low + i : high - i;

		if (follows_wait(cutter, at)) {
			start = at;
			break;
		}
	}
	if (start == NOWHERE)
		return NOWHERE;
	between.first += after_anchor ? start - first : 0;
	between.end = time_since(between.end, before_anchor ? last - start : 0);
	return is_interruption(cutter, between) ? start : NOWHERE;
}

/* A trace that began in mid-run may begin anywhere in a step, so its first says nothing. */
static uint32_t start_by_breaks(const struct cutter *cutter, struct extent all)
{
	const struct positions *anchors = &cutter->anchor->positions;
	uint32_t start = NOWHERE, most = 0;

	for (size_t i = 0; i <= anchors->at.count; i++) {
		bool after = i > 0, before = i < anchors->at.count;
		struct extent between = { after ? anchors->at.items[i - 1] + 1 : all.first,
					  before ? anchors->at.items[i] : all.end };
		/* The longest shows most, and one at an edge least. */
		uint32_t weight = after && before ? between.end - between.first : 1, found;

		if (weight <= most ||
		    between.end - between.first <= cutter->usual.end - cutter->usual.first)
			continue;
		found = start_by_other_work(cutter, between, after, before);
		if (found != NOWHERE) {
			start = found;
			most = weight;
		}
	}
	return start;
}

/* Returns where the next step starts, and sets where the one before ends. */
static uint32_t cut_between(const struct cutter *cutter, uint32_t anchor, uint32_t next,
			    uint32_t *end)
{
	uint32_t start = start_of_step(cutter, next, anchor + 1);
	uint32_t closed = end_of_step(cutter, anchor, next);

	if (start != NOWHERE && closed != NOWHERE &&
	    is_interruption(cutter, (struct extent){ closed, start })) {
		*end = closed;
		return cutter->anchor->source == STEPS_FROM_OPTIMIZER ?
			       without_strangers(cutter, start, next) :
			       start;
	}
	/* What a step does not usually have prepares the next. */
	if (closed != NOWHERE && (start == NOWHERE || cutter->anchor->closes ||
				  (closed < start && !facts_at(cutter, closed)->is_usual)))
		start = MIN(closed, next);
	/* The next step may lack some of its usual lead. */
	else if (closed != NOWHERE)
		start = MAX(start, closed - cutter->tail);
	return *end = start != NOWHERE ? start : anchor + 1;
}

/* The last step may be cut short; if not, it has the waits that follow. */
static uint32_t end_of_last_step(const struct cutter *cutter, uint32_t anchor, uint32_t high)
{
	uint32_t end = end_of_step(cutter, anchor, high);

	if (end == NOWHERE || end <= high)
		return end;
	return end - high <= (cutter->usual.end - cutter->usual.first) / 2 ? high : NOWHERE;
}

/* Half as long again as the usual round, by kernels that it does not have. */
static bool is_larger_kind(const struct cutter *cutter, struct extent round)
{
	uint32_t usual = cutter->usual.end - cutter->usual.first, new_kernels = 0;

	if ((round.end - round.first) * 2 < usual * 3)
		return false;
	for (uint32_t at = round.first; at < round.end; at++)
		new_kernels += window_type_at(cutter->window, at)->kind == EVENT_KERNEL &&
			       !facts_at(cutter, at)->is_usual;
	return new_kernels * 2 >= usual && new_kernels >= INTERRUPTION_MIN;
}

/* A training step has all of an evaluation's kernels, but several running are a loop of their own.
 */
static void drop_other_loops(const struct cutter *cutter, struct round_list *list, size_t first,
			     uint32_t high)
{
	struct round *rounds = list->rounds.items;
	size_t kept = first, running = 0;

	for (size_t i = first; i < list->rounds.count; i++) {
		uint32_t next = i + 1 < list->rounds.count ? rounds[i + 1].events.first : high;

		running = is_larger_kind(cutter, (struct extent){ rounds[i].events.first, next }) ?
				  running + 1 :
				  0;
		rounds[kept++] = rounds[i];
		if (running >= OTHER_LOOP_MIN)
			kept -= running == OTHER_LOOP_MIN ? OTHER_LOOP_MIN : 1;
	}
	list->rounds.count = kept;
}

static void cut_extent(const struct cutter *cutter, struct extent extent, struct round_list *list)
{
	const struct positions *anchors = &cutter->anchor->positions;
	size_t i = array_bisect(at, &anchors->at, *at < extent.first);
	size_t end = array_bisect(at, &anchors->at, *at < extent.end);
	const uint32_t *at = anchors->at.items;
	uint32_t start;

	if (i == end)
		return;
	start = start_of_step(cutter, at[i], extent.first);
	if (start == NOWHERE)
		start = MAX(extent.first,
			    time_since(at[i] + 1, cutter->usual.end - cutter->usual.first));
	if (cutter->anchor->source == STEPS_FROM_OPTIMIZER)
		start = without_strangers(cutter, start, at[i]);
	for (; i < end; i++) {
		struct round round = { { start } };

		if (i + 1 < end)
			start = cut_between(cutter, at[i], at[i + 1], &round.events.end);
		else
			round.events.end = end_of_last_step(cutter, at[i], extent.end);
		if (round.events.end != NOWHERE)
			array_push(&list->rounds, round);
	}
}

struct extent extent_around(const struct extent_list *among, uint32_t at)
{
	return among->extents.items[array_bisect(extent, &among->extents, extent->end <= at)];
}

struct extent rounds_cut(const struct step_window *window, const struct extent_list *among,
			 const struct anchor *anchor, struct round_list *list)
{
	struct cutter cutter = { window, anchor };
	uint32_t low = extent_around(among, anchor->positions.at.items[0]).first;
	uint32_t last = *array_last(&anchor->positions.at), high = extent_around(among, last).end;
	uint32_t start = NOWHERE;

	cutter.types = alloc_zeroed(window->types->all.count * sizeof(*cutter.types));
	find_landmarks(&cutter);
	if (!anchor->closes && (window->joined_late || window->is_excerpt))
		start = start_by_breaks(&cutter, (struct extent){ low, high });
	find_edges(&cutter, start != NOWHERE ? start :
			    anchor->closes   ? end_after_readback(&cutter, cutter.usual.first - 1,
								  cutter.usual.end - 1) :
					       start_by_first_round(&cutter, low));
	/* A trace that is cut at both ends loses its first step anyway, so its last is made whole.
	 */
	if (start == NOWHERE && window->is_excerpt && high == window->events.count &&
	    end_of_last_step(&cutter, last, high) == NOWHERE)
		find_edges(&cutter,
			   MIN(cutter.usual.first + (high - last - 1), cutter.usual.end - 1));
	array_each(extent, &among->extents) {
		size_t known = list->rounds.count;

		cut_extent(&cutter, *extent, list);
		if (anchor->source < STEPS_FROM_OPTIMIZER)
			drop_other_loops(&cutter, list, known, extent->end);
	}
	array_free(&cutter.landmarks.at);
	free(cutter.types);
	return cutter.usual;
}

static struct extent events_in(const struct step_window *window, struct span span)
{
	return (struct extent){
		array_bisect(event, &window->events, event->called_ns < span.start_ns),
		array_bisect(event, &window->events, event->called_ns < span.end_ns)
	};
}

/* The median number of events from the end of one round's range to the start of the next. */
static uint32_t usually_between(const struct round_list *list)
{
	ARRAY(uint64_t) counts = { 0 };
	uint32_t median;

	for (size_t i = 1; i < list->rounds.count; i++)
		array_push(&counts, list->rounds.items[i].events.first -
					    list->rounds.items[i - 1].events.end);
	median = percentile_of(counts.items, counts.count, 50);
	array_free(&counts);
	return median;
}

struct extent rounds_cut_at_ranges(const struct step_window *window,
				   const struct step_ranges *ranges, struct round_list *list)
{
	uint32_t between;

	array_each(range, &ranges->spans) {
		struct round round = { events_in(window, *range), .mark = *range };

		if (round.events.first < round.events.end &&
		    (!list->rounds.count ||
		     array_last(&list->rounds)->mark.end_ns <= range->start_ns ||
		     array_last(&list->rounds)->mark.end_ns < range->end_ns))
			array_push(&list->rounds, round);
	}
	for (size_t i = 1; i < list->rounds.count; i++) {
		struct extent *before = &list->rounds.items[i - 1].events;

		before->end = MIN(before->end, list->rounds.items[i].events.first);
	}
	between = usually_between(list);
	array_each(round, &list->rounds) {
		bool is_last = round == array_last(&list->rounds);
		uint32_t next = is_last ? window->events.count : round[1].events.first;

		round->events.end = MIN(round->events.end + between, next);
		if (!is_last &&
		    window_kernels_in(window, (struct extent){ round->events.end, next }) <
			    MAX(INTERRUPTION_MIN, window_kernels_in(window, round->events))) {
			round->events.end = next;
			round->next_mark_ns = round[1].mark.start_ns;
		}
	}
	return list->rounds.count ? list->rounds.items[list->rounds.count / 2].events :
				    (struct extent){ 0 };
}
