// SPDX-License-Identifier: BSD-2-Clause
#include "diff/own_change.h"

#include <math.h>

/* A row is new if it takes so many times as long as on the other side. */
#define NEW_FACTOR 10
/* Like runs of one length have all of three events in a given one of them as seldom as this. */
#define NEW_CHANCE 0.15
/* A busy host makes code run longer, but hardly so many times. */
#define BUSY_HOST_FACTOR 2
/* The same for a busy disk, and each of the times that it is waited for. */
#define BUSY_DISK_FACTOR 4
/* Waiting for the job itself is the machine's doing if waiting for a CPU grew by this share.
 */
#define CROWDED_SHARE 0.25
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

struct pauses {
	size_t count;
	double shortest_ns, longest_ns;
};

/* The times that a row was most of what made a step one of the slowest. */
static struct pauses pauses_of(const struct comparison *comparison, const struct diff_row *row,
			       enum side side)
{
	struct pauses pauses = { .shortest_ns = INFINITY };

	array_each(step, &comparison->sides[side].phase->slowest) {
		const struct step_cost *most = step->costs.items;

		if (!row->of[side] || !step->costs.count || most->cause != row->of[side]->cause ||
		    most->site != row->of[side]->site ||
		    most->ns < comparison->sides[side].phase->steps.median_ns / 2)
			continue;
		pauses.count++;
		pauses.shortest_ns = fmin(pauses.shortest_ns, (double)most->ns);
		pauses.longest_ns = fmax(pauses.longest_ns, (double)most->ns);
	}
	return pauses;
}

/* Chance may strike one checkpoint, but hardly each of them and nothing else. */
static bool has_changed_each_pause(const struct comparison *comparison, const struct diff_row *row)
{
	struct pauses before = pauses_of(comparison, row, BEFORE),
		      after = pauses_of(comparison, row, AFTER);
	double factor = is_own(row) ? BUSY_HOST_FACTOR : BUSY_DISK_FACTOR;

	return (is_own(row) || row->latest->cause == IDLE_IO) &&
	       MIN(before.count, after.count) >= 2 &&
	       (after.shortest_ns > before.longest_ns * factor ||
		before.shortest_ns > after.longest_ns * factor);
}

double own_change_without_cpu_ns(const struct comparison *comparison)
{
	double ns = 0;

	array_each(row, &comparison->tables[TABLE_TIME].rows) {
		if (row->latest->cause == IDLE_CPU_STARVED || row->latest->cause == IDLE_THROTTLED)
			ns += diff_row_figures(row, AFTER).ns - diff_row_figures(row, BEFORE).ns;
	}
	return ns;
}

static bool awaits_own_job(const struct diff_row *row)
{
	return row->latest->cause == IDLE_DATA_LOADER || row->latest->cause == IDLE_LOCK;
}

double own_change_ns(const struct comparison *comparison, double change_percent)
{
	bool lasts = fabs(change_percent) > comparison->noise.of_neighbours;
	double others = (double)comparison->sides[AFTER].members.count - 1;
	double slowdown = gpu_slowdown(comparison), ns = 0, communicating_ns = 0;
	double without_cpu_ns = own_change_without_cpu_ns(comparison);

	array_each(row, &comparison->tables[TABLE_TIME].rows) {
		double change_ns =
			diff_row_figures(row, AFTER).ns - diff_row_figures(row, BEFORE).ns;

		if (has_changed_each_pause(comparison, row) ||
		    (is_own(row) &&
		     (is_only_in(comparison, row, BEFORE) || is_only_in(comparison, row, AFTER))))
			ns += change_ns;
		else if (is_own(row) ||
			 (awaits_own_job(row) &&
			  without_cpu_ns * change_ns < change_ns * change_ns * CROWDED_SHARE))
			ns += lasts ? beyond_machine_ns(row, slowdown) : 0;
		else if (row->latest->cause == STEP_COST_GPU)
			communicating_ns += change_ns;
	}
	/* Rows are means over the ranks, and the others wait for as long as one takes more. */
	if (ns * communicating_ns > 0)
		ns += copysign(fmin(fabs(communicating_ns), fabs(ns) * others), ns);
	return ns;
}
