// SPDX-License-Identifier: BSD-2-Clause
/* Takes the tracer's signals through a descriptor, and passes them on to its job exactly once. */
#pragma once

#include <signal.h>

#include "capture/probes/probes.h"
#include "job/group_listener.h"

struct signals {
	int fd;
	sigset_t original_mask;
	sigset_t for_job;
	bool interrupted;   /* by any of those but SIGUSR1 and SIGUSR2 */
	bool hung_up;	    /* or we have reached our own limit of CPU time */
	uint64_t looked_ns; /* when we last found no signal waiting */
	/* For each that is not yet passed on, the span in which it came. */
	struct {
		uint64_t after_ns, by_ns;
	} received[SIGNAL_LIMIT];
	struct group_listener *group; /* or NULL */
};

/* Logs and returns a negative errno on failure. */
int signals_open(struct signals *signals);
/* The same, and takes every other signal that would end us: a batch system can send any. */
int signals_open_for_trace(struct signals *signals);

/* Waits until a signal comes, the other descriptor (or -1) is readable, or the time is up. */
void signals_wait(struct signals *signals, int other_fd, int timeout_ms);

static inline bool signals_ask_to_stop(const struct signals *signals)
{
	return signals->interrupted || signals->hung_up;
}

/* Needed to pass them on with no probes. Logs and returns false on failure. */
bool signals_listen_to_group(struct signals *signals);

void signals_pass_on(struct signals *signals, const struct probes *probes, pid_t job);
