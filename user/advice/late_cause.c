// SPDX-License-Identifier: BSD-2-Clause
#include "advice/late_cause.h"

#define CAUSE_SHARE 3
/* Counts and grids within a twentieth of each other are the same work. */
#define SAME_SHARE 20
/* A GPU is slower if so much of its work, in percent, is the same work and takes longer. */
#define SLOWER_PERCENT 80

const char *late_cause_key(unsigned int cause)
{
	if (cause < IDLE_CAUSE_COUNT)
		return idle_cause_keys[cause];
	return cause == LATE_MORE_WORK ? "more_work" : "slower_gpu";
}

static double scale_of(const struct assessment *late, const struct assessment *other)
{
	if (!late->steady.steps || !other->steady.steps)
		return 1;
	return (double)steady_ns(&late->steady) / (double)MAX(steady_ns(&other->steady), 1);
}

/* The other's time, as if its steady state had as many steps as the late rank's. */
static uint64_t comparable_ns(const struct assessment *late, const struct assessment *other,
			      uint64_t ns)
{
	return (uint64_t)MIN((double)ns * scale_of(late, other), (double)TIME_MAX_NS);
}

/* With no other rank, its largest line. */
static struct late_cause idle_excess(const struct assessment *late, const struct assessment *other,
				     enum idle_cause cause)
{
	struct late_cause found = { cause, .own_ns = late->idle.cause_ns[cause] };
	uint64_t most_ns = 0;

	if (other)
		found.others_ns = comparable_ns(late, other, other->idle.cause_ns[cause]);
	array_each(row, &late->idle.rows) {
		uint64_t more_ns = row->cause == cause ? row->ns : 0;

		if (other && more_ns > most_ns)
			more_ns = time_since(
				more_ns,
				comparable_ns(late, other,
					      idle_rows_ns_at(&other->idle, cause, row->site)));
		if (more_ns > most_ns) {
			most_ns = more_ns;
			found.line_excess_ns = more_ns;
			found.topic = row->topic;
			found.site = row->site;
			found.holder = row->holder;
		}
	}
	return found;
}

static bool is_near(double a, double b)
{
	return DISTANCE_OF(a, b) <= MAX(a, b) / SAME_SHARE;
}

static double mean_blocks(const struct topic *work)
{
	return (double)work->blocks / (double)MAX(work->launches, 1);
}

static bool is_same_work(const struct topic *own, const struct topic *others, double scale)
{
	return others && is_near((double)own->sum.count, (double)others->sum.count * scale) &&
	       is_near(mean_blocks(own), mean_blocks(others));
}

static struct late_cause work_excess(const struct assessment *late, const struct assessment *other)
{
	struct late_cause found = { LATE_MORE_WORK, .own_ns = late->work.amounts[WORK_COMPUTING] };
	uint64_t most_ns = 0, all_ns = 0, slower_ns = 0;
	const struct topic *work;

	if (other)
		found.others_ns = comparable_ns(late, other, other->work.amounts[WORK_COMPUTING]);
	journal_each(work, &late->process->journal, TOPIC_WORK) {
		const struct topic *peer =
			other ? map_find(&other->process->journal.by_key, &work->key) : NULL;
		uint64_t ns = work->is_collective ? 0 : work->sum.amounts[AMOUNT_NS];
		uint64_t more_ns = time_since(
			ns, peer ? comparable_ns(late, other, peer->sum.amounts[AMOUNT_NS]) : 0);

		all_ns += ns;
		if (peer && more_ns > ns / SAME_SHARE &&
		    is_same_work(work, peer, scale_of(late, other)))
			slower_ns += ns;
		if (more_ns > most_ns) {
			most_ns = more_ns;
			found.topic = work;
			found.site = work->key.site;
		}
	}
	if (slower_ns > all_ns / 100 * SLOWER_PERCENT)
		found.cause = LATE_SLOWER_GPU;
	return found;
}

static uint64_t excess_ns(const struct late_cause *cause)
{
	return cause->topic ? time_since(cause->own_ns, cause->others_ns) : 0;
}

struct late_cause late_cause_find(const struct assessment *late, const struct assessment *other,
				  uint64_t delay_ns)
{
	struct late_cause most = work_excess(late, other);

	for (enum idle_cause cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
		struct late_cause found = idle_excess(late, other, cause);

		if (excess_ns(&found) > excess_ns(&most))
			most = found;
	}
	most.other = other->process->id;
	return excess_ns(&most) > delay_ns / CAUSE_SHARE ? most :
							   (struct late_cause){ IDLE_UNKNOWN };
}

struct late_cause late_cause_largest(const struct assessment *late, unsigned int spent)
{
	return spent == SPENT_COMPUTING ? work_excess(late, NULL) : idle_excess(late, NULL, spent);
}
