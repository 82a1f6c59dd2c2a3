// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads about a process through an open /proc/PID directory, which stays with that process even if
 * its pid is used again. What a process says of itself is untrusted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/procfs_file.h"

struct process_status {
	uint32_t pid; /* of the process, also when asked about one of its threads */
	uint32_t parent;
	uint32_t inner_pid;   /* in its own pid namespace */
	uint64_t library_kib; /* changes when it loads a library */
	bool seccomp;
	bool ended;
};

struct mapped_library {
	char range[48]; /* its name under map_files */
	bool runtime;
};

struct mapped_libraries {
	ARRAY(struct mapped_library) list;
};

struct pid_list {
	ARRAY(uint32_t) pids;
};

/* A descriptor, or a negative errno. */
int procfs_open(uint32_t pid);
void procfs_list(struct pid_list *all);

/* What follows "name:" and its blanks in a status file, or NULL. */
const char *procfs_field(const char *status, const char *name);
bool procfs_status(int dir_fd, struct process_status *status);

/* A variable's value in an environ file, or NULL. */
const char *procfs_variable(const char *environment, size_t size, const char *name);

/* Its mappings of libcuda and libcudart. Returns 0 or a negative errno. */
int procfs_cuda_libraries(int dir_fd, struct mapped_libraries *libraries);

/* A new string: the program, and for an interpreter its script. Other arguments may be secret. */
char *procfs_name(int dir_fd);
/* The same, from a list of arguments that ends with NULL. */
char *program_name(char *const *argv);
