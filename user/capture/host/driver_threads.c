// SPDX-License-Identifier: BSD-2-Clause
#include "capture/host/driver_threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/procfs.h"
#include "probe_events.h"

struct threads_seen {
	size_t count;
	bool driver, agent;
};

static void look_at_thread(int tasks_fd, const char *tid, struct threads_seen *seen)
{
	char *path = alloc_printf("%s/comm", tid), *text = procfs_read(tasks_fd, path, NULL);
	char name[THREAD_NAME_SIZE] = "";

	if (text)
		memcpy(name, text, MIN(strcspn(text, "\n"), sizeof(name) - 1));
	seen->count++;
	seen->driver |= is_driver_thread(name);
	seen->agent |= is_agent_thread(name);
	free(text);
	free(path);
}

static struct threads_seen look_at_threads(int proc_fd)
{
	int fd = openat(proc_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
	struct threads_seen seen = { 0 };
	const struct dirent *entry;

	while (tasks && !seen.driver && (entry = readdir(tasks))) {
		if (entry->d_name[0] != '.')
			look_at_thread(fd, entry->d_name, &seen);
	}
	if (tasks)
		closedir(tasks);
	return seen;
}

bool driver_threads_exist(int proc_fd)
{
	return look_at_threads(proc_fd).driver;
}

/* Nothing promises the names, so their absence counts only where the parent shows them. */
bool driver_threads_show_idle_fork(int proc_fd)
{
	struct threads_seen seen;
	int parent_fd;
	bool idle;

	if (!procfs_is_fork(proc_fd))
		return false;
	seen = look_at_threads(proc_fd);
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
