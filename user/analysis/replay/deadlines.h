// SPDX-License-Identifier: BSD-2-Clause
/*
 * A line that sleeps or spins until a deadline takes up whatever the rest of the loop saves. It
 * shows in that its ends are more evenly spaced than it is long: when it begins late, it is short.
 */
#pragma once

#include "analysis/replay/delays.h"
#include "analysis/replay/schedule.h"

/* All zero is empty. */
struct deadlines {
	ARRAY(struct timed_line) lines;
};

/* The delay is the schedule's last task. `length_ns` is all that could be its waiting. */
void deadlines_add(struct deadlines *deadlines, struct schedule *schedule,
		   struct delay_origin origin, double length_ns);
/* Ties the ends of each such line to each other. Comes before the schedule is played. */
void deadlines_settle(struct deadlines *deadlines, struct schedule *schedule);
/* The usual time from one of its deadlines to the next; 0 if it has none. */
uint64_t deadlines_period_ns(const struct deadlines *deadlines, struct delay_origin origin);
void deadlines_free(struct deadlines *deadlines);
