// SPDX-License-Identifier: BSD-2-Clause
#include "cli/agent_prospect.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/procfs.h"
#include "base/text.h"
#include "capture/agents/agent_link.h"
#include "capture/host/driver_threads.h"
#include "cli/agent_path.h"
#include "job/job.h"

#define NEW_FOR_NS (2 * NS_PER_S)

struct member {
	uint32_t pid;
};

static bool was_given_agent(int proc_fd)
{
	size_t size = 0;
	char *environment = procfs_read(proc_fd, "environ", &size);
	const char *path = procfs_variable(environment, size, INJECTION_VARIABLE);
	bool given = path && !strcmp(text_file_name(path), AGENT_FILE_NAME);

	free(environment);
	return given;
}

enum agent_prospect agent_prospect_of(int proc_fd)
{
	/* First, or a process that starts CUDA meanwhile would seem to have done so with none. */
	bool started = driver_threads_exist(proc_fd);

	if (agent_link_look(proc_fd) != -ENOENT)
		return PROSPECT_THERE;
	if (was_given_agent(proc_fd))
		return started ? PROSPECT_NOT_LOADED : PROSPECT_COMING;
	if (started)
		return PROSPECT_NOT_GIVEN;
	return clock_read_ns(CLOCK_BOOTTIME) < procfs_start_boot_ns(proc_fd) + NEW_FOR_NS ?
		       PROSPECT_TOO_NEW :
		       PROSPECT_NONE;
}

static void add_member(void *family, uint32_t pid)
{
	map_obtain((struct map *)family, &pid, struct member);
}

enum agent_prospect agent_prospect_of_targets(const struct options *options)
{
	enum agent_prospect best = PROSPECT_NONE;
	const struct member *member;
	struct map family = { 0 };

	array_each(id, &options->pids) {
		struct process_status status;

		if (procfs_status_of(*id, &status))
			add_member(&family, status.pid);
	}
	procfs_add_descendants(&family, add_member, &family);
	map_each(member, &family) {
		int fd = procfs_open(procfs_living_thread(member->pid));
		enum agent_prospect prospect = fd < 0 ? PROSPECT_NONE : agent_prospect_of(fd);

		best = MAX(best, prospect);
		if (fd >= 0)
			close(fd);
	}
	map_free(&family);
	return best;
}
