// SPDX-License-Identifier: BSD-2-Clause
/* Whether a thread's seccomp filters let the agent be loaded. Most containers have one. */
#pragma once

#include <sys/types.h>

/* The thread must be in a ptrace stop. Returns NULL, or a new string that says why not. */
char *seccomp_objection(pid_t tid);
