// SPDX-License-Identifier: BSD-2-Clause
#include "capture/coverage.h"

#include <errno.h>

/* A real cuInit and a context take about this long, and no work is launched before. */
#define LINKING_NS NS_PER_S

/* Whether the agent alone could not have traced it, however soon we had come. */
static bool was_left_out(const struct coverage *program)
{
	const struct agent_report *report = agent_session_report(program->agent);
	int error = agent_session_facts(program->agent).link_error;

	if (program->attach.has_probes || program->has_calls)
		return false;
	return error ? error != -ENOENT && program->cuda_began_ns :
		       report->trouble && !report->active_from_ns;
}

/* Whether it began CUDA, and any calls that it made went by unseen. */
static bool went_untraced(const struct coverage *program)
{
	const struct agent_report *report = agent_session_report(program->agent);
	uint64_t began_ns = program->cuda_began_ns;

	if (!began_ns || program->has_calls ||
	    (!program->exited && program->end_ns < began_ns + LINKING_NS))
		return false;
	if (!program->attach.has_probes)
		return !report->started_in_init || !report->active_from_ns;
	return !program->attached.has_driver ||
	       (!report->started_in_init && program->attached.driver_linked_ns > began_ns);
}

/* Whether we came so late that its first calls, or their device times, are likely to be missing. */
static bool was_reached_late(const struct coverage *program)
{
	uint64_t began_ns = program->cuda_began_ns;

	if (!began_ns || program->attach.traces_in_windows || !program->has_calls ||
	    agent_session_report(program->agent)->started_in_init)
		return false;
	if (program->announced_agent && agent_session_is_absent(program->agent))
		return program->exited;
	return program->reached_ns > began_ns + LINKING_NS &&
	       (program->announced_agent || program->attached.driver_linked_ns > began_ns);
}

bool coverage_find_loss(const struct coverage *program, enum loss_cause *cause)
{
	if (was_left_out(program))
		*cause = LOSS_PROCESS_LEFT_OUT;
	else if (went_untraced(program))
		*cause = LOSS_PROCESS_UNTRACED;
	else if (was_reached_late(program))
		*cause = LOSS_PROCESS_LATE;
	else
		return false;
	return true;
}
