// SPDX-License-Identifier: BSD-2-Clause
#include "diff/workers.h"

#include "advice/pace.h"
#include "diff/phase_pairs.h"

/* Workers may be equally fast at different jobs, so a few are tried for one with the same work. */
#define PARTNERS_TRIED 8

struct worker {
	const struct process_total *process;
	uint64_t pace_ns, steady_ns;
};

struct workers {
	ARRAY(struct worker) list;
};

static int slowest_first(const void *a, const void *b)
{
	const struct worker *left = a, *right = b;

	return ORDER_OF(right->pace_ns, left->pace_ns)		   ?:
		       ORDER_OF(right->steady_ns, left->steady_ns) ?:
		       ORDER_OF(left->process->id, right->process->id);
}

static struct workers workers_of(const struct diff_run *run)
{
	struct workers workers = { 0 };

	array_each(member, &run->group->members) {
		const struct assessment *own = advice_of(run->advice, (*member)->id);

		array_push(&workers.list,
			   (struct worker){ *member, pace_ns(own), steady_ns(&own->steady) });
	}
	array_sort(&workers.list, slowest_first);
	return workers;
}

/* Either worker may be NULL. */
static struct diff_program compare(struct diff *diff, const struct diff_program *whole,
				   size_t index, const struct worker *before,
				   const struct worker *after)
{
	struct diff_program pair = { .worker = { .place = index + 1, .is_minor = index > 0 } };

	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct worker *worker = side == BEFORE ? before : after;
		struct rank_group *group;

		pair.worker.of[side] = whole->runs[side].group->members.count;
		if (!worker)
			continue;
		group = alloc_new(struct rank_group);
		array_push(&group->members, worker->process);
		array_push(&diff->workers, group);
		pair.runs[side] = (struct diff_run){ whole->runs[side].advice, group };
	}
	phase_pairs_compare(&pair);
	return pair;
}

/* Moves the partner that it takes to the same place in the run after. */
static struct diff_program find_partner(struct diff *diff, const struct diff_program *whole,
					const struct workers *sides, size_t index)
{
	const struct worker *own = &sides[BEFORE].list.items[index];
	struct worker *others = &sides[AFTER].list.items[index];
	size_t count = MIN(sides[AFTER].list.count - index, PARTNERS_TRIED);

	for (size_t i = 0; i < count; i++) {
		struct worker other = others[i];
		struct diff_program pair = compare(diff, whole, index, own, &other);

		if (diff_program_main(&pair)->obstacle <=
		    (i ? OBSTACLE_NONE : OBSTACLE_NOT_TIMED)) {
			memmove(others + 1, others, i * sizeof(*others));
			*others = other;
			return pair;
		}
		diff_program_free(&pair);
	}
	return compare(diff, whole, index, own, others);
}

/* In percent, of the loop that grew the most beyond its noise; or 0. */
static double growth_of(const struct diff_program *pair)
{
	double most = 0;

	array_each(phase, &pair->phases) {
		if (comparison_is_main_or_repeats(phase) && comparison_has_changed(phase))
			most = MAX(most, MAX(comparison_percent(phase),
					     comparison_median_percent(phase)));
	}
	return most;
}

/* The slowest pair has its tables in any case, and they may stand for the others. */
static void stress_most_grown(struct diff_program *pairs, size_t count)
{
	struct diff_program *most = pairs;

	for (size_t i = 1; i < count; i++)
		most = growth_of(&pairs[i]) > growth_of(most) ? &pairs[i] : most;
	if (growth_of(most) > 2 * growth_of(pairs))
		most->worker.is_minor = false;
}

bool workers_compare(struct diff *diff, const struct diff_program *whole)
{
	const struct diff_run *runs = whole->runs;
	size_t first = diff->programs.count, pairs;
	struct workers sides[SIDES];

	if (!diff_program_is_paired(whole) ||
	    !(pace_is_each_ones_own(runs[BEFORE].advice, runs[BEFORE].group) ||
	      pace_is_each_ones_own(runs[AFTER].advice, runs[AFTER].group)))
		return false;
	sides[BEFORE] = workers_of(&runs[BEFORE]);
	sides[AFTER] = workers_of(&runs[AFTER]);
	/* Of unequal numbers, only the slowest are sure to stand for each other. */
	pairs = sides[BEFORE].list.count == sides[AFTER].list.count ? sides[AFTER].list.count : 1;
	for (size_t i = 0; i < pairs; i++) {
		struct diff_program pair = find_partner(diff, whole, sides, i);

		array_push(&diff->programs, pair);
	}
	stress_most_grown(&diff->programs.items[first], pairs);
	for (enum side side = BEFORE; side < SIDES; side++) {
		for (size_t i = pairs; i < sides[side].list.count; i++) {
			const struct worker *own = &sides[side].list.items[i];
			struct diff_program alone =
				compare(diff, whole, i, side == BEFORE ? own : NULL,
					side == AFTER ? own : NULL);

			array_push(&diff->programs, alone);
		}
		array_free(&sides[side].list);
	}
	return true;
}
