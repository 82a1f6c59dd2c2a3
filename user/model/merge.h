// SPDX-License-Identifier: BSD-2-Clause
/*
 * The one merge by time, for a job's files, its hosts and the flight recorder's processes.
 *
 * Each source is in order by itself, on the clock that all share, and sends its own records. The
 * merge only says whose turn it is, so it holds no record, however long the sources are.
 */
#pragma once

#include "base/heap.h"

struct merge_source {
	/* Sends what is due. Returns when it is next due, or TIME_NEVER after its last record. */
	uint64_t (*advance)(struct merge_source *source);
};

/* All zero is a merge of no sources. */
struct merge {
	struct heap due;
};

void merge_add(struct merge *merge, struct merge_source *source, uint64_t first_due_ns);
/* Runs every source to its end, and leaves the merge empty. */
void merge_run(struct merge *merge);
