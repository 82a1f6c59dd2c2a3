// SPDX-License-Identifier: BSD-2-Clause
/*
 * A loader's worker or a queue's producer that keeps up now may not keep up with a faster loop. So
 * the time from one of its SUPPLY records to the next never gets shorter than its work in between.
 */
#pragma once

#include "analysis/replay/delays.h"
#include "analysis/replay/host_threads.h"

/* All zero is empty. */
struct supply_limits {
	ARRAY(struct known_supplier) suppliers;
	ARRAY(struct supply) pending; /* since the last call */
	double awaited_ns;	      /* all the time in which the loop has waited for others */
};

/* Where the next call starts. The schedule's last task has brought that thread's fence there. */
struct supply_point {
	const struct catalog *catalog;
	struct schedule *schedule;
	struct host_threads *threads;
	const struct host_thread *thread;
};

void supply_limits_add(struct supply_limits *limits, const struct supply *supply);
/* Returns whether it added a task that holds the thread, which is then the last but one. */
bool supply_limits_apply(struct supply_limits *limits, const struct supply *supply,
			 struct supply_point point, struct delay_part *part);
void supply_limits_forget(struct supply_limits *limits, struct schedule *schedule);
void supply_limits_free(struct supply_limits *limits);
