// SPDX-License-Identifier: BSD-2-Clause
#include "advice/delay_remedies.h"

#include "advice/delay_topics.h"
#include "advice/gain.h"
#include "advice/purpose.h"
#include "advice/suppliers.h"

/* A loader that is waited for less than once in so many steps keeps up on average. */
#define KEEPS_UP_STEPS 16
/* A line polls if it sleeps again, with no CUDA call between, once in so many times. */
#define POLLING_RARITY 4
/* A pool works ahead if the loop goes on during one part in so many of its work. */
#define AHEAD_RARITY 5

unsigned int advice_loader_workers(const struct finding *finding)
{
	return MAX(finding->topic->key.flags - LOADER_PLACE_COUNT, 0);
}

uint64_t advice_without_cpu_ns(const struct assessment *assessment)
{
	return assessment->idle.cause_ns[IDLE_CPU_STARVED] +
	       assessment->idle.cause_ns[IDLE_THROTTLED];
}

bool advice_has_no_probes(const struct assessment *assessment, const struct catalog *catalog)
{
	return catalog_process(catalog, assessment->process->id)->flags & PROCESS_NO_PROBES;
}

static bool is_for(const struct catalog *catalog, const struct delay_total *total,
		   enum purpose purpose)
{
	return host_call_is_for(catalog, (struct host_call){ total->origin.site, total->stack },
				purpose) ||
	       host_call_is_for(catalog, (struct host_call){ total->finding.site, total->stack },
				purpose);
}

static bool loader_keeps_up(const struct assessment *assessment, const struct delay_total *total)
{
	const struct tally *tally = &total->finding.tally;
	uint64_t workers = advice_loader_workers(&total->finding), count = tally->count;

	if (workers && tally->amounts[DELAY_LONG] > tally->amounts[AMOUNT_NS] / 2)
		count = MIN(count, tally->amounts[DELAY_LONG_COUNT]);
	/* Workers that fall behind together are waited for once in each round. */
	return count * MAX(KEEPS_UP_STEPS, 2 * workers) < assessment->steady.steps;
}

/* 0 if none is seen. */
static uint64_t supplying_ns(const struct assessment *assessment, bool of_loader)
{
	const struct supplier_load *busiest = suppliers_busiest(assessment, of_loader);

	return busiest ? busiest->ns : 0;
}

static uint64_t loop_without_ns(const struct assessment *assessment,
				const struct delay_total *total)
{
	return time_since(steady_ns(&assessment->steady), total->finding.tally.amounts[AMOUNT_NS]);
}

/* One that works in bursts is seldom waited for, whether or not it keeps up on average. */
static enum remedy remedy_of_producer(const struct assessment *assessment,
				      const struct delay_total *total)
{
	return suppliers_fill_a_queue(assessment) &&
			       supplying_ns(assessment, false) <=
				       loop_without_ns(assessment, total) &&
			       delay_is_pause(assessment, &total->finding) ?
		       REMEDY_LENGTHEN_QUEUE :
		       REMEDY_SPEED_UP_PRODUCER;
}

/* One that works for much longer than it is waited for has its work ahead of time already. */
static enum remedy remedy_of_pool(const struct assessment *assessment,
				  const struct delay_total *total)
{
	uint64_t work_ns = supplying_ns(assessment, false);

	return work_ns - work_ns / AHEAD_RARITY > total->finding.tally.amounts[AMOUNT_NS] &&
			       work_ns > loop_without_ns(assessment, total) ?
		       REMEDY_WIDEN_POOL :
		       REMEDY_SUBMIT_AHEAD;
}

