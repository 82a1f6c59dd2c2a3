// SPDX-License-Identifier: BSD-2-Clause
#include "advice/pace.h"

#define STRAY_STEPS 2
/* Ranks whose steps differ by no more than a twentieth may wait for each other on the host. */
#define ONE_PACE_SHARE 20

uint64_t pace_ns(const struct assessment *assessment)
{
	const struct phase *loop = assessment->phases.main;
	uint64_t steps = assessment->steady.steps, ns = steady_ns(&assessment->steady);

	if (!steps)
		return 0;
	for (size_t i = 0; loop && i < MIN(loop->slowest.count, STRAY_STEPS) && steps > 1; i++) {
		ns = time_since(ns, span_length_ns(loop->slowest.items[i].span));
		steps--;
	}
	return ns / steps;
}

bool pace_is_each_ones_own(const struct advice *advice, const struct rank_group *group)
{
	uint64_t least_ns = UINT64_MAX, most_ns = 0;
	bool are_ranks = true;

	if (group->members.count < 2)
		return false;
	array_each(member, &group->members) {
		const struct assessment *own = advice_of(advice, (*member)->id);

		if ((*member)->collectives || own->rank_time.lateness)
			return false;
		are_ranks &= catalog_process(advice->collector.catalog, (*member)->id)->rank !=
			     RANK_NONE;
		least_ns = MIN(least_ns, pace_ns(own));
		most_ns = MAX(most_ns, pace_ns(own));
	}
	return !are_ranks || most_ns - least_ns > least_ns / ONE_PACE_SHARE;
}
