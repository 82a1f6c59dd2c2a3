// SPDX-License-Identifier: BSD-2-Clause
#include "cli/agent_alone.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "base/procfs.h"
#include "capture/probes/kernel_features.h"
#include "capture/target.h"
#include "cli/agent_prospect.h"

/* Importing PyTorch from a network file system can take a minute. */
#define CUDA_START_WAIT_NS (120 * NS_PER_S)
/* Amid an exec or a cuInit, a process shows neither the variable nor an agent. */
#define PROSPECT_DOUBT_NS (2 * NS_PER_S)
#define PROSPECT_PERIOD_MS 100

/* Says so if the options ask for what the agent alone cannot do. lack says why it is alone. */
static bool agent_will_do(const struct options *options, const char *why_no_agent, const char *lack,
			  const char *remedy)
{
	const char *option = options_needing_probes(options);

	if (option) {
		log_error("%s needs the probes, and %s there are none; %s, or leave the option out",
			  option, lack, remedy);
		return false;
	}
	/* A running process may have an agent already. */
	if (why_no_agent && (options->job || options->inject)) {
		log_error("%s a trace needs the agent: %s", lack, why_no_agent);
		return false;
	}
	return true;
}

bool agent_alone_choose(const struct options *options, const char *why_no_agent, bool *is_alone)
{
	bool refused = !options->no_bpf && !options->host_wide && kernel_refuses_probes();

	*is_alone = options->no_bpf || refused ||
		    (!options->host_wide && kernel_lacks_attach_cookies());
	if (!*is_alone)
		return true;
	if (options->no_bpf)
		return agent_will_do(options, why_no_agent, "with --no-bpf", "leave that out");
	/* The report says what root would add. */
	if (refused && geteuid())
		return agent_will_do(options, why_no_agent, "without root", "run it with sudo");
	if (refused)
		return agent_will_do(options, why_no_agent, "where the kernel refuses BPF",
				     "run `gputrace-bpf doctor`, which says why");
	if (!agent_will_do(options, why_no_agent, "before Linux 5.15", "update the kernel"))
		return false;
	log_warning(
		KERNEL_LACKS_COOKIES
		". Going on with the agent alone, as --no-bpf does: some causes of idle time are not seen%s. Update the kernel for those",
		options->job ? "" : ", nor are processes that start later");
	return true;
}

bool agent_alone_await(const struct options *options, struct signals *signals)
{
	uint64_t began_ns = clock_now_ns(), coming_ns = 0;
	uint32_t pid = options->pids.items[0];

	while (!signals_ask_to_stop(signals) && clock_now_ns() < began_ns + CUDA_START_WAIT_NS) {
		enum agent_prospect prospect = agent_prospect_of_targets(options);
		struct process_status status;

		if (prospect == PROSPECT_THERE)
			return true;
		if (!procfs_status_of(pid, &status) || status.ended) {
			log_error(
				"process %u ended before it could be traced; start the job with -- COMMAND to trace it from its first call",
				pid);
			return false;
		}
		if (prospect == PROSPECT_COMING && !coming_ns)
			log_info("Waiting for process %u to start CUDA. Ctrl-C stops.", pid);
		if (prospect == PROSPECT_COMING)
			coming_ns = clock_now_ns();
		else if (clock_now_ns() >
			 (prospect == PROSPECT_TOO_NEW ? MAX(began_ns, coming_ns) : coming_ns) +
				 PROSPECT_DOUBT_NS)
			return true;
		signals_wait(signals, -1, PROSPECT_PERIOD_MS);
	}
	if (coming_ns)
		log_error(
			"process %u has CUDA_INJECTION64_PATH set, but has not started CUDA yet; try again once it has",
			pid);
	else
		log_error("stopped before the trace began, so nothing was traced");
	return false;
}

/* Says why an agent that is there, or that we tried to load, is out of reach. False if none is. */
static bool explain_unreached_agent(struct capture *capture)
{
	const struct target *target;

	for (size_t cursor = 0; (target = capture_next_target(capture, &cursor));) {
		struct caveat_facts facts = agent_session_facts(target_agent(target));
		char *why;

		if (facts.link_error == -ENOENT && !facts.why_not_injected)
			continue;
		why = caveat_why_no_link(&facts);
		log_error("process %u cannot be traced: %s", target_pid(target), why);
		free(why);
		return true;
	}
	return false;
}

void agent_alone_explain_absence(const struct options *options, struct capture *capture,
				 const char *agent_path)
{
	const char *path = agent_path ?: "$(gputrace-bpf agent-path)";

	if (explain_unreached_agent(capture))
		return;
	if (agent_prospect_of_targets(options) == PROSPECT_NOT_LOADED)
		log_error(
			"process %u has CUDA_INJECTION64_PATH set, but the driver loaded no agent from there; start it again with CUDA_INJECTION64_PATH=%s set, and check that it can read that file",
			options->pids.items[0], path);
	else
		log_error(
			"process %u has no agent, and without probes nothing else can see its calls; %s, start the job with -- COMMAND, or start it with CUDA_INJECTION64_PATH=%s set",
			options->pids.items[0],
			options->no_bpf ?
				"leave out --no-bpf" :
			geteuid() ?
				"add --inject, which works where ptrace is allowed, run this with sudo" :
				"add --inject",
			path);
}
