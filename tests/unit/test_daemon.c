// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's budget over hours of made-up load, and its rankings over many names. */
#include "unit.h"

#include <stdio.h>

#include "base/clock.h"
#include "daemon/budget.h"
#include "daemon/metrics/ranking.h"

#define SHARE 0.005
#define TICK_NS (20 * NS_PER_MS)
#define PERIOD_NS (10 * NS_PER_S)
#define HOUR_NS (3600 * NS_PER_S)

struct outcome {
	double spent;
	double watched[GATE_LEVELS];
};

/* Takes each level's cost while it is watched, as a share of a thread. */
static struct outcome run_for_an_hour(struct budget *budget, const double rates[GATE_LEVELS])
{
	struct outcome outcome = { 0 };
	bool open = false;

	for (uint64_t now_ns = 0; now_ns < HOUR_NS; now_ns += TICK_NS) {
		enum gate_level level = open ? GATE_ALL : budget->base;
		uint64_t cost_ns[GATE_LEVELS] = { 0 };

		for (enum gate_level each = 0; each <= level; each++) {
			cost_ns[each] = (uint64_t)(rates[each] * TICK_NS);
			outcome.spent += (double)cost_ns[each] / HOUR_NS;
			outcome.watched[each] += (double)TICK_NS / HOUR_NS;
		}
		budget_charge(budget, level, TICK_NS, cost_ns);
		if (open && (budget_is_spent(budget) || now_ns % PERIOD_NS == NS_PER_S)) {
			budget_end_window(budget);
			open = false;
		} else if (now_ns % PERIOD_NS == 0) {
			open = budget_begin_window(budget);
		}
	}
	return outcome;
}

static void no_mix_of_calls_outspends_the_budget(void **state)
{
	static const double rates[] = { 0, 0.0005, 0.003, 0.0045, 0.02, 0.6 };
	const size_t count = LENGTH_OF(rates);

	for (size_t i = 0; i < count * count * count; i++) {
		double mix[] = { 0, rates[i % count], rates[i / count % count],
				 rates[i / count / count] };
		struct budget budget = budget_new(SHARE, PERIOD_NS);
		struct outcome outcome = run_for_an_hour(&budget, mix);

		assert_true(outcome.spent < SHARE);
		if (mix[GATE_SYNCS] <= 0.0005)
			assert_true(outcome.watched[GATE_SYNCS] > 0.999);
		if (mix[GATE_SYNCS] + mix[GATE_COPIES] <= 0.0035)
			assert_true(outcome.watched[GATE_COPIES] > 0.999);
		assert_true(outcome.watched[GATE_ALL] > 0);
	}
}

static void probes_come_back_once_they_are_cheap(void **state)
{
	struct budget budget = budget_new(SHARE, PERIOD_NS);

	run_for_an_hour(&budget, (double[]){ 0, 0.001, 0.3, 0.05 });
	assert_int_equal(budget.base, GATE_SYNCS);
	assert_true(run_for_an_hour(&budget, (double[]){ 0, 0.001, 0.0005, 0.05 })
			    .watched[GATE_COPIES] > 0.99);
}

static void names_are_given_up_only_if_they_are_what_costs(void **state)
{
	struct budget budget = budget_new(SHARE, PERIOD_NS);

	run_for_an_hour(&budget, (double[]){ 0.001, 0.6, 0, 0 });
	assert_false(budget_cannot_afford_names(&budget));
	run_for_an_hour(&budget, (double[]){ 0.02, 0, 0, 0 });
	assert_true(budget_cannot_afford_names(&budget));
}

static void late_heavy_names_get_shown_and_nothing_is_counted_twice(void **state)
{
	struct ranking ranking = { 0 };
	uint64_t added = 0, counted, heavy = 0;
	size_t shown = 0;
	char name[32];

	for (int i = 0; i < 100000; i++, added++) {
		if (i > 50000 && i % 10 == 0)
			snprintf(name, sizeof(name), "heavy%d", i / 10 % 2);
		else
			snprintf(name, sizeof(name), "rare%d", i);
		ranking_add(&ranking, name, 1, 3);
	}
	counted = ranking.other;
	array_each(row, &ranking.rows) {
		shown += row->shown;
		counted += row->shown ? row->total : 0;
		heavy += row->shown && row->name.text[0] == 'h' ? row->total : 0;
	}
	assert_int_equal(shown, 3);
	assert_in_range(heavy, 4990, 5000);
	/* Less what two rare names had, whose series have gone. */
	assert_int_equal(counted, added - 2);
	assert_in_range(ranking.rows.count, 3, 24);
	ranking_free(&ranking);
}

/* It may go and come back between two scrapes. */
static void a_name_that_is_shown_again_goes_on_from_its_total(void **state)
{
	struct ranking ranking = { 0 };

	ranking_add(&ranking, "first", 10, 1);
	ranking_add(&ranking, "second", 20, 1);
	assert_false(ranking.rows.items[0].shown);
	ranking_add(&ranking, "first", 30, 1);
	assert_true(ranking.rows.items[0].shown);
	assert_int_equal(ranking.rows.items[0].total, 40);
	ranking_free(&ranking);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_mix_of_calls_outspends_the_budget),
		cmocka_unit_test(probes_come_back_once_they_are_cheap),
		cmocka_unit_test(names_are_given_up_only_if_they_are_what_costs),
		cmocka_unit_test(late_heavy_names_get_shown_and_nothing_is_counted_twice),
		cmocka_unit_test(a_name_that_is_shown_again_goes_on_from_its_total),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
