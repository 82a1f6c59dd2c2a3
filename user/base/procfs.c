// SPDX-License-Identifier: BSD-2-Clause
#include "base/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"

#define READ_STEP 4096
#define READ_MAX (16 << 20)
#define FLAGS_FIELD 9
#define START_TIME_FIELD 22
#define PENDING_SIGNALS_FIELD 31
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_SIGNALED 0x400
#define LIMIT_NAME_WIDTH 25

char *procfs_read(int dir_fd, const char *name, size_t *size)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	ARRAY(char) text = { 0 };
	ssize_t length;

	if (fd < 0)
		return NULL;
	do {
		array_reserve(&text, text.count + READ_STEP + 1);
		length = read(fd, text.items + text.count, text.capacity - text.count - 1);
		text.count += MAX(length, 0);
	} while (length > 0 && text.count < READ_MAX);
	close(fd);
	if (length < 0) {
		array_free(&text);
		return NULL;
	}
	text.items[text.count] = '\0';
	if (size)
		*size = text.count;
	return text.items;
}

int procfs_reopen_regular(int handle, int flags, struct stat *status)
{
	char own_path[32];
	int fd;

	if (fstat(handle, status))
		return -errno;
	if (!S_ISREG(status->st_mode))
		return -EINVAL;
	snprintf(own_path, sizeof(own_path), "/proc/self/fd/%d", handle);
	fd = open(own_path, flags | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

int procfs_open_regular(int dir_fd, const char *path, int flags)
{
	int handle = openat(dir_fd, path, O_PATH | O_CLOEXEC), fd;
	struct stat status;

	if (handle < 0)
		return -errno;
	fd = procfs_reopen_regular(handle, flags, &status);
	close(handle);
	return fd;
}

int procfs_open(uint32_t pid)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/%u", pid);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static void list_ids(int dir_fd, const char *path, struct pid_list *all)
{
	int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	uint64_t pid;

	while (directory && (entry = readdir(directory))) {
		if (!units_parse_count(entry->d_name, 1, UINT32_MAX, &pid))
			array_push(&all->pids, pid);
	}
	if (directory)
		closedir(directory);
	else if (fd >= 0)
		close(fd);
}

void procfs_list(struct pid_list *all)
{
	list_ids(AT_FDCWD, "/proc", all);
}

void procfs_add_descendants(const struct map *family, void (*add)(void *context, uint32_t pid),
			    void *context)
{
	size_t known = 0;

	while (known != map_count(family)) {
		struct pid_list all = { 0 };

		known = map_count(family);
		procfs_list(&all);
		array_each(pid, &all.pids) {
			struct process_status status;

			if (*pid != (uint32_t)getpid() && !map_find(family, pid) &&
			    procfs_status_of(*pid, &status) && map_find(family, &status.parent))
				add(context, *pid);
		}
		array_free(&all.pids);
	}
}

void procfs_list_threads(int dir_fd, struct pid_list *threads)
{
	list_ids(dir_fd, "task", threads);
}

char *procfs_read_of_thread(int dir_fd, uint32_t tid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "task/%u/%s", tid, name);
	return procfs_read(dir_fd, path, NULL);
}

void procfs_list_children(int dir_fd, struct pid_list *children)
{
	struct pid_list threads = { 0 };

	procfs_list_threads(dir_fd, &threads);
	array_each(tid, &threads.pids) {
		char *text = procfs_read_of_thread(dir_fd, *tid, "children"), *rest = text;

		for (uint32_t pid; rest && (pid = strtoul(rest, &rest, 10));)
			array_push(&children->pids, pid);
		free(text);
	}
	array_free(&threads.pids);
}

const char *procfs_field(const char *status, const char *name)
{
	size_t length = strlen(name);

	for (const char *line = status; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (!strncmp(line, name, length) && line[length] == ':')
			return line + length + 1 + strspn(line + length + 1, " \t");
	}
	return NULL;
}

static uint64_t number_field(const char *status, const char *name)
{
	return strtoull(procfs_field(status, name) ?: "0", NULL, 10);
}

uint32_t procfs_innermost_id(const char *status, const char *name, uint32_t otherwise)
{
	const char *line = procfs_field(status, name), *last;

	if (!line)
		return otherwise;
	last = line + strcspn(line, "\n");
	while (last > line && last[-1] != '\t')
		last--;
	return strtoul(last, NULL, 10);
}

bool procfs_status(int dir_fd, struct process_status *status)
{
	char *text = procfs_read(dir_fd, "status", NULL);
	const char *state;

	if (!text)
		return false;
	state = procfs_field(text, "State") ?: "X";
	*status = (struct process_status){
		.pid = number_field(text, "Tgid"),
		.parent = number_field(text, "PPid"),
		.library_kib = number_field(text, "VmLib"),
		.seccomp = number_field(text, "Seccomp"),
		.main_thread_ended = *state == 'Z' || *state == 'X',
	};
	status->ended = status->main_thread_ended && number_field(text, "Threads") <= 1;
	status->inner_pid = procfs_innermost_id(text, "NStgid", status->pid);
	free(text);
	return true;
}

bool procfs_status_of(uint32_t pid, struct process_status *status)
{
	int fd = procfs_open(pid);
	bool found = fd >= 0 && procfs_status(fd, status);

	if (fd >= 0)
		close(fd);
	return found;
}

int procfs_open_parent(int dir_fd)
{
	struct process_status status;

	return procfs_status(dir_fd, &status) ? procfs_open(status.parent) : -ESRCH;
}

bool procfs_has_ended(int dir_fd)
{
	struct process_status status;

	/* We may only have no descriptor left to read it with. */
	return procfs_status(dir_fd, &status) ? status.ended : faccessat(dir_fd, "status", F_OK, 0);
}

bool procfs_is_closed(int dir_fd)
{
	char letter;

	return readlinkat(dir_fd, "exe", &letter, 1) < 0 && errno == EACCES;
}

bool procfs_has_thread(int dir_fd, uint32_t tid)
{
	char path[sizeof("task/4294967295")];

	snprintf(path, sizeof(path), "task/%u", tid);
	return !faccessat(dir_fd, path, F_OK, 0);
}

/* A number of the stat file, counting from 1 as proc(5) does; 0 if it cannot be read. */
static bool stat_field(int dir_fd, int wanted, uint64_t *value)
{
	char *text = procfs_read(dir_fd, "stat", NULL);
	const char *field = text ? strrchr(text, ')') : NULL; /* the end of the second */
	bool found;

	for (int number = 2; field && number < wanted; number++)
		field = strchr(field + 1, ' ');
	found = field;
	*value = found ? strtoull(field, NULL, 10) : 0;
	free(text);
	return found;
}

/* When a whole process exits, each of its other threads is sent SIGKILL. */
static bool thread_goes_on(uint32_t tid)
{
	int fd = procfs_open(tid);
	uint64_t pending, flags;
	bool goes_on = stat_field(fd, PENDING_SIGNALS_FIELD, &pending) &&
		       !(pending & 1 << (SIGKILL - 1)) && stat_field(fd, FLAGS_FIELD, &flags) &&
		       !(flags & (PF_EXITING | PF_SIGNALED));

	if (fd >= 0)
		close(fd);
	return goes_on;
}

uint32_t procfs_living_thread(uint32_t pid)
{
	char path[sizeof("/proc/4294967295/task")], letter;
	struct pid_list threads = { 0 };
	uint32_t living = pid;

	snprintf(path, sizeof(path), "/proc/%u/exe", pid);
	if (readlink(path, &letter, 1) >= 0 || errno != ENOENT)
		return pid;
	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	list_ids(AT_FDCWD, path, &threads);
	array_each(tid, &threads.pids) {
		if (living == pid && *tid != pid && thread_goes_on(*tid))
			living = *tid;
	}
	array_free(&threads.pids);
	return living;
}

const char *procfs_variable(const char *environment, size_t size, const char *name)
{
	size_t length = strlen(name);

	for (size_t at = 0; environment && at < size; at += strlen(environment + at) + 1) {
		if (!strncmp(environment + at, name, length) && environment[at + length] == '=')
			return environment + at + length + 1;
	}
	return NULL;
}

static bool parse_limit(const char *text, rlim_t *limit)
{
	uint64_t value = RLIM_INFINITY;
	bool parsed = !strcmp(text, "unlimited") || !units_parse_count(text, 0, UINT64_MAX, &value);

	*limit = value;
	return parsed;
}

bool procfs_limit(const char *limits, int resource, struct rlimit *limit)
{
	const char *row = strchr(limits, '\n'); /* the end of the heading */
	char soft[24], hard[24];

	for (int number = 0; row && number < resource; number++)
		row = strchr(row + 1, '\n');
	return row && strcspn(row + 1, "\n") > LIMIT_NAME_WIDTH &&
	       sscanf(row + 1 + LIMIT_NAME_WIDTH, "%23s %23s", soft, hard) == 2 &&
	       parse_limit(soft, &limit->rlim_cur) && parse_limit(hard, &limit->rlim_max);
}

void procfs_groups(const char *status, struct group_list *groups)
{
	const char *list = procfs_field(status, "Groups") ?: "";

	for (char *end; *list >= '0' && *list <= '9'; list = end + strspn(end, " "))
		array_push(&groups->ids, strtoul(list, &end, 10));
}

bool procfs_is_fork(int dir_fd)
{
	uint64_t flags;

	return stat_field(dir_fd, FLAGS_FIELD, &flags) && (flags & PF_FORKNOEXEC);
}

bool procfs_is_exiting(int dir_fd)
{
	uint64_t flags;

	return !stat_field(dir_fd, FLAGS_FIELD, &flags) || (flags & PF_EXITING);
}

uint64_t procfs_start_ticks(int dir_fd)
{
	uint64_t ticks;

	stat_field(dir_fd, START_TIME_FIELD, &ticks);
	return ticks;
}

uint64_t procfs_start_boot_ns(int dir_fd)
{
	return procfs_start_ticks(dir_fd) * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

bool procfs_may_grow_files_to(int dir_fd, size_t size)
{
	char *limits = procfs_read(dir_fd, "limits", NULL);
	struct rlimit limit;
	bool may = !limits || !procfs_limit(limits, RLIMIT_FSIZE, &limit) || limit.rlim_cur >= size;

	free(limits);
	return may;
}
