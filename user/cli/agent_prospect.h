// SPDX-License-Identifier: BSD-2-Clause
/* Whether a running process has an agent or will get one, which is all that counts without root. */
#pragma once

#include "cli/options.h"

/* Of several processes, the one whose prospect comes last here decides. */
enum agent_prospect {
	PROSPECT_NONE,
	PROSPECT_TOO_NEW,    /* its shell may not have set the variable and run exec yet */
	PROSPECT_COMING,     /* it has the variable, and has not started CUDA */
	PROSPECT_NOT_GIVEN,  /* it has started CUDA without the variable */
	PROSPECT_NOT_LOADED, /* it has started CUDA, and the variable brought no agent */
	PROSPECT_THERE,
};

/* Takes an open /proc/PID. */
enum agent_prospect agent_prospect_of(int proc_fd);
/* Of the processes that -p names, and their descendants. */
enum agent_prospect agent_prospect_of_targets(const struct options *options);
