// SPDX-License-Identifier: BSD-2-Clause
/*
 * A supplier is a thread that waits at a queue until a launching thread, or another supplier, wakes
 * it: a loader's worker, or a producer whose queue is full. The loop may never wait for it, and yet
 * cannot go faster than it works. So its work between two such wakes is recorded as a SUPPLY.
 */
#pragma once

#include "capture/spans/intervals.h"

/* Comes before the wake is put into the thread's history. */
void suppliers_take_wake(const struct map *threads, const struct definer *definer,
			 struct span_thread *thread, const struct probe_scheduler *wake);
/* Comes before the intervals that end by this time are forgotten. */
void suppliers_count_work(struct span_thread *thread, uint64_t until_ns);
