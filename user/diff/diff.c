// SPDX-License-Identifier: BSD-2-Clause
#include "diff/diff.h"

#include <math.h>

#include "base/text.h"

/* Fewer launches than this say nothing of a run's length. */
#define WORK_LAUNCHES_MIN 20
/* The host can be 1,024 launches ahead, which is a hundredth of these. */
#define MANY_QUEUES_OF_LAUNCHES 100000
/* Where no steps are found, a trace's edges cut one. It takes so many for that not to matter. */
#define ROUNDS_MIN 50
#define ROUGHLY 0.1
#define CLOSELY 0.02

/* What the kernels that both runs have say about their lengths. */
struct shared_work {
	double ratio; /* after to before; 0 if they share too few */
	double launches;
	double rounds;	      /* their median count, in the run that has fewer */
	bool agrees_on_steps; /* one of them runs once a step in both */
};

const struct assessment *diff_run_assessment(const struct diff_run *run)
{
	return advice_of(run->advice, run->group->members.items[0]->id);
}

static void add_entry(struct diff_program *program, enum diff_table_kind table, enum side side,
		      uint32_t site, const char *name, const struct topic *topic)
{
	struct figures figures = { (double)topic->sum.count,
				   (double)topic->sum.amounts[AMOUNT_NS] };

	if (table == TABLE_WAITS)
		figures.idle_after_ns = (double)topic->sum.amounts[WAIT_IDLE_AFTER];
	array_push(&program->tables[table].entries[side],
		   (struct diff_entry){ program->runs[side].advice->collector.catalog,
					program->has_sites ? site : 0, alloc_string(name),
					figures });
}

static void add_wait(struct diff_program *program, enum side side, const struct topic *wait)
{
	const struct catalog *catalog = program->runs[side].advice->collector.catalog;
	char *calls = catalog_calls(catalog, wait->key.copy_api, wait->key.name);
	/* Which launch finds the queue full is chance. */
	bool queue_full = wait->key.detail == WAIT_QUEUE_FULL;

	add_entry(program, TABLE_WAITS, side, queue_full ? 0 : wait->key.site,
		  queue_full ? "launches into a full queue" : calls, wait);
	free(calls);
}

static void add_member(struct diff_program *program, enum side side,
		       const struct assessment *member)
{
	struct diff_run *run = &program->runs[side];
	const struct journal *journal = &member->process->journal;
	const struct topic *topic;

	run->totals[TOTAL_TIME] += (double)steady_ns(&member->steady);
	run->totals[TOTAL_WAITING] += (double)member->waits.amounts[AMOUNT_NS];
	run->totals[TOTAL_GPU_BUSY] += (double)member->work.amounts[WORK_BUSY];
	run->totals[TOTAL_GPU_IDLE] += (double)member->idle_ns;
	journal_each(topic, journal, TOPIC_WAIT) {
		if (topic->sum.count)
			add_wait(program, side, topic);
	}
	journal_each(topic, journal, member->device_times ? TOPIC_WORK : TOPIC_LAUNCH) {
		if (!topic->sum.count)
			continue;
		add_entry(program, TABLE_KERNELS, side, 0,
			  collector_label(run->advice->collector.catalog, topic), topic);
		if (program->has_sites && program->device_times)
			add_entry(program, TABLE_LINES, side, topic->key.site, "", topic);
	}
}

static void survey(struct diff_program *program, struct diff_run *run)
{
	bool has_sites = false, has_steps = true;

	array_each(total, &run->group->members) {
		const struct assessment *member = advice_of(run->advice, (*total)->id);

		array_each(topic, &member->process->journal.topics)
			has_sites |= (*topic)->key.site != 0;
		has_steps &= member->steady.steps != 0;
		run->steps += member->steady.steps;
		run->steady_ns += steady_ns(&member->steady);
		program->device_times &= member->device_times;
		program->lopsided |= member->has_holes;
	}
	program->has_sites &= has_sites;
	run->steps = has_steps ? run->steps : 0;
}

