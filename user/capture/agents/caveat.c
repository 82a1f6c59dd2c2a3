// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agents/caveat.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "model/loss.h"

char *caveat_why_no_link(const struct caveat_facts *facts)
{
	if (facts->link_error == -EBUSY || facts->link_error == -EAGAIN)
		return alloc_string(
			"another gputrace-bpf is using this process's agent. Trace again once it has finished.");
	if (facts->link_error == -EPROTO)
		return alloc_string(
			"this process's agent is from another release. Trace it with that release, or restart it with this one's agent.");
	if (facts->link_error == -EMFILE)
		return alloc_string(
			"the tracer has run out of descriptors. Raise its hard limit, which `ulimit -Hn` shows.");
	if (facts->link_error != -ENOENT)
		return alloc_printf("the agent could not be reached: %s.",
				    strerror(-facts->link_error));
	if (facts->files_too_small)
		return alloc_printf(
			"its limit on the size of files is less than the %zu MiB of memory that the agent shares with the tracer. Raise its `ulimit -f`.",
			(sizeof(struct agent_channel) >> 20) + 1);
	if (facts->agent_was_there)
		return alloc_string(
			"the process ended, or closed its agent's descriptor, before the tracer could reach that. Give the tracer a free core.");
	if (!facts->agent_path)
		return alloc_string(
			"libgputrace-agent.so is missing. `gputrace-bpf agent-path` says why.");
	if (facts->started_with_agent)
		return alloc_printf(
			"the driver did not load the agent. The process must call cuInit, be able to read the agent, and keep CUDA_INJECTION64_PATH=%s in its environment.",
			facts->agent_path);
	if (facts->injecting)
		return alloc_printf(
			"the agent could not be loaded: %s. Trace it with -- COMMAND, or start it with CUDA_INJECTION64_PATH=%s set.",
			facts->why_not_injected ?: "it or the trace ended first",
			facts->agent_path);
	return alloc_printf(
		"this process was started without the agent. Add --inject to load it now, trace it with -- COMMAND, or start it with CUDA_INJECTION64_PATH=%s set; the agent sleeps until it is traced.",
		facts->agent_path);
}

static const char *how_to_free_cupti(const struct agent_report *report)
{
	if (report->cupti_version >= CUPTI_VERSION_12_6)
		return "torch.profiler keeps CUPTI after it has finished, unless the job is started with TEARDOWN_CUPTI=1.";
	return "torch.profiler keeps CUPTI after it has finished, so restart the job to free it. Do not have it torn down: before CUPTI 12.6 that crashes jobs with CUDA graphs.";
}

static char *why_no_cupti(const struct agent_report *report)
{
	switch (report->trouble) {
	case TROUBLE_NONE:
		return alloc_string(
			"CUPTI had not started when the trace ended. It can take 15 s on a busy host, and the process must not be stopped.");
	case TROUBLE_NO_CUPTI:
		return alloc_string(
			"the process cannot find libcupti, or cannot load it. Install CUPTI (cuda-cupti), and give its libcupti.so with --cupti or put its directory on the job's LD_LIBRARY_PATH.");
	case TROUBLE_CUPTI_TOO_OLD:
		return alloc_string("its libcupti is older than CUDA 11.8. Use a newer one.");
	case TROUBLE_CUPTI_TAKEN:
		return alloc_printf(
			"another tool holds CUPTI, such as torch.profiler, nsys or ncu. Run the job without it. %s",
			how_to_free_cupti(report));
	case TROUBLE_GAVE_WAY:
		return alloc_printf(
			"the job's own profiler asked for CUPTI, which serves one tool at a time, and was given it. %s",
			how_to_free_cupti(report));
	case TROUBLE_RECORDS_TAKEN:
		return alloc_string(
			"another tool in the process has taken CUPTI's records: kernels ran for seconds, and CUPTI asked the agent for no buffer to record them in. Run the job without that tool.");
	case TROUBLE_CUPTI_FATAL:
		return alloc_printf(
			"CUPTI shut itself down after a fatal error (%u). Restart the job to get them again.",
			report->cupti_result);
	case TROUBLE_CHANNEL_CLOSED:
		return alloc_string(
			"the process closed the agent's descriptor. Have it close unknown descriptors only before it starts CUDA.");
	case TROUBLE_FORKED:
		return alloc_string(
			"CUPTI cannot run in a child forked from a process that uses it. Start workers by spawn, not fork.");
	default:
		return alloc_printf(
			"CUPTI cannot start (error %u). Check that nvidia-smi sees a GPU, and that the driver is no older than the job's libcupti.",
			report->cupti_result);
	}
}

void caveat_warn_untraced(uint32_t pid, const struct agent_report *report)
{
	char *why = why_no_cupti(report);

	log_warning("process %u cannot be traced by the agent alone: %s", pid, why);
	free(why);
}

void caveat_warn_if_gave_way(uint32_t pid, const struct agent_report *report, bool no_bpf)
{
	char *why;

	if (report->trouble != TROUBLE_GAVE_WAY && report->trouble != TROUBLE_RECORDS_TAKEN)
		return;
	why = why_no_cupti(report);
	log_warning("process %u %s: %s", pid,
		    no_bpf ? "is no longer traced" :
			     "goes on with probes alone, and no device times",
		    why);
	free(why);
}

bool caveat_warn_if_in_the_way(uint32_t pid, const struct agent_report *report)
{
	static const char outcome[] =
		"If the job starts a profiler of its own during this trace, that may see no GPU activity.";
	const char *file = report->static_cupti ? "its executable" : report->other_cupti;

	if (report->state != AGENT_ACTIVE)
		return false;
	if (*file)
		log_warning(
			"process %u has a CUPTI of its own in %s, whose calls the agent cannot intercept. %s",
			pid, file, outcome);
	else if (report->cannot_intercept)
		log_warning("process %u does not let the agent intercept its calls to CUPTI. %s",
			    pid, outcome);
	return *file || report->cannot_intercept;
}

static void append(char **text, const char *lead, const char *sentence)
{
	alloc_append(text, "%s%s%s", *text ? " " : "", lead, sentence);
}

char *caveat_describe(const struct caveat_facts *facts)
{
	const struct agent_report *report = facts->report;
	bool timed = !facts->link_error && report->active_from_ns;
	char *text = NULL;

	if (facts->sampled) {
		append(&text, "",
		       "Sampled by the daemon: syncs and copies are timed throughout unless it backed off, but other calls, and device times if any, only in short windows. Trace it with -p for all of them.");
	} else if (!timed || report->trouble) {
		char *why = facts->link_error ? caveat_why_no_link(facts) : why_no_cupti(report);

		append(&text, timed ? "Device times stop early: " : "No device times: ", why);
		free(why);
	}
	if (facts->missed_start)
		append(&text, "",
		       "Its first calls may be missing: it started during the trace, and was not held until its probes were set.");
	if (facts->no_bpf)
		append(&text, "", geteuid() ? CAVEAT_AGENT_ALONE : CAVEAT_AGENT_ALONE_AS_ROOT);
	if (report && report->cannot_read_memory)
		append(&text, "",
		       "No source lines: the agent cannot open /proc/self/mem, as in a process that has changed its user. The probes would give them; `gputrace-bpf doctor` says what those need.");
	if (facts->no_return_probes)
		append(&text, "",
		       "Return probes are off, by request or because this kernel would let its seccomp filter kill it for them: only the agent times its waits, and polling is not seen as waiting.");
	if (facts->python_trouble)
		append(&text, "", facts->python_trouble);
	return text;
}
