// SPDX-License-Identifier: BSD-2-Clause
#include "diff/comparison.h"

#include <math.h>

#include "base/numbers.h"
#include "base/text.h"
#include "diff/own_change.h"

/* Fewer launches than this say nothing of a run's length. */
#define WORK_LAUNCHES_MIN 20
/* The host can be 1,024 launches ahead, which is a hundredth of these. */
#define MANY_QUEUES_OF_LAUNCHES 100000
/* Where no steps are found, a trace's edges cut one. It takes so many for that not to matter. */
#define ROUNDS_MIN 50
/* Counts tell how many steps one step holds only if both launch about the same mix of kernels. */
#define SAME_MIX 0.8
#define ROUGHLY 0.1
#define CLOSELY 0.02
#define OWN_CHANGE_SHARE 0.5
#define ROUNDING_PERCENT 1e-9

/* What the kernels that both runs have say about their lengths. */
struct shared_work {
	double ratio; /* after to before; 0 if they share too few */
	double launches;
	double rounds;	      /* their median count, in the run that has fewer */
	bool agrees_on_steps; /* one of them runs once a step in both */
};

static const struct catalog *catalog_of(const struct diff_side *side)
{
	return side->run.advice->collector.catalog;
}

static void add_entry(struct comparison *comparison, enum diff_table_kind table, enum side side,
		      struct diff_entry entry, const char *name)
{
	entry.catalog = catalog_of(&comparison->sides[side]);
	entry.site = comparison->has_sites ? entry.site : 0;
	entry.name = alloc_string(name);
	array_push(&comparison->tables[table].entries[side], entry);
}

static struct diff_entry entry_of(uint32_t site, const struct topic *topic, enum amount amount)
{
	return (struct diff_entry){ .site = site,
				    .figures = { (double)topic->sum.count,
						 (double)topic->sum.amounts[amount] } };
}

static void add_wait(struct comparison *comparison, enum side side, const struct topic *wait)
{
	char *calls = catalog_calls(catalog_of(&comparison->sides[side]), wait->key.copy_api,
				    wait->key.name);
	/* Which launch finds the queue full is chance. */
	bool queue_full = wait->key.detail == WAIT_QUEUE_FULL;
	struct diff_entry entry = entry_of(queue_full ? 0 : wait->key.site, wait, AMOUNT_NS);

	entry.figures.idle_after_ns = (double)wait->sum.amounts[WAIT_IDLE_AFTER];
	add_entry(comparison, TABLE_WAITS, side, entry,
		  queue_full ? "launches into a full queue" : calls);
	free(calls);
}

static void add_work(struct comparison *comparison, enum side side, const struct topic *work)
{
	const char *label =
		collector_label(comparison->sides[side].run.advice->collector.catalog, work);
	struct diff_entry share = entry_of(work->key.site, work, WORK_BUSY);

	add_entry(comparison, TABLE_KERNELS, side, entry_of(0, work, AMOUNT_NS), label);
	if (!comparison->device_times)
		return;
	share.cause = STEP_COST_GPU;
	share.figures.own_times = work->is_collective ? 0 : share.figures.count;
	add_entry(comparison, TABLE_TIME, side, share, label);
	if (comparison->has_sites)
		add_entry(comparison, TABLE_LINES, side, entry_of(work->key.site, work, AMOUNT_NS),
			  "");
}

static void add_idle(struct comparison *comparison, enum side side, const struct idle_row *row)
{
	char *name = alloc_printf("GPU idle: %s", idle_cause_labels[row->cause]);
	struct diff_entry entry = { .site = row->site,
				    .cause = row->cause,
				    .figures.ns = (double)row->ns };

	entry.figures.own_times = own_change_has_cause(row->cause) ? (double)row->count : 0;
	add_entry(comparison, TABLE_TIME, side, entry, name);
	free(name);
}