static enum remedy remedy_of_loader(const struct assessment *assessment,
				    const struct delay_total *total)
{
	uint64_t ns = total->finding.tally.amounts[AMOUNT_NS];

	if (total->loader_ns[LOADER_IN_THREAD] * 2 > ns)
		return REMEDY_USE_WORKERS;
	if (total->loader_ns[LOADER_IN_WORKERS] * 2 <= ns)
		return REMEDY_USUAL;
	if (total->finding.tally.amounts[DELAY_RECEIVING] * 2 > ns)
		return REMEDY_RECEIVE_LESS;
	if (loader_keeps_up(assessment, total) &&
	    supplying_ns(assessment, true) <= loop_without_ns(assessment, total))
		return REMEDY_PREFETCH;
	return is_share(assessment, advice_without_cpu_ns(assessment), HABIT_PERCENT) ?
		       REMEDY_CHEAPER_SAMPLES :
		       REMEDY_ADD_WORKERS;
}

/* While all of its tasks await something, no frame of theirs is on the stack. */
static bool is_idle_event_loop(const struct catalog *catalog, const struct delay_total *total)
{
	enum idle_cause cause = total->finding.cause;

	return (cause == IDLE_SLEEP || cause == IDLE_IO || cause == IDLE_LOCK) &&
	       is_for(catalog, total, PURPOSE_EVENT_LOOP);
}

static enum remedy remedy_of_peer(const struct assessment *assessment,
				  const struct catalog *catalog, const struct delay_total *total)
{
	if (is_idle_event_loop(catalog, total))
		return REMEDY_AWAIT_LATER;
	if (is_for(catalog, total, PURPOSE_CHILD_PROCESS))
		return REMEDY_LEAVE_CHILD_RUNNING;
	if (is_for(catalog, total, PURPOSE_POOL))
		return remedy_of_pool(assessment, total);
	if (is_for(catalog, total, PURPOSE_JOIN))
		return REMEDY_JOIN_LATER;
	if (is_for(catalog, total, PURPOSE_PUT))
		return REMEDY_SPEED_UP_CONSUMER;
	if (is_for(catalog, total, PURPOSE_QUEUE))
		return remedy_of_producer(assessment, total);
	if (is_for(catalog, total, PURPOSE_MUTEX) && !is_for(catalog, total, PURPOSE_SIGNAL))
		return REMEDY_HOLD_LOCK_LESS;
	/* Only the scheduler tells a wake-up from a timeout, which it calls a sleep. */
	return !total->finding.holder && advice_has_no_probes(assessment, catalog) ?
		       REMEDY_FIND_WAKER :
		       REMEDY_SPEED_UP_PEER;
}

static enum remedy remedy_of_collections(const struct catalog *catalog,
					 const struct delay_total *total)
{
	if (is_for(catalog, total, PURPOSE_COLLECT))
		return REMEDY_STOP_COLLECTING;
	return total->finding.delay.longest_ns < YOUNG_COLLECTION_MAX_NS ?
		       REMEDY_COLLECT_LESS_OFTEN :
		       REMEDY_USUAL;
}

static enum remedy remedy_of_work(const struct catalog *catalog, const struct delay_total *total,
				  bool pause)
{
	const struct delay_facts *facts = &total->finding.delay;
	enum idle_cause cause = total->finding.cause;

	if (facts->period_ns)
		return REMEDY_RAISE_RATE;
	if (cause == IDLE_PAGE_FAULT)
		return REMEDY_KEEP_IN_MEMORY;
	if (is_idle_event_loop(catalog, total))
		return REMEDY_AWAIT_LATER;
	if (cause == IDLE_SLEEP &&
	    facts->further_sleeps * POLLING_RARITY >= total->finding.tally.count)
		return REMEDY_SPEED_UP_POLLED;
	if (cause == IDLE_SLEEP)
		return pause ? REMEDY_SKIP_PAUSE : REMEDY_SKIP_SLEEP;
	if (pause && is_for(catalog, total, PURPOSE_SAVE))
		return REMEDY_SAVE_IN_BACKGROUND;
	if (cause == IDLE_IO && is_for(catalog, total, PURPOSE_NETWORK))
		return REMEDY_REQUEST_AHEAD;
	if (cause == IDLE_IO)
		return pause ? REMEDY_WRITE_IN_BACKGROUND : REMEDY_USUAL;
	if (is_for(catalog, total, PURPOSE_TOKENIZE))
		return REMEDY_TOKENIZE_AHEAD;
	if (cause == IDLE_PYTHON && facts->has_second_cause && facts->second_cause == IDLE_IO)
		return REMEDY_MOVE_CODE_AND_IO;
	if (cause == IDLE_NATIVE)
		return REMEDY_SPEED_UP_NATIVE;
	return pause ? REMEDY_RUN_IN_BACKGROUND : REMEDY_USUAL;
}

