// SPDX-License-Identifier: BSD-2-Clause
/* How long one rank of a job waits for the others, and how long they wait for it. */
#pragma once

#include "advice/advice.h"

struct rank_waiting {
	struct assessment *assessment;
	uint32_t job;
	/* Its steady state; with no loop, the longest among the ranks. The rest are shares of it.
	 */
	double period_ns;
	double waiting, pairwise, late, late_at_first, transfer;
	double last_by;	  /* it came so long after all the others */
	double unmatched; /* if ranks are missing, it may all be waiting for them */
	struct tally late_by[SPENT_UNTOLD + 1]; /* when it came last */
	bool is_late;				/* for whoever judges the job */
};

struct job_waiting {
	struct rank_waiting *members; /* the least waiting first */
	size_t count;
	bool has_loop, lacks_ranks;
	struct lateness *lateness;
};

#define each_member(member, job)                              \
	for (struct rank_waiting * (member) = (job)->members; \
	     (member) < (job)->members + (job)->count; (member)++)

/* One that waits as most do, even where half of the ranks are late. */
static inline const struct rank_waiting *typical_member(const struct job_waiting *job)
{
	return &job->members[job->count * 3 / 4];
}

/* Follows the setting of period_ns. It also sets the assessment's times in collectives. */
void rank_waiting_add_up(struct rank_waiting *rank, const struct collectives *collectives,
			 bool has_loop, bool lacks_ranks);
uint64_t rank_times_last(const struct rank_waiting *rank);

static inline double rank_most_waiting(const struct rank_waiting *rank)
{
	return rank->waiting + rank->unmatched;
}

static inline uint64_t rank_share_ns(const struct rank_waiting *rank, double share)
{
	return (uint64_t)MIN(MAX(share, 0) * rank->period_ns, (double)TIME_MAX_NS);
}
