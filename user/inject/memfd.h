// SPDX-License-Identifier: BSD-2-Clause
/* Hands a file to a process that may see none of ours, and be able to write nowhere. */
#pragma once

/*
 * Copies a file into the process's descriptor `number`, if that is an unsealed memfd of this name.
 * Returns a descriptor of our own for it, or a negative errno.
 */
int memfd_fill(int proc_fd, int number, const char *name, int source_fd);
