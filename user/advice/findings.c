// SPDX-License-Identifier: BSD-2-Clause
#include "advice/findings.h"

#include "advice/delays.h"
#include "advice/gain.h"
#include "advice/suppliers.h"
#include "advice/verdict.h"

#define SCALAR_BYTES 64
/* A loop that polls more often than this is not sleeping in between. */
#define SPINNING_POLL_NS (50 * NS_PER_US)
#define TINY_KERNEL_NS (50 * NS_PER_US)
#define TINY_KERNELS_MIN 100

struct search {
	struct assessment *assessment;
	const struct journal *journal;
	const struct catalog *catalog;
	const struct savings *savings;
	struct candidates candidates;
};

static bool is_worthwhile(const struct search *search, struct gain gain)
{
	return gain_is_worthwhile(search->assessment, gain);
}

static void propose(struct search *search, struct candidate candidate)
{
	candidate.finding.site = candidate.finding.topic->key.site;
	candidate.spared_ns = candidate.finding.tally.amounts[AMOUNT_NS];
	candidate.always_named |= candidate.worthwhile;
	array_push(&search->candidates.all, candidate);
}

/* For a change that no replay can make. */
static void add_estimate(struct search *search, struct finding finding, bool overlaps)
{
	propose(search, (struct candidate){ finding, .idle_ns = overlaps ? 0 : finding.gain.ns,
					    .overlap_ns = overlaps ? finding.gain.ns : 0,
					    .worthwhile = true });
}

static bool has_finding(const struct search *search, enum finding_kind kind)
{
	array_each(candidate, &search->candidates.all) {
		if (candidate->worthwhile && candidate->finding.kind == kind)
			return true;
	}
	return false;
}

/* The lesser of how long a wait lasted, and how long the GPU then lacked work. */
static struct gain estimate_of_wait(const struct assessment *assessment, const struct tally *waits)
{
	uint64_t idle_ns =
		MIN(gain_most_from_idle_ns(assessment),
		    waits->amounts[assessment->device_times ? WAIT_IDLE_AFTER : WAIT_HOST_AFTER]);

	return (struct gain){ GAIN_ESTIMATE, MIN(waits->amounts[AMOUNT_NS], idle_ns) };
}

static enum finding_kind kind_of_copy(const struct topic *wait, const struct tally *copies)
{
	if (wait->key.direction == COPY_TO_HOST && copies->amounts[COPY_BYTES] &&
	    copies->amounts[COPY_BYTES] <= copies->count * SCALAR_BYTES)
		return FINDING_SCALAR_READBACK;
	return copies->amounts[COPY_PAGEABLE] * 2 > copies->count ? FINDING_PAGEABLE_COPY :
								    FINDING_BLOCKING_COPY;
}

/* A loader's batch may be small too, but it is new in each step. */
static bool may_be_constants(const struct search *search, const struct tally *copies)
{
	if (search->assessment->idle.cause_ns[IDLE_DATA_LOADER])
		return copies->amounts[COPY_BYTES] <= copies->count * SCALAR_BYTES;
	return verdict_copies_are_small(copies);
}

/* Advice must not ask for what the code already does. */
static enum remedy remedy_of_copy(const struct search *search, const struct finding *finding)
{
	const struct topic *wait = finding->topic;
	/* PyTorch follows a copy with a sync on the same line, unless non_blocking is set. */
	bool is_async =
		wait->key.copy_api ?
			wait->copies && wait->copies->key.site != wait->key.site :
			strstr(catalog_text(search->catalog, wait->key.name), "Async") != NULL;

	if (finding->kind == FINDING_BLOCKING_COPY)
		return is_async ? REMEDY_WAIT_LATER : REMEDY_USUAL;
	if (finding->kind != FINDING_PAGEABLE_COPY)
		return REMEDY_USUAL;
	if (wait->key.direction == COPY_TO_DEVICE && finding->copies.amounts[COPY_BYTES] &&
	    may_be_constants(search, &finding->copies))
		return REMEDY_MAKE_ON_GPU;
	if (is_async)
		return REMEDY_PIN_ONLY;
	return wait->key.direction == COPY_TO_HOST ? REMEDY_PIN_DOWNLOAD : REMEDY_USUAL;
}

static bool is_memory_call(const struct search *search, const struct topic *wait)
{
	struct topic_key key = { wait->key.site, wait->key.name, .kind = TOPIC_MEMORY };

	key.detail = CALL_FREE;
	if (map_find(&search->journal->by_key, &key))
		return true;
	key.detail = CALL_ALLOC;
	return map_find(&search->journal->by_key, &key);
}

