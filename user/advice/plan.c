// SPDX-License-Identifier: BSD-2-Clause
#include "advice/plan.h"

#include "advice/gain.h"

/* A set leaves out the changes that add less than one part in so many to its gain. */
#define NEEDLESS_RARITY 32
/* A large set sheds one in so many of its changes at a time. */
#define SHED_RARITY 8
/* Replays of a part of a long trace stand for a change if they are within this factor of all. */
#define SAMPLE_ERROR_MAX 2

static const double urgency_weights[] = {
	[URGENCY_USUAL] = 1,
	[URGENCY_LOW] = 0.8,
	[URGENCY_HIGH] = 2,
};

struct plan {
	struct assessment *assessment;
	const struct savings *savings;
	struct candidate *candidates;
	size_t count;
	struct saving_change changes[CHANGES_MAX];
	change_set replayed, made;
	uint64_t gained_ns; /* by those that are made */
};

/* Some candidates, by their indices. */
struct order {
	size_t count;
	uint8_t at[CHANGES_MAX];
};

static change_set bit(size_t index)
{
	return (change_set)1 << index;
}

static uint64_t spared_ns(const struct plan *plan, change_set set)
{
	uint64_t ns = 0;

	for (size_t i = 0; i < plan->count; i++)
		ns += set & bit(i) ? plan->candidates[i].spared_ns : 0;
	return ns;
}

static double replay(const struct plan *plan, const change_set *sets, size_t count,
		     uint64_t *gains_ns)
{
	change_set replayed[CHANGES_MAX] = { 0 };
	double share;

	for (size_t i = 0; i < count; i++)
		replayed[i] = sets[i] & plan->replayed;
	share = gain_of_sets(plan->assessment, plan->savings, plan->changes, plan->count, replayed,
			     count, gains_ns);
	for (size_t i = 0; i < count; i++)
		gains_ns[i] =
			MIN(gains_ns[i], gain_most_from_sparing_ns(plan->assessment,
								   spared_ns(plan, replayed[i])));
	return share;
}

/* Estimates add up, until nothing is left of the time that they act on. */
static uint64_t with_estimates(const struct plan *plan, change_set set, uint64_t ns)
{
	const struct assessment *assessment = plan->assessment;
	uint64_t work_ns = MIN(gain_busiest_stream_ns(assessment), assessment->bound_ns[BOUND_GPU]);
	uint64_t idle_ns = 0, overlap_ns = 0;

	for (size_t i = 0; i < plan->count; i++) {
		idle_ns += set & bit(i) ? plan->candidates[i].idle_ns : 0;
		overlap_ns += set & bit(i) ? plan->candidates[i].overlap_ns : 0;
	}
	ns += MIN(idle_ns, time_since(gain_most_from_idle_ns(assessment), ns));
	return ns + MIN(overlap_ns, time_since(steady_ns(&assessment->steady), work_ns + ns));
}

/* What each set gains after the changes that are made. */
static void measure(const struct plan *plan, change_set *sets, size_t count, uint64_t *gains_ns)
{
	for (size_t i = 0; i < count; i++)
		sets[i] |= plan->made;
	replay(plan, sets, count, gains_ns);
	for (size_t i = 0; i < count; i++)
		gains_ns[i] =
			time_since(with_estimates(plan, sets[i], gains_ns[i]), plan->gained_ns);
}

static uint64_t measure_one(const struct plan *plan, change_set set)
{
	uint64_t gain_ns;

	measure(plan, &set, 1, &gain_ns);
	return gain_ns;
}

/* Of a long trace only a part can be replayed, which may have too little or much of a rare pause.
 */
static void check_sample(struct plan *plan)
{
	change_set sets[CHANGES_MAX] = { 0 };
	uint64_t gains_ns[CHANGES_MAX];
	double share = replay(plan, sets, 0, gains_ns);

	if (share >= 1)
		return;
	for (size_t i = 0; i < plan->count; i++)
		sets[i] = bit(i);
	share = replay(plan, sets, plan->count, gains_ns);
	for (size_t i = 0; i < plan->count; i++) {
		struct candidate *candidate = &plan->candidates[i];
		uint64_t ns = time_since(candidate->finding.gain.ns, candidate->overlap_ns);
		bool misleads = MAX(ns, gains_ns[i]) > MIN(ns, gains_ns[i]) * SAMPLE_ERROR_MAX &&
				is_share(plan->assessment, MAX(ns, gains_ns[i]), PREDICTED_PERCENT);

		if (candidate->replayed && (share <= 0 || misleads)) {
			plan->replayed &= ~bit(i);
			candidate->idle_ns = ns;
		}
	}
}

