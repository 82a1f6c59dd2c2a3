// SPDX-License-Identifier: BSD-2-Clause
#include "capture/host/driver_threads.h"

#include <unistd.h>

#include "base/procfs.h"
#include "probe_events.h"

struct threads_seen {
	size_t count;
	bool driver, agent;
};

static void look_at_thread(int proc_fd, uint32_t tid, struct threads_seen *seen)
{
	char *text = procfs_read_of_thread(proc_fd, tid, "comm");
	char name[THREAD_NAME_SIZE] = "";

	if (text)
		memcpy(name, text, MIN(strcspn(text, "\n"), sizeof(name) - 1));
	seen->count++;
	seen->driver |= is_driver_thread(name);
	seen->agent |= is_agent_thread(name);
	free(text);
}

/* It stops at the first thread of the kind that is sought. */
static struct threads_seen look_at_threads(int proc_fd, bool for_agent)
{
	struct threads_seen seen = { 0 };
	struct pid_list threads = { 0 };

	procfs_list_threads(proc_fd, &threads);
	for (size_t i = 0; i < threads.pids.count && !(for_agent ? seen.agent : seen.driver); i++)
		look_at_thread(proc_fd, threads.pids.items[i], &seen);
	array_free(&threads.pids);
	return seen;
}

bool driver_threads_exist(int proc_fd)
{
	return look_at_threads(proc_fd, false).driver;
}

bool driver_threads_lack_agent(int proc_fd)
{
	struct threads_seen seen = look_at_threads(proc_fd, true);

	return seen.driver && !seen.agent;
}

/* Nothing promises the names, so their absence counts only where the parent shows them. */
bool driver_threads_show_idle_fork(int proc_fd)
{
	struct threads_seen seen;
	int parent_fd;
	bool idle;

	if (!procfs_is_fork(proc_fd))
		return false;
	seen = look_at_threads(proc_fd, false);
	if (seen.driver || seen.agent)
		return false;
	if (seen.count == 1)
		return true;
	parent_fd = procfs_open_parent(proc_fd);
	idle = driver_threads_exist(parent_fd);
	if (parent_fd >= 0)
		close(parent_fd);
	return idle;
}
