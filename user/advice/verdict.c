// SPDX-License-Identifier: BSD-2-Clause
#include "advice/verdict.h"

#include "advice/gain.h"

/* The GPU holds a process up if it computes for this share, or no other cause has the next. */
#define GPU_BOUND_PERCENT 85
#define CAUSE_PERCENT 10
#define TIMES_MISSING_PERCENT 20
/* Less than both is a unit test or a warm-up, not a workload. */
#define FEW_OPS 20
#define LITTLE_WORK_NS NS_PER_MS
/* With no loop, what follows a start-up this many times as long is only its end. */
#define START_UP_DOMINATES 50
/* The bus moves this much in the time of one launch. */
#define SMALL_COPY_BYTES 65536

struct tally verdict_copies_of(const struct assessment *assessment, const struct topic *wait)
{
	struct topic_key key = { wait->key.site, wait->key.copy_api ?: wait->key.name,
				 .kind = TOPIC_COPY, .direction = wait->key.direction };
	const struct topic *copies =
		wait->copies ?: map_find(&assessment->process->journal.by_key, &key);

	return copies && wait->key.detail == WAIT_COPY ? copies->sum : (struct tally){ 0 };
}

bool verdict_copies_are_small(const struct tally *copies)
{
	return copies->amounts[COPY_BYTES] <= copies->count * SMALL_COPY_BYTES;
}

static void move(struct assessment *assessment, enum bound from, enum bound to, uint64_t *ns)
{
	uint64_t moved_ns = MIN(*ns, assessment->bound_ns[from]);

	assessment->bound_ns[from] -= moved_ns;
	assessment->bound_ns[to] += moved_ns;
	*ns -= moved_ns;
}

/* Takes time from the two kinds of idleness that the host causes, in their proportion. */
static void move_idle(struct assessment *assessment, enum bound to, uint64_t ns)
{
	uint64_t host_ns = assessment->bound_ns[BOUND_HOST];
	uint64_t both_ns = host_ns + assessment->bound_ns[BOUND_LAUNCHING];
	uint64_t part_ns = both_ns ? (uint64_t)((double)ns * (double)host_ns / (double)both_ns) : 0;

	ns = time_since(ns, part_ns);
	move(assessment, BOUND_HOST, to, &part_ns);
	move(assessment, BOUND_LAUNCHING, to, &ns);
}

/* The idle time that waits cause is what the replay gains without them. */
static void charge_waits(struct assessment *assessment, const struct savings *savings)
{
	uint64_t all_ns = 0, bulk_ns = 0, idle_after_ns = 0, ns;
	const struct topic *wait;

	journal_each(wait, &assessment->process->journal, TOPIC_WAIT) {
		struct tally copies = verdict_copies_of(assessment, wait);

		if (wait->key.detail == WAIT_QUEUE_FULL)
			continue;
		all_ns += wait->sum.amounts[AMOUNT_NS];
		idle_after_ns += wait->sum.amounts[WAIT_IDLE_AFTER];
		/* Staging takes about as long again as the transfer. */
		if (!verdict_copies_are_small(&copies))
			bulk_ns += MIN(wait->sum.amounts[AMOUNT_NS],
				       2 * copies.amounts[COPY_DEVICE_NS]);
	}
	assessment->from_waits = gain_of_what_if(assessment, savings, WHAT_IF_NO_WAITS);
	if (assessment->from_waits.basis == GAIN_UNKNOWN)
		assessment->from_waits =
			(struct gain){ GAIN_ESTIMATE, MIN(idle_after_ns, assessment->starved_ns) };
	assessment->from_waits.ns = ns = MIN(assessment->from_waits.ns, all_ns);
	move_idle(assessment, bulk_ns * 2 >= all_ns ? BOUND_COPIES : BOUND_SYNCS, ns);
}

/* Operations that cross the steady state's edges count in full, so there can be too much. */
static void fit(struct assessment *assessment)
{
	uint64_t whole_ns = steady_ns(&assessment->steady), sum_ns = 0;

	for (int cause = 0; cause < BOUND_CAUSES; cause++)
		sum_ns += assessment->bound_ns[cause];
	for (int cause = 0; cause < BOUND_CAUSES && sum_ns > whole_ns; cause++)
		assessment->bound_ns[cause] =
			(uint64_t)((__uint128_t)assessment->bound_ns[cause] * whole_ns / sum_ns);
}

