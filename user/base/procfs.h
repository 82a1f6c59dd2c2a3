// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads about a process through an open /proc/PID directory, which stays with that process even if
 * its pid is used again. What a process says of itself is untrusted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/array.h"
#include "base/map.h"

struct process_status {
	uint32_t pid; /* of the process, also when asked about one of its threads */
	uint32_t parent;
	uint32_t inner_pid;   /* in its own pid namespace */
	uint64_t library_kib; /* changes when it loads a library */
	bool seccomp;
	bool ended;
	bool main_thread_ended;
};

struct pid_list {
	ARRAY(uint32_t) pids;
};

struct group_list {
	ARRAY(gid_t) ids;
};

/* The whole file as a new string, or NULL. size may be NULL. */
char *procfs_read(int dir_fd, const char *name, size_t *size);
char *procfs_read_of_thread(int dir_fd, uint32_t tid, const char *name);

/* Opens for reading only a regular file, since opening a device or a pipe can act or block. */
int procfs_open_regular(int dir_fd, const char *path, int flags);
/* The same for an O_PATH descriptor, which stays open. */
int procfs_reopen_regular(int handle, int flags, struct stat *status);

/* A descriptor, or a negative errno. */
int procfs_open(uint32_t pid);
int procfs_open_parent(int dir_fd);
void procfs_list(struct pid_list *all);
/*
 * The family is keyed by pid, and `add` must put each descendant in it; we are never one. Children
 * are looked for once more after the last was added.
 */
void procfs_add_descendants(const struct map *family, void (*add)(void *context, uint32_t pid),
			    void *context);
void procfs_list_threads(int dir_fd, struct pid_list *threads);
/* Without reading all of /proc. It finds none on a kernel without CONFIG_PROC_CHILDREN. */
void procfs_list_children(int dir_fd, struct pid_list *children);

/* What follows "name:" and its blanks in a status file, or NULL. */
const char *procfs_field(const char *status, const char *name);
/* The last of a field such as NSpid: the id in its own pid namespace. */
uint32_t procfs_innermost_id(const char *status, const char *name, uint32_t otherwise);
void procfs_groups(const char *status, struct group_list *groups);
bool procfs_status(int dir_fd, struct process_status *status);
bool procfs_status_of(uint32_t pid, struct process_status *status);
bool procfs_has_ended(int dir_fd);
/* Whether the kernel refuses us its memory and descriptors. */
bool procfs_is_closed(int dir_fd);
bool procfs_has_thread(int dir_fd, uint32_t tid);

/*
 * Once a process's main thread has left by pthread_exit, its memory and files can be reached only
 * through /proc/TID of another. This is the oldest that goes on, and in any other case the pid.
 */
uint32_t procfs_living_thread(uint32_t pid);

/* Whether it has not run exec since it was forked. */
bool procfs_is_fork(int dir_fd);
/* Whether its first thread has begun to exit, or has done so. */
bool procfs_is_exiting(int dir_fd);
/* When it began, on CLOCK_BOOTTIME and to a clock tick; 0 if unknown. */
uint64_t procfs_start_boot_ns(int dir_fd);
uint64_t procfs_start_ticks(int dir_fd);

/* One row of a limits file. Unlike prlimit(2), reading another user's needs no capability. */
bool procfs_limit(const char *limits, int resource, struct rlimit *limit);

/* A variable's value in an environ file, or NULL. */
const char *procfs_variable(const char *environment, size_t size, const char *name);

/* By its `ulimit -f`. In doubt it may. */
bool procfs_may_grow_files_to(int dir_fd, size_t size);
