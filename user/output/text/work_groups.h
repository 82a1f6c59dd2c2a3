// SPDX-License-Identifier: BSD-2-Clause
/* Gathers the work that a wait absorbed into the rows that are printed under it. */
#pragma once

#include "analysis/summary.h"

/* The kernels launched from one site; or one kernel, where sites are not known. */
struct work_group {
	struct group_key {
		struct work_key work; /* with a plain site */
		uint32_t forward, fused, caller, padding;
	} key;
	uint64_t ns;
	struct work_total largest;
	size_t kernels;
};

struct work_groups {
	ARRAY(struct work_group) all; /* the longest first */
};

/* If there are no more than `room` kernels, each is a group of its own. Free the array. */
struct work_groups work_groups_of(const struct catalog *catalog, const struct work_totals *totals,
				  size_t room);

/* A new array of all the totals, the longest first. */
const struct work_total **work_totals_sorted(const struct work_totals *totals);
