// SPDX-License-Identifier: BSD-2-Clause
#include "diff/diff.h"

#include "diff/phase_pairs.h"
#include "diff/workers.h"

const char *diff_run_name(const struct diff_run *run)
{
	const struct catalog *catalog = run->advice->collector.catalog;

	return catalog_text(catalog,
			    catalog_process(catalog, run->group->members.items[0]->id)->name);
}

static int by_calls(const void *a, const void *b)
{
	const struct process_total *left = ((const struct rank_group *)a)->members.items[0];
	const struct process_total *right = ((const struct rank_group *)b)->members.items[0];

	return ORDER_OF(right->calls, left->calls) ?: ORDER_OF(left->id, right->id);
}

/* Finds a run's program a partner from before; returns false if there is none. */
static bool take_partner(struct diff *diff, const struct diff_run *after, bool by_name)
{
	array_each(program, &diff->programs) {
		if (program->runs[AFTER].group ||
		    (by_name &&
		     strcmp(diff_run_name(&program->runs[BEFORE]), diff_run_name(after)) != 0))
			continue;
		program->runs[AFTER] = *after;
		return true;
	}
	return false;
}

/* By name; and then the busiest that is left of each, which may be a script's fixed copy. */
static void pair_programs(struct diff *diff, const struct advice *before,
			  const struct advice *after)
{
	ARRAY(struct diff_run) left = { 0 };

	array_each(group, &diff->groups[BEFORE].groups)
		array_push(&diff->programs,
			   (struct diff_program){ .runs[BEFORE] = { before, group } });
	array_each(group, &diff->groups[AFTER].groups) {
		struct diff_run run = { after, group };

		if (!take_partner(diff, &run, true))
			array_push(&left, run);
	}
	array_each(run, &left) {
		if (run != left.items || !take_partner(diff, run, false))
			array_push(&diff->programs, (struct diff_program){ .runs[AFTER] = *run });
	}
	array_free(&left);
}

static void compare_programs(struct diff *diff)
{
	typeof(diff->programs) whole = diff->programs;

	diff->programs = (typeof(whole)){ 0 };
	array_each(program, &whole) {
		if (workers_compare(diff, program))
			continue;
		phase_pairs_compare(program);
		array_push(&diff->programs, *program);
	}
	array_free(&whole);
}

void diff_make(struct diff *diff, const struct advice *before, const struct advice *after)
{
	diff->catalogs[BEFORE] = before->collector.catalog;
	diff->catalogs[AFTER] = after->collector.catalog;
	rank_groups_find(&diff->groups[BEFORE], before->collector.summary);
	rank_groups_find(&diff->groups[AFTER], after->collector.summary);
	array_sort(&diff->groups[BEFORE].groups, by_calls);
	array_sort(&diff->groups[AFTER].groups, by_calls);
	pair_programs(diff, before, after);
	compare_programs(diff);
}

static size_t index_in_turn(size_t turn, size_t lead)
{
	return turn ? turn - (turn <= lead) : lead;
}

const struct diff_program *diff_program_in_turn(const struct diff *diff, size_t turn)
{
	return &diff->programs.items[index_in_turn(turn, diff->lead)];
}

const struct comparison *diff_phase_in_turn(const struct diff_program *program, size_t turn)
{
	return &program->phases.items[index_in_turn(turn, program->lead)];
}

void diff_program_free(struct diff_program *program)
{
	array_each(phase, &program->phases)
		comparison_free(phase);
	array_free(&program->phases);
}

bool diff_program_has_other_loops(const struct diff_program *program)
{
	array_each(phase, &program->phases) {
		if (comparison_is_other_loop(phase))
			return true;
	}
	return false;
}

void diff_free(struct diff *diff)
{
	array_each(program, &diff->programs)
		diff_program_free(program);
	array_free(&diff->programs);
	array_each(worker, &diff->workers) {
		array_free(&(*worker)->members);
		free(*worker);
	}
	array_free(&diff->workers);
	rank_groups_free(&diff->groups[BEFORE]);
	rank_groups_free(&diff->groups[AFTER]);
}
