// SPDX-License-Identifier: BSD-2-Clause
#include "advice/suppliers.h"

#include "advice/delay_topics.h"

/* One that is busier than this may be filling a queue that has no end. */
#define FLAT_OUT_SHARE 0.97
/* The loop waits for a supplier from one part in so many of its time on. */
#define AWAITED_RARITY 10
/* A saving may pass a supplier's pace by one part in so many of the steady state. */
#define PASSING_RARITY 50

static struct supplier_load *obtain_load(struct assessment *assessment, uint32_t kind_site)
{
	array_each(load, &assessment->suppliers) {
		if (load->origin.site == kind_site)
			return load;
	}
	array_push(&assessment->suppliers,
		   (struct supplier_load){ { DELAY_POSSIBLE_SUPPLY, kind_site } });
	return array_last(&assessment->suppliers);
}

static bool is_awaited(const struct assessment *assessment, const struct supplier_load *load)
{
	const struct topic *topic;
	uint64_t ns = 0;

	journal_each(topic, &assessment->process->journal, TOPIC_DELAY) {
		if (delay_topic_origin(topic).kind == DELAY_PEER && topic->key.name == load->line)
			ns += topic->sum.amounts[AMOUNT_NS];
	}
	return load->line && ns > steady_ns(&assessment->steady) / AWAITED_RARITY;
}

void suppliers_assess(struct assessment *assessment)
{
	const struct topic *topic;

	journal_each(topic, &assessment->process->journal, TOPIC_DELAY) {
		struct delay_origin origin = delay_topic_origin(topic);
		uint64_t ns = topic->sum.amounts[DELAY_SUPPLYING];
		struct supplier_load *load = ns ? obtain_load(assessment, origin.site) : NULL;

		if (!load)
			continue;
		load->ns += ns;
		load->is_loader |= topic->key.detail == IDLE_DATA_LOADER;
		load->fills_queue |= topic->sum.amounts[DELAY_FULL_QUEUES] > 0;
		if (origin.kind == DELAY_SUPPLY)
			load->origin = origin;
		if (ns > load->line_ns) {
			load->line_ns = ns;
			load->line = topic->key.site;
		}
	}
	array_each(load, &assessment->suppliers)
		load->is_awaited = is_awaited(assessment, load);
}

const struct supplier_load *suppliers_busiest(const struct assessment *assessment, bool of_loader)
{
	const struct supplier_load *busiest = NULL;

	array_each(load, &assessment->suppliers) {
		if (load->origin.kind == DELAY_SUPPLY && load->is_loader == of_loader &&
		    (!busiest || load->ns > busiest->ns))
			busiest = load;
	}
	return busiest;
}

bool suppliers_fill_a_queue(const struct assessment *assessment)
{
	array_each(load, &assessment->suppliers) {
		if (load->origin.kind == DELAY_SUPPLY && !load->is_loader && load->fills_queue)
			return true;
	}
	return false;
}

static bool is_known_limit(const struct assessment *assessment, const struct supplier_load *load)
{
	return load->origin.kind == DELAY_SUPPLY &&
	       (load->is_awaited ||
		(double)load->ns < (double)steady_ns(&assessment->steady) * FLAT_OUT_SHARE);
}

/* Its work may lie within such a wait, and so go away with it. */
static bool may_hold_its_work(struct delay_origin removed, const struct supplier_load *load)
{
	return delay_origins_equal(removed, load->origin) ||
	       (load->is_loader ? delay_is_epochs_start(removed.kind) : removed.kind == DELAY_PEER);
}

static bool relieves(const struct saving_change *change, const struct supplier_load *load)
{
	return may_hold_its_work(savings_delay_of_origin(&change->origin), load) ||
	       may_hold_its_work(savings_delay_of_origin(&change->also), load);
}

/* While one epoch's workers stop and the next one's are made, none of them works. */
static uint64_t restarting_ns(const struct assessment *assessment)
{
	const struct topic *topic;
	uint64_t ns = 0;

	journal_each(topic, &assessment->process->journal, TOPIC_DELAY) {
		if (delay_topic_origin(topic).kind == DELAY_RESPAWN && !topic->key.name)
			ns += topic->sum.amounts[AMOUNT_NS];
	}
	return ns;
}

uint64_t suppliers_most_gain_ns(const struct assessment *assessment,
				const struct saving_change *changes, size_t count, change_set set)
{
	uint64_t most_ns = TIME_NEVER;

	array_each(load, &assessment->suppliers) {
		bool holds = is_known_limit(assessment, load);

		for (size_t i = 0; holds && i < count; i++)
			holds = !(set >> i & 1) || !relieves(&changes[i], load);
		if (holds)
			most_ns = MIN(
				most_ns,
				time_since(steady_ns(&assessment->steady),
					   load->ns + (load->is_loader ? restarting_ns(assessment) :
									 0)));
	}
	return most_ns;
}

static bool is_about_others(const struct finding *finding)
{
	enum delay_kind kind =
		finding_has_cause(finding) ? delay_topic_origin(finding->topic).kind : DELAY_WORK;

	return delay_is_loaders(kind) || kind == DELAY_PEER || kind == DELAY_SUPPLY;
}

static void qualify(struct finding *finding, const struct supplier_load *load)
{
	finding->unless = load;
	finding->gain.basis = finding->plan.basis = GAIN_AT_MOST;
}

void suppliers_qualify_findings(struct assessment *assessment)
{
	uint64_t all_ns = steady_ns(&assessment->steady), planned_ns = 0, room_ns;
	const struct supplier_load *busiest = NULL;

	array_each(load, &assessment->suppliers) {
		if (!is_known_limit(assessment, load) && (!busiest || load->ns > busiest->ns))
			busiest = load;
	}
	if (!busiest)
		return;
	room_ns = time_since(all_ns, busiest->ns) + all_ns / PASSING_RARITY;
	array_each(finding, &assessment->findings) {
		if (is_about_others(finding) && busiest->origin.kind == DELAY_SUPPLY)
			return;
		planned_ns += finding->plan.ns;
		if (finding->gain.ns > room_ns ||
		    (planned_ns > room_ns && finding->plan.ns > all_ns / PASSING_RARITY))
			qualify(finding, busiest);
	}
}
