// SPDX-License-Identifier: BSD-2-Clause
/*
 * Decides whether a call held its thread for the device, and for which work. Explicit syncs and
 * blocking copies always do. CUDA lets any other call block, and promises that of none, so those
 * count only where the device's times show it.
 */
#pragma once

#include "analysis/launch_queue.h"
#include "analysis/order.h"

struct hold {
	enum wait_cause cause;
	struct work_list roots; /* the awaited work */
	size_t drained; /* how many of the first roots had finished when the call returned */
	bool opaque;	/* time that no awaited work covers is unexplained, not the driver's */
	struct work_list candidates;
};

/* What must be remembered of a process from call to call. */
struct hold_history {
	unsigned int blocking_launches; /* in a row */
	uint64_t launches;
	uint64_t early_returns; /* before their kernel's end, so CUDA_LAUNCH_BLOCKING is not set */
	struct launch_queue queue;
	uint64_t graphs_until_ns; /* the end of the last node launched so far */
	struct map kernels;	  /* the names of those launched so far */
};

/* Applies the call to the order, and returns whether it was a wait. */
bool hold_examine(struct hold *hold, struct hold_history *history, struct order *order,
		  const struct call *call, uint64_t first_serial, bool device_times);

/* Tells the order what the call's return proves. Follows hold_examine, wait or not. */
void hold_conclude(struct hold *hold, struct order *order, const struct call *call);

void hold_history_free(struct hold_history *history);
void hold_free(struct hold *hold);
