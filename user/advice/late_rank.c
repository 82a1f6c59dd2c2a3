// SPDX-License-Identifier: BSD-2-Clause
#include "advice/late_rank.h"

#include <math.h>

#include "advice/delays.h"
#include "advice/gain.h"
#include "advice/jobs.h"
#include "advice/late_cause.h"
#include "advice/late_findings.h"
#include "analysis/ranks.h"

/* Of the steady state: the waiting that one rank causes. */
#define LATE_PERCENT 5
/* Any job's ranks differ a little from step to step. */
#define WANDERING_PERCENT 15
#define WANDERING_CAUSE_PERCENT 60
/* Ranks with no collectives are in step if their steps differ by less than one part in so many. */
#define IN_STEP_SHARE 20
#define STEPS_LEAST 3
/* Three standard errors of the imbalance between two like ranks, over one collective. */
#define CHANCE_SPREAD 3.75
/* Such an imbalance is no chance, however short the trace. */
#define LOPSIDED 0.9

static bool can_be_judged(const struct assessment *assessment)
{
	return assessment->process && assessment->device_times &&
	       assessment_is_judged(assessment) && steady_ns(&assessment->steady);
}

static int by_waiting(const void *a, const void *b)
{
	const struct rank_waiting *left = a, *right = b;

	return ORDER_OF(rank_most_waiting(left), rank_most_waiting(right)) ?:
		       ORDER_OF(left->assessment->process->id, right->assessment->process->id);
}

/* Every stage of a pipeline waits while that fills, so there it need only wait less. */
static bool is_late(const struct job_waiting *job, const struct rank_waiting *member)
{
	const struct rank_waiting *typical = typical_member(job);
	double delay = rank_most_waiting(typical) - rank_most_waiting(member);

	return delay * 100 >= LATE_PERCENT &&
	       member->waiting - member->pairwise <= rank_most_waiting(typical) / 2 &&
	       (!job->lateness->by_collectives || member->late >= delay / 2);
}

/*
 * Where ranks are late in different steps, their means do not tell what one of them costs. The job
 * gains as much as it came after all the others, if they waited for that long.
 */
static double gain_of_coming_sooner(const struct job_waiting *job, const struct rank_waiting *rank)
{
	const struct rank_waiting *next = &job->members[rank == job->members];

	return MIN(rank->last_by, next->waiting);
}

/* Where ranks are late in different steps, even the one that waits least has to wait. */
static bool may_alternate(const struct job_waiting *job)
{
	each_member(member, job) {
		if (member->pairwise > 0)
			return false;
	}
	return job->lateness->by_collectives && job->has_loop && !job->lacks_ranks &&
	       job->members->waiting * 100 >= LATE_GAIN_PERCENT;
}

/* The job gains until the next rank has no waiting left. */
static double gain_of(struct job_waiting *job, const struct rank_waiting *late)
{
	struct lateness *lateness = job->lateness;
	double alone = -1, together = 0;

	for (const struct rank_waiting *other = job->members + job->count; --other > late;) {
		alone = rank_most_waiting(other) - rank_most_waiting(late);
		together = other->is_late ? together : alone;
	}
	if (may_alternate(job) && late->last_by > 0)
		alone = gain_of_coming_sooner(job, late);
	lateness->stands_alone = alone * 100 >= LATE_GAIN_PERCENT;
	return lateness->stands_alone ? alone : together;
}

static bool is_named(const struct job_waiting *job, const struct rank_waiting *member,
		     const struct rank_waiting *late)
{
	return job->lateness->stands_alone ? member == late : member->is_late;
}

/* Waiting for a missing rank passes for transfer. */
static double most_to_spare(const struct job_waiting *job, const struct rank_waiting *member)
{
	return rank_most_waiting(member) + (job->lacks_ranks ? member->transfer : 0);
}

/*
 * The job gains no more than the late rank is spared, nor than any other rank waits. It gains less
 * where a pipeline's stage works while it would have had to wait, or a missing rank is late too.
 */