/* Returns false for a wait that no change at its own site would remove. */
static bool classify(const struct search *search, const struct topic *wait, struct finding *finding)
{
	*finding = (struct finding){ .topic = wait, .tally = wait->sum };
	switch (wait->key.detail) {
	case WAIT_COPY:
		finding->copies = verdict_copies_of(search->assessment, wait);
		finding->kind = kind_of_copy(wait, &finding->copies);
		finding->remedy = remedy_of_copy(search, finding);
		return true;
	case WAIT_HOST_FUNCTION:
	case WAIT_SYNC:
		finding->kind = wait->syncs_device ? FINDING_DEVICE_SYNC : FINDING_SYNC;
		if (wait->syncs_device)
			finding->narrowed =
				gain_of_narrowing(search->assessment, search->savings, wait);
		return true;
	case WAIT_POLLING:
		finding->kind = FINDING_POLLING;
		return true;
	case WAIT_IMPLICIT:
		finding->kind = FINDING_ALLOCATION;
		return is_memory_call(search, wait);
	default:
		return false;
	}
}

static bool spins(const struct search *search, const struct tally *polls)
{
	return is_share(search->assessment, polls->amounts[AMOUNT_NS], HABIT_PERCENT) &&
	       polls->amounts[AMOUNT_NS] / SPINNING_POLL_NS < polls->amounts[WAIT_CALLS];
}

static uint64_t exposed_copies_ns(const struct tally *work)
{
	return time_since(work->amounts[WORK_BUSY], work->amounts[WORK_NOT_COPYING]);
}

/* Pinned memory lets a copy run beside kernels, which a replay in stream order does not show. */
static void consider_overlap(const struct search *search, struct candidate *candidate)
{
	struct finding *finding = &candidate->finding;
	uint64_t ns = MIN(finding->copies.amounts[COPY_DEVICE_NS],
			  exposed_copies_ns(&search->assessment->work));
	struct gain gain = { GAIN_ESTIMATE, finding->gain.ns + ns };

	if (!is_worthwhile(search, gain))
		return;
	finding->gain = gain;
	candidate->overlap_ns = ns;
	candidate->worthwhile = true;
}

/* A checkpoint, or anything in a run with no loop, counts if the replay makes much of it. */
static bool is_finding_alone(const struct search *search, const struct candidate *candidate)
{
	const struct finding *finding = &candidate->finding;

	if (recurs(search->assessment, &finding->tally) && !finding->covers_slow_steps)
		return is_worthwhile(search, finding->gain);
	return candidate->replayed && finding->kind != FINDING_ALLOCATION &&
	       is_share(search->assessment, finding->gain.ns, HABIT_PERCENT);
}

/* A host that runs ahead has queued work to cover a pause with, whatever the pause's cause. */
static bool only_covers_slow_steps(const struct search *search, struct gain gain)
{
	const struct assessment *assessment = search->assessment;
	uint64_t slow_ns = gain_idle_in_slow_steps_ns(assessment);

	return is_worthwhile(search, gain) && slow_ns * 2 > gain.ns &&
	       time_since(assessment->idle_ns, slow_ns) * 2 < gain.ns &&
	       !is_share(assessment, time_since(assessment->idle_ns, slow_ns), PREDICTED_PERCENT);
}

static void find_wait(struct search *search, const struct topic *wait)
{
	const struct assessment *assessment = search->assessment;
	struct candidate candidate = { .change = { gain_origin_of_wait(assessment, wait) } };
	struct finding *finding = &candidate.finding;
	bool in_loop = recurs(assessment, &wait->sum);

	if (!wait->sum.count || !classify(search, wait, finding))
		return;
	finding->gain = gain_of_wait(assessment, search->savings, wait);
	candidate.replayed = finding->gain.basis != GAIN_UNKNOWN;
	if (!candidate.replayed) {
		finding->gain = estimate_of_wait(assessment, &wait->sum);
		candidate.idle_ns = finding->gain.ns;
	}
	finding->covers_slow_steps = in_loop && candidate.replayed &&
				     wait->sum.count * 2 >= assessment->steady.steps &&
				     only_covers_slow_steps(search, finding->gain);
	candidate.least_percent = in_loop && !finding->covers_slow_steps ? 0 : HABIT_PERCENT;
	candidate.worthwhile = is_finding_alone(search, &candidate);
	if (!candidate.worthwhile && in_loop && finding->kind == FINDING_PAGEABLE_COPY)
		consider_overlap(search, &candidate);
	candidate.always_named =
		in_loop && finding->kind == FINDING_POLLING && spins(search, &wait->sum);
	/* A lesser wait may belong to a set. Behind launches that block, it shows nothing of its
	 * own. */
	if (candidate.worthwhile || candidate.always_named ||
	    ((in_loop || candidate.replayed) && !has_finding(search, FINDING_LAUNCH_BLOCKING)))
		propose(search, candidate);
}