static bool is_near(double a, double b, double tolerance)
{
	return fabs(a - b) <= tolerance * MAX(a, b);
}

static int by_value(const void *a, const void *b)
{
	return ORDER_OF(*(const double *)a, *(const double *)b);
}

static struct shared_work find_shared_work(const struct diff_program *program)
{
	struct shared_work shared = { 0 };
	double all[SIDES] = { 0 }, common[SIDES] = { 0 };
	ARRAY(double) ratios = { 0 }, counts = { 0 };

	array_each(row, &program->tables[TABLE_KERNELS].rows) {
		double before = diff_row_figures(row, BEFORE).count;
		double after = diff_row_figures(row, AFTER).count;

		/* Copies come and go with the syncs that a fix removes. */
		if (text_starts_with(row->latest->name, "copy "))
			continue;
		all[BEFORE] += before;
		all[AFTER] += after;
		if (!row->of[BEFORE] || !row->of[AFTER])
			continue;
		common[BEFORE] += before;
		common[AFTER] += after;
		array_push(&ratios, after / before);
		shared.launches += MIN(before, after);
		array_push(&counts, MIN(before, after));
		shared.agrees_on_steps |=
			is_near(before, (double)program->runs[BEFORE].steps, ROUGHLY) &&
			is_near(after, (double)program->runs[AFTER].steps, ROUGHLY);
	}
	array_sort(&ratios, by_value);
	array_sort(&counts, by_value);
	/* A compiler leaves few of a model's kernels, and those in other numbers. */
	if (ratios.count &&
	    (common[BEFORE] * 2 >= all[BEFORE] || common[AFTER] * 2 >= all[AFTER])) {
		shared.ratio =
			sqrt(ratios.items[(ratios.count - 1) / 2] * ratios.items[ratios.count / 2]);
		shared.rounds = counts.items[counts.count / 2];
	}
	array_free(&ratios);
	array_free(&counts);
	return shared;
}

static bool have_like_steps(const struct diff_program *program, struct shared_work shared)
{
	double before = (double)program->runs[BEFORE].steps,
	       after = (double)program->runs[AFTER].steps;

	return before > 0 && after > 0 &&
	       (shared.ratio <= 0 || shared.agrees_on_steps || is_near(before, after, CLOSELY) ||
		is_near(before * shared.ratio, after, ROUGHLY));
}

/* Parts of a step differ in pace, so a run with no steps must be the same work, or long. */
static bool is_lopsided(const struct diff_program *program, struct shared_work shared)
{
	const struct diff_run *before = &program->runs[BEFORE], *after = &program->runs[AFTER];
	const struct diff_run *stepless = before->steps ? after : before;
	double ranks[SIDES] = { (double)before->group->members.count,
				(double)after->group->members.count };

	if (stepless->steps)
		return false;
	if (before->steps || after->steps)
		return stepless->divisor < ROUNDS_MIN * ranks[stepless - program->runs];
	return !is_near(shared.ratio * ranks[BEFORE], ranks[AFTER], CLOSELY) &&
	       shared.rounds < ROUNDS_MIN * MIN(ranks[BEFORE], ranks[AFTER]);
}

static void choose_scale(struct diff_program *program)
{
	struct diff_run *before = &program->runs[BEFORE], *after = &program->runs[AFTER];
	struct shared_work shared = find_shared_work(program);

	before->divisor = (double)before->group->members.count;
	after->divisor = (double)after->group->members.count;
	program->scale = SCALE_NONE;
	if (have_like_steps(program, shared)) {
		program->scale = SCALE_STEPS;
		before->divisor = (double)before->steps;
		after->divisor = (double)after->steps;
	} else if (shared.ratio > 0 &&
		   (before->steps || after->steps || shared.launches >= WORK_LAUNCHES_MIN)) {
		program->scale = SCALE_WORK;
		if (before->steps || after->steps)
			before->divisor = before->steps ? (double)before->steps :
							  (double)after->steps / shared.ratio;
		after->divisor = before->divisor * shared.ratio;
		program->lopsided |= is_lopsided(program, shared);
	}
	program->per_step = program->scale != SCALE_NONE && (before->steps || after->steps);
}

