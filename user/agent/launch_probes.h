// SPDX-License-Identifier: BSD-2-Clause
/* The agent's side of enum launch_probes. */
#pragma once

#include "agent/channel.h"

/* One for each thread. */
struct launch_count {
	uint32_t count;	  /* the probes read it, and so know where a run of polls has ended */
	uint32_t request; /* for which they have been told where it lies */
	bool *telling;
};

void launch_probes_begin_session(void);
/* Waits briefly for the launches that are being told, which no probe may have seen. */
void launch_probes_end_session(void);

static inline bool launch_probes_may_be_off(void)
{
	return LOAD(channel->launch_probes) >= LAUNCH_PROBES_OFF;
}

/* Comes before the clock is read for the call. */
void launch_probes_begin_telling(struct launch_count *own);

static inline void launch_probes_end_telling(struct launch_count *own)
{
	STORE(*own->telling, false);
}

/* Asks for them with LAUNCH_PROBES_WANTED or LAUNCH_PROBES_OVERDUE, and waits at most so long. */
void launch_probes_ask(enum launch_probes how, uint64_t wait_ns);
/*
 * Called now and then. Asks for the probes if they would take the stacks for less, and leaves the
 * launches to those that have been back since the last time.
 */
void launch_probes_follow(void);
