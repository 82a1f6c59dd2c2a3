// SPDX-License-Identifier: BSD-2-Clause
/* The agent's side of the shared memory. Nothing here blocks, except where its name says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/ring.h"

/* NULL before channel_open, and in a forked child. */
extern struct agent_channel *channel;

bool channel_open(void);
void channel_forget_in_child(void);

/* Takes the page faults of the slots that will be written next, so that launches do not. */
void channel_touch_rings(void);

/* The program may have closed our descriptor, and opened a file of its own in its place. */
bool channel_fd_is_ours(void);
bool channel_has_lease(void);
/* Until the request is no longer `seen`, or for a time; TIME_NEVER for no limit. */
void channel_wait_for_request(uint32_t seen, uint64_t timeout_ns);

/* Takes up the tracer's offer. Returns a memfd that holds the whole library, or -1. */
int channel_wait_for_cupti(void);
