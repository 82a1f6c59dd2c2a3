// SPDX-License-Identifier: BSD-2-Clause
#include "advice/delays.h"

#include "advice/delay_remedies.h"
#include "advice/delay_topics.h"
#include "advice/gain.h"
#include "advice/suppliers.h"

/* Waits for someone else are a part of a set from one part in so many of the steady state on. */
#define OUTSIDE_RARITY 200
/* Receiving and unpacking a batch that is ready takes less than this. */
#define LONG_WAIT_MIN_NS (5 * NS_PER_MS)
/* A second cause is named from one part in so many of the first. */
#define SECOND_CAUSE_RARITY 5
/* Samples come with the kernel's tick, which is at most this long. */
#define TICK_MAX_NS (10 * NS_PER_MS)

/* A topic's flags hold where a loader runs; or, beyond those values, how many workers it has. */
static uint8_t flags_of(const struct delay_part *part)
{
	return part->workers && part->workers <= UINT8_MAX - LOADER_PLACE_COUNT ?
		       LOADER_PLACE_COUNT + part->workers :
		       part->loader;
}

static enum loader_place loader_of(const struct topic *topic)
{
	return topic->key.flags < LOADER_PLACE_COUNT ? topic->key.flags : LOADER_IN_WORKERS;
}

static void note_delay(void *context, uint32_t process, const struct delay_part *part)
{
	struct journal *journal = &collector_facts(context, process)->journal;
	struct topic_key key = { part->site,  part->holder,	 part->origin.site, TOPIC_DELAY,
				 part->cause, part->origin.kind, flags_of(part) };
	bool is_young = part->origin.kind == DELAY_GC && part->ns < YOUNG_COLLECTION_MAX_NS;
	bool is_long = part->origin_ns >= LONG_WAIT_MIN_NS;

	if (part->origin.kind != DELAY_NO_REQUEST)
		journal_add(
			journal, journal_topic(journal, &key), part->start_ns,
			&(struct tally){
				part->counts,
				{ part->ns, part->stalled_ns, part->before_replay ? part->ns : 0,
				  is_young ? part->ns : 0, is_long ? part->ns : 0,
				  is_long && part->counts, time_since(part->sleeps, 1),
				  part->receiving_ns + part->after_request_ns + part->at_full_queue,
				  part->supplying_ns } });
}

struct delay_listener advice_delay_listener(struct collector *collector)
{
	return (struct delay_listener){ note_delay, collector };
}

/* A supplier that keeps up takes none of the loop's time, so its own counts. */
static uint64_t weight_ns(const struct tally *tally)
{
	return tally->amounts[AMOUNT_NS] + tally->amounts[DELAY_SUPPLYING];
}

/* The line, or the holder's line, that has the most of an origin's time; and that time. */
static uint32_t main_line(const struct journal *journal, struct delay_origin origin, bool of_holder,
			  uint64_t *most_ns)
{
	struct line_total {
		uint32_t site;
		uint64_t ns;
	} * total, most = { 0 };
	const struct topic *topic;
	struct map lines = { 0 };

	journal_each(topic, journal, TOPIC_DELAY) {
		uint32_t site = of_holder ? topic->key.name : topic->key.site;

		if (!site || !delay_origins_equal(delay_topic_origin(topic), origin))
			continue;
		total = map_obtain(&lines, &site, struct line_total);
		total->ns += weight_ns(&topic->sum);
		most = total->ns > most.ns ? *total : most;
	}
	map_free(&lines);
	*most_ns = most.ns;
	return most.site;
}

static void place(const struct journal *journal, struct delay_total *total)
{
	struct finding *finding = &total->finding;
	uint64_t all_ns = finding->tally.amounts[AMOUNT_NS], site_ns, holder_ns;

	finding->site = main_line(journal, total->origin, false, &site_ns);
	finding->holder = main_line(journal, total->origin, true, &holder_ns);
	/* A child that has just been forked is still at the line that waits for it. */
	if (holder_ns * 4 < all_ns ||
	    (total->origin.kind == DELAY_PEER && finding->holder == finding->site))
		finding->holder = 0;
	/* The line that waits is innocent. */
	if (finding->holder && (total->origin.kind == DELAY_GIL || total->origin.kind == DELAY_GC))
		finding->site = finding->holder;
}

