// SPDX-License-Identifier: BSD-2-Clause
/* A target's agent: taking its lease, reading what it sends, and letting it go. */
#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "capture/agents/caveat.h"
#include "capture/target_parts.h"

/* Unless it is stopped itself, the daemon lets go within 3 s. */
#define LEASE_WAIT_NS (5 * NS_PER_S)

void target_find_agent(struct target *target)
{
	if (target->agent)
		return;
	target->agent_error = agent_link_open(target->proc_fd, target->inner_pid,
					      target_is_gated(target), &target->agent);
	target->lease_due_ns = target->lease_due_ns ?: clock_now_ns() + LEASE_WAIT_NS;
	if (target->agent_error != -EAGAIN || clock_now_ns() > target->lease_due_ns)
		target->lease_due_ns = 0;
	if (target->agent_error)
		return;
	join_expect_agent(target->joined);
	agent_link_offer_cupti(target->agent, target->proc_fd, target->context->cupti_fd,
			       target->context->cupti_preferred);
	agent_link_start(target->agent, target->context->no_finalize, !target->context->probes);
}

void target_mark_agent(struct target *target)
{
	struct agent_report before = target->report;

	if (!target->agent)
		return;
	agent_link_report(target->agent, &target->report);
	target->warned_of_cupti =
		target->warned_of_cupti || caveat_warn_if_in_the_way(target->pid, &target->report);
	if (target->report.state == before.state && target->report.held == before.held)
		return;
	if (target->report.state == AGENT_ACTIVE && before.state != AGENT_ACTIVE &&
	    !target_is_gated(target)) {
		log_debug("process %u: its agent is tracing", target->pid);
		probe_links_close(&target->name_links);
		join_forget_kernel_names(target->joined);
	}
	if (!target->context->probes && target->report.state == AGENT_STOPPED &&
	    !target->report.active_from_ns)
		caveat_warn_untraced(target->pid, &target->report);
	target->context->cupti_has_started |= target->report.active_from_ns != 0;
	if (target->report.state == AGENT_STOPPED)
		caveat_warn_if_gave_way(target->pid, &target->report, !target->context->probes);
	target->late |= !target->context->probes;
	target->late &= !target->report.held;
	target_update_caveat(target);
}

static void read_agent(struct target *target, bool probes_complete, bool writers_gone)
{
	uint64_t damaged = 0;
	bool complete;

	if (!target->agent)
		return;
	complete = probes_complete && agent_link_read(target->agent, writers_gone,
						      join_agent_record, target->joined, &damaged);
	join_agent_report(target->joined, &target->report, complete, damaged);
	target->report.ring_dropped = target->report.cupti_dropped = 0;
	target->report.ranges_dropped = 0;
}

void target_read_agent(struct target *target, bool probes_complete)
{
	read_agent(target, probes_complete, false);
}

bool target_agent_is(const struct target *target, enum agent_state state)
{
	return target->agent && target->report.state == state;
}

void target_close_agent(struct target *target, bool writers_gone)
{
	/* The drops in a report that was taken but not yet read would be lost with it. */
	read_agent(target, false, false);
	target_mark_agent(target);
	read_agent(target, true, writers_gone);
	agent_link_close(target->agent);
	target->agent = NULL;
}

bool target_wake_agent(struct target *target)
{
	target->report = (struct agent_report){ 0 };
	target_find_agent(target);
	return target->agent;
}

void target_release_agent(struct target *target)
{
	struct agent_report *report = &target->report;

	target_close_agent(target, false);
	/* No call may go on waiting for an agent that did not answer. */
	if (report->state != AGENT_STOPPED)
		report->trouble = TROUBLE_CHANNEL_CLOSED;
	report->state = AGENT_STOPPED;
	report->active_until_ns = report->active_until_ns ?: clock_now_ns();
	report->taken_ns = TIME_NEVER;
	join_agent_report(target->joined, report, true, 0);
}
