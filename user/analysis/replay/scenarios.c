// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/scenarios.h"

/* The bits of a change. Of more rows than this, those that took least time stay as they are. */
#define SCHEDULE_ROWS_MAX 128
#define TOP_ROWS 3
/* A delay with less than one part in so many of a schedule's time is not worth a replay. */
#define DELAY_RARITY 1000

struct scenario_list {
	ARRAY(struct scenario *) all;
};

struct row *scenarios_row(struct scenarios *scenarios, const struct wait_origin *origin,
			  enum call_kind kind)
{
	struct row *row = map_obtain(&scenarios->rows, origin, struct row);

	if (!row->index) {
		row->index = MAX(scenarios->by_index.count, 1);
		row->kind = kind;
		*array_at(&scenarios->by_index, row->index) = row;
	}
	return row;
}

const struct row *scenarios_find_row(const struct scenarios *scenarios,
				     const struct wait_origin *origin)
{
	struct wait_origin key = row_key_of(*origin);
	const struct row *row = origin->tid ? NULL : map_find(&scenarios->rows, &key);

	return row && row->leads_to ? scenarios->by_index.items[row->leads_to] : row;
}

static int by_schedule_time(const void *a, const void *b)
{
	const struct row *left = *(const struct row *const *)a;
	const struct row *right = *(const struct row *const *)b;

	return ORDER_OF(right->schedule_ns, left->schedule_ns) ?:
								 ORDER_OF(left->index, right->index);
}

static int by_blocked_time(const void *a, const void *b)
{
	const struct row *left = *(const struct row *const *)a;
	const struct row *right = *(const struct row *const *)b;

	return ORDER_OF(right->blocked_ns, left->blocked_ns) ?: ORDER_OF(left->index, right->index);
}

/* A row that was once among the top stays there, since its gains cannot be taken out again. */
static void rank_rows(struct scenarios *scenarios)
{
	struct row **rows = summary_sorted(&scenarios->rows, by_blocked_time);
	size_t count = map_count(&scenarios->rows);

	for (size_t i = 0; i < MIN(count, TOP_ROWS); i++)
		rows[i]->is_top |= rows[i]->blocked_ns != 0;
	/* NOLINTNEXTLINE(bugprone-sizeof-expression) */
	qsort(rows, count, sizeof(*rows), by_schedule_time);
	for (size_t i = 0; i < count; i++) {
		if (i >= SCHEDULE_ROWS_MAX && rows[i]->schedule_ns)
			rows[i]->doubtful_calls = rows[i]->calls;
		rows[i]->bit = i < SCHEDULE_ROWS_MAX && rows[i]->schedule_ns ? (row_set)1 << i : 0;
	}
	free(rows);
}

static struct scenario *want(struct scenarios *scenarios, struct scenario_list *wanted,
			     struct scenario_key key)
{
	struct scenario *scenario = map_obtain(&scenarios->by_key, &key, struct scenario);

	if (!scenario->wanted)
		array_push(&wanted->all, scenario);
	scenario->wanted = true;
	return scenario;
}

static void include(struct scenario *scenario, const struct row *row)
{
	bool narrows = scenario->key.kind == SCENARIO_NARROWED;

	*(narrows ? &scenario->change.narrowed : &scenario->change.removed) |= row->bit;
	scenario->calls += row->calls;
	scenario->doubtful_calls += row->doubtful_calls;
}

static bool is_changed_by(const struct row *row, enum what_if what_if)
{
	switch (what_if) {
	case WHAT_IF_TOP_SITES:
		return row->is_top;
	case WHAT_IF_NO_WAITS:
		return row->blocked_ns;
	case WHAT_IF_NO_ALLOCATIONS:
		return row->kind == CALL_ALLOC || row->kind == CALL_FREE;
	case WHAT_IF_ASYNC_LAUNCHES:
		return row->origin.cause == WAIT_BLOCKING_LAUNCH;
	default:
		return false;
	}
}

void scenarios_remove_set(const struct scenarios *scenarios, const struct set_question *question,
			  change_set set, int variant, struct row_change *changes)
{
	for (size_t i = 0; i < question->change_count; i++) {
		const struct saving_change *change = &question->changes[i];
		const struct row *row;

		if (!(set >> i & 1))
			continue;
		if (change->origin.process &&
		    (row = scenarios_find_row(scenarios, &change->origin)))
			changes[row->index].removed |= 1 << variant;
		if (change->also.process && (row = scenarios_find_row(scenarios, &change->also)))
			changes[row->index].removed |= 1 << variant;
		for (size_t at = 1; !change->origin.process && at < scenarios->by_index.count; at++)
			changes[at].removed |=
				is_changed_by(scenarios->by_index.items[at], change->what_if)
				<< variant;
	}
}