static struct gain bound_of(const struct job_waiting *job, const struct rank_waiting *late)
{
	const struct late_cause *why = &job->lateness->why;
	double least = 1;
	uint64_t spared_ns;

	each_member(other, job) {
		if (!is_named(job, other, late))
			least = MIN(least, most_to_spare(job, other));
	}
	spared_ns = MAX(time_since(why->own_ns, why->others_ns),
			rank_share_ns(late, MAX(least, most_to_spare(job, typical_member(job))) -
						    most_to_spare(job, late)));
	return (struct gain){ GAIN_AT_MOST, MIN(spared_ns, rank_share_ns(late, least)) };
}

/* Of all the ranks that are not named as late. */
static double mean_waiting_of_others(const struct job_waiting *job, const struct rank_waiting *late)
{
	double sum = 0, count = 0;

	each_member(other, job) {
		if (is_named(job, other, late))
			continue;
		sum += other->waiting;
		count++;
	}
	return sum / MAX(count, 1);
}

static struct late_cause cause_of(const struct job_waiting *job, const struct rank_waiting *late)
{
	const struct rank_waiting *typical = typical_member(job);

	return late_cause_find(
		late->assessment, typical->assessment,
		rank_share_ns(late, rank_most_waiting(typical) - rank_most_waiting(late)));
}

/* A pipeline's stage also waits less if it idles while it would have had to wait anyway. */
static double most_from_mending(const struct advice *advice, const struct job_waiting *job,
				const struct rank_waiting *late, unsigned int cause)
{
	uint64_t ns;

	if (job->lacks_ranks || late->assessment->rank_time.ranks_replayed < 2 ||
	    !advice_gain_without_cause(late->assessment, advice->savings, cause, &ns))
		return 1;
	return (double)ns / late->period_ns;
}

/* Where a cause varies alike on all ranks, one of them is the latest by it in any short trace. */
static bool may_be_chance(const struct job_waiting *job, const struct rank_waiting *rank,
			  const struct late_cause *why)
{
	unsigned int spent = why->cause < IDLE_CAUSE_COUNT ? why->cause : SPENT_COMPUTING;
	uint64_t line_ns = why->topic ? why->topic->sum.amounts[AMOUNT_NS] : 0;
	double own_ns = (double)rank->late_by[spent].amounts[COLLECTIVE_LATE_NS];
	double others = 0, usual_ns, times;
	struct tally sum = { 0 };

	each_member(other, job) {
		if (other == rank || other->is_late)
			continue;
		tally_add(&sum, &other->late_by[spent]);
		others++;
	}
	if (!job->has_loop || !sum.count || own_ns <= 0 ||
	    why->line_excess_ns > line_ns - line_ns / LATE_OTHERS_RARITY)
		return false;
	usual_ns = (double)sum.amounts[COLLECTIVE_LATE_NS] / others;
	times = (double)rank->late_by[spent].count + (double)sum.count / others;
	return (own_ns - usual_ns) / (own_ns + usual_ns) <
	       MIN(CHANCE_SPREAD / sqrt(times), LOPSIDED);
}

static void name_as_also_late(struct lateness *lateness, const struct assessment *rank,
			      unsigned int cause)
{
	array_each(other, &lateness->also_late) {
		if (*other == rank->process->id)
			return;
	}
	array_push(&lateness->also_late, rank->process->id);
	array_push(&lateness->also_why, cause);
}