/* Work counts where it begins, so what runs across a phase's edge leaves a little over. */
static void account_for_rest(struct comparison *comparison, enum side side)
{
	double rest_ns = comparison->sides[side].totals[TOTAL_TIME];

	array_each(entry, &comparison->tables[TABLE_TIME].entries[side])
		rest_ns -= entry->figures.ns;
	if (fabs(rest_ns) >= 1)
		add_entry(comparison, TABLE_TIME, side,
			  (struct diff_entry){ .cause = DIFF_CAUSE_EDGES, .figures.ns = rest_ns },
			  "work that runs across the phase's edges");
}

static void add_member(struct comparison *comparison, enum side side,
		       const struct assessment *member)
{
	struct diff_side *own = &comparison->sides[side];
	const struct journal *journal = &member->process->journal;
	const struct assessment *whole = advice_of(own->run.advice, member->process->id);
	const struct topic *topic;

	own->totals[TOTAL_TIME] += (double)steady_ns(&member->steady);
	own->totals[TOTAL_WAITING] += (double)member->waits.amounts[AMOUNT_NS];
	own->totals[TOTAL_GPU_BUSY] += (double)member->work.amounts[WORK_BUSY];
	own->totals[TOTAL_GPU_IDLE] += (double)member->idle_ns;
	if (member != whole)
		assessment_add_up_topics(member);
	journal_each(topic, journal, TOPIC_WAIT) {
		if (topic->sum.count)
			add_wait(comparison, side, topic);
	}
	journal_each(topic, journal, member->device_times ? TOPIC_WORK : TOPIC_LAUNCH) {
		if (topic->sum.count)
			add_work(comparison, side, topic);
	}
	for (size_t i = 0; comparison->device_times && i < member->idle.rows.count; i++)
		add_idle(comparison, side, &member->idle.rows.items[i]);
	if (member != whole)
		assessment_add_up_topics(whole);
}

/* Its length counts whole, even if it is made of steps. */
static bool is_one_off(const struct comparison *comparison)
{
	for (enum side side = BEFORE; side < SIDES && !comparison->is_main; side++) {
		if (comparison->sides[side].phase &&
		    comparison->sides[side].phase->kind >= PHASE_WARM_UP)
			return true;
	}
	return false;
}

static void survey(struct comparison *comparison, struct diff_side *side)
{
	bool has_sites = !side->members.count, has_steps = !is_one_off(comparison);

	array_each(member, &side->members) {
		array_each(topic, &(*member)->process->journal.topics)
			has_sites |= (*topic)->key.site != 0;
		has_steps &= (*member)->steady.steps != 0;
		side->steps += (*member)->steady.steps;
		side->steady_ns += steady_ns(&(*member)->steady);
		comparison->device_times &= (*member)->device_times;
		comparison->lopsided |= (*member)->has_holes;
	}
	comparison->has_sites &= has_sites;
	side->steps = has_steps ? side->steps : 0;
}

static bool is_near(double a, double b, double tolerance)
{
	return fabs(a - b) <= tolerance * MAX(a, b);
}

/* Copies come and go with the syncs that a fix removes. */
static bool is_copy(const struct diff_entry *entry)
{
	return text_starts_with(entry->name, "copy ");
}

static double weight_of(const struct diff_entry *entry, bool by_time)
{
	if (!entry || is_copy(entry))
		return 0;
	return by_time ? entry->figures.ns : entry->figures.count;
}

/* From 0 to 1: how far the same kernels have the same shares of the time, or of the launches. */
static double find_likeness(const struct comparison *comparison, bool by_time)
{
	const struct diff_table *kernels = &comparison->tables[TABLE_KERNELS];
	double totals[SIDES] = { 0 }, likeness = 0;

	for (enum side side = BEFORE; side < SIDES; side++) {
		array_each(entry, &kernels->entries[side])
			totals[side] += weight_of(entry, by_time);
	}
	if (totals[BEFORE] <= 0 || totals[AFTER] <= 0)
		return totals[BEFORE] <= 0 && totals[AFTER] <= 0;
	array_each(row, &kernels->rows)
		likeness += fmin(weight_of(row->of[BEFORE], by_time) / totals[BEFORE],
				 weight_of(row->of[AFTER], by_time) / totals[AFTER]);
	return likeness;
}

