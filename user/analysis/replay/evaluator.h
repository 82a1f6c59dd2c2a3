// SPDX-License-Identifier: BSD-2-Clause
/* Plays several variants of a schedule at once, side by side in vector registers. */
#pragma once

#include "analysis/replay/schedule.h"

#define VARIANTS 8

struct variant_times {
	double ns[VARIANTS];
};

/* A bit for each variant. */
struct row_change {
	uint8_t removed, narrowed;
};

struct evaluator {
	ARRAY(double) start; /* by fence: where the previous schedules left variant 0 */
	double start_end_ns;
	ARRAY(struct row_change) changes; /* by row; for the caller to fill in */
	ARRAY(struct variant_times) fences;
	ARRAY(struct variant_times) waited; /* by row */
	struct variant_times end;	    /* by when all threads and all queued work are done */
};

/* Puts every variant at the schedule's start, with no changes. */
void evaluator_rewind(struct evaluator *evaluator, const struct schedule *schedule, size_t rows);
void evaluator_play(struct evaluator *evaluator, const struct task *tasks, size_t count);
/* The next schedule starts where variant 0 is now. */
void evaluator_keep(struct evaluator *evaluator);
void evaluator_free(struct evaluator *evaluator);
