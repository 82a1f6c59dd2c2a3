// SPDX-License-Identifier: BSD-2-Clause
/*
 * Puts what a thread did before a call on the schedule, as tasks that a replay can take away. A
 * wait for someone else does not shrink because the thread comes earlier: what it waits for arrives
 * when it did, unless its sender had been waiting for us in turn.
 */
#pragma once

#include "analysis/replay/deadlines.h"
#include "analysis/replay/supply_limits.h"

struct scheduled_delay {
	struct delay_origin origin;
	size_t task;
	double ns; /* the most that it can hold its thread */
};

/* All zero but for the first three is empty. */
struct host_time {
	const struct catalog *catalog;
	struct schedule *schedule;
	struct host_threads *threads;
	struct delays delays;
	ARRAY(struct sender) senders;
	struct supply_limits supply_limits;
	struct deadlines deadlines;
	bool has_begun;
	/* Of the current call. */
	uint32_t process;
	ARRAY(struct scheduled_delay) scheduled;
};

/* Comes before the call's tasks. */
void host_time_begin_call(struct host_time *host, const struct resolved_call *resolved);
/*
 * Adds the delays from the fence `after` to a call's start, and returns the fence that the call
 * then comes after. zero_ns is where the schedule's clock begins.
 */
uint32_t host_time_add(struct host_time *host, struct host_thread *thread, uint32_t after,
		       double start_ns, uint64_t zero_ns, uint32_t stack);
/* No arrival from now on depends on an earlier one. */
void host_time_forget_senders(struct host_time *host);
/* All but its deadlines, which outlast it. */
void host_time_free(struct host_time *host);