static void divide(struct assessment *assessment, const struct savings *savings)
{
	const uint64_t *work = assessment->work.amounts, *waits = assessment->waits.amounts;
	uint64_t *bound_ns = assessment->bound_ns;
	const struct topic *topic;
	/* Two processes that take turns each lose half of the time that they overlap. */
	uint64_t ns = waits[WAIT_BESIDE_NEIGHBOUR] / 2;

	bound_ns[BOUND_GPU] = work[WORK_COMPUTING];
	bound_ns[BOUND_COMMUNICATION] = time_since(work[WORK_NOT_COPYING], work[WORK_COMPUTING]);
	bound_ns[BOUND_COPIES] = time_since(work[WORK_BUSY], work[WORK_NOT_COPYING]);
	bound_ns[BOUND_LAUNCHING] = work[WORK_GAP_LAUNCHING];
	bound_ns[BOUND_HOST] = work[WORK_GAP_HOST];
	bound_ns[BOUND_NEIGHBOUR] = work[WORK_GAP_NEIGHBOUR];
	bound_ns[BOUND_UNEXPLAINED] = work[WORK_GAP_UNEXPLAINED];
	journal_each(topic, &assessment->process->journal, TOPIC_UNKNOWN) {
		uint64_t unknown_ns = topic->sum.amounts[AMOUNT_NS];

		move(assessment, BOUND_UNEXPLAINED, BOUND_TIMES_MISSING, &unknown_ns);
		move_idle(assessment, BOUND_TIMES_MISSING, unknown_ns);
	}
	assessment->starved_ns = bound_ns[BOUND_LAUNCHING] + bound_ns[BOUND_HOST];
	assessment->idle_ns =
		assessment->starved_ns + bound_ns[BOUND_NEIGHBOUR] + bound_ns[BOUND_UNEXPLAINED];
	move(assessment, BOUND_GPU, BOUND_NEIGHBOUR, &ns);
	charge_waits(assessment, savings);
	fit(assessment);
}

static uint64_t host_gap_ns(const struct topic *work)
{
	return work->sum.amounts[WORK_GAP_HOST];
}

static uint64_t exposed_copy_ns(const struct topic *work)
{
	return time_since(work->sum.amounts[WORK_BUSY], work->sum.amounts[WORK_NOT_COPYING]);
}

static struct culprit find_culprit(const struct assessment *assessment,
				   uint64_t (*measure)(const struct topic *))
{
	struct site_total {
		uint32_t site;
		uint64_t ns;
	} * total, most = { 0 };
	uint64_t all_ns = 0, direction_ns[COPY_DIRECTION_COUNT] = { 0 };
	struct culprit culprit = { 0 };
	const struct topic *work;
	struct map sites = { 0 };

	journal_each(work, &assessment->process->journal, TOPIC_WORK) {
		uint32_t site =
			measure == host_gap_ns && work->follows_host_function ? 0 : work->key.site;

		total = map_obtain(&sites, &site, struct site_total);
		total->ns += measure(work);
		most = total->ns > most.ns ? *total : most;
		all_ns += measure(work);
		direction_ns[work->key.direction] += measure(work);
	}
	map_free(&sites);
	culprit.site = most.ns * 3 >= all_ns ? most.site : 0;
	for (int direction = 0; direction < COPY_DIRECTION_COUNT; direction++) {
		if (direction_ns[direction] * 2 > all_ns)
			culprit.direction = direction;
	}
	return culprit;
}

/* A span that was chosen for its pause needs no work to be judged by. */
static bool is_chosen_pause(const struct assessment *assessment)
{
	uint64_t whole_ns = steady_ns(&assessment->steady), known_ns = 0;

	array_each(row, &assessment->idle.rows)
		known_ns += row->ns - row->times_missing_ns;
	return assessment->is_cut && MIN(known_ns, assessment->starved_ns) * 2 > whole_ns;
}

static bool is_too_little(const struct assessment *assessment)
{
	const struct steady *steady = &assessment->steady;

	if (is_chosen_pause(assessment))
		return false;
	if (!steady->steps && assessment->process->set_up_ns &&
	    steady_ns(steady) < assessment->run_ns / START_UP_DOMINATES)
		return true;
	return !steady_ns(steady) || (assessment->work.count < FEW_OPS &&
				      assessment->work.amounts[WORK_BUSY] < LITTLE_WORK_NS);
}

static enum bound choose(const struct assessment *assessment)
{
	const uint64_t *bound_ns = assessment->bound_ns;
	enum bound largest = BOUND_LAUNCHING;

	if (is_too_little(assessment))
		return BOUND_TOO_LITTLE_WORK;
	if (is_share(assessment, bound_ns[BOUND_GPU], GPU_BOUND_PERCENT))
		return BOUND_GPU;
	if (is_share(assessment, bound_ns[BOUND_TIMES_MISSING], TIMES_MISSING_PERCENT))
		return BOUND_TIMES_MISSING;
	for (enum bound cause = largest; cause < BOUND_TIMES_MISSING; cause++) {
		if (bound_ns[cause] > bound_ns[largest])
			largest = cause;
	}
	return is_share(assessment, bound_ns[largest], CAUSE_PERCENT) ? largest : BOUND_GPU;
}

enum idle_cause verdict_idle_cause(const struct assessment *assessment)
{
	const struct idle_rows *idle = &assessment->idle;
	enum idle_cause most = IDLE_UNKNOWN;

	for (enum idle_cause cause = 0; cause < IDLE_UNKNOWN; cause++)
		most = idle->cause_ns[cause] > idle->cause_ns[most] ? cause : most;
	return idle->cause_ns[most] * 3 >= idle->total_ns ? most : IDLE_UNKNOWN;
}

void verdict_reach(struct assessment *assessment, const struct savings *savings)
{
	if (!assessment->device_times) {
		assessment->verdict = BOUND_NO_DEVICE_TIMES;
		return;
	}
	divide(assessment, savings);
	assessment->starved = find_culprit(assessment, host_gap_ns);
	assessment->copier = find_culprit(assessment, exposed_copy_ns);
	assessment->verdict = choose(assessment);
}
