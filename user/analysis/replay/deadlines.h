// SPDX-License-Identifier: BSD-2-Clause
/*
 * A line that sleeps or spins until a deadline takes up whatever the rest of the loop saves. So the
 * loop comes round to the call after it no sooner than its period allows, even in the steps that
 * were too late to wait at all. docs/internals/savings.md says how such a line is known.
 */
#pragma once

#include "analysis/replay/delays.h"
#include "analysis/replay/host_threads.h"

/* All zero is empty. */
struct deadlines {
	ARRAY(struct timed_line) lines;
};

/* The schedule's last task is a delay before the call with that stack. `length_ns` is all that
 * could be its waiting. */
void deadlines_note_delay(struct deadlines *deadlines, struct schedule *schedule,
			  struct delay_origin origin, uint32_t stack, double length_ns);

/* A thread's call, whose delays have been noted, and the fence that it comes after. */
struct deadline_arrival {
	const struct host_thread *thread;
	uint32_t after, stack;
	double start_ns;
};

/*
 * Returns the origin of a line that this call follows, if it has added a task for that line, which
 * is then the last but one. Ask until there is none.
 */
const struct delay_origin *deadlines_arrive(struct deadlines *deadlines, struct schedule *schedule,
					    const struct deadline_arrival *arrival);
/* Makes the tasks of the lines that have deadlines hold. Comes before the schedule is played. */
void deadlines_settle(struct deadlines *deadlines, struct schedule *schedule);
/* The usual time from one of its deadlines to the next; 0 if it has none. */
uint64_t deadlines_period_ns(const struct deadlines *deadlines, struct delay_origin origin);
void deadlines_free(struct deadlines *deadlines);
