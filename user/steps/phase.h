// SPDX-License-Identifier: BSD-2-Clause
/* A run as phases, which cover all of it. docs/reference/steps.md gives the rules. */
#pragma once

#include "analysis/idle_cause.h"
#include "steps/step_times.h"

enum phase_kind {
	/* These are made of steps. */
	PHASE_LOOP, /* nothing shows what it is for */
	PHASE_TRAINING,
	PHASE_EVALUATION,
	PHASE_DECODE,
	PHASE_PREFILL,
	PHASE_CALL_OPENING, /* as prefill is to decode, of a loop with no name */
	PHASE_WARM_UP,	    /* a loop's first step, and slow ones just after it */
	/* These are not. */
	PHASE_START_UP,
	PHASE_TRACE_START,  /* in its place, where the trace began in mid-run */
	PHASE_EARLIER_WORK, /* from before the trace, which the first step waits behind */
	PHASE_COMPILING,
	PHASE_CHECKPOINT,
	PHASE_NO_REQUESTS,
	PHASE_WORK, /* of a run with no loop */
	PHASE_BETWEEN,
	PHASE_END,
	PHASE_TRACE_END,	  /* in its place, where the trace began in mid-run */
	PHASE_PART_OF_STEP,	  /* at the edge of a selection */
	PHASE_PART_OF_LATER_STEP, /* at its other edge, with something else between */
	PHASE_BEFORE_STEP,	  /* the margins of the step that a selection was made around */
	PHASE_AFTER_STEP,
	PHASE_KIND_COUNT,
};

/* What says where a step ends. A later one overrules an earlier. */
enum step_source {
	STEPS_NONE,
	STEPS_FROM_KERNELS,
	STEPS_FROM_SYNC,
	STEPS_FROM_OPTIMIZER,
	STEPS_FROM_PROFILER,
	STEPS_FROM_OPTION,
	STEP_SOURCE_COUNT,
};

/* Beside the causes of idle time. */
enum {
	STEP_COST_GPU = IDLE_CAUSE_COUNT,
	STEP_COST_COMMUNICATION,
	STEP_COST_COUNT,
};

struct step_cost {
	uint32_t cause; /* enum idle_cause, or one of the above */
	uint32_t site;	/* or 0 */
	uint64_t ns;
};

struct step_costs {
	struct span span;
	ARRAY(struct step_cost) costs;
};

struct assessment;

/* All the stretches of the run in which it did one thing, such as each epoch's evaluation. */
struct phase {
	enum phase_kind kind;
	char name[32]; /* no other phase of the process has it */
	enum step_source source;
	uint64_t start_ns;
	uint64_t duration_ns; /* of its stretches; with steps, their sum */
	struct step_times steps;
	struct step_times outer; /* the calls that its steps are part of, as tokens are */
	struct step_times inner; /* the rounds of a loop inside each of its marked steps */
	/* Slowest first, each with what it spent beyond the median step, largest first. */
	ARRAY(struct step_costs) slowest;
	/* Its verdict, tallies and idle rows; and findings, if it is a loop with much to gain. */
	struct assessment *assessment;
};

struct phase_stretch {
	struct span span;
	uint32_t phase; /* its index */
	uint64_t steps;
};

struct phase_list {
	ARRAY(struct phase) phases;	       /* by their starts */
	ARRAY(struct phase_stretch) stretches; /* in order */
	bool lacks_stretches;		       /* there were too many, so the last are left out */
	bool has_overlong_steps;  /* of so many launches that they could not be found */
	bool has_too_few_updates; /* of the optimizer, to show where a training step begins */
	bool lacks_whole_step;	  /* the run has steps, but the selection has none */
	const struct phase *main; /* or NULL */
};

/* Whether a change to one of its steps would count many times. */
static inline bool phase_repeats(const struct phase *phase)
{
	return phase->kind < PHASE_WARM_UP && phase->steps.count > 1;
}

void phase_list_free(struct phase_list *list);

extern const char *const phase_kind_names[PHASE_KIND_COUNT];
extern const char *const step_source_keys[STEP_SOURCE_COUNT];
const char *step_cost_key(const struct step_cost *cost);