static enum idle_cause main_cause_but(const struct delay_total *total, enum idle_cause but)
{
	enum idle_cause most = but == IDLE_PYTHON ? IDLE_NATIVE : IDLE_PYTHON;

	for (enum idle_cause cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
		if (cause != but && total->cause_ns[cause] > total->cause_ns[most])
			most = cause;
	}
	return most;
}

static bool has_row(const struct journal *journal, struct delay_origin origin,
		    const struct idle_row *row)
{
	const struct topic *topic;

	journal_each(topic, journal, TOPIC_DELAY) {
		if (topic->key.site == row->site && topic->key.detail == row->cause &&
		    delay_origins_equal(delay_topic_origin(topic), origin))
			return true;
	}
	return false;
}

/* A line that runs briefly in every step is hit by a sample in only some of them. */
static bool count_is_known(const struct assessment *assessment, const struct catalog *catalog,
			   const struct finding *finding)
{
	const struct tally *tally = &finding->tally;
	uint64_t steps = assessment->steady.steps, least_ns = TICK_MAX_NS;
	enum idle_cause cause = finding->cause;
	bool is_sampled = cause == IDLE_PYTHON || cause == IDLE_NATIVE || cause == IDLE_GC ||
			  advice_has_no_probes(assessment, catalog);

	if (catalog->trace.source != SOURCE_LIVE || !is_sampled)
		return true;
	if (steps)
		least_ns = MIN(least_ns, assessment->phases.main->steps.median_ns);
	return tally->amounts[AMOUNT_NS] / tally->count >= least_ns;
}

static void gather_facts(const struct assessment *assessment, const struct catalog *catalog,
			 struct delay_total *total)
{
	struct finding *finding = &total->finding;
	struct delay_facts *facts = &finding->delay;

	finding->cause = main_cause_but(total, IDLE_CAUSE_COUNT);
	facts->second_cause = main_cause_but(total, finding->cause);
	facts->has_second_cause = total->origin.kind == DELAY_WORK &&
				  total->cause_ns[facts->second_cause] * SECOND_CAUSE_RARITY >
					  total->cause_ns[finding->cause];
	finding->tally.count = MAX(finding->tally.count, 1);
	facts->stalled_ns = finding->tally.amounts[DELAY_STALLED];
	facts->young_ns = finding->tally.amounts[DELAY_YOUNG];
	facts->long_ns = finding->tally.amounts[DELAY_LONG];
	facts->long_count = finding->tally.amounts[DELAY_LONG_COUNT];
	facts->further_sleeps = finding->tally.amounts[DELAY_FURTHER_SLEEPS];
	array_each(load, &assessment->suppliers)
		facts->supplying_ns +=
			delay_origins_equal(load->origin, total->origin) ? load->ns : 0;
	facts->count_is_known = count_is_known(assessment, catalog, finding);
	array_each(row, &assessment->idle.rows) {
		if (!has_row(&assessment->process->journal, total->origin, row))
			continue;
		total->stack = total->stack ?: row->stack;
		facts->idle_ns = MIN(facts->idle_ns + row->ns, finding->tally.amounts[AMOUNT_NS]);
	}
}

/* Without a replay, only the idle time that was seen to have its causes can be promised. */
static struct gain estimate_of(const struct assessment *assessment, const struct delay_total *total)
{
	uint64_t ns = 0;

	if (total->origin.kind == DELAY_SUPPLY)
		return (struct gain){ GAIN_ESTIMATE };
	for (enum idle_cause cause = 0; cause < IDLE_CAUSE_COUNT; cause++)
		ns += MIN(total->cause_ns[cause], assessment->idle.cause_ns[cause]);
	return (struct gain){ GAIN_ESTIMATE, MIN(ns, assessment->starved_ns) };
}

/* Work from before the trace may have covered as much of it as was covered later. */
static uint64_t gain_before_replay_ns(const struct finding *finding)
{
	const uint64_t *amounts = finding->tally.amounts;
	uint64_t before_ns = amounts[DELAY_BEFORE_REPLAY];
	uint64_t later_ns = time_since(amounts[AMOUNT_NS], before_ns);

	if (later_ns < before_ns / 2 || finding->gain.ns >= later_ns)
		return before_ns;
	return (uint64_t)((__uint128_t)before_ns * finding->gain.ns / later_ns);
}

