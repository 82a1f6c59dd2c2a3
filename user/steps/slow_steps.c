// SPDX-License-Identifier: BSD-2-Clause
#include "steps/slow_steps.h"

#include "base/clock.h"

#define SLOWEST_MAX 10
#define TYPICAL_MAX 16
/* So many steps, each within a twentieth of the median, stand for it. */
#define AVERAGED_MAX 9
#define NEAR_MEDIAN 20
/* Under a tenth of a step's extra time counts at the user's line, and under a fiftieth at none. */
#define LIBRARY_SHARE 10
#define NOTABLE_SHARE 50

static int by_key(const void *a, const void *b)
{
	const struct step_cost *left = a, *right = b;

	return ORDER_OF(left->cause, right->cause) ?: ORDER_OF(left->site, right->site);
}

static int by_time(const void *a, const void *b)
{
	return ORDER_OF(((const struct step_cost *)b)->ns, ((const struct step_cost *)a)->ns) ?:
		       by_key(a, b);
}

static int by_length(const void *a, const void *b)
{
	struct span left = ((const struct step_costs *)a)->span;
	struct span right = ((const struct step_costs *)b)->span;

	return ORDER_OF(span_length_ns(right), span_length_ns(left)) ?:
		       ORDER_OF(left.start_ns, right.start_ns);
}

static uint64_t scaled(uint64_t ns, uint64_t part, uint64_t whole)
{
	return whole ? (uint64_t)((__uint128_t)ns * part / whole) : 0;
}

static void charge(struct map *sums, uint32_t cause, uint32_t site, uint64_t ns)
{
	uint32_t key[] = { cause, site };

	map_obtain(sums, &key, struct step_cost)->ns += ns;
}

/* Its idle time, and the rest by the lines of its work, which may have overlapped. */
static void add_step(struct map *sums, const struct step_window *window, const struct round *step)
{
	size_t at = array_bisect(part, &window->idle, part->span.end_ns <= step->span.start_ns);
	uint64_t busy_ns = span_length_ns(step->span), work_ns = 0;

	for (; at < window->idle.count && window->idle.items[at].span.start_ns < step->span.end_ns;
	     at++) {
		const struct idle_part *part = &window->idle.items[at];
		uint64_t ns = span_length_ns(span_clip(part->span, step->span));

		charge(sums, part->cause, part->site, ns);
		busy_ns = time_since(busy_ns, ns);
	}
	for (at = step->events.first; at < step->events.end; at++)
		work_ns += span_length_ns(window->events.items[at].work);
	for (at = step->events.first; at < step->events.end; at++) {
		const struct step_event *event = &window->events.items[at];
		bool communicates = window_type_at(window, at)->clues & CLUE_COMMUNICATION;

		charge(sums, communicates ? STEP_COST_COMMUNICATION : STEP_COST_GPU, event->site,
		       scaled(span_length_ns(event->work), MIN(busy_ns, work_ns), work_ns));
	}
	charge(sums, IDLE_UNKNOWN, 0, time_since(busy_ns, work_ns));
}

/* Frees the sums. */
static void set_to_mean(struct step_costs *step, struct map *sums, size_t steps)
{
	struct step_cost *sum;

	step->costs.count = 0;
	map_each(sum, sums)
		array_push(&step->costs,
			   (struct step_cost){ sum->cause, sum->site, sum->ns / steps });
	array_sort(&step->costs, by_key);
	map_free(sums);
}

static uint64_t distance_ns(struct span step, uint64_t ns)
{
	return DISTANCE_OF(span_length_ns(step), ns);
}

static void add_typical(struct slow_steps *slow, const struct step_window *window,
			const struct round_list *steps, uint64_t median_ns)
{
	struct step_costs *slot = array_at(&slow->typical, slow->windows++ % TYPICAL_MAX);
	struct map sums = { 0 };
	size_t count = 0;

	array_each(step, &steps->rounds) {
		if (count < AVERAGED_MAX &&
		    distance_ns(step->span, median_ns) <= median_ns / NEAR_MEDIAN) {
			add_step(&sums, window, step);
			count++;
		}
	}
	slot->span = (struct span){ 0, median_ns };
	set_to_mean(slot, &sums, MAX(count, 1));
}

