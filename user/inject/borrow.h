// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stops one thread by ptrace and, if it is at a safe point, has it run the stub. Call this from a
 * thread that ends soon after a failure: only that lets go of a tracee that would not stop.
 */
#pragma once

#include "inject/image.h"

enum borrow_result {
	BORROW_DONE,
	BORROW_NOT_NOW, /* the thread is as it was; try again, or try another */
	BORROW_FAILED,
};

struct borrow {
	const struct process_image *image;
	int proc_fd;
	int agent_fd; /* negative to stop short of changing anything */

	int code_fd; /* once done: the process's memfd, which the caller closes */
	char *why;   /* once failed: a new string */
};

/* The bytes of spare code that a borrow needs; 0 on an architecture that has no stub. */
size_t borrow_stub_size(void);

/* Whether a stop would leave the thread undisturbed, going by /proc/PID/task/TID/syscall. */
bool borrow_is_sleeping_quietly(const char *system_call_line);

enum borrow_result borrow_thread(struct borrow *borrow, pid_t tid);
