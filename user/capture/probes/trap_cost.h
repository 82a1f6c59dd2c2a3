// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include "base/clock.h"
#include "capture/probes/probes.h"

/* After this long, what the kernel reads for a probe has left the nearer caches. */
#define TRAP_COOLS_NS NS_PER_MS

struct trap_cost {
	uint64_t warm_ns, cold_ns;
};

/* Estimates it by timing a gated probe on a function of our own. Returns 0 or a negative errno. */
int trap_cost_measure(struct probes *probes, uint64_t *trap_ns);
/* The same for the kernel's part alone. No other probe may be in use. */
int trap_cost_measure_bare(struct probes *probes, struct trap_cost *cost);
