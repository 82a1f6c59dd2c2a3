// SPDX-License-Identifier: BSD-2-Clause
/*
 * A process's environment as getenv would find it now. /proc/PID/environ has only what exec was
 * given, and setproctitle writes over even that. It serves where libc's variable cannot be found.
 */
#pragma once

#include "base/array.h"

struct pointer_list {
	ARRAY(uint64_t) all;
};

/* All zero before it is read. */
struct environment {
	ARRAY(char) text;  /* as in /proc/PID/environ; a long value may be cut */
	uint64_t variable; /* the address of libc's environ, or 0 */
	int memory_fd;	   /* open if that is known; it reads nothing after an exec */
	struct pointer_list pointers;
};

/* Looks for libc's variable, unless it is known. Takes an open /proc/PID. */
void environment_locate(struct environment *environment, int proc_fd);
/* Returns whether it has changed. */
bool environment_read(struct environment *environment, int proc_fd);
void environment_free(struct environment *environment);
