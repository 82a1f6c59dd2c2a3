// SPDX-License-Identifier: BSD-2-Clause
#include "advice/findings.h"

#include "advice/gain.h"
#include "advice/verdict.h"

/* The least gain that is worth a change, in percent. An estimate must promise more. */
#define PREDICTED_PERCENT 3
#define ESTIMATED_PERCENT 5
/* From this share on, a habit of the host's is worth naming. */
#define HABIT_PERCENT 10
#define SCALAR_BYTES 64
/* A loop that polls more often than this is not sleeping in between. */
#define SPINNING_POLL_NS (50 * NS_PER_US)
#define TINY_KERNEL_NS (50 * NS_PER_US)
#define TINY_KERNELS_MIN 100

struct search {
	struct assessment *assessment;
	const struct journal *journal;
	const struct savings *savings;
};

static bool is_worthwhile(const struct search *search, struct gain gain)
{
	return is_share(search->assessment, gain.ns,
			gain.basis == GAIN_ESTIMATE ? ESTIMATED_PERCENT : PREDICTED_PERCENT);
}

static void add(struct search *search, struct finding finding)
{
	finding.of = search->assessment;
	array_push(&search->assessment->findings, finding);
}

static bool has_finding(const struct search *search, enum finding_kind kind)
{
	array_each(finding, &search->assessment->findings) {
		if (finding->kind == kind)
			return true;
	}
	return false;
}

/* The lesser of how long a wait lasted, and how long the GPU then lacked work. */
static struct gain estimate_of_wait(const struct assessment *assessment, const struct tally *waits)
{
	uint64_t idle_ns = assessment->device_times ?
				   MIN(waits->amounts[WAIT_IDLE_AFTER], assessment->starved_ns) :
				   time_since(steady_ns(&assessment->steady),
					      assessment->waits.amounts[AMOUNT_NS]);

	return (struct gain){ GAIN_ESTIMATE, MIN(waits->amounts[AMOUNT_NS], idle_ns) };
}

static struct gain gain_without(const struct search *search, const struct topic *wait)
{
	struct gain gain = gain_of_wait(search->assessment, search->savings, wait);

	if (gain.basis == GAIN_UNKNOWN)
		return estimate_of_wait(search->assessment, &wait->sum);
	return gain;
}

static enum finding_kind kind_of_copy(const struct topic *wait, const struct tally *copies)
{
	if (wait->key.direction == COPY_TO_HOST && copies->amounts[COPY_BYTES] &&
	    copies->amounts[COPY_BYTES] <= copies->count * SCALAR_BYTES)
		return FINDING_SCALAR_READBACK;
	return copies->amounts[COPY_PAGEABLE] * 2 > copies->count ? FINDING_PAGEABLE_COPY :
								    FINDING_BLOCKING_COPY;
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
		return true;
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

/* Pinned memory lets a copy run beside kernels, which a replay in stream order does not show. */
static struct gain gain_of_overlap(const struct search *search, const struct finding *finding)
{
	const struct assessment *assessment = search->assessment;
	uint64_t exposed_ns = time_since(assessment->work.amounts[WORK_BUSY],
					 assessment->work.amounts[WORK_NOT_COPYING]);

	return (struct gain){ GAIN_ESTIMATE,
			      finding->gain.ns +
				      MIN(finding->copies.amounts[COPY_DEVICE_NS], exposed_ns) };
}

/* A long wait that another of the loop's would take over, or that other one. */
static void find_hidden(const struct search *search, bool *hidden)
{
	const struct assessment *assessment = search->assessment;
	const struct topic *wait, *heir;

	journal_each(wait, search->journal, TOPIC_WAIT) {
		if (!recurs(assessment, &wait->sum) ||
		    !is_share(assessment, wait->sum.amounts[AMOUNT_NS], ESTIMATED_PERCENT))
			continue;
		heir = gain_heir_of_wait(assessment, search->savings, wait);
		if (heir && recurs(assessment, &heir->sum))
			hidden[wait->id] = hidden[heir->id] = true;
	}
}

/* A checkpoint, or anything in a run with no loop, counts if the replay makes much of it. */
static bool is_costly_once(const struct search *search, const struct topic *wait)
{
	const struct assessment *assessment = search->assessment;

	return wait->sum.count && wait->key.detail != WAIT_IMPLICIT &&
	       is_share(assessment, gain_of_wait(assessment, search->savings, wait).ns,
			HABIT_PERCENT);
}

static bool is_finding_alone(const struct search *search, const struct topic *wait,
			     struct finding *finding)
{
	if (!(recurs(search->assessment, &wait->sum) || is_costly_once(search, wait)) ||
	    !classify(search, wait, finding))
		return false;
	finding->gain = gain_without(search, wait);
	return is_worthwhile(search, finding->gain);
}

/* What the loop gains without any wait, beyond the findings so far, which are all of waits. */
static struct gain gain_of_the_rest(const struct search *search)
{
	struct gain rest = search->assessment->from_waits;