static void scale(struct diff_program *program, enum side side)
{
	struct diff_run *run = &program->runs[side];

	for (int total = 0; total < TOTAL_COUNT; total++)
		run->totals[total] /= run->divisor;
	for (int table = 0; table < TABLE_COUNT; table++) {
		array_each(entry, &program->tables[table].entries[side]) {
			entry->figures.count /= run->divisor;
			entry->figures.ns /= run->divisor;
			entry->figures.idle_after_ns /= run->divisor;
		}
	}
}

static void compare(struct diff_program *program)
{
	program->device_times = program->has_sites = true;
	survey(program, &program->runs[BEFORE]);
	survey(program, &program->runs[AFTER]);
	for (enum side side = BEFORE; side < SIDES; side++) {
		array_each(total, &program->runs[side].group->members)
			add_member(program, side,
				   advice_of(program->runs[side].advice, (*total)->id));
	}
	for (int table = 0; table < TABLE_COUNT; table++)
		diff_table_pair(&program->tables[table]);
	choose_scale(program);
	scale(program, BEFORE);
	scale(program, AFTER);
	for (int table = 0; table < TABLE_COUNT; table++)
		diff_table_sort(&program->tables[table]);
}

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

void diff_make(struct diff *diff, const struct advice *before, const struct advice *after)
{
	rank_groups_find(&diff->groups[BEFORE], before->collector.summary);
	rank_groups_find(&diff->groups[AFTER], after->collector.summary);
	array_sort(&diff->groups[BEFORE].groups, by_calls);
	array_sort(&diff->groups[AFTER].groups, by_calls);
	pair_programs(diff, before, after);
	array_each(program, &diff->programs) {
		if (diff_program_is_paired(program))
			compare(program);
	}
}

/* With no device times, steps are timed on the host, which may be running far ahead. */
static bool keeps_gpus_pace(const struct assessment *assessment)
{
	return assessment->device_times || !assessment->steady.steps ||
	       assessment->waits.count >= 2 || assessment->work.count >= MANY_QUEUES_OF_LAUNCHES;
}

static bool is_judged(const struct diff_run *run)
{
	array_each(member, &run->group->members) {
		if (!assessment_is_judged(advice_of(run->advice, (*member)->id)))
			return false;
	}
	return true;
}

bool diff_program_is_timed(const struct diff_program *program)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct diff_run *run = &program->runs[side];
		const struct catalog *catalog = run->advice->collector.catalog;
		const struct assessment *assessment = diff_run_assessment(run);
		bool is_window =
			catalog->trace.source == SOURCE_LIVE &&
			(catalog_process(catalog, run->group->members.items[0]->id)->flags &
			 PROCESS_JOINED_LATE);

		if (!run->steps &&
		    (assessment->verdict == BOUND_TOO_LITTLE_WORK ||
		     assessment->device_times !=
			     diff_run_assessment(&program->runs[!side])->device_times))
			return false;
		if (!run->steady_ns || !is_judged(run) || !keeps_gpus_pace(assessment) ||
		    (is_window && program->scale == SCALE_NONE))
			return false;
	}
	return !program->lopsided;
}

double diff_program_percent(const struct diff_program *program)
{
	return (program->runs[AFTER].totals[TOTAL_TIME] / program->runs[BEFORE].totals[TOTAL_TIME] -
		1) *
	       100;
}

void diff_free(struct diff *diff)
{
	array_each(program, &diff->programs) {
		for (int table = 0; table < TABLE_COUNT; table++)
			diff_table_free(&program->tables[table]);
	}
	array_free(&diff->programs);
	rank_groups_free(&diff->groups[BEFORE]);
	rank_groups_free(&diff->groups[AFTER]);
}
