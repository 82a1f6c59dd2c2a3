// SPDX-License-Identifier: BSD-2-Clause
#include "output/overview.h"

#include <stdio.h>

#include "advice/gain.h"
#include "advice/pace.h"
#include "advice/verdict.h"
#include "output/failure.h"
#include "output/hang_phrases.h"
#include "output/phrases.h"
#include "output/rank_phrases.h"
#include "output/step_phrases.h"
#include "output/wording.h"

/* Less than a fiftieth of the run is not worth calling start-up. */
#define NOTABLE_SHARE 50
/* Steps stand out from a quarter beyond the median process's. */
#define ODD_STEP_SHARE 4
#define VERDICT_COUNT (BOUND_COUNT + IDLE_CAUSE_COUNT)

char *overview_name(const struct catalog *catalog, const struct rank_group *group)
{
	uint32_t id = group->members.items[0]->id;
	const struct process *first = catalog_process(catalog, id);

	if (group->members.count == 1)
		return wording_process(catalog, id);
	return alloc_printf("%s (%zu %s)", catalog_text(catalog, first->name), group->members.count,
			    first->rank == RANK_NONE ? "processes" : "ranks");
}

/* Members have the same verdict only if it names the same cause of idle time. */
static size_t verdict_of(const struct advice *advice, const struct process_total *member)
{
	const struct assessment *assessment = advice_of(advice, member->id);

	return assessment->verdict == BOUND_HOST ? BOUND_COUNT + verdict_idle_cause(assessment) :
						   assessment->verdict;
}

static void count_verdicts(size_t *counts, const struct advice *advice,
			   const struct rank_group *group)
{
	array_each(member, &group->members)
		counts[verdict_of(advice, *member)]++;
}

/* Helpers that hardly use the GPU may outnumber the process that does, so no verdict is no vote. */
static const struct process_total *usual_member(const struct advice *advice,
						const struct rank_group *group)
{
	const struct process_total *typical = group->members.items[0];
	size_t counts[VERDICT_COUNT] = { 0 };

	count_verdicts(counts, advice, group);
	counts[BOUND_TOO_LITTLE_WORK] = 0;
	array_each(member, &group->members) {
		if (counts[verdict_of(advice, *member)] > counts[verdict_of(advice, typical)])
			typical = *member;
	}
	return typical;
}

/* The owner of the finding with the largest gain; or NULL. */
static const struct process_total *member_with_most_to_gain(const struct advice *advice,
							    const struct rank_group *group)
{
	const struct process_total *owner = NULL;
	const struct finding *best = NULL;

	array_each(member, &group->members) {
		array_each(finding, &advice_of(advice, (*member)->id)->findings) {
			if (best && finding_compare(finding, best) >= 0)
				continue;
			best = finding;
			owner = *member;
		}
	}
	return owner;
}

/* Of those with steps whose traces are whole; or NULL. */
static const struct process_total *slowest_member(const struct advice *advice,
						  const struct rank_group *group)
{
	const struct process_total *slowest = NULL;
	uint64_t slowest_ns = 0;

	array_each(member, &group->members) {
		const struct assessment *own = advice_of(advice, (*member)->id);

		if (pace_ns(own) <= slowest_ns || own->verdict == BOUND_TOO_LITTLE_WORK ||
		    (*member)->lost || catalog_failure(advice->collector.catalog, (*member)->id))
			continue;
		slowest = *member;
		slowest_ns = pace_ns(own);
	}
	return slowest;
}

const struct process_total *overview_typical(const struct advice *advice,
					     const struct rank_group *group)
{
	const struct process_total *worker = NULL;

	if (pace_is_each_ones_own(advice, group))
		worker = member_with_most_to_gain(advice, group) ?: slowest_member(advice, group);
	return worker ?: usual_member(advice, group);
}

/* Of several that are as late, the one that has their finding; or NULL. */
static const struct process_total *late_member(const struct advice *advice,
					       const struct rank_group *group)
{
	if (group->slowest && group->slowest->is_waited_for)
		return group->slowest;
	array_each(member, &group->members) {
		const struct assessment *assessment = advice_of(advice, (*member)->id);
		const struct lateness *lateness = assessment->rank_time.lateness;

		if (lateness && lateness->kind == LATENESS_ALWAYS && lateness->late == assessment)
			return *member;
	}
	return NULL;
}

const struct process_total *overview_shown(const struct advice *advice,
					   const struct rank_group *group)
{
	return late_member(advice, group) ?: overview_typical(advice, group);
}

/* A job that made 80 steps should not wonder at 79. */
static struct phrase describe_warm_up(const struct phase_list *list)
{
	struct phrase phrase = { "" };
	uint64_t steps = 0;

