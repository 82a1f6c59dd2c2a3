// SPDX-License-Identifier: BSD-2-Clause
/* Files under /proc/PID, which the process has a say in. */
#pragma once

#include <stddef.h>

/* The whole file as a new string, or NULL. size may be NULL. */
char *procfs_read(int dir_fd, const char *name, size_t *size);

/* Opens for reading only a regular file, since opening a device or a pipe can act or block. */
int procfs_open_regular(int dir_fd, const char *path, int flags);
