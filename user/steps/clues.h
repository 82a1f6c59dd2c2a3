// SPDX-License-Identifier: BSD-2-Clause
/* What the names in a stack, or a kernel's name, say about the program's loop. */
#pragma once

#include "model/catalog.h"

enum clue {
	CLUE_OPTION_CALL = 1 << 0,   /* it is under the line or label that --step names */
	CLUE_OPTION_KERNEL = 1 << 1, /* it is the kernel that --step names */
	CLUE_OPTIMIZER_STEP = 1 << 2,
	CLUE_OPTIMIZER_KERNEL = 1 << 3,
	CLUE_BACKWARD = 1 << 4,
	CLUE_EVALUATION = 1 << 5,
	CLUE_GENERATION = 1 << 6,
	CLUE_SAMPLING = 1 << 7, /* it may choose a token */
	CLUE_SAVING = 1 << 8,
	CLUE_COMMUNICATION = 1 << 9,
	CLUES_OF_UPDATE = CLUE_OPTIMIZER_STEP | CLUE_OPTIMIZER_KERNEL,
	CLUES_OF_TRAINING = CLUES_OF_UPDATE | CLUE_BACKWARD,
};

struct stack_clues {
	uint32_t clues;
	uint32_t operator_name; /* string: the outermost operator; or 0 */
};

/* All zero but for the first two has looked at nothing. */
struct clue_finder {
	struct catalog *catalog;
	const char *option; /* FILE:LINE, a range or a kernel; or NULL */
	ARRAY(struct stack_clues) stacks;
	ARRAY(uint32_t) names[FRAME_KIND_COUNT]; /* by string id */
};

/* Of all stacks up to this one. */
void clues_work_out(struct clue_finder *finder, uint32_t stack);

static inline struct stack_clues clues_of_stack(struct clue_finder *finder, uint32_t stack)
{
	if (unlikely(finder->stacks.count < stack))
		clues_work_out(finder, stack);
	return stack ? finder->stacks.items[stack - 1] : (struct stack_clues){ 0 };
}

uint32_t clues_of_kernel(const struct clue_finder *finder, uint32_t name);
/* Whether a range has this name, or this name and then a number. */
bool range_is_named(const char *range, const char *name);
void clue_finder_free(struct clue_finder *finder);
