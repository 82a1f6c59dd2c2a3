// SPDX-License-Identifier: BSD-2-Clause
/* Another user's rights to files, for root to act on one in their name. */
#pragma once

#include "base/procfs.h"

struct rights {
	uid_t uid;
	gid_t gid;
	struct group_list groups;
	uint32_t capabilities; /* the ones to keep, of the first 32 */
};

/*
 * Returns what is not negative, or a negative errno. It shares our memory and descriptors but may
 * be killed at any point, so it must only make system calls: no allocation, and no logging.
 */
typedef int rights_action(void *argument);

/*
 * Those of the process of an open /proc/PID, with no capabilities but those that override a file's
 * mode. On failure there is nothing to free.
 */
bool rights_of_process(struct rights *rights, int proc_fd);
/* Waits for the action, and returns its result. -EPERM if the rights cannot be taken on. */
int rights_run(const struct rights *rights, rights_action *action, void *argument);
void rights_free(struct rights *rights);