/* Not only in its first step or its last two, as a loader may run one batch ahead of the loop. */
static bool is_amid_loop(const struct assessment *assessment, const struct topic *topic)
{
	const struct steady *steady = &assessment->steady;
	uint64_t step_ns = steady->steps ? assessment->phases.main->steps.median_ns : 0;

	if (topic->sum.count != 1)
		return topic->sum.count > 1;
	return topic->worst_at_ns >= steady->from_ns + step_ns &&
	       topic->worst_at_ns + topic->worst_ns + 2 * step_ns <= steady->to_ns;
}

/* Workers that are slower than the loop would make it wait as long within a longer epoch. */
static bool workers_keep_up(const struct assessment *assessment, const struct finding *first_batch)
{
	uint64_t own_ns = steady_ns(&assessment->steady);
	const struct topic *topic;

	journal_each(topic, &assessment->process->journal, TOPIC_DELAY) {
		if (delay_is_loaders(delay_topic_origin(topic).kind))
			own_ns = time_since(own_ns, topic->sum.amounts[AMOUNT_NS]);
	}
	return assessment->steady.steps &&
	       first_batch->tally.amounts[AMOUNT_NS] / MAX(first_batch->tally.count, 1) /
			       MAX(advice_loader_workers(first_batch), 1) <=
		       own_ns / assessment->steady.steps;
}

static bool is_candidate(const struct assessment *assessment, const struct delay_total *total)
{
	const struct tally *tally = &total->finding.tally;
	enum delay_kind kind = total->origin.kind;
	uint64_t ns = tally->amounts[AMOUNT_NS];

	if (kind == DELAY_POSSIBLE_SUPPLY)
		return false;
	if (kind == DELAY_SUPPLY)
		return is_share(assessment, weight_ns(tally), HABIT_PERCENT);
	/* Any run has a first epoch. */
	if (delay_is_epochs_start(kind) && !total->is_amid_loop)
		return false;
	if (kind == DELAY_FIRST_BATCH && !workers_keep_up(assessment, &total->finding))
		return false;
	/* With no loop, a first start or compilation is start-up. */
	if (kind == DELAY_RESPAWN || kind == DELAY_COMPILE) {
		if (!assessment->steady.steps && !recurs(assessment, tally))
			return false;
	}
	/* After another change, such a wait may be far longer than it is now. */
	if ((kind == DELAY_LOADER || kind == DELAY_PEER) && recurs(assessment, tally))
		return ns > steady_ns(&assessment->steady) / OUTSIDE_RARITY;
	/* If the ranks pause in different steps, the job waits for each of them. */
	return is_share(assessment, ns * assessment->rank_time.ranks_replayed, PREDICTED_PERCENT);
}

/* A pause that the plan would hide by removing a wait is named sooner than any other. */
static unsigned int least_percent_if_rare(const struct candidates *candidates)
{
	array_each(candidate, &candidates->all) {
		if (candidate->worthwhile && candidate->finding.covers_slow_steps)
			return ESTIMATED_PERCENT;
	}
	return HABIT_PERCENT;
}

static bool serves_requests(const struct assessment *assessment)
{
	array_each(phase, &assessment->phases.phases) {
		if (phase->kind == PHASE_NO_REQUESTS)
			return true;
	}
	return false;
}

/* Requests come when they did, so a replay gains nothing by a delay that holds an answer up. */
static bool delays_answers(const struct assessment *assessment, const struct finding *finding)
{
	const uint64_t *amounts = finding->tally.amounts;

	return serves_requests(assessment) &&
	       (delay_is_pause(assessment, finding) ||
		amounts[DELAY_AFTER_REQUEST] * 2 > amounts[AMOUNT_NS]) &&
	       is_share(assessment, finding->delay.idle_ns, HABIT_PERCENT) &&
	       finding->gain.ns * 2 < finding->delay.idle_ns;
}

/* A short sleep in each step sets a pace, and a busy machine is not the program's doing. */
static bool is_alternative(const struct assessment *assessment, const struct finding *finding)
{
	if (finding->remedy == REMEDY_SKIP_SLEEP || finding->remedy == REMEDY_RAISE_RATE)
		return is_share(assessment, finding->gain.ns, HABIT_PERCENT);
	return finding->remedy != REMEDY_FREE_CORES;
}

