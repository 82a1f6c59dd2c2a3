// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/checks.h"

#include "daemon/budget.h"

#define POLLS_PER_PERIOD_MIN 64
#define POLLS_PER_PERIOD_MAX 4096
#define POLLS_PER_OBJECT 4

static const struct {
	double share; /* of the budget, at most */
	int traps_per_call;
} costs[CHECK_KINDS] = {
	[CHECK_POLLS] = { 0.5, 2 },
	[CHECK_RECORDS] = { 0.125, 1 },
	[CHECK_WORK] = { 0.25, 1 },
	[CHECK_OTHERS] = { 0.125, 2 },
};

bool checks_are_spent(const struct checks *checks, enum check_kind kind)
{
	return gated_links_checks_left(checks->links, kind) <= 0;
}

static int64_t affordable_calls(const struct stall_pace *pace, enum check_kind kind)
{
	return (int64_t)(pace->budget * costs[kind].share * (double)pace->period_ns /
			 (double)MAX(pace->trap_ns * costs[kind].traps_per_call, 1));
}

/* A watchdog asks about many events in turn, and a stuck one must be heard of in every period. */
static int64_t polls_allowance(const struct checks *checks)
{
	int64_t wanted = (int64_t)checks->polled_objects * POLLS_PER_OBJECT;
	int64_t most = MIN(affordable_calls(checks->pace, CHECK_POLLS), POLLS_PER_PERIOD_MAX);

	return MAX(MIN(wanted, most), POLLS_PER_PERIOD_MIN);
}

static void refill(struct checks *checks, enum check_kind kind)
{
	int64_t allowance = kind == CHECK_POLLS ? polls_allowance(checks) :
						  affordable_calls(checks->pace, kind) + 1;

	checks->sets[kind].allowance = allowance;
	gated_links_allow_checks(checks->links, kind, allowance);
}

/* Only once the last ones are paid for, with all the traps until they were really gone. */
static void begin(struct checks *checks, enum check_kind kind)
{
	const struct stall_pace *pace = checks->pace;
	struct check_set *set = &checks->sets[kind];
	int64_t traps = (set->allowance - gated_links_checks_left(checks->links, kind)) *
			costs[kind].traps_per_call;
	double cost_ns = LINKING_COST_NS + (double)traps * (double)pace->trap_ns;
	uint64_t rest_ns = (uint64_t)(cost_ns / (pace->budget * costs[kind].share));

	if (set->on ||
	    clock_now_ns() <
		    set->changed_ns + MAX(rest_ns, kind == CHECK_POLLS ? 0 : pace->period_ns))
		return;
	refill(checks, kind);
	set->on = !gated_links_begin_checks(checks->links, kind);
	set->changed_ns = clock_now_ns();
	if (set->on)
		gated_links_charge(checks->links,
				   (uint64_t)LINKING_COST_NS / MAX(pace->trap_ns, 1));
}

void checks_begin_period(struct checks *checks, size_t polled_objects)
{
	checks->polled_objects = polled_objects ?: checks->polled_objects;
	for (int kind = 0; kind < CHECK_KINDS; kind++) {
		if (checks->sets[kind].on && !checks_are_spent(checks, kind))
			refill(checks, kind);
	}
	begin(checks, CHECK_POLLS);
}

void checks_begin_tick(struct checks *checks)
{
	uint64_t drops = gated_links_dropped(checks->links);

	if (drops != checks->drops_seen)
		checks->dropped_ns = clock_now_ns();
	checks->drops_seen = drops;
	for (int kind = 0; kind < CHECK_KINDS; kind++)
		checks->sets[kind].is_needed = kind == CHECK_POLLS;
}

uint64_t checks_need(struct checks *checks, enum check_kind kind)
{
	struct check_set *set = &checks->sets[kind];

	set->is_needed = true;
	begin(checks, kind);
	if (!set->on || checks_are_spent(checks, kind))
		return TIME_NEVER;
	return MAX(set->changed_ns, checks->dropped_ns);
}

void checks_end_tick(struct checks *checks)
{
	for (int kind = 0; kind < CHECK_KINDS; kind++) {
		struct check_set *set = &checks->sets[kind];

		if (!set->on || (set->is_needed && !checks_are_spent(checks, kind)))
			continue;
		gated_links_end_checks(checks->links, kind);
		set->on = false;
		set->changed_ns = clock_now_ns();
	}
}
