// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads a file as a traced process would: under its root, and with its ids and groups. A process
 * chooses the file names in its own stacks, so root's rights must never be lent to them.
 */
#pragma once

#include <sys/stat.h>

#include "base/rights.h"

struct file_rights {
	int root_fd;
	/* Keeps what is mounted under that root in place once the process has gone. */
	int mounts_fd;
	struct rights user;
};

struct file_text {
	char *text; /* the caller's to free */
	struct stat status;
};

/* Takes an open /proc/PID. On failure there is nothing to free. */
bool file_rights_take(struct file_rights *rights, int proc_fd);
/* A descriptor for reading a regular file, or -1. */
int file_rights_open(const struct file_rights *rights, const char *path);
/* Reads one. Returns 0 or a negative errno: -ETIMEDOUT if its mount does not answer. */
int file_rights_read(const struct file_rights *rights, const char *path, struct file_text *file);
void file_rights_free(struct file_rights *rights);