/* Another profiler does not show when new workers have started, and go on to their first batch. */
static bool includes_first_batch(const struct catalog *catalog, const struct delay_total *total)
{
	return total->origin.kind == DELAY_RESPAWN && catalog->trace.source != SOURCE_LIVE &&
	       total->loader_ns[LOADER_IN_WORKERS];
}

/* Those that the loop waits for at times also keep up at others. One remedy serves for both. */
static struct wait_origin supplier_relieved_by(const struct assessment *assessment,
					       enum remedy remedy)
{
	bool of_loader = remedy == REMEDY_ADD_WORKERS || remedy == REMEDY_CHEAPER_SAMPLES;
	const struct supplier_load *busiest = of_loader || remedy == REMEDY_SPEED_UP_PRODUCER ?
						      suppliers_busiest(assessment, of_loader) :
						      NULL;

	return busiest ? savings_origin_of_delay(assessment->process->id, busiest->origin) :
			 (struct wait_origin){ 0 };
}

static void drop_relieved_suppliers(struct candidates *candidates)
{
	for (size_t i = candidates->all.count; i--;) {
		struct delay_origin own =
			savings_delay_of_origin(&candidates->all.items[i].change.origin);
		bool is_relieved = false;

		array_each(other, &candidates->all)
			is_relieved |= own.kind == DELAY_SUPPLY &&
				       delay_origins_equal(
					       own, savings_delay_of_origin(&other->change.also));
		if (is_relieved)
			array_remove(&candidates->all, i, 1);
	}
}

static struct candidate candidate_of(const struct assessment *assessment,
				     const struct catalog *catalog, const struct savings *savings,
				     const struct delay_total *total, unsigned int rare_percent)
{
	struct candidate candidate = {
		total->finding, { savings_origin_of_delay(assessment->process->id, total->origin) }
	};
	struct finding *finding = &candidate.finding;

	candidate.spared_ns =
		finding->tally.amounts[AMOUNT_NS] + finding->tally.amounts[DELAY_STALLED];
	delay_classify(assessment, catalog, total, &candidate);
	if (!recurs(assessment, &finding->tally))
		candidate.least_percent =
			finding->remedy == REMEDY_FREE_CORES ? HABIT_PERCENT : rare_percent;
	candidate.change.also = supplier_relieved_by(assessment, finding->remedy);
	finding->gain = gain_of_delay(assessment, savings, &candidate.change, candidate.spared_ns);
	candidate.replayed = finding->gain.basis != GAIN_UNKNOWN;
	if (!candidate.replayed) {
		finding->gain = estimate_of(assessment, total);
		candidate.idle_ns = finding->gain.ns;
	} else if (delays_answers(assessment, finding)) {
		finding->delay.delays_answers = true;
		finding->gain = (struct gain){ GAIN_ESTIMATE, finding->delay.idle_ns };
		candidate.replayed = false;
		candidate.idle_ns = finding->gain.ns;
	} else {
		candidate.idle_ns = gain_before_replay_ns(finding);
		finding->gain.ns += candidate.idle_ns;
	}
	if (finding->gain.basis == GAIN_PREDICTED &&
	    (finding->remedy == REMEDY_SPEED_UP_POLLED || finding->remedy == REMEDY_AWAIT_LATER ||
	     includes_first_batch(catalog, total)))
		finding->gain.basis = GAIN_AT_MOST;
	candidate.worthwhile = gain_is_worthwhile(assessment, finding->gain) &&
			       is_share(assessment, finding->gain.ns, candidate.least_percent);
	candidate.always_named = candidate.worthwhile && is_alternative(assessment, finding);
	return candidate;
}

/* A deadline, or what is polled for, comes when it does, whatever any other change saves. */
static void bound_gains_beside_sleeps(struct candidates *candidates)
{
	array_each(sleep, &candidates->all) {
		if (!sleep->worthwhile || (sleep->finding.remedy != REMEDY_SPEED_UP_POLLED &&
					   !sleep->finding.delay.may_have_deadlines))
			continue;
		array_each(other, &candidates->all) {
			if (other != sleep && other->finding.gain.basis == GAIN_PREDICTED)
				other->finding.gain.basis = GAIN_AT_MOST;
		}
	}
}

