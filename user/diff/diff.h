// SPDX-License-Identifier: BSD-2-Clause
/* Pairs the programs of two runs, and then their phases. docs/reference/diff.md has the rules. */
#pragma once

#include "diff/comparison.h"

/* Where a program's processes go each at its own pace, it is one of them from each run. */
struct diff_program {
	struct diff_run runs[SIDES];
	struct diff_worker {
		size_t place;	  /* by speed, 1 for the slowest; 0 if the program is whole */
		size_t of[SIDES]; /* how many processes each run has */
		bool is_minor;	  /* another pair of these processes gets the tables */
	} worker;
	ARRAY(struct comparison) phases; /* the main one, and then the others by their starts */
	size_t lead;			 /* the phase that is told first */
};

struct diff {
	const struct catalog *catalogs[SIDES];
	struct rank_groups groups[SIDES];
	ARRAY(struct rank_group *) workers; /* those of one process that the programs refer to */
	ARRAY(struct diff_program) programs;
	size_t lead; /* the program that is told first */
};

void diff_make(struct diff *diff, const struct advice *before, const struct advice *after);
void diff_free(struct diff *diff);

static inline bool diff_program_is_paired(const struct diff_program *program)
{
	return program->runs[BEFORE].group && program->runs[AFTER].group;
}

static inline const struct comparison *diff_program_main(const struct diff_program *program)
{
	return program->phases.items;
}

/* In the order in which they are told: the lead, and then the others as they are. */
const struct diff_program *diff_program_in_turn(const struct diff *diff, size_t turn);
const struct comparison *diff_phase_in_turn(const struct diff_program *program, size_t turn);

void diff_program_free(struct diff_program *program);
bool diff_program_has_other_loops(const struct diff_program *program);

/* Of its first process. */
const char *diff_run_name(const struct diff_run *run);