	/* Behind launches that block, the other waits show nothing of their own. */
	if (has_finding(search, FINDING_LAUNCH_BLOCKING))
		return (struct gain){ GAIN_UNKNOWN };
	array_each(finding, &search->assessment->findings)
		rest.ns = time_since(rest.ns, finding->gain.ns);
	rest.basis = rest.basis == GAIN_ESTIMATE ? GAIN_TOGETHER_ESTIMATE : GAIN_TOGETHER;
	return rest;
}

/* Whether the waits gain more together than all their single gains. */
static bool some_hide_others(const struct search *search)
{
	struct gain excess = search->assessment->from_waits;
	const struct topic *wait;

	journal_each(wait, search->journal, TOPIC_WAIT) {
		if (wait->sum.count)
			excess.ns = time_since(excess.ns, gain_without(search, wait).ns);
	}
	return is_worthwhile(search, excess);
}

/* A wait that costs little alone, but lets the GPU run dry. */
static bool shares_blame(const struct assessment *assessment, const struct topic *wait)
{
	const uint64_t *amounts = wait->sum.amounts;

	return amounts[WAIT_IDLE_AFTER] && wait->sum.count &&
	       (recurs(assessment, &wait->sum) ||
		is_share(assessment, amounts[AMOUNT_NS] + amounts[WAIT_IDLE_AFTER], 1));
}

/* Waits that hide each other, or many small ones, gain little alone and much together. */
static void find_lesser_waits(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	bool *hidden = alloc_zeroed(search->journal->topics.count + 1);
	struct gain rest = gain_of_the_rest(search);
	bool rest_is_large = is_share(assessment, rest.ns, HABIT_PERCENT);
	const struct topic *wait;
	struct finding finding;

	if (is_worthwhile(search, rest) && some_hide_others(search))
		find_hidden(search, hidden);
	journal_each(wait, search->journal, TOPIC_WAIT) {
		bool together =
			hidden[wait->id] || (rest_is_large && shares_blame(assessment, wait));

		if (!(together || recurs(assessment, &wait->sum)) ||
		    is_finding_alone(search, wait, &finding) || !classify(search, wait, &finding))
			continue;
		finding.gain = together ? rest : gain_without(search, wait);
		if (!together && finding.kind == FINDING_PAGEABLE_COPY)
			finding.gain = gain_of_overlap(search, &finding);
		if (is_worthwhile(search, finding.gain) ||
		    (finding.kind == FINDING_POLLING && spins(search, &wait->sum)))
			add(search, finding);
	}
	free(hidden);
}

static void find_waits(struct search *search)
{
	const struct topic *wait;
	struct finding finding;

	journal_each(wait, search->journal, TOPIC_WAIT) {
		if (is_finding_alone(search, wait, &finding))
			add(search, finding);
	}
	find_lesser_waits(search);
}

/* Adds up some topics for one finding, which is placed at the site that has the most. */
static void include(struct finding *finding, const struct topic *topic, enum amount by)
{
	tally_add(&finding->tally, &topic->sum);
	if (!finding->topic || topic->sum.amounts[by] > finding->topic->sum.amounts[by])
		finding->topic = topic;
}

static struct gain predicted_or(const struct search *search, enum what_if what_if,
				uint64_t estimate_ns)
{
	struct gain gain = gain_of_what_if(search->assessment, search->savings, what_if);

	return gain.basis == GAIN_UNKNOWN ? (struct gain){ GAIN_ESTIMATE, estimate_ns } : gain;
}

/* Allocating is slow even when it waits for nothing. */
static void find_slow_allocations(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	struct finding finding = { FINDING_ALLOCATION };
	const struct topic *calls;
	/* With no loop, allocations that nothing frees are a cache that is still filling. */
	bool churns = assessment->steady.steps;
	uint64_t most_ns;

	journal_each(calls, search->journal, TOPIC_MEMORY) {
		if (!recurs(assessment, &calls->sum))
			continue;
		include(&finding, calls, AMOUNT_NS);
		churns |= calls->key.detail == CALL_FREE;
	}
	if (!finding.topic || !churns || !assessment->device_times ||
	    has_finding(search, FINDING_ALLOCATION))
		return;
	most_ns = MIN(finding.tally.amounts[AMOUNT_NS], assessment->starved_ns);
	finding.gain = predicted_or(search, WHAT_IF_NO_ALLOCATIONS, most_ns);
	finding.gain.ns = MIN(finding.gain.ns, finding.tally.amounts[AMOUNT_NS]);
	if (is_worthwhile(search, finding.gain))
		add(search, finding);
}

static void find_legacy_stream(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	uint64_t most_ns = assessment->work.amounts[WORK_BUSY] - gain_busiest_stream_ns(assessment);
	struct finding finding = { FINDING_LEGACY_STREAM };
	const struct topic *held;

	journal_each(held, search->journal, TOPIC_LEGACY)
		include(&finding, held, AMOUNT_NS);
	finding.gain =
		(struct gain){ GAIN_ESTIMATE, MIN(finding.tally.amounts[AMOUNT_NS], most_ns) };
	if (finding.topic && recurs(assessment, &finding.tally) &&
	    is_worthwhile(search, finding.gain))
		add(search, finding);
}

static struct finding waits_of_cause(const struct search *search, enum finding_kind kind,
				     enum wait_cause cause)
{
	struct finding finding = { kind };
	const struct topic *wait;

