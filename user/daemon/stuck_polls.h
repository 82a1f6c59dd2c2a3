// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the threads of one process that keep polling for work which does not finish.
 *
 * Polls can be too many to watch, so only the first few of each period are. Those cannot tell one
 * long loop from many short ones. So once a thread is seen in a loop, every call that could add to
 * what it polls gets a probe too, which costs a stuck job little. Work that is not ready, though
 * none has been added since, has been unfinished for all that time.
 */
#pragma once

#include "capture/checked_calls.h"
#include "capture/join/found_waits.h"
#include "daemon/checks.h"

struct poll_loop;

/* All zero is a process whose polls have not been watched. It ends with the process's checks. */
struct stuck_polls {
	ARRAY(struct poll_loop) loops;
	struct map polled; /* the handles, in this period */
};

/* Returns how many objects were seen to be polled in it. */
size_t stuck_polls_end_period(struct stuck_polls *polls);
void stuck_polls_take(struct stuck_polls *polls, const struct checks *checks, int proc_fd,
		      const struct checked_calls *calls);
void stuck_polls_list(struct stuck_polls *polls, struct checks *checks, struct found_waits *waits);
void stuck_polls_free(struct stuck_polls *polls);