static struct shared_work find_shared_work(const struct comparison *comparison)
{
	struct shared_work shared = { 0 };
	double all[SIDES] = { 0 }, common[SIDES] = { 0 };
	ARRAY(double) ratios = { 0 }, counts = { 0 };

	array_each(row, &comparison->tables[TABLE_KERNELS].rows) {
		double before = diff_row_figures(row, BEFORE).count;
		double after = diff_row_figures(row, AFTER).count;

		if (is_copy(row->latest))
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
			is_near(before, (double)comparison->sides[BEFORE].steps, ROUGHLY) &&
			is_near(after, (double)comparison->sides[AFTER].steps, ROUGHLY);
	}
	array_sort(&ratios, compare_double);
	array_sort(&counts, compare_double);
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

static bool have_like_steps(const struct comparison *comparison, struct shared_work shared)
{
	double before = (double)comparison->sides[BEFORE].steps,
	       after = (double)comparison->sides[AFTER].steps;

	return before > 0 && after > 0 &&
	       (shared.ratio <= 0 || shared.agrees_on_steps ||
		find_likeness(comparison, false) < SAME_MIX || is_near(before, after, CLOSELY) ||
		is_near(before * shared.ratio, after, ROUGHLY));
}

/* Parts of a step differ in pace, so a run with no steps must be the same work, or long. */
static bool is_lopsided(const struct comparison *comparison, struct shared_work shared)
{
	const struct diff_side *before = &comparison->sides[BEFORE],
			       *after = &comparison->sides[AFTER];
	const struct diff_side *stepless = before->steps ? after : before;
	double ranks[SIDES] = { (double)before->members.count, (double)after->members.count };

	if (stepless->steps)
		return false;
	if (before->steps || after->steps)
		return stepless->divisor < ROUNDS_MIN * ranks[stepless - comparison->sides];
	return !is_near(shared.ratio * ranks[BEFORE], ranks[AFTER], CLOSELY) &&
	       shared.rounds < ROUNDS_MIN * MIN(ranks[BEFORE], ranks[AFTER]);
}

static void choose_scale(struct comparison *comparison)
{
	struct diff_side *before = &comparison->sides[BEFORE], *after = &comparison->sides[AFTER];
	struct shared_work shared = find_shared_work(comparison);

	before->divisor = (double)before->members.count;
	after->divisor = (double)after->members.count;
	if (before->steps && after->steps)
		comparison->work_ratio =
			shared.ratio * (double)before->steps / (double)after->steps;
	if (have_like_steps(comparison, shared)) {
		comparison->scale = SCALE_STEPS;
		before->divisor = (double)before->steps;
		after->divisor = (double)after->steps;
	} else if (shared.ratio > 0 &&
		   (before->steps || after->steps || shared.launches >= WORK_LAUNCHES_MIN)) {
		comparison->scale = SCALE_WORK;
		if (before->steps || after->steps)
			before->divisor = before->steps ? (double)before->steps :
							  (double)after->steps / shared.ratio;
		after->divisor = before->divisor * shared.ratio;
		comparison->lopsided |= is_lopsided(comparison, shared);
	}
	comparison->per_step = comparison->scale != SCALE_NONE && (before->steps || after->steps);
}

static void scale(struct comparison *comparison, enum side side)
{
	struct diff_side *run = &comparison->sides[side];

	for (int total = 0; total < TOTAL_COUNT; total++)
		run->totals[total] /= run->divisor;
	for (int table = 0; table < TABLE_COUNT; table++) {
		array_each(entry, &comparison->tables[table].entries[side]) {
			entry->figures.count /= run->divisor;
			entry->figures.ns /= run->divisor;
			entry->figures.idle_after_ns /= run->divisor;
		}
	}
}

/* With no device times, steps are timed on the host, which may be running far ahead. */
static bool keeps_gpus_pace(const struct assessment *assessment)
{
	return assessment->device_times || !assessment->steady.steps ||
	       assessment->waits.count >= 2 || assessment->work.count >= MANY_QUEUES_OF_LAUNCHES;
}

/* Whether its time says how fast it ran, and not just how long it was traced. */
static bool is_timed(const struct comparison *comparison, enum side side)
{
	const struct diff_side *own = &comparison->sides[side];
	const struct assessment *first = own->members.items[0];
	const struct catalog *catalog = catalog_of(own);
	bool is_window =
		catalog->trace.source == SOURCE_LIVE &&
		(catalog_process(catalog, first->process->id)->flags & PROCESS_JOINED_LATE);

	array_each(member, &own->members) {
		if (!assessment_is_judged(*member))
			return false;
	}
	if (!own->steps && !is_one_off(comparison) &&
	    (first->verdict == BOUND_TOO_LITTLE_WORK ||
	     first->device_times != comparison->sides[!side].members.items[0]->device_times))
		return false;
	return own->steady_ns && !comparison->lopsided &&
	       (is_one_off(comparison) || keeps_gpus_pace(first)) &&
	       !(is_window && comparison->scale == SCALE_NONE);
}

/* What the sites of waits and launches show. An operator is a site that has no file. */
struct site_evidence {
	bool has_files[SIDES];
	bool shares_site, shares_line;
};

static void weigh_sites(struct site_evidence *evidence, const struct diff_table *table)
{
	array_each(row, &table->rows) {
		const struct diff_entry *entry = row->latest;
		bool has_file = entry->site && catalog_site(entry->catalog, entry->site)->file;
		bool shared = entry->site && row->of[BEFORE] && row->of[AFTER];

		evidence->has_files[BEFORE] |= has_file && row->of[BEFORE];
		evidence->has_files[AFTER] |= has_file && row->of[AFTER];
		evidence->shares_site |= shared;
		evidence->shares_line |= shared && has_file;
	}
}

/* A compiler can replace every kernel and operator of a job, but not the lines around them. */
static bool is_other_work(const struct comparison *comparison)
{
	const struct phase *before = comparison->sides[BEFORE].phase,
			   *after = comparison->sides[AFTER].phase;
	struct site_evidence evidence = { 0 };

	if (!comparison->device_times || comparison->likeness >= LIKENESS_MIN)
		return false;
	weigh_sites(&evidence, &comparison->tables[TABLE_LINES]);
	weigh_sites(&evidence, &comparison->tables[TABLE_WAITS]);
	if (evidence.has_files[BEFORE] && evidence.has_files[AFTER])
		return !evidence.shares_line;
	/* A token is a token. */
	if (before && after && before->kind == PHASE_DECODE && after->kind == PHASE_DECODE)
		return false;
	return comparison->likeness <= 0 && !evidence.shares_site;
}

static bool has_marked_steps(const struct diff_side *side)
{
	return side->phase && side->phase->source > STEPS_FROM_SYNC;
}

static enum obstacle find_obstacle(const struct comparison *comparison)
{
	const struct diff_side *before = &comparison->sides[BEFORE],
			       *after = &comparison->sides[AFTER];

