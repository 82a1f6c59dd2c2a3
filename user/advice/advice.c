// SPDX-License-Identifier: BSD-2-Clause
#include "advice/advice.h"

#include "advice/findings.h"
#include "advice/jobs.h"
#include "advice/suppliers.h"
#include "advice/verdict.h"

#define MANY_GAPS 24
#define EXCERPT_STEPS_MIN 2
#define LEAD_IN_SHARE 10
/* Another loop gets findings if the host starves the GPU there for a twentieth of the main one. */
#define LESSER_LOOP_SHARE 20

const char *const bound_keys[BOUND_COUNT] = {
	[BOUND_GPU] = "gpu",
	[BOUND_LAUNCHING] = "launching",
	[BOUND_SYNCS] = "syncs",
	[BOUND_COPIES] = "copies",
	[BOUND_COMMUNICATION] = "communication",
	[BOUND_HOST] = "host_work",
	[BOUND_NEIGHBOUR] = "neighbour",
	[BOUND_UNEXPLAINED] = "unexplained",
	[BOUND_TIMES_MISSING] = "times_missing",
	[BOUND_NO_DEVICE_TIMES] = "no_device_times",
	[BOUND_TOO_LITTLE_WORK] = "too_little_work",
	[BOUND_SAMPLED] = "sampled",
	[BOUND_CUT_SHORT] = "cut_short",
};

const char *const finding_keys[FINDING_KIND_COUNT] = {
	[FINDING_SCALAR_READBACK] = "scalar_readback",
	[FINDING_PAGEABLE_COPY] = "pageable_copy",
	[FINDING_BLOCKING_COPY] = "blocking_copy",
	[FINDING_DEVICE_SYNC] = "device_sync",
	[FINDING_SYNC] = "sync",
	[FINDING_ALLOCATION] = "allocation",
	[FINDING_LEGACY_STREAM] = "legacy_stream",
	[FINDING_POLLING] = "polling",
	[FINDING_FULL_QUEUE] = "full_queue",
	[FINDING_TINY_KERNELS] = "tiny_kernels",
	[FINDING_LAUNCH_BLOCKING] = "launch_blocking",
	[FINDING_SLOW_RANK] = "slow_rank",
	[FINDING_EXPOSED_COPY] = "exposed_copy",
	[FINDING_DATA_LOADER] = "data_loader",
	[FINDING_HOST_CODE] = "host_code",
	[FINDING_GC] = "gc",
	[FINDING_GIL] = "gil",
	[FINDING_IO] = "io",
	[FINDING_CPU_QUOTA] = "cpu_quota",
	[FINDING_RECOMPILE] = "recompile",
};

const char *const gain_basis_keys[GAIN_BASIS_COUNT] = {
	[GAIN_UNKNOWN] = "unknown",
	[GAIN_PREDICTED] = "predicted",
	[GAIN_ESTIMATE] = "estimate",
	[GAIN_TOGETHER] = "together",
	[GAIN_TOGETHER_ESTIMATE] = "together_estimate",
	[GAIN_AT_MOST] = "at_most",
};

/* A few such gaps in a step are host work. Dozens are a framework that is slow to launch. */
static void settle_middling_gaps(const struct assessment *assessment)
{
	const struct journal *journal = &assessment->process->journal;
	struct topic *topic;
	uint64_t gaps = 0;
	bool many;

	journal_each(topic, journal, TOPIC_WORK)
		gaps += topic->sum.amounts[WORK_MIDDLING_GAPS];
	many = gaps >= MANY_GAPS * MAX(assessment->steady.steps, 1);
	journal_each(topic, journal, TOPIC_WORK)
		topic->sum.amounts[many ? WORK_GAP_LAUNCHING : WORK_GAP_HOST] +=
			topic->sum.amounts[WORK_GAP_MIDDLING];
}

