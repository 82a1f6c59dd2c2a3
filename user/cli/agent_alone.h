// SPDX-License-Identifier: BSD-2-Clause
/* Starting a trace with no probes, as without root. A function that returns false has said why. */
#pragma once

#include "capture/capture.h"
#include "cli/options.h"
#include "cli/signals.h"

/* Chooses between the probes and the agent alone. why_no_agent is NULL if we have the agent. */
bool agent_alone_choose(const struct options *options, const char *why_no_agent, bool *is_alone);
/* Under -p: only the agent sees calls, and the driver loads that in cuInit. */
bool agent_alone_await(const struct options *options, struct signals *signals);
/* Says why the capture has reached no agent. agent_path may be NULL. */
void agent_alone_explain_absence(const struct options *options, struct capture *capture,
				 const char *agent_path);