static bool is_worth(const struct plan *plan, size_t index, uint64_t ns)
{
	const struct candidate *candidate = &plan->candidates[index];

	return gain_is_worthwhile(plan->assessment,
				  (struct gain){ candidate->finding.gain.basis, ns }) &&
	       is_share(plan->assessment, ns, candidate->least_percent);
}

/* A set's figure is as sure as that of its least sure change. */
static enum gain_basis basis_of_set(const struct plan *plan, const struct order *order)
{
	enum gain_basis basis = GAIN_TOGETHER;

	for (size_t i = 0; i < order->count; i++) {
		enum gain_basis own = plan->candidates[order->at[i]].finding.gain.basis;

		if (own == GAIN_AT_MOST)
			return own;
		if (own == GAIN_ESTIMATE)
			basis = GAIN_TOGETHER_ESTIMATE;
	}
	return basis;
}

/* Makes some changes in order. They are a set if there are several. */
static void make(struct plan *plan, const struct order *order)
{
	struct assessment *assessment = plan->assessment;
	size_t first = assessment->findings.count;
	uint64_t set_ns = 0;

	for (size_t i = 0; i < order->count; i++) {
		const struct candidate *candidate = &plan->candidates[order->at[i]];
		struct finding finding = candidate->finding;
		uint64_t ns = measure_one(plan, bit(order->at[i]));

		finding.of = assessment;
		finding.plan = (struct gain){ finding.gain.basis, ns };
		if (!plan->made && candidate->worthwhile)
			finding.plan = finding.gain;
		finding.set_before = i;
		finding.set_after = order->count - 1 - i;
		array_push(&assessment->findings, finding);
		plan->made |= bit(order->at[i]);
		plan->gained_ns += MAX(ns, finding.plan.ns);
		set_ns += ns;
	}
	for (size_t i = 0; i < order->count; i++) {
		if (!plan->candidates[order->at[i]].worthwhile &&
		    (order->count > 1 || is_worth(plan, order->at[i], set_ns)))
			assessment->findings.items[first + i].gain =
				(struct gain){ basis_of_set(plan, order), set_ns };
	}
}

/* The change that is best to make next by itself; returns its score, or 0 if none is worth it. */
static double choose_one(const struct plan *plan, struct order *best)
{
	change_set sets[CHANGES_MAX];
	uint64_t gains_ns[CHANGES_MAX];
	struct order open = { 0 };
	double most = 0;

	for (size_t i = 0; i < plan->count; i++) {
		if (!(plan->made & bit(i)) && (plan->made || plan->candidates[i].worthwhile)) {
			sets[open.count] = bit(i);
			gains_ns[open.count] = plan->candidates[i].finding.gain.ns;
			open.at[open.count++] = i;
		}
	}
	if (plan->made)
		measure(plan, sets, open.count, gains_ns);
	for (size_t i = 0; i < open.count; i++) {
		double score =
			(double)gains_ns[i] * urgency_weights[plan->candidates[open.at[i]].urgency];

		if (score > most && is_worth(plan, open.at[i], gains_ns[i])) {
			most = score;
			*best = (struct order){ 1, { open.at[i] } };
		}
	}
	return most;
}

static change_set set_of(const struct order *order, size_t count)
{
	change_set set = 0;

	for (size_t i = 0; i < count; i++)
		set |= bit(order->at[i]);
	return set;
}

/* Again and again, the change that the rest can best do without moves behind them. */
static void sort_by_need(const struct plan *plan, struct order *order)
{
	change_set sets[CHANGES_MAX];
	uint64_t without_ns[CHANGES_MAX];

	for (size_t left = order->count; left > 1;) {
		for (size_t i = 0; i < left; i++)
			sets[i] = set_of(order, left) & ~bit(order->at[i]);
		measure(plan, sets, left, without_ns);
		for (size_t shed = MAX(left / SHED_RARITY, 1); shed; shed--) {
			size_t least = --left;
			uint8_t index;

			for (size_t i = left; i--;)
				least = without_ns[i] > without_ns[least] ? i : least;
			index = order->at[least];
			order->at[least] = order->at[left];
			without_ns[least] = without_ns[left];
			order->at[left] = index;
		}
	}
}

static int by_index(const void *a, const void *b)
{
	return ORDER_OF(*(const uint8_t *)a, *(const uint8_t *)b);
}

