// SPDX-License-Identifier: BSD-2-Clause
/* Finds the CUDA processes of a scope: those that run now, and those that load CUDA later. */
#pragma once

#include "base/procfs.h"
#include "capture/host/scope.h"

struct discovery;

struct discovery *discovery_new(struct scope *scope);

/* Adds those that have mapped a CUDA library since the last time; at first, all that have one. */
void discovery_poll(struct discovery *discovery, uint64_t now_ns, struct pid_list *found);
bool discovery_scope_holds(struct discovery *discovery, uint32_t pid);
/* Judges a process whose first call the probes saw before we had found it. */
bool discovery_admits(struct discovery *discovery, uint32_t pid);
/* -1, or the descriptor that wakes whoever stops polling while all is quiet. */
int discovery_wake_fd(const struct discovery *discovery);
/* Whether the last poll found no process mapping any code, so that none may be starting up. */
bool discovery_is_quiet(const struct discovery *discovery);
bool discovery_has_ended(const struct discovery *discovery);

/* Warns of the processes that could not be judged. Accepts NULL. */
void discovery_finish(struct discovery *discovery);