static bool is_in_scenario(const struct row *row, struct scenario_key key)
{
	const struct wait_origin *origin = &row->origin;

	if (key.kind == SCENARIO_WHAT_IF)
		return is_changed_by(row, key.a);
	if (key.kind != SCENARIO_SITE)
		return row->index == key.a;
	return origin->stack == key.a &&
	       (origin->api == key.b || origin->copy_api == key.b || origin->sync_api == key.b);
}

void scenarios_make_change(const struct scenarios *scenarios, struct scenario_key key,
			   struct row_change *changes)
{
	for (size_t i = 1; i < scenarios->by_index.count; i++) {
		const struct row *row = scenarios->by_index.items[i];

		if (!is_in_scenario(row, key))
			continue;
		if (key.kind == SCENARIO_NARROWED)
			changes[i].narrowed = 1;
		else
			changes[key.kind == SCENARIO_SITE && row->leads_to ? row->leads_to : i]
				.removed = 1;
	}
}

static void plan_row(struct scenarios *scenarios, struct scenario_list *wanted,
		     const struct row *row)
{
	const struct row *changed = row->leads_to ? scenarios->by_index.items[row->leads_to] : row;
	const struct wait_origin *origin = &row->origin;
	uint32_t apis[] = { origin->api, origin->copy_api, origin->sync_api };

	if (!changed->calls)
		return;
	for (size_t i = 0; i < LENGTH_OF(apis); i++) {
		if (apis[i])
			include(want(scenarios, wanted,
				     (struct scenario_key){ SCENARIO_SITE, origin->stack,
							    apis[i] }),
				changed);
	}
	if (!row->calls)
		return;
	include(want(scenarios, wanted, (struct scenario_key){ SCENARIO_ORIGIN, row->index }), row);
	if (row->kind == CALL_CONTEXT_SYNC)
		include(want(scenarios, wanted,
			     (struct scenario_key){ SCENARIO_NARROWED, row->index }),
			row);
	for (uint32_t what_if = 0; what_if < WHAT_IF_COUNT; what_if++) {
		if (is_changed_by(row, what_if))
			include(want(scenarios, wanted,
				     (struct scenario_key){ SCENARIO_WHAT_IF, what_if }),
				row);
	}
}

static int by_change(const void *a, const void *b)
{
	const struct change *left = &(*(const struct scenario *const *)a)->change;
	const struct change *right = &(*(const struct scenario *const *)b)->change;

	return ORDER_OF(left->removed, right->removed) ?: ORDER_OF(left->narrowed, right->narrowed);
}

static void pass_over_brief_delays(struct scenarios *scenarios, const struct schedule *schedule)
{
	const struct task *tasks = schedule->tasks.items;
	size_t count = schedule->tasks.count;
	struct row *row;

	map_each(row, &scenarios->rows) {
		if (row->is_delay && count &&
		    (double)row->schedule_ns * DELAY_RARITY <
			    tasks[count - 1].time_ns - tasks[0].time_ns)
			row->calls = row->schedule_ns = 0;
	}
}

static void plan(struct scenarios *scenarios, struct scenario_list *wanted)
{
	rank_rows(scenarios);
	for (size_t i = 1; i < scenarios->by_index.count; i++)
		plan_row(scenarios, wanted, scenarios->by_index.items[i]);
	array_sort(&wanted->all, by_change);
}

static void add_gain(struct scenario *scenario, struct stretch_gain gain)
{
	if (scenario->gains.count && array_last(&scenario->gains)->stretch == gain.stretch)
		array_last(&scenario->gains)->ns += gain.ns;
	else
		array_push(&scenario->gains, gain);
}

static void widen_stretches(struct scenarios *scenarios)
{
	struct scenario *scenario;

	scenarios->stretch_tasks *= 2;
	for (size_t i = 0; i < STRETCHES / 2; i++)
		scenarios->stretch_start_ns[i] = scenarios->stretch_start_ns[2 * i];
	map_each(scenario, &scenarios->by_key) {
		size_t count = scenario->gains.count;

		scenario->gains.count = 0;
		for (size_t i = 0; i < count; i++) {
			struct stretch_gain gain = scenario->gains.items[i];

			add_gain(scenario, (struct stretch_gain){ gain.stretch / 2, gain.ns });
		}
	}
}

/* Scenarios that make the same change share a variant. Variant 0 changes nothing. */
struct batch {
	struct scenario *
		*first[VARIANTS + 1]; /* variant n has those from first[n] to first[n + 1] */
	int variants;
};

static void set_variant(struct scenarios *scenarios, int variant, const struct change *change)
{
	for (size_t i = 1; i < scenarios->by_index.count; i++) {
		struct row_change *masks = &scenarios->evaluator.changes.items[i];
		const struct row *row = scenarios->by_index.items[i];

		masks->removed |= !!(change->removed & row->bit) << variant;
		masks->narrowed |= !!(change->narrowed & row->bit) << variant;
	}
}

static void add_gains(struct scenarios *scenarios, const struct batch *batch, size_t stretch,
		      struct variant_times *gained)
{
	const struct variant_times *end = &scenarios->evaluator.end;

