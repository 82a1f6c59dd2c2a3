// SPDX-License-Identifier: BSD-2-Clause
/*
 * A loader's worker or a queue's producer that keeps up now may not keep up with a faster loop. So
 * the time between two of the loop's wakes of it never gets shorter than its work in between.
 */
#pragma once

#include "analysis/replay/delays.h"
#include "analysis/replay/host_threads.h"

/* All zero is empty. */
struct supply_limits {
	ARRAY(struct known_supplier) suppliers;
	ARRAY(struct supplier_kind) kinds;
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
/* Returns whether it counts. If so, it gives a part, and the index of its task. */
bool supply_limits_apply(struct supply_limits *limits, const struct supply *supply,
			 struct supply_point point, struct delay_part *part, size_t *index);
void supply_limits_forget(struct supply_limits *limits, struct schedule *schedule);
void supply_limits_free(struct supply_limits *limits);