/* Workers that take all the cores are the root of that shortage. */
static void put_loader_before_cores(struct candidates *candidates)
{
	bool crowded = false;

	array_each(candidate, &candidates->all)
		crowded |= candidate->finding.remedy == REMEDY_CHEAPER_SAMPLES;
	array_each(candidate, &candidates->all) {
		if (crowded && candidate->finding.remedy == REMEDY_FREE_CORES)
			candidate->urgency = URGENCY_USUAL;
	}
}

void advice_find_delays(const struct assessment *assessment, const struct catalog *catalog,
			const struct savings *savings, struct candidates *candidates)
{
	const struct journal *journal = &assessment->process->journal;
	struct delay_total *total;
	const struct topic *topic;
	struct map totals = { 0 };
	unsigned int rare_percent = least_percent_if_rare(candidates);

	journal_each(topic, journal, TOPIC_DELAY) {
		struct delay_origin origin = delay_topic_origin(topic);

		total = map_obtain(&totals, &origin, struct delay_total);
		finding_include(&total->finding, topic, AMOUNT_NS);
		total->finding.delay.longest_ns =
			MAX(total->finding.delay.longest_ns, topic->worst_ns);
		total->is_amid_loop |= is_amid_loop(assessment, topic);
		total->cause_ns[topic->key.detail] += weight_ns(&topic->sum);
		total->loader_ns[loader_of(topic)] += topic->sum.amounts[AMOUNT_NS];
	}
	map_each(total, &totals) {
		if (!assessment->device_times || !is_candidate(assessment, total))
			continue;
		place(journal, total);
		gather_facts(assessment, catalog, total);
		total->finding.delay.period_ns =
			savings_deadline_period_ns(savings, assessment->process->id, total->origin);
		array_push(&candidates->all,
			   candidate_of(assessment, catalog, savings, total, rare_percent));
	}
	map_free(&totals);
	drop_relieved_suppliers(candidates);
	bound_gains_beside_sleeps(candidates);
	put_loader_before_cores(candidates);
}

bool advice_gain_without_cause(const struct assessment *assessment, const struct savings *savings,
			       unsigned int cause, uint64_t *ns)
{
	struct saving_change changes[CHANGES_MAX];
	const struct topic *topic;
	uint64_t delays_ns = 0;
	change_set all = 0;
	size_t count = 0;

	journal_each(topic, &assessment->process->journal, TOPIC_DELAY) {
		if (topic->key.detail != cause || count == CHANGES_MAX)
			continue;
		delays_ns += topic->sum.amounts[AMOUNT_NS];
		all |= (change_set)1 << count;
		changes[count++] = (struct saving_change){ savings_origin_of_delay(
			assessment->process->id, delay_topic_origin(topic)) };
	}
	/* The replay knows only the delays, which may be little of that cause's idle time. */
	return count && count < CHANGES_MAX && cause < IDLE_CAUSE_COUNT &&
	       delays_ns >= assessment->idle.cause_ns[cause] / 2 &&
	       gain_of_sets(assessment, savings, changes, count, &all, 1, ns) >= 1;
}

bool advice_sleeps_for_gpu(const struct assessment *assessment)
{
	const struct topic *topic;

	journal_each(topic, &assessment->process->journal, TOPIC_DELAY) {
		if (delay_topic_origin(topic).kind == DELAY_POLL_SLEEP && topic->sum.count)
			return true;
	}
	return false;
}

uint32_t advice_enclosing_call(const struct finding *finding)
{
	struct delay_origin origin = delay_topic_origin(finding->topic);
	uint64_t all_ns = finding->tally.amounts[AMOUNT_NS], line_ns;

	if (delay_is_loaders(origin.kind) || origin.kind == DELAY_SUPPLY)
		return 0;
	main_line(&finding->of->process->journal, origin, false, &line_ns);
	return line_ns < all_ns - all_ns / 4 && origin.site != finding->site ? origin.site : 0;
}

uint32_t advice_telling_caller(const struct finding *finding)
{
	uint32_t caller = delay_topic_origin(finding->topic).site;

	array_each(other, &finding->of->findings) {
		if (other->site == finding->site && other->remedy == finding->remedy &&
		    other->topic->key.kind == TOPIC_DELAY &&
		    delay_topic_origin(other->topic).site != caller)
			return caller != finding->site ? caller : 0;
	}
	return 0;
}
