// SPDX-License-Identifier: BSD-2-Clause
/* One rank's clock, which drifts from the others'. The ends of its collectives correct it. */
#pragma once

#include "analysis/timeline.h"

/* Set corrected_at_ns to its process's start; the rest is zero. */
struct rank_clock {
	uint64_t corrected_at_ns;
	int64_t correction_ns;
	uint64_t ends_compared, end_errors_ns;
};

/* By how much its times may be off, compared with another rank's. */
uint64_t rank_clock_slack_ns(const struct rank_clock *clock, uint64_t time_ns);
/* One of its kernels ended so long after the same one did on most ranks. */
void rank_clock_follow_drift(struct rank_clock *clock, uint64_t time_ns, int64_t error_ns);
/* The same span on the clock that the ranks share. */
struct span rank_clock_to_shared(const struct rank_clock *clock, struct span span);