	array_each(stretch, &list->stretches) {
		const struct phase *phase = &list->phases.items[stretch->phase];

		if (phase == list->main)
			break;
		if (phase->steps.count)
			steps = phase->kind == PHASE_WARM_UP ? stretch->steps : 0;
	}
	if (steps)
		snprintf(phrase.text, sizeof(phrase.text), ", after %lu step%s of warm-up", steps,
			 plural(steps));
	return phrase;
}

static const char *why_no_steps(const struct assessment *assessment)
{
	if (assessment->has_holes)
		return "too much was lost to count steps";
	if (assessment->phases.lacks_whole_step && assessment->is_cut)
		return "this span holds no whole step";
	if (assessment->phases.lacks_whole_step || assessment->phases.has_too_few_updates)
		return "steps unknown: the trace has too few";
	return assessment->phases.has_overlong_steps ? "steps unknown: each has too many launches" :
						       "no loop was found";
}

char *overview_period(const struct output_context *context, const struct process_total *process)
{
	const struct assessment *assessment = advice_of(context->advice, process->id);
	const struct steady *steady = &assessment->steady;
	const struct phase *main = assessment->phases.main;
	uint64_t from_ns = time_since(steady->from_ns, context->catalog->trace.start_ns);
	struct unit_text from =
		phrase_instant(context->catalog, steady->from_ns, steady_ns(steady));
	bool notable = from_ns > assessment->run_ns / NOTABLE_SHARE;
	char *steps, *text;

	if (assessment->verdict > BOUND_CAUSES ||
	    !(assessment->device_times || assessment->findings.count))
		return NULL;
	if (!steady->steps)
		return alloc_printf("%s analysed, starting %s into the trace; %s",
				    units_duration(steady_ns(steady)).text, from.text,
				    why_no_steps(assessment));
	steps = phrase_step_count(main, steady->steps);
	text = alloc_printf(
		"%s of %s%s%s%s%s", steps, units_duration(steady_ns(steady) / steady->steps).text,
		notable ? ", starting " : "", notable ? from.text : "",
		notable ? " into the trace" : "", describe_warm_up(&assessment->phases).text);
	free(steps);
	return text;
}

static uint64_t step_ns(const struct process_total *member, const void *unused)
{
	return member->step_ns;
}

static void add_slow_member(struct sentences *into, const struct output_context *context,
			    const struct rank_group *group)
{
	struct spread steps = rank_group_spread(group, step_ns, NULL);

	if (steps.median && steps.most - steps.median > steps.median / ODD_STEP_SHARE)
		sentences_add(into,
			      "The longest steps are those of %s: %s, against a median of %s.",
			      wording_rank(context->catalog, steps.most_member->id).text,
			      units_duration(steps.most).text, units_duration(steps.median).text);
}

static void add_new(struct sentences *into, char *text)
{
	if (text)
		array_push(&into->list, text);
}

static char *name_those_like(const struct output_context *context, const struct rank_group *group,
			     const struct process_total *member)
{
	ARRAY(uint32_t) like = { 0 };
	char *names;

	array_push(&like, member->id);
	array_each(other, &group->members) {
		if (*other != member &&
		    verdict_of(context->advice, *other) == verdict_of(context->advice, member))
			array_push(&like, (*other)->id);
	}
	names = phrase_ranks(context->catalog, like.items, like.count);
	array_free(&like);
	return names;
}

/* It stands for `count` members. */
static void add_verdict(struct sentences *into, const struct output_context *context,
			const struct rank_group *group, const struct process_total *member,
			size_t count)
{
	char *text = phrase_verdict(context->catalog, advice_of(context->advice, member->id));
	char *names = name_those_like(context, group, member);
	struct unit_text name = wording_rank(context->catalog, member->id);

	if (group->members.count == 1)
		sentences_add(into, "%s", text);
	else if (member == overview_shown(context->advice, group) && count > 1)
		sentences_add(into, "%.*s (figures of %s; %zu of %zu have this verdict).",
			      (int)strlen(text) - 1, text, name.text, count, group->members.count);
	else if (count > 1)
		sentences_add(into, "For %s (figures of %s): %s", names, name.text, text);
	else
		sentences_add(into, "For %s: %s", name.text, text);
	free(names);
	free(text);
}

/* Whether the trace or the selection shows only a part of the run. */
static bool is_part_of_run(const struct advice *advice, const struct assessment *assessment)
{
	return assessment->is_cut ||
	       (catalog_process(advice->collector.catalog, assessment->process->id)->flags &
		PROCESS_JOINED_LATE);
}

