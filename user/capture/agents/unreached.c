// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agents/unreached.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/procfs.h"
#include "base/sudo_user.h"
#include "base/text.h"
#include "capture/agents/caveat.h"
#include "injection_variable.h"

static bool is_another_users(int proc_fd)
{
	char *status = procfs_read(proc_fd, "status", NULL);
	const char *ids = status ? procfs_field(status, "Uid") : NULL;
	bool differs = ids && strtoul(ids, NULL, 10) != getuid();

	free(status);
	return differs;
}

static char *explain_closed(int proc_fd)
{
	return alloc_printf(
		"%s. To trace such a job, %s.",
		is_another_users(proc_fd) ?
			"it runs as another user, and so is closed to the tracer" :
			"the kernel keeps it closed to the tracer, as it does after PR_SET_DUMPABLE 0 and for a program with more privileges",
		sudo_or_capability());
}

static bool has_other_network(int proc_fd)
{
	struct stat theirs, ours;

	return !fstatat(proc_fd, "ns/net", &theirs, 0) && !stat("/proc/self/ns/net", &ours) &&
	       theirs.st_ino != ours.st_ino;
}

static char *explain_environment(int proc_fd, const struct unreached_facts *facts)
{
	size_t size = 0;
	char *environment = procfs_read(proc_fd, "environ", &size), *why = NULL;
	const char *path = procfs_variable(environment, size, INJECTION_VARIABLE);

	if (!environment)
		return NULL;
	if (!facts->link_error && !procfs_variable(environment, size, AGENT_BEACON_VARIABLE))
		why = alloc_string(
			"its environment lacks " AGENT_BEACON_VARIABLE
			", by which its agent finds the tracer. Have its parent pass that on.");
	else if (facts->link_error && !path)
		why = alloc_printf(
			"it has no agent, and its environment lacks " INJECTION_VARIABLE ". %s",
			facts->started_with_agent ?
				"Have its parent pass on that and " AGENT_BEACON_VARIABLE "." :
				"Start the job with -- COMMAND.");
	else if (facts->link_error && facts->agent_path &&
		 strcmp(text_file_name(path), text_file_name(facts->agent_path)) != 0)
		why = alloc_string("its " INJECTION_VARIABLE
				   " does not name the agent. Have the job leave that unchanged.");
	free(environment);
	return why;
}

char *unreached_explain(int proc_fd, const struct unreached_facts *facts)
{
	struct caveat_facts link = { .link_error = facts->link_error };
	char *why = NULL;

	if (facts->link_error && facts->link_error != -ENOENT)
		return caveat_why_no_link(&link);
	if (procfs_is_closed(proc_fd))
		return explain_closed(proc_fd);
	if (!facts->link_error && !facts->started_with_agent)
		return alloc_string(
			"-p with the agent alone takes only the processes that ran when it began. Trace again, or start the job with -- COMMAND.");
	if (!facts->link_error && has_other_network(proc_fd))
		return alloc_string(
			"it is in another network namespace, where its agent cannot find the tracer. Run gputrace-bpf inside that, or trace it with -p.");
	if (!facts->greeted)
		why = explain_environment(proc_fd, facts);
	link.files_too_small = facts->link_error && !agent_link_fits_file_limit(proc_fd);
	return why ?: link.files_too_small ? caveat_why_no_link(&link) : NULL;
}