void slow_steps_add(struct slow_steps *slow, const struct step_window *window,
		    const struct round_list *steps)
{
	ARRAY(uint64_t) lengths = { 0 };
	uint64_t least_ns;

	array_each(step, &steps->rounds)
		array_push(&lengths, span_length_ns(step->span));
	if (!lengths.count)
		return;
	add_typical(slow, window, steps, percentile_of(lengths.items, lengths.count, 50));
	least_ns = lengths.items[time_since(lengths.count, SLOWEST_MAX)];
	array_free(&lengths);
	array_each(step, &steps->rounds) {
		uint64_t ns = span_length_ns(step->span);
		bool full = slow->slowest.count == SLOWEST_MAX;
		struct map sums = { 0 };

		if (ns < least_ns ||
		    (full && ns <= span_length_ns(array_last(&slow->slowest)->span)))
			continue;
		if (full) {
			array_free(&array_last(&slow->slowest)->costs);
			slow->slowest.count--;
		}
		add_step(&sums, window, step);
		array_push(&slow->slowest, (struct step_costs){ step->span });
		set_to_mean(array_last(&slow->slowest), &sums, 1);
		array_sort(&slow->slowest, by_length);
	}
}

/* A CPU quota may delay a hundred lines a little each, and must not vanish among them. */
static void fold_small_costs(struct step_costs *step, const struct catalog *catalog,
			     uint64_t least_ns, bool into_callers)
{
	struct map sums = { 0 };

	array_each(cost, &step->costs) {
		uint32_t site = cost->site;

		if (site && cost->ns < least_ns)
			site = into_callers ? catalog_site(catalog, site)->caller ?: site : 0;
		charge(&sums, cost->cause, site, cost->ns);
	}
	set_to_mean(step, &sums, 1);
}

/* Samples fall on other lines in each step, so a cause's lines share only what it grew by. */
static void keep_extra(struct step_costs *step, const struct step_costs *typical,
		       const struct catalog *catalog)
{
	uint64_t spent_ns[STEP_COST_COUNT] = { 0 }, usual_ns[STEP_COST_COUNT] = { 0 };
	uint64_t grown_ns[STEP_COST_COUNT] = { 0 }, all_ns = 0;

	array_each(cost, &typical->costs)
		usual_ns[cost->cause] += cost->ns;
	array_each(cost, &step->costs) {
		size_t at = array_bisect(other, &typical->costs, by_key(other, cost) < 0);

		spent_ns[cost->cause] += cost->ns;
		if (at < typical->costs.count && !by_key(&typical->costs.items[at], cost))
			cost->ns = time_since(cost->ns, typical->costs.items[at].ns);
		grown_ns[cost->cause] += cost->ns;
	}
	array_each(cost, &step->costs) {
		cost->ns =
			scaled(cost->ns, time_since(spent_ns[cost->cause], usual_ns[cost->cause]),
			       grown_ns[cost->cause]);
		all_ns += cost->ns;
	}
	fold_small_costs(step, catalog, all_ns / LIBRARY_SHARE, true);
	fold_small_costs(step, catalog, all_ns / NOTABLE_SHARE, false);
	array_sort(&step->costs, by_time);
	step->costs.count = array_bisect(cost, &step->costs, cost->ns > all_ns / NOTABLE_SHARE);
}

void slow_steps_finish(struct slow_steps *slow, const struct catalog *catalog, struct phase *phase)
{
	const struct step_costs *nearest = slow->typical.items;
	uint64_t median_ns = phase->steps.median_ns;

	array_each(typical, &slow->typical) {
		if (distance_ns(typical->span, median_ns) < distance_ns(nearest->span, median_ns))
			nearest = typical;
	}
	array_each(step, &slow->slowest) {
		if (!nearest || span_length_ns(step->span) < median_ns) {
			array_free(&step->costs);
			continue;
		}
		keep_extra(step, nearest, catalog);
		if (span_length_ns(step->span) == median_ns)
			step->costs.count = 0;
		array_push(&phase->slowest, *step);
	}
	array_each(typical, &slow->typical)
		array_free(&typical->costs);
	array_free(&slow->typical);
	array_free(&slow->slowest);
}
