// SPDX-License-Identifier: BSD-2-Clause
/* Groups like processes as the ranks of one job, and compares them. */
#pragma once

#include "analysis/summary.h"

enum lag_evidence {
	LAG_NONE,
	/* The advice found that the others wait for it: in collectives, or on the host. */
	LAG_COLLECTIVES,
	LAG_IDLE_CAUSES,
	/* With no collectives to tell by, only that one rank has clearly the most GPU work. */
	LAG_GPU_TIME,
};

struct rank_group {
	ARRAY(const struct process_total *) members; /* by rank; one for a process with no like */
	enum lag_evidence evidence;
	const struct process_total *slowest;
	uint64_t slowest_ns, others_ns; /* its GPU time, a step if it has any; the others' median */
};

struct rank_groups {
	ARRAY(struct rank_group) groups;
};

struct rank_numbers {
	ARRAY(uint32_t) numbers;
};

struct spread {
	uint64_t least, median, most;
	const struct process_total *least_member, *most_member;
};

typedef uint64_t rank_measure(const struct process_total *member, const void *context);

bool ranks_are_alike(const struct catalog *catalog, const struct process *a,
		     const struct process *b);
/* Follows summary_finish. */
void rank_groups_find(struct rank_groups *found, const struct summary *summary);
void rank_groups_free(struct rank_groups *found);

struct spread rank_group_spread(const struct rank_group *group, rank_measure *measure,
				const void *context);

/* Returns how many ranks their job has, as far as is known, and adds those that are not there. */
uint32_t rank_group_missing(const struct rank_group *group, const struct summary *summary,
			    struct rank_numbers *missing);

/* A rank_measure: the waiting of the threads that feed the GPU. */
uint64_t rank_blocked_ns(const struct process_total *member, const void *unused);