	journal_each(wait, search->journal, TOPIC_WAIT) {
		if (wait->key.detail == cause)
			include(&finding, wait, AMOUNT_NS);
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
		add(search, finding);
}

static void find_launch_blocking(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	struct finding finding =
		waits_of_cause(search, FINDING_LAUNCH_BLOCKING, WAIT_BLOCKING_LAUNCH);

	if (!finding.topic || !recurs(assessment, &finding.tally) ||
	    finding.tally.count * 4 < assessment->eager_kernels.count * 3)
		return;
	finding.gain = predicted_or(search, WHAT_IF_ASYNC_LAUNCHES, assessment->starved_ns);
	add(search, finding);
}

/* A graph takes away the short gaps. What it spares of host work and kernel time is not known. */
static void find_tiny_kernels(struct search *search)
{
	const struct assessment *assessment = search->assessment;
	struct finding finding = { FINDING_TINY_KERNELS };
	const struct topic *work;

	journal_each(work, search->journal, TOPIC_WORK) {
		if (work->key.detail == OP_KERNEL && !(work->key.flags & TOPIC_IN_GRAPH) &&
		    work->sum.amounts[AMOUNT_NS] < work->sum.count * TINY_KERNEL_NS)
			include(&finding, work, WORK_GAP_LAUNCHING);
	}
	if (!finding.topic || finding.tally.count < TINY_KERNELS_MIN ||
	    finding.tally.count * 2 < assessment->eager_kernels.count ||
	    has_finding(search, FINDING_LAUNCH_BLOCKING))
		return;
	finding.gain = (struct gain){ GAIN_ESTIMATE,
				      MIN(assessment->eager_kernels.amounts[WORK_GAP_LAUNCHING],
					  assessment->bound_ns[BOUND_LAUNCHING]) };
	if (is_share(assessment, finding.gain.ns, HABIT_PERCENT))
		add(search, finding);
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

void findings_make(struct assessment *assessment, const struct savings *savings)
{
	struct search search = { assessment, &assessment->process->journal, savings };

	if (assessment->verdict == BOUND_TOO_LITTLE_WORK || !steady_ns(&assessment->steady))
		return;
	find_launch_blocking(&search);
	find_waits(&search);
	find_slow_allocations(&search);
	find_legacy_stream(&search);
	find_full_queue(&search);
	find_tiny_kernels(&search);
	array_sort(&assessment->findings, finding_compare);
}