/* Cuts the order down to its first set that is worth making, and returns that set's gain; or 0. */
static uint64_t cut_to_set(const struct plan *plan, struct order *order)
{
	change_set sets[CHANGES_MAX];
	uint64_t gains_ns[CHANGES_MAX], all_ns;
	size_t count = order->count;

	for (size_t i = 0; i < count; i++)
		sets[i] = set_of(order, i + 1);
	measure(plan, sets, count, gains_ns);
	for (order->count = 1; order->count <= count; order->count++) {
		size_t last = order->count - 1;

		if (is_worth(plan, order->at[last],
			     time_since(gains_ns[last], last ? gains_ns[last - 1] : 0)))
			return gains_ns[last];
	}
	/* No change completes a set, but many small gains may add up. */
	all_ns = gains_ns[count - 1];
	for (order->count = count;
	     order->count > 1 && gains_ns[order->count - 2] >= all_ns - all_ns / NEEDLESS_RARITY;)
		order->count--;
	return is_share(plan->assessment, all_ns, HABIT_PERCENT) ? gains_ns[order->count - 1] : 0;
}

/* The smallest set of lesser changes that gains more than a score; returns whether there is one. */
static bool choose_set(const struct plan *plan, change_set taken, double score, struct order *set)
{
	uint64_t all_ns;

	set->count = 0;
	for (size_t i = 0; i < plan->count; i++) {
		if (!(taken & bit(i)) && !plan->candidates[i].worthwhile &&
		    plan->candidates[i].urgency != URGENCY_LOW)
			set->at[set->count++] = i;
	}
	all_ns = set->count > 1 ? measure_one(plan, set_of(set, set->count)) : 0;
	if ((double)all_ns <= score || !is_share(plan->assessment, all_ns, PREDICTED_PERCENT))
		return false;
	sort_by_need(plan, set);
	if ((double)cut_to_set(plan, set) <= score)
		return false;
	qsort(set->at, set->count, sizeof(*set->at), by_index);
	return true;
}

/* The host may need its own code. Waits that hide each other are the alternative, as one can be. */
static void add_alternative_set(struct plan *plan)
{
	struct assessment *assessment = plan->assessment;
	double least_ns = (double)steady_ns(&assessment->steady) * HABIT_PERCENT / 100;
	size_t first = assessment->findings.count;
	struct plan unchanged = *plan;
	bool changes_own_code = false;
	struct order set;
	uint64_t ns;

	for (size_t i = 0; i < plan->count; i++)
		changes_own_code |=
			(plan->made & bit(i)) && plan->candidates[i].urgency == URGENCY_LOW;
	unchanged.made = unchanged.gained_ns = 0;
	if (!changes_own_code || !choose_set(&unchanged, plan->made, least_ns, &set) ||
	    set.count < 2)
		return;
	ns = measure_one(&unchanged, set_of(&set, set.count));
	make(plan, &set);
	for (size_t i = first; i < assessment->findings.count; i++) {
		assessment->findings.items[i].gain.ns = ns;
		assessment->findings.items[i].set_is_alternative = true;
	}
}

static int by_promise(const void *a, const void *b)
{
	const struct candidate *left = a, *right = b;
	const struct finding *one = &left->finding, *other = &right->finding;

	return ORDER_OF(right->worthwhile, left->worthwhile)					?:
		       ORDER_OF(right->always_named, left->always_named)			?:
		       (left->worthwhile ? ORDER_OF(other->gain.ns, one->gain.ns) : 0)		?:
		       ORDER_OF(other->tally.amounts[AMOUNT_NS], one->tally.amounts[AMOUNT_NS]) ?:
		       ORDER_OF(one->topic->id, other->topic->id);
}

void plan_make(struct assessment *assessment, const struct savings *savings,
	       struct candidates *candidates)
{
	struct plan plan = { assessment, savings, candidates->all.items,
			     MIN(candidates->all.count, CHANGES_MAX) };
	struct order one = { 0 }, set;

	array_sort(&candidates->all, by_promise);
	for (size_t i = 0; i < plan.count; i++) {
		plan.changes[i] = plan.candidates[i].change;
		plan.replayed |= plan.candidates[i].replayed ? bit(i) : 0;
	}
	check_sample(&plan);
	for (;;) {
		double score = choose_one(&plan, &one);

		if (choose_set(&plan, plan.made, score, &set))
			make(&plan, &set);
		else if (score > 0)
			make(&plan, &one);
		else
			break;
	}
	for (size_t i = 0; i < plan.count; i++) {
		if (!(plan.made & bit(i)) && plan.candidates[i].always_named)
			make(&plan, &(struct order){ 1, { i } });
	}
	/* It may be what held an alternative's gain down. */
	for (size_t i = 0; i < plan.count; i++) {
		if (!(plan.made & bit(i)) && plan.candidates[i].finding.delay.supplying_ns &&
		    is_worth(&plan, i, measure_one(&plan, bit(i))))
			make(&plan, &(struct order){ 1, { i } });
	}
	add_alternative_set(&plan);
	array_free(&candidates->all);
}