	if (!is_timed(comparison, BEFORE) || !is_timed(comparison, AFTER))
		return OBSTACLE_NOT_TIMED;
	if (!before->steps || !after->steps)
		return OBSTACLE_NONE;
	if (before->phase && after->phase &&
	    !phase_kinds_may_agree(before->phase->kind, after->phase->kind))
		return OBSTACLE_OTHER_KIND;
	if (is_other_work(comparison))
		return OBSTACLE_OTHER_WORK;
	/* Where we inferred the steps, they only cut the same work into other lengths. */
	return comparison->scale != SCALE_STEPS &&
			       (has_marked_steps(before) || has_marked_steps(after)) ?
		       OBSTACLE_OTHER_SIZE :
		       OBSTACLE_NONE;
}

static void scale_by_own_steps(struct comparison *comparison)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		struct diff_side *own = &comparison->sides[side];

		own->divisor = (double)(own->steps ?: MAX(own->members.count, 1));
		comparison->per_step |= own->steps != 0;
	}
	comparison->scale = comparison->per_step ? SCALE_STEPS : SCALE_NONE;
}

void comparison_make(struct comparison *comparison)
{
	struct diff_side *before = &comparison->sides[BEFORE], *after = &comparison->sides[AFTER];
	bool paired = before->members.count && after->members.count;

	comparison->device_times = comparison->has_sites = true;
	survey(comparison, before);
	survey(comparison, after);
	for (enum side side = BEFORE; side < SIDES; side++) {
		array_each(member, &comparison->sides[side].members)
			add_member(comparison, side, *member);
		if (comparison->device_times)
			account_for_rest(comparison, side);
	}
	for (int table = 0; table < TABLE_COUNT; table++)
		diff_table_pair(&comparison->tables[table], table == TABLE_TIME);
	comparison->likeness = find_likeness(comparison, comparison->device_times);
	comparison->scale = SCALE_NONE;
	if (paired && !is_one_off(comparison))
		choose_scale(comparison);
	comparison->obstacle = paired ? find_obstacle(comparison) : OBSTACLE_ONE_SIDE;
	if (is_one_off(comparison) ||
	    (comparison->obstacle && comparison->obstacle != OBSTACLE_NOT_TIMED))
		scale_by_own_steps(comparison);
	scale(comparison, BEFORE);
	scale(comparison, AFTER);
	for (int table = 0; table < TABLE_COUNT; table++)
		diff_table_sort(&comparison->tables[table]);
	if (comparison->obstacle || comparison->scale != SCALE_STEPS || !before->phase ||
	    !after->phase)
		return;
	comparison->noise = noise_between(&before->phase->steps, &after->phase->steps);
	comparison->own_change_percent = 100 *
					 own_change_ns(comparison, comparison_percent(comparison)) /
					 before->totals[TOTAL_TIME];
}