static void classify_work(const struct assessment *assessment, const struct catalog *catalog,
			  const struct delay_total *total, struct candidate *candidate)
{
	struct finding *finding = &candidate->finding;
	bool pause = delay_is_pause(assessment, finding);

	finding->kind = FINDING_IO;
	finding->remedy = remedy_of_work(catalog, total, pause);
	finding->delay.may_have_deadlines =
		finding->remedy == REMEDY_SKIP_SLEEP && is_for(catalog, total, PURPOSE_PACING);
	if (finding->cause == IDLE_IO || finding->cause == IDLE_PAGE_FAULT)
		return;
	if (finding->cause != IDLE_SLEEP)
		finding->kind = FINDING_HOST_CODE;
	candidate->urgency = pause ? URGENCY_HIGH : URGENCY_LOW;
	candidate->least_percent = ESTIMATED_PERCENT;
}

void delay_classify(const struct assessment *assessment, const struct catalog *catalog,
		    const struct delay_total *total, struct candidate *candidate)
{
	struct finding *finding = &candidate->finding;

	candidate->urgency = URGENCY_HIGH;
	switch (total->origin.kind) {
	case DELAY_LOADER:
		finding->kind = FINDING_DATA_LOADER;
		finding->remedy = remedy_of_loader(assessment, total);
		break;
	case DELAY_RESPAWN:
		finding->kind = FINDING_DATA_LOADER;
		finding->remedy = REMEDY_PERSISTENT_WORKERS;
		break;
	case DELAY_FIRST_BATCH:
		finding->kind = FINDING_DATA_LOADER;
		finding->remedy = REMEDY_LONGER_EPOCHS;
		break;
	case DELAY_PEER:
		finding->kind = FINDING_IO;
		finding->remedy = remedy_of_peer(assessment, catalog, total);
		candidate->urgency = URGENCY_USUAL;
		break;
	case DELAY_POLL_SLEEP:
		finding->kind = FINDING_IO;
		finding->remedy = REMEDY_WAIT_ON_EVENT;
		break;
	case DELAY_SUPPLY:
		finding->kind =
			finding->cause == IDLE_DATA_LOADER ? FINDING_DATA_LOADER : FINDING_IO;
		finding->remedy = finding->cause == IDLE_DATA_LOADER ?
					  REMEDY_WORKERS_FOR_FASTER_LOOP :
					  REMEDY_SUPPLIER_FOR_FASTER_LOOP;
		candidate->urgency = URGENCY_USUAL;
		break;
	case DELAY_GC:
		finding->kind = FINDING_GC;
		finding->remedy = remedy_of_collections(catalog, total);
		break;
	case DELAY_GIL:
		finding->kind = FINDING_GIL;
		break;
	case DELAY_CPU:
		finding->kind = FINDING_CPU_QUOTA;
		/* Any thread on a shared machine waits for a CPU now and then. */
		if (finding->cause == IDLE_CPU_STARVED) {
			finding->remedy = REMEDY_FREE_CORES;
			candidate->least_percent = HABIT_PERCENT;
		}
		break;
	case DELAY_COMPILE:
		finding->kind = FINDING_RECOMPILE;
		break;
	default:
		classify_work(assessment, catalog, total, candidate);
	}
}
