// SPDX-License-Identifier: BSD-2-Clause
/*
 * A thread that empties filling rings into memory. Setting one process's probes, or reading its
 * symbols, can keep the main thread for seconds, and that must not cost another its records.
 * Whoever reads a ring takes what was spilled first, and holds the lock only to copy records out.
 */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

/* A ring is spilled once it is this part full. */
#define SPILL_FROM_ONE_IN 4

struct spillable {
	void (*spill)(struct spillable *ring); /* called on the thread, under the lock */
	LIST_ENTRY(spillable) link;
};

void spill_add_ring(struct spillable *ring);
/* Accepts one that was never added. */
void spill_remove_ring(struct spillable *ring);
/* The thread sleeps for so long from now, or for good with 0. So it wakes only if a drain is late.
 */
void spill_expect_drain(uint64_t within_ns);

void spill_lock(void);
void spill_unlock(void);
