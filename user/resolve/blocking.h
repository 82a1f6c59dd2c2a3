// SPDX-License-Identifier: BSD-2-Clause
/*
 * Decides whether a call blocked its thread for the device, and on which work. Explicit syncs and
 * blocking copies always do. CUDA lets any other call block, and promises that of none, so those
 * count only where the device's times show it.
 */
#pragma once

#include "resolve/launch_queue.h"
#include "resolve/order.h"
#include "resolve/pending.h"

/* How far a call's own work had got when the call returned. */
enum own_work {
	OWN_NOT_AWAITED,
	OWN_BEGUN,
	OWN_DONE,
};

/* One for each process. Its owner sets the first four fields, and zeroes the rest. */
struct blocking {
	struct order *order;
	struct pending *pending;
	bool device_times;
	bool launches_are_async;
	/* What its calls have shown so far. */
	unsigned int blocking_launches; /* in a row */
	uint64_t launches;
	uint64_t early_returns; /* before their kernel's end, so CUDA_LAUNCH_BLOCKING is not set */
	struct launch_queue queue;
	uint64_t graphs_until_ns; /* the end of the last node launched so far */
	struct map kernels;	  /* the names of those launched so far */
	/* Of the current call. */
	bool may_load; /* a kernel or a module, inside a call that enqueues */
	enum wait_cause cause;
	struct work_list roots; /* the awaited work */
	size_t drained; /* how many of the first roots had finished when the call returned */
	bool opaque;	/* time that no awaited work covers is unexplained, not the driver's */
	enum own_work own_work;
	struct work_list candidates;
};

/* Comes between order_begin_call and order_end_call. Returns whether the call was a wait. */
bool blocking_examine(struct blocking *blocking, const struct resolved_call *resolved);
/* Completes a wait's roots, once its own work is queued. */
void blocking_add_own_work(struct blocking *blocking, uint32_t stream_point);
/* Notes what the call's return proves. Follows blocking_examine, wait or not. */
void blocking_conclude(struct blocking *blocking, const struct call *call);

void blocking_free(struct blocking *blocking);
