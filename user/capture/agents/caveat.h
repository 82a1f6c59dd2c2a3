// SPDX-License-Identifier: BSD-2-Clause
/* Says why a process lacks device times or first calls, and what to do about it. */
#pragma once

#include "capture/agents/agent_link.h"

struct caveat_facts {
	const char *agent_path;	 /* ours; NULL if it is not installed */
	bool started_with_agent; /* under -- COMMAND */
	int link_error;		 /* from agent_link_open; 0 if there is a link */
	bool agent_was_there;	 /* so that not finding it means that we came too late */
	bool files_too_small;	 /* for an agent, by its `ulimit -f` */
	bool injecting;
	const char *why_not_injected; /* or NULL */
	const struct agent_report *report;
	bool missed_start; /* it began during the trace, and used CUDA before its probes were set */
	bool sampled;	   /* by the daemon */
	bool no_bpf;
	bool no_return_probes;
	const char *python_trouble; /* a sentence, or NULL */
};

/* A new string of whole sentences, with the remedy. For facts with a link_error. */
char *caveat_why_no_link(const struct caveat_facts *facts);

/* For a process that will be in no report: without probes, nothing is seen unless CUPTI runs. */
void caveat_warn_untraced(uint32_t pid, const struct agent_report *report);

/* Says so if the agent has just stopped for the sake of another tool. */
void caveat_warn_if_gave_way(uint32_t pid, const struct agent_report *report, bool no_bpf);
/* Warns if the agent could not notice the job's own profiler starting. Returns whether it did. */
bool caveat_warn_if_in_the_way(uint32_t pid, const struct agent_report *report);

/* A new string, or NULL if there is nothing to say. */
char *caveat_describe(const struct caveat_facts *facts);