	for (int variant = 1; variant < batch->variants; variant++) {
		double gain_ns = end->ns[0] - end->ns[variant];

		if (gain_ns == gained->ns[variant])
			continue;
		for (struct scenario **at = batch->first[variant]; at < batch->first[variant + 1];
		     at++)
			add_gain(*at,
				 (struct stretch_gain){ stretch, gain_ns - gained->ns[variant] });
		gained->ns[variant] = gain_ns;
	}
}

/* Once for a variant, which any number of scenarios may share. */
static void note_moved_waits(const struct evaluator *evaluator, const struct batch *batch,
			     int variant)
{
	struct moved_wait most = { 0 };
	double spared_ns = 0;

	for (uint32_t row = 0; row < evaluator->waited.count; row++) {
		double ns = evaluator->waited.items[row].ns[variant] -
			    evaluator->waited.items[row].ns[0];

		if (ns > most.ns)
			most = (struct moved_wait){ row, ns };
		if (evaluator->changes.items[row].removed >> variant & 1)
			spared_ns -= ns;
	}
	for (struct scenario **at = batch->first[variant]; at < batch->first[variant + 1]; at++) {
		(*at)->spared_ns += spared_ns;
		if (most.row == (*at)->moved_most.row)
			(*at)->moved_most.ns += most.ns;
		else if (most.ns > (*at)->moved_most.ns)
			(*at)->moved_most = most;
	}
}

static void play_batch(struct scenarios *scenarios, const struct schedule *schedule,
		       const struct batch *batch)
{
	struct variant_times gained = { 0 };

	evaluator_rewind(&scenarios->evaluator, schedule, MAX(scenarios->by_index.count, 1));
	for (int variant = 1; variant < batch->variants; variant++)
		set_variant(scenarios, variant, &(*batch->first[variant])->change);
	for (size_t at = 0, count; at < schedule->tasks.count; at += count) {
		uint64_t stretch = (scenarios->tasks + at) / scenarios->stretch_tasks;
		uint64_t done = (scenarios->tasks + at) % scenarios->stretch_tasks;

		if (!done)
			scenarios->stretch_start_ns[stretch] = schedule->tasks.items[at].time_ns;
		count = MIN(scenarios->stretch_tasks - done, schedule->tasks.count - at);
		evaluator_play(&scenarios->evaluator, schedule->tasks.items + at, count);
		add_gains(scenarios, batch, stretch, &gained);
	}
	for (int variant = 1; variant < batch->variants; variant++)
		note_moved_waits(&scenarios->evaluator, batch, variant);
}

void scenarios_play(struct scenarios *scenarios, const struct schedule *schedule)
{
	struct scenario_list wanted = { 0 };
	struct scenario **next, **end;
	struct row *row;

	scenarios->stretch_tasks = scenarios->stretch_tasks ?: 1;
	while (scenarios->tasks + schedule->tasks.count > STRETCHES * scenarios->stretch_tasks)
		widen_stretches(scenarios);
	pass_over_brief_delays(scenarios, schedule);
	plan(scenarios, &wanted);
	end = wanted.all.items + wanted.all.count;
	/* Variant 0 must move on even if there is nothing to change. */
	next = wanted.all.items;
	do {
		struct batch batch = { .variants = 1 };

		for (; batch.variants < VARIANTS && next < end; batch.variants++) {
			batch.first[batch.variants] = next;
			while (next < end && !by_change(batch.first[batch.variants], next))
				next++;
		}
		batch.first[batch.variants] = next;
		play_batch(scenarios, schedule, &batch);
	} while (next < end);
	evaluator_keep(&scenarios->evaluator);
	scenarios->tasks += schedule->tasks.count;

	array_each(scenario, &wanted.all) {
		(*scenario)->change = (struct change){ 0 };
		(*scenario)->wanted = false;
	}
	map_each(row, &scenarios->rows)
		row->calls = row->doubtful_calls = row->schedule_ns = 0;
	array_free(&wanted.all);
}

double scenario_gain_ns(const struct scenarios *scenarios, const struct scenario *scenario,
			double from_ns)
{
	double gain_ns = 0, most_ns = 0;

	for (size_t i = scenario->gains.count; i--;) {
		const struct stretch_gain *gain = &scenario->gains.items[i];

		if (scenarios->stretch_start_ns[gain->stretch] >= from_ns)
			gain_ns += gain->ns;
		most_ns = MAX(most_ns, gain_ns);
	}
	return most_ns;
}

void scenarios_free(struct scenarios *scenarios)
{
	struct scenario *scenario;

	map_each(scenario, &scenarios->by_key)
		array_free(&scenario->gains);
	map_free(&scenarios->by_key);
	map_free(&scenarios->rows);
	array_free(&scenarios->by_index);
	evaluator_free(&scenarios->evaluator);
}