static bool find_always_late(struct advice *advice, struct job_waiting *job)
{
	struct lateness *lateness = job->lateness;
	const struct rank_waiting *late = NULL;
	struct late_cause why;
	double gain, replayed = 1;
	bool is_pipeline = false;

	qsort(job->members, job->count, sizeof(*job->members), by_waiting);
	for (size_t i = job->count; i--;) {
		job->members[i].is_late = is_late(job, &job->members[i]);
		late = job->members[i].is_late ? &job->members[i] : late;
		is_pipeline |= job->members[i].pairwise > 0;
	}
	if (!late)
		return false;
	why = cause_of(job, late);
	gain = gain_of(job, late);
	if (lateness->by_collectives ?
		    /* Its transfer may be waiting for a rank that is later still. */
		    (job->lacks_ranks && late->transfer > gain) ||
			    (!is_pipeline && may_be_chance(job, late, &why)) :
		    why.cause == IDLE_UNKNOWN)
		return false;
	if (late->pairwise > 0)
		replayed = most_from_mending(advice, job, late, why.cause);
	gain = MIN(gain, replayed);
	if (late->pairwise > 0 && gain * 100 < LATE_GAIN_PERCENT)
		return false;
	lateness->kind = LATENESS_ALWAYS;
	lateness->late = late->assessment;
	lateness->why = why;
	lateness->came_late = !why.topic && late->late_at_first > late->late / 2;
	lateness->own_waiting_ns = rank_share_ns(late, late->waiting);
	lateness->waiting_ns = rank_share_ns(late, mean_waiting_of_others(job, late));
	lateness->occasions = rank_times_last(late) ?: MAX(late->assessment->steady.steps, 1);
	for (const struct rank_waiting *other = late + 1; other < job->members + job->count;
	     other++) {
		if (other->is_late ||
		    (lateness->stands_alone && late_findings_show_delays(other, why.site)))
			name_as_also_late(lateness, other->assessment, cause_of(job, other).cause);
	}
	if (lateness->stands_alone)
		advice->collector.summary->processes.items[late->assessment->process->id]
			->is_waited_for = true;
	late_findings_add(job, lateness, late->assessment,
			  job->lacks_ranks || (is_pipeline && replayed >= 1) ?
				  bound_of(job, late) :
				  (struct gain){ GAIN_ESTIMATE, rank_share_ns(late, gain) });
	late_findings_silence_others(job, late, advice->savings);
	return true;
}

/* Waiting for a CPU, and time that CUDA's calls take, come and go on any busy host. */
static bool is_worth_a_finding(unsigned int spent)
{
	return spent != IDLE_UNKNOWN && spent != IDLE_CUDA_CALL && spent != IDLE_CPU_STARVED &&
	       spent != SPENT_UNTOLD;
}

/* A rank that came last because it had waited elsewhere only passes the delay on. */
static unsigned int usual_reason(const struct job_waiting *job, struct tally *of_it)
{
	struct tally sums[SPENT_UNTOLD + 1] = { 0 };
	unsigned int most = SPENT_UNTOLD;
	uint64_t all_ns = 0;

	for (unsigned int spent = 0; spent <= SPENT_UNTOLD; spent++) {
		for (size_t i = 0; i < job->count && spent != SPENT_COMMUNICATING; i++)
			tally_add(&sums[spent], &job->members[i].late_by[spent]);
		all_ns += sums[spent].amounts[COLLECTIVE_LATE_NS];
	}
	for (unsigned int spent = 0; spent < SPENT_UNTOLD; spent++) {
		if (sums[spent].amounts[COLLECTIVE_LATE_NS] >
		    all_ns / 100 * WANDERING_CAUSE_PERCENT)
			most = spent;
	}
	*of_it = sums[most];
	return most;
}