/* Most of such a part may be a pause beside its loops, and nothing shows how often that comes. */
static bool is_mostly_pause(const struct advice *advice, const struct assessment *assessment)
{
	uint64_t rest_ns = 0, busy_ns = 0;

	array_each(phase, &assessment->phases.phases) {
		if (phase == assessment->phases.main || phase->kind < PHASE_WARM_UP ||
		    phase->kind == PHASE_NO_REQUESTS)
			continue;
		rest_ns += phase->duration_ns;
		busy_ns += phase->assessment->work.amounts[WORK_BUSY];
	}
	return is_part_of_run(advice, assessment) && rest_ns * 2 > assessment->run_ns &&
	       busy_ns * 2 < rest_ns;
}

static void qualify_gpu_bound(struct sentences *into, const struct output_context *context,
			      const struct assessment *assessment)
{
	if (assessment->verdict == BOUND_GPU && is_mostly_pause(context->advice, assessment))
		sentences_add(
			into,
			"That holds for only %s of the %s, and most of the rest shows no GPU work, so the run may not be GPU-bound.",
			units_percent(steady_ns(&assessment->steady), assessment->run_ns).text,
			output_extent(context));
}

void overview_verdicts(struct sentences *into, const struct output_context *context,
		       const struct rank_group *group, bool ran_together)
{
	const struct advice *advice = context->advice;
	const struct process_total *shown = overview_shown(advice, group);
	bool is_late = ran_together && group->members.count > 1 && late_member(advice, group);
	size_t counts[VERDICT_COUNT] = { 0 };

	count_verdicts(counts, advice, group);
	if (ran_together)
		add_new(into, phrase_hang(advice, group));
	if (is_late)
		add_new(into, phrase_lateness(advice, group));
	add_verdict(into, context, group, shown, is_late ? 1 : counts[verdict_of(advice, shown)]);
	qualify_gpu_bound(into, context, advice_of(advice, shown->id));
	if (advice_of(advice, shown->id)->verdict == BOUND_UNEXPLAINED &&
	    !phrase_leads_with_idle_cause(advice_of(advice, shown->id)))
		sentences_add(
			into,
			"The trace cannot tell what that was. A graph's host node, a prefetch, a wait on memory, a process that is not traced and a thread with no CPU all look like this.");
	if (ran_together && !is_late)
		add_new(into, phrase_lateness(advice, group));
	if (ran_together)
		add_new(into, phrase_missing_ranks(advice, group));
}

static void add_migrations(struct sentences *into, const struct migration_total *total,
			   const char *extent)
{
	uint64_t bytes = total->to_device_bytes + total->to_host_bytes;

	if (!bytes)
		return;
	sentences_add(
		into,
		"Managed memory moved at least %s to the GPU and %s back, which took %s in the %s. %s",
		units_bytes((double)total->to_device_bytes).text,
		units_bytes((double)total->to_host_bytes).text, units_duration(total->busy_ns).text,
		extent,
		total->prefetched_bytes > bytes / 2 ?
			"Most of it was prefetched." :
			"Most of it was not prefetched, so kernels or the host stalled on it; cudaMemPrefetchAsync moves it ahead of time.");
}

void overview_remarks(struct sentences *into, const struct output_context *context,
		      const struct rank_group *group)
{
	const struct advice *advice = context->advice;
	size_t counts[VERDICT_COUNT] = { 0 };

	count_verdicts(counts, advice, group);
	counts[verdict_of(advice, overview_shown(advice, group))] = 0;
	array_each(member, &group->members) {
		size_t *count = &counts[verdict_of(advice, *member)];

		if (*count)
			add_verdict(into, context, group, *member, *count);
		*count = 0;
	}
	add_migrations(into, &overview_shown(advice, group)->migrations, output_extent(context));
	if (group->members.count > 2)
		add_slow_member(into, context, group);
}

static bool is_of_rank_late_at_times(const struct finding *finding)
{
	return finding->lateness && finding->lateness->kind == LATENESS_AT_TIMES;
}

static bool are_alike(const struct finding *a, const struct finding *b)
{
	/* Where lateness wanders, every rank has a finding of its own at that line. */
	if (a->lateness && finding_has_cause(b))
		return a->site == b->site && a->lateness->why.cause == b->cause && a->of != b->of;
	if (a->kind != b->kind)
		return false;
	if (finding_has_cause(a))
		return a->remedy == b->remedy && a->site == b->site;
	if (is_of_rank_late_at_times(a) || is_of_rank_late_at_times(b))
		return a == b;
	/* These are about a whole process, wherever each has the most of it. */
	if (a->kind >= FINDING_FULL_QUEUE)
		return true;
	return !memcmp(&a->topic->key, &b->topic->key, sizeof(a->topic->key));
}

static int by_gain(const void *a, const void *b)
{
	return finding_compare(*(const struct finding *const *)a,
			       *(const struct finding *const *)b);
}

