// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls and poll loops that have begun and not returned. Each pair of PROVISIONAL
 * records lists them all, as calls, and whoever wants them takes them from the stream with this.
 */
#pragma once

#include "base/array.h"
#include "model/record.h"

#define OPEN_WAIT_FLAGS (CALL_UNFINISHED | CALL_UNRESOLVED)
/* A loop asks about one object at least this often; a watchdog asks about each once or twice. */
#define POLL_LOOP_REPEATS 3

/* All zero is none. */
struct open_waits {
	ARRAY(struct call) calls; /* of the last whole pair; the oldest first */
	ARRAY(struct call) arriving;
};

/* For each provisional record. Returns whether it was an open wait. */
bool open_waits_take(struct open_waits *waits, const struct record *record);
/* Takes a call off the list, if it is there, now that more is known of it. */
void open_waits_remove(struct open_waits *waits, const struct call *call);
/* Leaves it empty. */
void open_waits_free(struct open_waits *waits);

/* The daemon found it in progress: it began before its start, and no call will tell of its end. */
static inline bool open_wait_was_found(const struct call *wait)
{
	return !wait->object;
}

/* What it acts on is unresolved, so that field has the id by which BPF knows its thread. */
static inline uint32_t open_wait_kernel_tid(const struct call *wait)
{
	return (uint32_t)wait->object;
}
