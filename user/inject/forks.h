// SPDX-License-Identifier: BSD-2-Clause
/*
 * A fork runs only the handlers that were set when it began, so ours cannot hold back one that is
 * already in another library's. Such a fork is found from outside, with no thread stopped: while it
 * lasts, and no longer, its thread's stack holds the address that fork's first call returns to.
 */
#pragma once

#include "base/procfs.h"
#include "inject/image.h"

/* Takes off the list each thread that is not in a prepare handler now. */
void forks_keep_preparing(struct process_image *image, int proc_fd, struct pid_list *threads);
