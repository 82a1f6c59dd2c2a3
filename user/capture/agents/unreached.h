// SPDX-License-Identifier: BSD-2-Clause
/* Why a process that uses CUDA has no agent that we can reach, from what /proc shows of it. */
#pragma once

#include <stdbool.h>

struct unreached_facts {
	int link_error;		 /* from agent_link_look; 0 if the agent is there */
	bool greeted;		 /* so the driver has loaded the agent */
	bool started_with_agent; /* under -- COMMAND */
	const char *agent_path;	 /* ours; NULL if it is not installed */
};

/* A new string of whole sentences with the remedy, or NULL if nothing shows a reason. */
char *unreached_explain(int proc_fd, const struct unreached_facts *facts);
