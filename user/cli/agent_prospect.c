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

static void add_descendants(struct map *family)
{
	struct pid_list all = { 0 };
	size_t known = 0;

	procfs_list(&all);
	while (known != map_count(family)) {
		known = map_count(family);
		array_each(pid, &all.pids) {
			struct process_status status;

			if (*pid != (uint32_t)getpid() && !map_find(family, pid) &&
			    procfs_status_of(*pid, &status) && map_find(family, &status.parent))
				map_obtain(family, pid, struct member);
		}
	}
	array_free(&all.pids);
}

enum agent_prospect agent_prospect_of_targets(const struct options *options)
{
	enum agent_prospect best = PROSPECT_NONE;
	const struct member *member;
	struct map family = { 0 };

	array_each(id, &options->pids) {
		struct process_status status;

		if (procfs_status_of(*id, &status))
			map_obtain(&family, &status.pid, struct member);
	}
	add_descendants(&family);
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
