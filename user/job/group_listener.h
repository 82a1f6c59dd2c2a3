// SPDX-License-Identifier: BSD-2-Clause
/*
 * A signal does not say whether it went to a whole process group or cgroup, and so to the job too.
 * This is a child beside the job that nobody signals alone, and that notes what it gets.
 */
#pragma once

#include <signal.h>
#include <stdint.h>

struct group_listener;

/* The signals must be blocked. Logs and returns NULL on failure. */
struct group_listener *group_listener_new(const sigset_t *signals);
/* When it last got this one, or 0. */
uint64_t group_listener_signalled_ns(const struct group_listener *listener, int number);
void group_listener_free(struct group_listener *listener);