static void add_up(struct assessment *assessment)
{
	const struct journal *journal = &assessment->process->journal;
	const struct topic *topic;

	journal_each(topic, journal, assessment->device_times ? TOPIC_WORK : TOPIC_LAUNCH) {
		tally_add(&assessment->work, &topic->sum);
		if (topic->key.detail == OP_KERNEL && !(topic->key.flags & TOPIC_IN_GRAPH))
			tally_add(&assessment->eager_kernels, &topic->sum);
	}
	journal_each(topic, journal, TOPIC_WAIT) {
		tally_add(&assessment->waits, &topic->sum);
		if (topic->key.detail == WAIT_QUEUE_FULL)
			assessment->queue_full_ns += topic->sum.amounts[AMOUNT_NS];
	}
}

/* Everything but the findings. The journals' sums are then this phase's. */
static void assess_phase(struct advice *advice, struct assessment *assessment, uint32_t flags)
{
	struct process_facts *process = assessment->process;
	struct catalog *catalog = advice->collector.catalog;
	struct span_list spans = steady_spans(&assessment->steady);

	journal_add_up(&process->journal, &spans);
	settle_middling_gaps(assessment);
	add_up(assessment);
	suppliers_assess(assessment);
	/* What lies between a daemon's windows would pass for host work. */
	if (flags & PROCESS_SAMPLED) {
		assessment->verdict = BOUND_SAMPLED;
	} else if (flags & PROCESS_FRAGMENT) {
		assessment->verdict = BOUND_CUT_SHORT;
	} else {
		if (assessment->device_times)
			idle_rows_within(&assessment->idle, &process->idle_journal, catalog,
					 &spans);
		assessment->gpu_work = gpu_work_find(&process->journal, catalog);
		verdict_reach(assessment, advice->savings);
	}
	array_free(&spans.spans);
}

/* A selection that lies wholly between two operations. */
static bool is_pause(const struct assessment *assessment)
{
	return assessment->is_cut && assessment->device_times &&
	       !assessment->process->last_op_end_ns;
}

static struct phase_list find_phases(struct advice *advice, const struct assessment *assessment,
				     const struct process_total *total)
{
	const struct catalog *catalog = advice->collector.catalog;
	const struct process_facts *process = assessment->process;
	uint32_t flags = catalog_process(catalog, total->id)->flags;
	/* A profiler is mostly switched on in mid-run. */
	bool profiled = catalog->trace.source != SOURCE_LIVE && !process->set_up_ns;
	struct run_facts run = {
		{ process->active_from_ns ?: total->end_ns,
		  assessment->device_times ? process->last_op_end_ns : total->end_ns },
		total->end_ns,
		.has_holes = assessment->has_holes || (flags & PROCESS_SAMPLED),
		.joined_late = profiled || (flags & PROCESS_JOINED_LATE),
	};

	/* It has no start-up then, so much time before its first kernel is the program's own. */
	if (profiled && catalog->trace.source == SOURCE_KINETO && process->active_from_ns &&
	    time_since(run.work.start_ns, total->start_ns) > total->duration_ns / LEAD_IN_SHARE)
		run.work.start_ns = total->start_ns;
	if (is_pause(assessment))
		run.work = (struct span){ total->start_ns, total->end_ns };
	run.work.end_ns = MAX(run.work.start_ns, run.work.end_ns);
	return step_finder_finish(advice->steps, total->id, &run);
}

/* Where ranks communicate, only their main phases are compared to tell who waits for whom. */
static bool deserves_findings(const struct assessment *own, const struct phase *phase,
			      const struct phase *main)
{
	return main && phase_repeats(phase) && own->verdict < BOUND_UNEXPLAINED &&
	       own->starved_ns >= main->duration_ns / LESSER_LOOP_SHARE &&
	       own->work.amounts[WORK_NOT_COPYING] == own->work.amounts[WORK_COMPUTING];
}

static void advise_on_lesser_phase(struct advice *advice, struct assessment *own,
				   struct phase_list borrowed, const struct phase *phase)
{
	own->phases = borrowed;
	own->phases.main = phase;
	findings_make(own, advice->collector.catalog, advice->savings);
	own->phases = (struct phase_list){ 0 };
}