void comparison_free(struct comparison *comparison)
{
	for (int table = 0; table < TABLE_COUNT; table++)
		diff_table_free(&comparison->tables[table]);
	array_free(&comparison->sides[BEFORE].members);
	array_free(&comparison->sides[AFTER].members);
}

bool comparison_repeats(const struct comparison *comparison)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct diff_side *own = &comparison->sides[side];

		if (own->members.count && !(own->phase && phase_repeats(own->phase)))
			return false;
	}
	return true;
}

double comparison_percent(const struct comparison *comparison)
{
	return (comparison->sides[AFTER].totals[TOTAL_TIME] /
			comparison->sides[BEFORE].totals[TOTAL_TIME] -
		1) *
	       100;
}

double comparison_median_percent(const struct comparison *comparison)
{
	if (!comparison->noise.known)
		return 0;
	return ((double)comparison->sides[AFTER].phase->steps.median_ns /
			(double)comparison->sides[BEFORE].phase->steps.median_ns -
		1) *
	       100;
}

bool comparison_mean_is_beyond_noise(const struct comparison *comparison)
{
	double percent = comparison_percent(comparison);

	return fabs(percent) > comparison->noise.of_mean ||
	       comparison->own_change_percent * percent > percent * percent * OWN_CHANGE_SHARE;
}

bool comparison_has_changed(const struct comparison *comparison)
{
	const struct noise *noise = &comparison->noise;

	return !comparison->obstacle &&
	       ((fabs(comparison_percent(comparison)) > 100 * NOTABLE_SHARE &&
		 comparison_mean_is_beyond_noise(comparison)) ||
		fabs(comparison_median_percent(comparison)) >
			fmax(noise->of_median, 100 * NOTABLE_SHARE));
}

enum growth comparison_growth(const struct comparison *comparison, double limit_percent)
{
	double mean = comparison_percent(comparison),
	       median = comparison_median_percent(comparison);
	double limit = limit_percent + ROUNDING_PERCENT;
	const struct noise *noise = &comparison->noise;

	if (mean > limit && comparison_mean_is_beyond_noise(comparison))
		return GROWTH_OF_MEAN;
	if (median > limit && median > noise->of_median && mean + noise->of_mean > limit)
		return GROWTH_OF_MEDIAN;
	return mean > limit ? GROWTH_WITHIN_NOISE : GROWTH_WITHIN_LIMIT;
}
