// SPDX-License-Identifier: BSD-2-Clause
#include "output/step_rows.h"

#include <stdio.h>

#include "output/shares.h"

/* The rest of a cause gets a row from a twentieth of the step, and other things from a hundredth.
 */
#define NOTABLE_SHARE 20
#define MINOR_SHARE 100

/* Idle rows that are not listed one by one. */
struct leftover {
	struct step_row row; /* the first of them */
	uint64_t ns;
	unsigned int count;
};

static void add_row(struct step_rows *step, struct step_row row)
{
	if (row.ns)
		array_push(&step->rows, row);
}

static uint64_t take(uint64_t *from_ns, uint64_t ns)
{
	ns = MIN(ns, *from_ns);
	*from_ns -= ns;
	return ns;
}

static void add_work(struct step_rows *step, const struct assessment *assessment, uint64_t left_ns)
{
	const uint64_t *work = assessment->work.amounts;
	uint64_t least_ns = steady_ns(&assessment->steady) / MINOR_SHARE;
	uint64_t copying_ns = time_since(work[WORK_BUSY], work[WORK_NOT_COPYING]);
	uint64_t nccl_ns = time_since(work[WORK_NOT_COPYING], work[WORK_COMPUTING]);

	copying_ns = take(&left_ns, copying_ns < least_ns ? 0 : copying_ns);
	nccl_ns = take(&left_ns, nccl_ns < least_ns ? 0 : nccl_ns);
	add_row(step,
		(struct step_row){ "gpu", copying_ns || nccl_ns ? "GPU computing" : "GPU busy",
				   left_ns });
	add_row(step, (struct step_row){ "communication", "GPU communicating only", nccl_ns });
	add_row(step, (struct step_row){ "copies", "GPU copying only", copying_ns });
}

/* With no workers, the loader's holder is the line of the data set that it ran itself. */
static const char *holder_label(const struct idle_row *row)
{
	if (row->cause == IDLE_DATA_LOADER)
		return row->blocked_ns ? "workers:" : "mostly in";
	return row->cause == IDLE_LOCK ? "waits for" : "held by";
}

/* Where work with no device times may have run, the GPU was not known to be idle. */
static struct step_row row_of(const struct idle_row *row)
{
	return (struct step_row){ idle_cause_keys[row->cause],
				  idle_cause_labels[row->cause],
				  row->ns - row->times_missing_ns,
				  true,
				  row->site,
				  row->holder,
				  holder_label(row) };
}

static void add_leftover(struct leftover *sum, struct leftover more)
{
	sum->row = sum->count ? sum->row : more.row;
	sum->ns += more.ns;
	sum->count += more.count;
}

/* One row alone keeps its line. */
static void add_summed_row(struct step_rows *step, const struct leftover *sum, bool has_one_cause,
			   bool has_listed)
{
	struct step_row row = { "idle", "smaller causes", sum->ns, true };

	if (sum->count <= 1) {
		add_row(step, sum->row);
		return;
	}
	if (has_one_cause) {
		row.key = sum->row.key;
		row.label = sum->row.label;
	}
	snprintf(row.others.text, sizeof(row.others.text), "at %u %splaces", sum->count,
		 has_listed ? "other " : "");
	add_row(step, row);
}

static int by_length(const void *a, const void *b)
{
	const struct step_row *left = a, *right = b;

	return ORDER_OF(right->ns, left->ns)	     ?:
		       strcmp(left->key, right->key) ?:
						       ORDER_OF(left->site, right->site);
}

/* "at 76 other places" means nothing until the places of its cause have been named. */
static void put_after_named(struct step_rows *step, size_t first, const char *key)
{
	struct step_row *summed = NULL;

	for (struct step_row *row = step->rows.items + first;
	     row < step->rows.items + step->rows.count; row++) {
		if (row->key != key)
			continue;
		if (summed) {
			struct step_row moved = *summed;

			memmove(summed, summed + 1, (row - summed) * sizeof(*row));
			*row = moved;
		}
		summed = *row->others.text ? row : NULL;
	}
}

static void add_idle(struct step_rows *step, const struct assessment *assessment, unsigned int most,
		     uint64_t least_ns)
{
	struct leftover by_cause[IDLE_CAUSE_COUNT] = { 0 }, rest = { 0 };
	size_t first = step->rows.count;
	bool listed[IDLE_CAUSE_COUNT] = { 0 };

	array_each(idle, &assessment->idle.rows) {
		struct step_row row = row_of(idle);

		if (step->rows.count - first < most && row.ns >= least_ns) {
			add_row(step, row);
			listed[idle->cause] = true;
		} else if (row.ns) {
			add_leftover(&by_cause[idle->cause], (struct leftover){ row, row.ns, 1 });
		}
	}
	for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
		if (by_cause[cause].ns > steady_ns(&assessment->steady) / NOTABLE_SHARE)
			add_summed_row(step, &by_cause[cause], true, listed[cause]);
		else
			add_leftover(&rest, by_cause[cause]);
	}
	if (step->rows.count > first)
		qsort(step->rows.items + first, step->rows.count - first, sizeof(*step->rows.items),
		      by_length);
	for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
		if (listed[cause])
			put_after_named(step, first, idle_cause_keys[cause]);
	}
	add_summed_row(step, &rest, false, false);
}

static void set_shares(struct step_rows *step)
{
	struct shares shares = { 0 };

	array_each(row, &step->rows)
		shares_add(&shares, row->ns);
	shares_settle(&shares);
	for (size_t i = 0; i < step->rows.count; i++)
		step->rows.items[i].share = shares_text(&shares, i);
	shares_free(&shares);
}

struct step_rows step_rows_of(const struct assessment *assessment, unsigned int most, bool all)
{
	uint64_t whole_ns = steady_ns(&assessment->steady), missing_ns = 0;
	struct step_rows step = { 0 };

	if (assessment->verdict >= BOUND_CAUSES)
		return step;
	add_work(&step, assessment, time_since(whole_ns, assessment->idle.total_ns));
	array_each(row, &assessment->idle.rows)
		missing_ns += row->times_missing_ns;
	add_row(&step, (struct step_row){ "times_missing", "device times missing", missing_ns });
	add_idle(&step, assessment, most, all ? 0 : whole_ns / MINOR_SHARE);
	set_shares(&step);
	return step;
}
