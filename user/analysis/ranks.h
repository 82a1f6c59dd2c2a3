// SPDX-License-Identifier: BSD-2-Clause
/* Groups like processes as the ranks of one job, and compares them. */
#pragma once

#include "analysis/summary.h"

enum lag_evidence {
	LAG_NONE,
	/* A collective runs until its last rank has joined, so it is shortest on that rank. */
	LAG_COLLECTIVES,
	/* With no collectives to tell by, only that one rank has clearly the most GPU work. */
	LAG_GPU_TIME,
};

struct rank_group {
	ARRAY(const struct process_total *) members; /* by rank; one for a process with no like */
	enum lag_evidence evidence;
	const struct process_total *slowest;
	uint64_t slowest_ns, others_ns; /* its figure, and the median of the others' */
};

struct rank_groups {
	ARRAY(struct rank_group) groups;
};

struct spread {
	uint64_t least, median, most;
	const struct process_total *least_member, *most_member;
};

typedef uint64_t rank_measure(const struct process_total *member, const void *context);

/* Follows summary_finish. */
void rank_groups_find(struct rank_groups *found, const struct summary *summary);
void rank_groups_free(struct rank_groups *found);

struct spread rank_group_spread(const struct rank_group *group, rank_measure *measure,
				const void *context);

/* A rank_measure: the waiting of the threads that feed the GPU. */
uint64_t rank_blocked_ns(const struct process_total *member, const void *unused);