/* A change to all the calls of some kind. Where there is no replay, it is taken to gain idle_ns. */
static struct candidate candidate_of_what_if(const struct search *search, struct finding finding,
					     enum what_if what_if, uint64_t idle_ns)
{
	struct candidate candidate = { finding, { .what_if = what_if }, .worthwhile = true };

	candidate.finding.gain = gain_of_what_if(search->assessment, search->savings, what_if);
	candidate.replayed = candidate.finding.gain.basis != GAIN_UNKNOWN;
	if (!candidate.replayed) {
		candidate.finding.gain = (struct gain){ GAIN_ESTIMATE, idle_ns };
		candidate.idle_ns = idle_ns;
	}
	return candidate;
}

/* Allocating is slow even when it waits for nothing. */
static void find_slow_allocations(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	struct finding finding = { FINDING_ALLOCATION };
	const struct topic *calls;
	/* With no loop, allocations that nothing frees are a cache that is still filling. */
	bool churns = assessment->steady.steps;
	struct candidate candidate;
	struct gain *gain = &candidate.finding.gain;

	journal_each(calls, search->journal, TOPIC_MEMORY) {
		if (!recurs(assessment, &calls->sum))
			continue;
		finding_include(&finding, calls, AMOUNT_NS);
		churns |= calls->key.detail == CALL_FREE;
	}
	if (!finding.topic || !churns || !assessment->device_times ||
	    has_finding(search, FINDING_ALLOCATION))
		return;
	candidate =
		candidate_of_what_if(search, finding, WHAT_IF_NO_ALLOCATIONS,
				     MIN(finding.tally.amounts[AMOUNT_NS], assessment->starved_ns));
	gain->ns = MIN(gain->ns, finding.tally.amounts[AMOUNT_NS]);
	if (is_worthwhile(search, *gain))
		propose(search, candidate);
}

static void find_legacy_stream(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	uint64_t most_ns = assessment->work.amounts[WORK_BUSY] - gain_busiest_stream_ns(assessment);
	struct finding finding = { FINDING_LEGACY_STREAM };
	const struct topic *held;

	journal_each(held, search->journal, TOPIC_LEGACY)
		finding_include(&finding, held, AMOUNT_NS);
	finding.gain =
		(struct gain){ GAIN_ESTIMATE, MIN(finding.tally.amounts[AMOUNT_NS], most_ns) };
	if (finding.topic && recurs(assessment, &finding.tally) &&
	    is_worthwhile(search, finding.gain))
		add_estimate(search, finding, true);
}

/* A copy that the host waits for, or whose memory is pageable, has a finding of its own. */
static bool is_found_copy(const struct search *search, const struct topic *work)
{
	array_each(candidate, &search->candidates.all) {
		const struct topic *wait = candidate->finding.topic;

		if (candidate->worthwhile && candidate->finding.copies.count &&
		    (wait->copies ?: wait)->key.site == work->key.site)
			return true;
	}
	return work->key.flags & TOPIC_PAGEABLE;
}

/* Only so much copying can hide as there are kernels to hide it behind. */
static void find_exposed_copies(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	struct finding finding = { FINDING_EXPOSED_COPY };
	const struct topic *work;

	journal_each(work, search->journal, TOPIC_WORK) {
		if (work->key.detail == OP_COPY && exposed_copies_ns(&work->sum) &&
		    !(work->key.flags & TOPIC_IN_GRAPH) && !is_found_copy(search, work))
			finding_include(&finding, work, WORK_BUSY);
	}
	finding.gain = (struct gain){ GAIN_ESTIMATE, MIN(exposed_copies_ns(&finding.tally),
							 assessment->bound_ns[BOUND_GPU]) };
	if (finding.topic && recurs(assessment, &finding.tally) &&
	    is_worthwhile(search, finding.gain))
		add_estimate(search, finding, true);
}

static struct finding waits_of_cause(const struct search *search, enum finding_kind kind,
				     enum wait_cause cause)
{
	struct finding finding = { kind };
	const struct topic *wait;

	journal_each(wait, search->journal, TOPIC_WAIT) {
		if (wait->key.detail == cause)
			finding_include(&finding, wait, AMOUNT_NS);
	}
	return finding;
}

/* A full queue is healthy, unless the host needed that time and the GPU starves later. */
static void find_full_queue(struct search *search)
{
	struct finding finding = waits_of_cause(search, FINDING_FULL_QUEUE, WAIT_QUEUE_FULL);

	finding.gain =
		(struct gain){ GAIN_ESTIMATE, MIN(finding.tally.amounts[AMOUNT_NS],
						  search->assessment->bound_ns[BOUND_HOST]) };
	if (finding.topic && recurs(search->assessment, &finding.tally) &&
	    is_worthwhile(search, finding.gain))
		add_estimate(search, finding, false);
}