static void note_mean_step(struct process_total *total, const struct assessment *assessment)
{
	uint64_t steps = assessment->steady.steps;

	total->step_ns = steps ? steady_ns(&assessment->steady) / steps : 0;
	total->step_gpu_ns = steps ? assessment->work.amounts[AMOUNT_NS] / steps : 0;
}

static void assess(struct advice *advice, const struct process_total *total)
{
	uint32_t flags = catalog_process(advice->collector.catalog, total->id)->flags;
	struct assessment *assessment = &advice->assessments.items[total->id];
	struct phase_list list;

	assessment->process = collector_facts(&advice->collector, total->id);
	assessment->device_times = flags & PROCESS_DEVICE_TIMES;
	assessment->rank_time.ranks_replayed = savings_ranks_joined(advice->savings, total->id);
	assessment->run_ns = total->duration_ns;
	assessment->has_holes = savings_check(advice->savings, total->id).has_holes;
	assessment->is_cut = selection_cuts_time(&advice->collector.summary->view->selection);
	collector_add_last_gap(assessment->process,
			       is_pause(assessment) ? total->start_ns :
						      assessment->process->last_op_end_ns,
			       total->end_ns);
	list = find_phases(advice, assessment, total);
	if ((flags & PROCESS_EXCERPT) &&
	    (!list.main || (list.main->steps.count < EXCERPT_STEPS_MIN &&
			    list.main->source != STEPS_FROM_PROFILER)))
		flags |= PROCESS_FRAGMENT;
	array_each(phase, &list.phases) {
		struct assessment *own =
			phase == list.main ? assessment : alloc_new(struct assessment);

		phase->assessment = own;
		if (own == assessment)
			continue;
		*own = *assessment;
		own->steady = steady_of_phase(own->process, &list, phase, total->end_ns);
		assess_phase(advice, own, flags);
		if (deserves_findings(own, phase, list.main))
			advise_on_lesser_phase(advice, own, list, phase);
	}
	assessment->phases = list;
	assessment->steady = steady_of_phase(assessment->process, &list, list.main, total->end_ns);
	assess_phase(advice, assessment, flags);
	note_mean_step(advice->collector.summary->processes.items[total->id], assessment);
	if (assessment->verdict == BOUND_CUT_SHORT)
		savings_withhold(advice->savings, total->id, "too little of its trace is whole");
	if (assessment_is_judged(assessment))
		findings_make(assessment, advice->collector.catalog, advice->savings);
}

void advice_finish(struct advice *advice, struct savings *savings)
{
	const struct summary *summary = advice->collector.summary;

	advice->savings = savings;
	jobs_join_replays(advice);
	/* Findings point at their assessments, which must not move. */
	array_at(&advice->assessments, summary->processes.count);
	array_each(total, &summary->processes) {
		if (*total)
			assess(advice, *total);
	}
	late_ranks_find(advice);
}

const struct assessment *advice_of(const struct advice *advice, uint32_t process)
{
	return &advice->assessments.items[process];
}

void assessment_add_up_topics(const struct assessment *assessment)
{
	struct span_list spans = steady_spans(&assessment->steady);

	journal_add_up(&assessment->process->journal, &spans);
	journal_add_up(&assessment->process->idle_journal, &spans);
	array_free(&spans.spans);
	settle_middling_gaps(assessment);
}

static void free_figures(struct assessment *assessment)
{
	array_free(&assessment->findings);
	array_free(&assessment->suppliers);
	idle_rows_free(&assessment->idle);
	free(assessment->steady.skipped);
}

static void free_assessment(struct assessment *assessment)
{
	array_each(phase, &assessment->phases.phases) {
		if (phase->assessment == assessment)
			continue;
		free_figures(phase->assessment);
		free(phase->assessment);
	}
	free_figures(assessment);
	phase_list_free(&assessment->phases);
}

void advice_free(struct advice *advice)
{
	array_each(assessment, &advice->assessments)
		free_assessment(assessment);
	step_finder_free(advice->steps);
	array_free(&advice->assessments);
	late_ranks_free(advice);
	collector_free(&advice->collector);
}
