// SPDX-License-Identifier: BSD-2-Clause
#include "diff/shortfall.h"

#define FAR_FEWER_SHARE 0.75
/* A trace's edges can cut off a step each. */
#define EDGE_STEPS 2

struct runner {
	const struct process_total *process;
	uint64_t steps;
	uint32_t rank;
};

struct runners {
	ARRAY(struct runner) list;
};

static int by_rank(const void *a, const void *b)
{
	const struct runner *left = a, *right = b;

	return ORDER_OF(left->rank, right->rank) ?: ORDER_OF(left->process->id, right->process->id);
}

static int by_steps(const void *a, const void *b)
{
	return ORDER_OF(((const struct runner *)a)->steps, ((const struct runner *)b)->steps);
}

/* Partners have the same index. */
static struct runners runners_of(const struct diff_program *program, enum side side)
{
	const struct diff_worker *worker = &program->worker;
	size_t pairs =
		worker->place && worker->of[BEFORE] == worker->of[AFTER] ? worker->of[side] : 1;
	const struct advice *advice = program->runs[side].advice;
	struct runners runners = { 0 };

	for (size_t i = 0; i < pairs; i++) {
		array_each(member, &program[i].runs[side].group->members) {
			uint32_t id = (*member)->id;

			array_push(&runners.list,
				   (struct runner){
					   *member, advice_of(advice, id)->steady.steps,
					   catalog_process(advice->collector.catalog, id)->rank });
		}
	}
	if (!worker->place)
		array_sort(&runners.list, by_rank);
	return runners;
}

/* Fewer steps are no sign of anything if all have as many fewer. */
static double most_kept_share(const struct runners *own, const struct runners *partners)
{
	double share = 0;

	for (size_t i = 0; i < own->list.count; i++) {
		uint64_t due = partners->list.items[i].steps;

		if (due)
			share = MAX(share, (double)own->list.items[i].steps / (double)due);
	}
	return MIN(share, 1);
}

static struct shortfall find_among(const struct runners *own, const struct runners *partners)
{
	double least_share = FAR_FEWER_SHARE * most_kept_share(own, partners);
	struct shortfall shortfall = { 0 };

	for (size_t i = 0; i < own->list.count; i++) {
		const struct runner *runner = &own->list.items[i];
		uint64_t due = partners->list.items[i].steps;
		bool has_far_fewer = runner->steps + EDGE_STEPS < due &&
				     (double)runner->steps < least_share * (double)due;

		if ((has_far_fewer || (runner->process->lost && runner->steps < due)) &&
		    !shortfall.count++)
			shortfall = (struct shortfall){ runner->process, runner->steps, due, 1 };
	}
	return shortfall;
}

struct shortfall shortfall_find(const struct diff_program *program, enum side side)
{
	struct runners own = runners_of(program, side), partners = runners_of(program, !side);
	struct shortfall shortfall = { 0 };

	if (own.list.count == partners.list.count &&
	    (program->worker.place || own.list.count > 1)) {
		shortfall = find_among(&own, &partners);
		/* Equally fast workers are paired by chance, and may have unequal shares of the
		 * work. */
		array_sort(&own.list, by_steps);
		array_sort(&partners.list, by_steps);
		if (!find_among(&own, &partners).count)
			shortfall = (struct shortfall){ 0 };
	}
	array_free(&own.list);
	array_free(&partners.list);
	return shortfall;
}
