// SPDX-License-Identifier: BSD-2-Clause
/*
 * A supplier is a thread that works for a launching thread's loop, through a queue: a loader's
 * worker, a producer, a writer. The loop may never wait for it, and yet be unable to go faster than
 * it works. So its work goes into SUPPLY records: see docs/internals/idle-capture.md.
 */
#pragma once

#include "capture/spans/intervals.h"

/* Comes before the wake is put into the thread's history. */
void suppliers_take_wake(const struct map *threads, const struct definer *definer,
			 struct span_thread *thread, const struct probe_scheduler *wake);
/* The waiter spent a part of its wait on that interval of the holder's. */
void suppliers_note_awaited(struct span_thread *holder, const struct interval *interval,
			    const struct span_thread *waiter, const struct interval *wait);
/* Comes before any of its intervals are forgotten. */
void suppliers_flush(const struct map *threads, const struct definer *definer,
		     struct span_thread *thread, uint64_t now_ns);
