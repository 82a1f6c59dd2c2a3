// SPDX-License-Identifier: BSD-2-Clause
/* The person behind `sudo`, who owns the outputs and the job. */
#pragma once

#include "base/rights.h"

/* False unless we are root on behalf of another user. */
bool sudo_user_find(uid_t *uid, gid_t *gid);

/* Whether sudo was asked for this program itself, so that the user may have no other root rights.
 */
bool sudo_ran_us(void);

/* Fills an empty list from the account databases. */
void sudo_user_groups(const char *name, gid_t gid, struct group_list *groups);

/* Acts with that user's rights, or with our own if there is none. */
int sudo_user_run(rights_action *action, void *argument);

/* How to get at a process that is closed to us, as a clause. sudo is no help to root. */
const char *sudo_or_capability(void);