/* The most that it or a later change of its plan gains, as a share. A set's changes have one. */
static double weight_in_plan(const struct finding *finding)
{
	const struct assessment *of = finding->of;
	uint64_t ns = 0;

	for (finding -= finding->set_before; finding <= array_last(&of->findings); finding++)
		ns = MAX(ns, finding->set_after ? finding->gain.ns : finding->plan.ns);
	return (double)ns / (double)steady_ns(&of->steady);
}

/* Each plan keeps its own order. */
static int by_weight_in_plan(const void *a, const void *b)
{
	const struct finding *left = *(const struct finding *const *)a;
	const struct finding *right = *(const struct finding *const *)b;

	return ORDER_OF(weight_in_plan(right), weight_in_plan(left))	       ?:
		       ORDER_OF(left->of->process->id, right->of->process->id) ?:
		       ORDER_OF(left, right);
}

/* One worker's small gain must not hide another's large one. The first change stays first. */
static void merge_plans(struct finding_list *list)
{
	size_t first = 1 + list->findings.items[0]->set_after;

	if (first < list->findings.count)
		qsort(list->findings.items + first, list->findings.count - first,
		      sizeof(const struct finding *), by_weight_in_plan);
}

struct finding_list overview_findings(const struct advice *advice, const struct rank_group *group)
{
	struct finding_list all = { 0 }, kept = { 0 };
	const struct assessment *first;

	array_each(member, &group->members) {
		array_each(finding, &advice_of(advice, (*member)->id)->findings)
			array_push(&all.findings, finding);
	}
	if (!all.findings.count)
		return kept;
	array_sort(&all.findings, by_gain);
	first = all.findings.items[0]->of;
	array_each(finding, &all.findings)
		first = (*finding)->lateness && !is_of_rank_late_at_times(*finding) &&
					finding_is_of_job(*finding) ?
				(*finding)->of :
				first;
	array_each(finding, &first->findings)
		array_push(&kept.findings, finding);
	array_each(finding, &all.findings) {
		bool known = false;

		for (size_t i = 0; i < kept.findings.count && !known; i++)
			known = are_alike(kept.findings.items[i], *finding);
		if (!known)
			array_push(&kept.findings, *finding);
	}
	if (pace_is_each_ones_own(advice, group))
		merge_plans(&kept);
	array_free(&all.findings);
	return kept;
}

char *overview_gain(const struct advice *advice, const struct rank_group *group,
		    const struct finding *finding)
{
	char *whose = overview_names_rank(group, finding) ?
			      alloc_string("its") :
			      alloc_printf("%s's", wording_rank(advice->collector.catalog,
								finding->of->process->id)
							   .text);
	char *gain = phrase_gain_under(finding,
				       advice_of(advice, overview_shown(advice, group)->id), whose);

	free(whose);
	return gain;
}

static bool starves_in_other_phase(const struct assessment *assessment)
{
	uint64_t all_ns = 0, starved_ns = 0;

	array_each(phase, &assessment->phases.phases) {
		if (!phase_repeats(phase) && !assessment->is_cut)
			continue;
		if (phase->assessment->findings.count)
			return true;
		all_ns += phase->duration_ns;
		starved_ns += phase == assessment->phases.main ? 0 : phase->assessment->starved_ns;
	}
	return starved_ns * 100 > all_ns * HABIT_PERCENT;
}

static bool has_failed_member(const struct advice *advice, const struct rank_group *group)
{
	array_each(member, &group->members) {
		if (process_has_failed(advice->collector.catalog, (*member)->id))
			return true;
	}
	return false;
}

const char *overview_no_findings(const struct advice *advice, const struct rank_group *group)
{
	const struct assessment *assessment = advice_of(advice, overview_shown(advice, group)->id);
	enum bound verdict = assessment->verdict;
	char *hang = phrase_hang(advice, group);
	bool is_stuck = hang;

	free(hang);
	/* Savings come from replaying calls. */
	if (verdict >= BOUND_UNEXPLAINED || !overview_shown(advice, group)->calls || is_stuck ||
	    has_failed_member(advice, group))
		return NULL;
	if (starves_in_other_phase(assessment))
		return "Nothing was found to fix in these steps, but the host leaves the GPU idle in another phase.";
	if (is_mostly_pause(advice, assessment))
		return "Nothing was found to fix in this part, but it is too little to stand for the run. Take a longer one.";
	if (verdict == BOUND_GPU)
		return "Nothing was found to fix on the host. To go faster, give the GPU less work.";
	return verdict == BOUND_HOST && assessment->idle.cause_ns[IDLE_UNKNOWN] * 2 >
						assessment->idle.total_ns ?
		       "No change can be advised, since the cause of most of the idle time is unknown." :
		       "No single change was found that would save much.";
}
