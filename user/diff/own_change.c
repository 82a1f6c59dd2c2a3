// SPDX-License-Identifier: BSD-2-Clause
#include "diff/own_change.h"

#include <math.h>

/* A row is new if it takes so many times as long as on the other side. */
#define NEW_FACTOR 10
/* Like runs of one length have all of three events in a given one of them as seldom as this. */
#define NEW_CHANCE 0.15
/* A busy host makes code run longer, but hardly so many times. */
#define BUSY_HOST_FACTOR 2
/* Kernels with this share of the step tell how fast the GPU ran. */
#define TELLING_SHARE 0.05

bool own_change_has_cause(enum idle_cause cause)
{
	return cause == IDLE_PYTHON || cause == IDLE_NATIVE || cause == IDLE_GC ||
	       cause == IDLE_SLEEP || cause == IDLE_COMPILE;
}

static bool is_own(const struct diff_row *row)
{
	return row->latest->figures.own_times > 0;
}

static bool is_only_in(const struct comparison *comparison, const struct diff_row *row,
		       enum side side)
{
	double steps = (double)comparison->sides[side].steps;
	double share = steps / (steps + (double)comparison->sides[!side].steps);
	struct figures has = diff_row_figures(row, side);

	return has.ns > diff_row_figures(row, !side).ns * NEW_FACTOR &&
	       pow(share, has.own_times) < NEW_CHANCE;
}

/* A GPU that is hot or shared slows all kernels. This is the ratio that they all have at least. */
static double gpu_slowdown(const struct comparison *comparison)
{
	double least = INFINITY, most = 0;
	size_t count = 0;

	array_each(row, &comparison->tables[TABLE_TIME].rows) {
		double before_ns = diff_row_figures(row, BEFORE).ns;

		if (row->latest->cause != STEP_COST_GPU || !is_own(row) ||
		    before_ns < comparison->sides[BEFORE].totals[TOTAL_TIME] * TELLING_SHARE)
			continue;
		least = fmin(least, diff_row_figures(row, AFTER).ns / before_ns);
		most = fmax(most, diff_row_figures(row, AFTER).ns / before_ns);
		count++;
	}
	return count < 2 ? 1 : fmax(least, fmin(most, 1));
}

static double beyond_machine_ns(const struct diff_row *row, double slowdown)
{
	double before_ns = diff_row_figures(row, BEFORE).ns,
	       after_ns = diff_row_figures(row, AFTER).ns;

	if (row->latest->cause == STEP_COST_GPU)
		return after_ns - before_ns * slowdown;
	if (row->latest->cause == IDLE_SLEEP ||
	    fmax(before_ns, after_ns) > fmin(before_ns, after_ns) * BUSY_HOST_FACTOR)
		return after_ns - before_ns;
	return 0;
}

double own_change_ns(const struct comparison *comparison, double change_percent)
{
	bool lasts = fabs(change_percent) > comparison->noise.of_neighbours;
	double others = (double)comparison->sides[AFTER].members.count - 1;
	double slowdown = gpu_slowdown(comparison), ns = 0, communicating_ns = 0;

	array_each(row, &comparison->tables[TABLE_TIME].rows) {
		double change_ns =
			diff_row_figures(row, AFTER).ns - diff_row_figures(row, BEFORE).ns;

		if (!is_own(row))
			communicating_ns += row->latest->cause == STEP_COST_GPU ? change_ns : 0;
		else if (is_only_in(comparison, row, BEFORE) || is_only_in(comparison, row, AFTER))
			ns += change_ns;
		else if (lasts)
			ns += beyond_machine_ns(row, slowdown);
	}
	/* Rows are means over the ranks, and the others wait for as long as one takes more. */
	if (ns * communicating_ns > 0)
		ns += copysign(fmin(fabs(communicating_ns), fabs(ns) * others), ns);
	return ns;
}
