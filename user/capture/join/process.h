// SPDX-License-Identifier: BSD-2-Clause
/*
 * One program in one process, as the order of the queue sees it. It ties together the parts that
 * make its entries (calls, device_ops, ranges) and the one that turns them into records (emit).
 * The sources' side of it is declared in join.h.
 */
#pragma once

#include "capture/join/intake.h"

struct join_process *process_new(struct intake *intake, struct definer *definer, uint32_t pid,
				 uint64_t start_ns);
/* Once its ENTRY_PROCESS_END has left. */
void process_free(struct join_process *process);

enum advance {
	ADVANCE_IF_COMPLETE,
	ADVANCE_NOW,	    /* it has held up other threads for too long */
	ADVANCE_FOR_MEMORY, /* the same, but in a trace that counts this as a loss */
};

/*
 * Emits the oldest entry of a process, and returns whether it may leave the queue. One that is
 * set aside will be appended again; any other is then to be freed.
 */
bool process_advance(struct entry *entry, enum advance how);
/* Writes a provisional copy, or a better one. False if it is too young to be told incomplete. */
bool process_write_ahead(struct entry *entry);
/*
 * Writes its open waits as provisional calls, and returns how many. For a join that keeps current
 * those are its syncs, copies and polls; for any other, all calls older than JOIN_PATIENCE_NS.
 */
size_t process_write_open_waits(struct join_process *process, bool keeps_current,
				uint64_t until_ns);

/* Calls may have gone by unseen at this point of its order. */
void process_lose_track(struct join_process *process);
/* Launches that the probes lost still leave device records. Whether such may yet come. */
bool process_may_deliver(const struct join_process *process, uint64_t before_ns);

/* It has fallen behind at this entry; with NULL, it has caught up. */
void process_set_behind(struct join_process *process, const struct entry *oldest);

/* Calls in progress are cut off here. */
void process_stop(struct join_process *process, uint64_t end_ns);
/* Ends it unless it has ended. Records that have not come are late, and not lost. */
void process_cut_off(struct join_process *process, uint64_t end_ns);