static void find_launch_blocking(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	struct finding finding =
		waits_of_cause(search, FINDING_LAUNCH_BLOCKING, WAIT_BLOCKING_LAUNCH);

	if (!finding.topic || !recurs(assessment, &finding.tally) ||
	    finding.tally.count * 4 < assessment->eager_kernels.count * 3)
		return;
	propose(search, candidate_of_what_if(search, finding, WHAT_IF_ASYNC_LAUNCHES,
					     assessment->starved_ns));
}

/* Less what tracing itself put before these launches, which an untraced run would not have. */
static struct gain gain_of_gaps(const struct search *search, uint64_t gaps_ns, uint64_t launches)
{
	const struct assessment *assessment = search->assessment;
	uint64_t cost_ns = catalog_process(search->catalog, assessment->process->id)->call_cost_ns;

	return (struct gain){ GAIN_ESTIMATE,
			      time_since(MIN(gaps_ns, assessment->bound_ns[BOUND_LAUNCHING]),
					 launches * cost_ns) };
}

/* A graph takes away the short gaps. What it spares of host work and kernel time is not known. */
static void find_tiny_kernels(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	struct finding finding = { FINDING_TINY_KERNELS }, rest = finding;
	struct finding optimizer = { FINDING_TINY_KERNELS, .remedy = REMEDY_FUSE_OPTIMIZER };
	uint64_t gaps_ns = assessment->eager_kernels.amounts[WORK_GAP_LAUNCHING];
	const struct topic *work;

	journal_each(work, search->journal, TOPIC_WORK) {
		if (work->key.detail != OP_KERNEL || work->key.flags & TOPIC_IN_GRAPH ||
		    work->sum.amounts[AMOUNT_NS] >= work->sum.count * TINY_KERNEL_NS)
			continue;
		finding_include(&finding, work, WORK_GAP_LAUNCHING);
		finding_include(framework_could_fuse(search->catalog, work->stack) ? &optimizer :
										     &rest,
				work, WORK_GAP_LAUNCHING);
	}
	if (!finding.topic || finding.tally.count < TINY_KERNELS_MIN ||
	    finding.tally.count * 2 < assessment->eager_kernels.count ||
	    has_finding(search, FINDING_LAUNCH_BLOCKING))
		return;
	optimizer.gain = gain_of_gaps(search, optimizer.tally.amounts[WORK_GAP_LAUNCHING],
				      optimizer.tally.count);
	if (optimizer.topic && is_share(assessment, optimizer.gain.ns, HABIT_PERCENT)) {
		add_estimate(search, optimizer, false);
		gaps_ns = time_since(gaps_ns, optimizer.tally.amounts[WORK_GAP_LAUNCHING]);
		finding = rest;
	}
	finding.gain = gain_of_gaps(search, gaps_ns, finding.tally.count);
	if (finding.topic && is_share(assessment, finding.gain.ns, HABIT_PERCENT))
		add_estimate(search, finding, false);
}

static double share_of(const struct finding *finding)
{
	return (double)finding->gain.ns / (double)steady_ns(&finding->of->steady);
}

int finding_compare(const void *a, const void *b)
{
	const struct finding *left = a, *right = b;

	return ORDER_OF(share_of(right), share_of(left))					 ?:
		       ORDER_OF(right->tally.amounts[AMOUNT_NS], left->tally.amounts[AMOUNT_NS]) ?:
		       ORDER_OF(left->of->process->id, right->of->process->id)			 ?:
		       ORDER_OF(left->topic->id, right->topic->id);
}

void findings_make(struct assessment *assessment, const struct catalog *catalog,
		   const struct savings *savings)
{
	struct search search = { assessment, &assessment->process->journal, catalog, savings };
	const struct topic *wait;

	if (assessment->verdict == BOUND_TOO_LITTLE_WORK || !steady_ns(&assessment->steady))
		return;
	find_launch_blocking(&search);
	journal_each(wait, search.journal, TOPIC_WAIT)
		find_wait(&search, wait);
	find_slow_allocations(&search);
	find_legacy_stream(&search);
	find_full_queue(&search);
	find_tiny_kernels(&search);
	find_exposed_copies(&search);
	advice_find_delays(assessment, catalog, savings, &search.candidates);
	plan_make(assessment, savings, &search.candidates);
	suppliers_qualify_findings(assessment);
	array_each(finding, &assessment->findings)
		finding->framework = framework_advice_of(catalog, finding);
}
