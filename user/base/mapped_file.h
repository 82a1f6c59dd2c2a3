// SPDX-License-Identifier: BSD-2-Clause
/*
 * The files that a process has mapped, by their names in its /proc/PID, such as exe. FUSE and
 * root-squashed NFS refuse root what they allow the process's own user, who is then asked instead.
 */
#pragma once

#include <sys/stat.h>

/* A descriptor for reading a regular file, or a negative errno. */
int mapped_file_open(int proc_fd, const char *name);
/* These return 0 or a negative errno. */
int mapped_file_stat(int proc_fd, const char *name, struct stat *status);

/*
 * Cheap, and also for an open file, whose name is "". Where root may not ask, it gives only the
 * device and the inode.
 */
int mapped_file_identify(int fd, const char *name, struct stat *status);

/* Follows "cannot be read: " where -EACCES came from a mapped file. */
#define MAPPED_FILE_REFUSED                                                                       \
	"its file system refuses both root and the process's own user. Copy it to a local disk, " \
	"or let that user read it"
