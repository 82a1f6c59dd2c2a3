// SPDX-License-Identifier: BSD-2-Clause
#include "capture/probes/cost_meter.h"

#include <stdbool.h>

#include "base/clock.h"
#include "scheduler_events.h"

/* In a longer run the thread lost its core, which it would have without us. */
#define RUN_MAX_NS (200 * NS_PER_US)

static void take_call(struct cost_meter *meter, const struct probe_call *call)
{
	bool through_runtime = call->runtime_api != API_NONE;
	uint64_t traps = 1 + !!(call->header.flags & PROBE_RETURN_FOLLOWS) + 2 * through_runtime;
	uint64_t *called_ns = &meter->called_ns[API_ROW(call->header.api)];

	if (time_since(call->header.time_ns, *called_ns) >= TRAP_COOLS_NS)
		meter->cold_traps += traps;
	else
		meter->warm_traps += traps;
	*called_ns = call->header.time_ns;
}

static void take_folded_polls(struct cost_meter *meter, const struct probe_return *run)
{
	uint64_t polls = (uint64_t)run->count - 1 + run->other_count;

	meter->warm_traps += 2 * polls;
}

void cost_meter_take(struct cost_meter *meter, const struct probe_header *event)
{
	const struct probe_run_time *run = (const void *)event;

	if (event->type == PROBE_CALL) {
		take_call(meter, (const void *)event);
	} else if (event->type == PROBE_RETURN) {
		take_folded_polls(meter, (const void *)event);
	} else if (event->type == PROBE_HOST_STUB || event->type == PROBE_LOOKUP ||
		   event->type == PROBE_COLLECTIVE) {
		meter->warm_traps += event->type == PROBE_LOOKUP ? 2 : 1;
	} else if (event->type == PROBE_SCHEDULER) {
		meter->programs_ns += ((const struct probe_scheduler *)event)->took_ns;
	} else if (event->type == PROBE_RUN_TIME && run->ns <= RUN_MAX_NS) {
		meter->programs_ns += run->ns * run->runs;
	}
}

uint64_t cost_meter_ns(const struct cost_meter *meter, struct trap_cost trap)
{
	return meter->warm_traps * trap.warm_ns + meter->cold_traps * trap.cold_ns +
	       meter->programs_ns;
}
