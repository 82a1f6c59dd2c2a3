// SPDX-License-Identifier: BSD-2-Clause
/* Judges, when the trace of a program ends, whether it missed that program or its first calls. */
#pragma once

#include "capture/agent_session.h"
#include "capture/probes/attachment.h"

struct coverage {
	struct attach_traits attach;
	struct attachment_status attached;
	const struct agent_session *agent;
	bool announced_agent, has_calls, exited;
	uint64_t cuda_began_ns; /* when it was seen to initialise CUDA, or 0 */
	uint64_t reached_ns;	/* the end of our first look after that, or 0 */
	uint64_t end_ns;
};

/* Returns false if it is to be counted under no cause. */
bool coverage_find_loss(const struct coverage *program, enum loss_cause *cause);
