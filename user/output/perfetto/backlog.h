// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps calls and operations until all is known about them: whether a call was a wait, and which
 * waits ended on an operation. Each gets its subtrack when it comes, and a time at which it is due.
 * Due times rise along a subtrack and from a launch to its operations, which gives the order that
 * Perfetto needs among equal timestamps. An arrow is made only while both its ends are pending.
 */
#pragma once

#include "analysis/view.h"
#include "base/heap.h"
#include "output/perfetto/slices.h"
#include "output/perfetto/tracks.h"

struct backlog {
	const struct view *view;
	struct tracks *tracks;
	struct slices *slices;
	struct heap due;
	struct map unclaimed_calls; /* by what their waits would say of them */
	struct map ops;		    /* by serial */
	uint64_t launch_due_ns;	    /* of the latest call */
	uint64_t arrows;
	struct arrow_list launch_arrows;
};

void backlog_add_call(struct backlog *backlog, const struct call *call, uint64_t first_serial);
/* launch is the latest call, or NULL. Returns how much later than measured the op is drawn. */
uint64_t backlog_add_op(struct backlog *backlog, const struct activity *activity,
			const struct call *launch);
void backlog_add_wait(struct backlog *backlog, const struct wait *wait);

/* Writes what is due. Whatever is due by a time has ended before it. */
void backlog_write(struct backlog *backlog, uint64_t until_ns);
void backlog_free(struct backlog *backlog);
