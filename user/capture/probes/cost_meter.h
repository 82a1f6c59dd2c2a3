// SPDX-License-Identifier: BSD-2-Clause
/*
 * Estimates what the probes cost one process: the kernel's price for a trap, times the traps that
 * the events tell of, plus the time of our entry program, which times one run of its own in many,
 * and that of the scheduler's programs.
 */
#pragma once

#include <stdint.h>

#include "capture/probes/trap_cost.h"
#include "probe_events.h"

/* All zero to begin with. */
struct cost_meter {
	uint64_t warm_traps, cold_traps;
	uint64_t programs_ns;
	uint64_t called_ns[API_ROWS_MAX]; /* when each function last was */
};

void cost_meter_take(struct cost_meter *meter, const struct probe_header *event);
uint64_t cost_meter_ns(const struct cost_meter *meter, struct trap_cost trap);