static void find_wandering(struct job_waiting *job)
{
	struct lateness *lateness = job->lateness;
	const struct rank_waiting *late = job->members;
	struct tally reason;
	unsigned int spent = usual_reason(job, &reason);
	double waiting = 1, most = 1;

	/* What even the rank that waits least spends on waiting. */
	each_member(member, job) {
		waiting = MIN(waiting, member->waiting - member->pairwise);
		most = MIN(most, most_to_spare(job, member));
		if (member->late_by[spent].amounts[COLLECTIVE_LATE_NS] >
		    late->late_by[spent].amounts[COLLECTIVE_LATE_NS])
			late = member;
	}
	if (!job->has_loop || waiting * 100 < WANDERING_PERCENT)
		return;
	lateness->kind = LATENESS_WANDERING;
	lateness->late = late->assessment;
	lateness->waiting_ns = rank_share_ns(late, waiting);
	lateness->occasions = reason.count;
	if (spent != SPENT_UNTOLD)
		lateness->why = late_cause_largest(late->assessment, spent);
	if (is_worth_a_finding(spent) && reason.count >= STEPS_LEAST)
		late_findings_add(job, lateness, late->assessment,
				  job->lacks_ranks ?
					  (struct gain){ GAIN_AT_MOST, rank_share_ns(late, most) } :
					  (struct gain){ GAIN_ESTIMATE, lateness->waiting_ns });
}

/* A slower GPU beside another rank's long pauses, say. No replay gives it a finding. */
static void add_finding_at_times(struct advice *advice, const struct job_waiting *job,
				 const struct rank_waiting *rank, struct late_cause why,
				 uint64_t gain_ns)
{
	struct lateness *lateness = alloc_new(struct lateness);

	*lateness = (struct lateness){ job->lateness->catalog,
				       LATENESS_AT_TIMES,
				       .by_collectives = true,
				       .late = rank->assessment,
				       .stands_alone = true,
				       .waiting_ns = gain_ns,
				       .occasions = rank_times_last(rank),
				       .why = why };
	array_push(&advice->jobs, lateness);
	late_findings_add(job, lateness, rank->assessment, (struct gain){ GAIN_ESTIMATE, gain_ns });
}

static void judge_late_at_times(struct advice *advice, const struct job_waiting *job,
				const struct rank_waiting *rank)
{
	const struct rank_waiting *other =
		typical_member(job) == rank ? job->members : typical_member(job);
	double gain = gain_of_coming_sooner(job, rank);
	uint64_t gain_ns = rank_share_ns(rank, gain);
	struct late_cause why;

	if (gain * 100 < LATE_PERCENT || rank->assessment == job->lateness->late)
		return;
	why = late_cause_find(rank->assessment, other->assessment, gain_ns);
	if (time_since(why.own_ns, why.others_ns) < gain_ns - gain_ns / 4 ||
	    may_be_chance(job, rank, &why))
		return;
	if (why.cause >= IDLE_CAUSE_COUNT)
		add_finding_at_times(advice, job, rank, why, gain_ns);
	else if (!job->lateness->late)
		return;
	job->lateness->stands_alone = true;
	name_as_also_late(job->lateness, rank->assessment, why.cause);
}

static void judge_job(struct advice *advice, struct job_waiting *job)
{
	bool has_late = find_always_late(advice, job);

	if (may_alternate(job) && (!has_late || job->lateness->stands_alone)) {
		each_member(member, job)
			judge_late_at_times(advice, job, member);
	}
	if (!has_late && !job->lateness->also_late.count)
		find_wandering(job);
}

static struct job_waiting job_new(struct advice *advice, struct rank_waiting *members, size_t count)
{
	struct job_waiting job = { members, count, .lateness = alloc_new(struct lateness) };
	uint64_t longest_ns = 0;

	job.lacks_ranks =
		job_lacks_ranks(&advice->collector, members->assessment->process->id, count);
	job.lateness->catalog = advice->collector.catalog;
	job.lateness->why.cause = IDLE_UNKNOWN;
	array_push(&advice->jobs, job.lateness);
	for (size_t i = 0; i < count; i++) {
		const struct steady *steady = &members[i].assessment->steady;

		job.has_loop |= steady->steps >= STEPS_LEAST;
		longest_ns = MAX(longest_ns, steady_ns(steady));
		members[i].assessment->rank_time.lateness = job.lateness;
	}
	for (size_t i = 0; i < count; i++)
		members[i].period_ns =
			(double)(job.has_loop ? steady_ns(&members[i].assessment->steady) :
						longest_ns);
	return job;
}

