// SPDX-License-Identifier: BSD-2-Clause
#include "ranks/rank_clock.h"

#include <stdlib.h>

/* The ends of one collective differ by this much within a host. */
#define END_ERROR_NS (30 * NS_PER_US)
/* One part in so many: two quartz clocks that nothing corrects. */
#define DRIFT_MAX 5000

static uint64_t drift_allowed_ns(const struct rank_clock *clock, uint64_t time_ns)
{
	return time_since(time_ns, clock->corrected_at_ns) / DRIFT_MAX;
}

uint64_t rank_clock_slack_ns(const struct rank_clock *clock, uint64_t time_ns)
{
	return END_ERROR_NS + drift_allowed_ns(clock, time_ns);
}

void rank_clock_follow_drift(struct rank_clock *clock, uint64_t time_ns, int64_t error_ns)
{
	int64_t step_ns = (int64_t)MIN((uint64_t)llabs(error_ns), drift_allowed_ns(clock, time_ns));

	clock->ends_compared++;
	clock->end_errors_ns += llabs(error_ns);
	/* More than that is no drift, but a rank that had more to receive. */
	if ((uint64_t)llabs(error_ns) > rank_clock_slack_ns(clock, time_ns))
		return;
	clock->correction_ns -= error_ns < 0 ? -step_ns : step_ns;
	clock->corrected_at_ns = MAX(clock->corrected_at_ns, time_ns);
}

struct span rank_clock_to_shared(const struct rank_clock *clock, struct span span)
{
	uint64_t start_ns = MAX((int64_t)span.start_ns + clock->correction_ns, 0);

	return (struct span){ start_ns, start_ns + span_length_ns(span) };
}
