// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/stall_finder.h"

#include "daemon/stuck_calls.h"
#include "daemon/stuck_polls.h"

#define PERIODS_PER_STALL 8
#define PERIOD_MIN_NS (100 * NS_PER_MS)
#define PERIOD_MAX_NS (5 * NS_PER_S)
/* A data loader's workers map the driver by the hundred, and never call it. */
#define PERIODS_IF_NO_CUDA 8
/* It interrupts its thread three times: as it is set, hit and removed. */
#define LOAD_OF_BREAKPOINT 30

/* By pid, so that a hang's age outlasts a renewal. */
struct searched {
	uint32_t pid;
	uint64_t program, tick;
	uint64_t looked_ns, resumed_ns;
	struct checks checks;
	struct stuck_calls calls;
	struct stuck_polls polls;
};

struct stall_finder stall_finder_new(uint64_t stall_ns, double budget, uint64_t trap_ns)
{
	uint64_t period_ns = stall_ns ? stall_ns / PERIODS_PER_STALL : PERIOD_MAX_NS;

	period_ns = MAX(MIN(period_ns, PERIOD_MAX_NS), PERIOD_MIN_NS);
	return (struct stall_finder){ { period_ns, MIN(period_ns, JOIN_PATIENCE_NS), budget,
					trap_ns } };
}

static void search(const struct stall_pace *pace, struct searched *process, struct target *target,
		   struct gated_links *links)
{
	uint64_t period_ns = pace->period_ns * (target_uses_cuda(target) ? 1 : PERIODS_IF_NO_CUDA);
	struct found_waits *waits = join_found_waits(target_joined(target));
	struct checked_calls *checked = target_checked_calls(target);
	uint64_t now_ns = clock_now_ns();

	/* A short process is spared it all. */
	if (process->program != target_program(target)) {
		process->looked_ns = process->program ? 0 : now_ns;
		process->program = target_program(target);
		stuck_calls_forget_stacks(&process->calls);
		stuck_polls_free(&process->polls);
		process->checks = (struct checks){ pace, links };
	}
	checks_begin_tick(&process->checks);
	stuck_polls_take(&process->polls, &process->checks, target_identity(target)->proc_fd,
			 checked);
	stuck_calls_take(&process->calls, checked);
	checked_calls_clear(checked);
	if (now_ns >= process->looked_ns + period_ns) {
		process->looked_ns = now_ns;
		checks_begin_period(&process->checks, stuck_polls_end_period(&process->polls));
		gated_links_charge(links, (uint64_t)LOAD_OF_BREAKPOINT *
						  stuck_calls_look(&process->calls, target));
		process->resumed_ns =
			process->calls.is_suspended ? TIME_NEVER : MIN(process->resumed_ns, now_ns);
	}
	stuck_polls_list(&process->polls, &process->checks, waits);
	stuck_calls_list(&process->calls, target, &process->checks, waits);
	checks_end_tick(&process->checks);
}

static void forget(struct stall_finder *finder, struct searched *process)
{
	stuck_calls_free(&process->calls);
	stuck_polls_free(&process->polls);
	map_delete(&finder->processes, process);
}

void stall_finder_tick(struct stall_finder *finder, struct capture *capture)
{
	struct searched *process;
	struct target *target;

	finder->ticks++;
	for (size_t cursor = 0; (target = capture_next_target(capture, &cursor));) {
		struct gated_links *links = attachment_gated_links(target_attachment(target));
		uint32_t pid = target_pid(target);

		join_found_waits(target_joined(target))->list.count = 0;
		process = gated_links_has_gate(links) ?
				  map_obtain(&finder->processes, &pid, struct searched) :
				  map_find(&finder->processes, &pid);
		if (!process)
			continue;
		process->tick = finder->ticks;
		if (gated_links_has_gate(links))
			search(&finder->pace, process, target, links);
	}
	map_each(process, &finder->processes) {
		if (process->tick != finder->ticks)
			forget(finder, process);
	}
}

uint64_t stall_finder_stalled_since(const struct stall_finder *finder, uint32_t pid,
				    uint64_t start_ns)
{
	const struct searched *process = map_find(&finder->processes, &pid);

	return MAX(start_ns, process ? process->resumed_ns : 0);
}

void stall_finder_free(struct stall_finder *finder)
{
	struct searched *process;

	map_each(process, &finder->processes)
		forget(finder, process);
	map_free(&finder->processes);
}