static int by_job(const void *a, const void *b)
{
	return ORDER_OF(((const struct rank_waiting *)a)->job,
			((const struct rank_waiting *)b)->job);
}

static void judge_by_collectives(struct advice *advice)
{
	ARRAY(struct rank_waiting) all = { 0 };

	array_each(assessment, &advice->assessments) {
		struct collective_totals totals = { 0 };

		if (can_be_judged(assessment))
			totals = collectives_of(advice->collector.collectives,
						assessment->process->id);
		if (totals.matched)
			array_push(&all, (struct rank_waiting){ assessment, totals.job });
	}
	array_sort(&all, by_job);
	for (size_t first = 0, after; first < all.count; first = after) {
		struct job_waiting job;

		after = array_bisect(member, &all, member->job <= all.items[first].job);
		job = job_new(advice, &all.items[first], after - first);
		job.lateness->by_collectives = true;
		for (size_t i = 0; i < job.count; i++)
			rank_waiting_add_up(&job.members[i], advice->collector.collectives,
					    job.has_loop, job.lacks_ranks);
		if (job.count > 1)
			judge_job(advice, &job);
	}
	array_free(&all);
}

static bool is_as_long(uint64_t own_ns, uint64_t firsts_ns)
{
	return DISTANCE_OF(own_ns, firsts_ns) <= firsts_ns / IN_STEP_SHARE;
}

/*
 * Ranks that do unequal work and yet take equal time over their steps wait for one another. A long
 * first or last step parts their means, and uneven work after they meet parts their medians.
 */
static bool keeps_step(const struct advice *advice, const struct assessment *rank,
		       const struct assessment *first)
{
	const struct step_times *own, *firsts;

	if (!can_be_judged(rank) || rank->rank_time.lateness || !rank->phases.main ||
	    rank->steady.steps < STEPS_LEAST ||
	    catalog_process(advice->collector.catalog, rank->process->id)->rank == RANK_NONE)
		return false;
	own = &rank->phases.main->steps;
	firsts = &first->phases.main->steps;
	return is_as_long(own->median_ns, firsts->median_ns) ||
	       is_as_long(own->total_ns / MAX(own->count, 1),
			  firsts->total_ns / MAX(firsts->count, 1));
}

/* With gloo, a rank waits for a thread that talks to the others; or it reads a socket itself. */
static void judge_by_idle_causes(struct advice *advice, const struct rank_group *group)
{
	static const enum idle_cause ways_to_wait[] = { IDLE_LOCK, IDLE_IO };
	ARRAY(struct rank_waiting) all = { 0 };
	struct job_waiting job;

	array_each(total, &group->members) {
		struct assessment *rank = &advice->assessments.items[(*total)->id];

		if (keeps_step(advice, rank, all.count ? all.items->assessment : rank))
			array_push(&all, (struct rank_waiting){ rank });
	}
	if (all.count > 1 && all.count == group->members.count) {
		job = job_new(advice, all.items, all.count);
		for (size_t i = 0; i < LENGTH_OF(ways_to_wait) && !job.lateness->kind; i++) {
			array_each(member, &all)
				member->waiting =
					(double)member->assessment->idle.cause_ns[ways_to_wait[i]] /
					member->period_ns;
			find_always_late(advice, &job);
		}
	}
	array_free(&all);
}

void late_ranks_find(struct advice *advice)
{
	struct rank_groups found = { 0 };

	judge_by_collectives(advice);
	rank_groups_find(&found, advice->collector.summary);
	array_each(group, &found.groups)
		judge_by_idle_causes(advice, group);
	rank_groups_free(&found);
}

void late_ranks_free(struct advice *advice)
{
	array_each(lateness, &advice->jobs) {
		array_free(&(*lateness)->also_late);
		array_free(&(*lateness)->also_why);
		free(*lateness);
	}
	array_free(&advice->jobs);
}
