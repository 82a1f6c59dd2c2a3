// SPDX-License-Identifier: BSD-2-Clause
#include "steps/phase.h"

const char *const phase_kind_names[PHASE_KIND_COUNT] = {
	[PHASE_LOOP] = "loop",
	[PHASE_TRAINING] = "training",
	[PHASE_EVALUATION] = "evaluation",
	[PHASE_DECODE] = "decode",
	[PHASE_PREFILL] = "prefill",
	[PHASE_CALL_OPENING] = "first step of a call",
	[PHASE_WARM_UP] = "warm-up",
	[PHASE_START_UP] = "start-up",
	[PHASE_TRACE_START] = "start of the trace",
	[PHASE_EARLIER_WORK] = "earlier work",
	[PHASE_COMPILING] = "compiling",
	[PHASE_CHECKPOINT] = "checkpoint",
	[PHASE_NO_REQUESTS] = "no requests",
	[PHASE_WORK] = "work with no loop",
	[PHASE_BETWEEN] = "between loops",
	[PHASE_END] = "end",
	[PHASE_TRACE_END] = "end of the trace",
	[PHASE_PART_OF_STEP] = "part of a step",
	[PHASE_PART_OF_LATER_STEP] = "part of a later step",
	[PHASE_BEFORE_STEP] = "before this step",
	[PHASE_AFTER_STEP] = "after this step",
};

const char *const step_source_keys[STEP_SOURCE_COUNT] = {
	[STEPS_FROM_KERNELS] = "kernels",     [STEPS_FROM_SYNC] = "sync",
	[STEPS_FROM_OPTIMIZER] = "optimizer", [STEPS_FROM_PROFILER] = "profiler",
	[STEPS_FROM_OPTION] = "option",
};

const char *step_cost_key(const struct step_cost *cost)
{
	if (cost->cause == STEP_COST_COMMUNICATION)
		return "communication";
	return cost->cause == STEP_COST_GPU ? "gpu" : idle_cause_keys[cost->cause];
}

void phase_list_free(struct phase_list *list)
{
	array_each(phase, &list->phases) {
		array_free(&phase->steps.sample);
		array_free(&phase->outer.sample);
		array_free(&phase->inner.sample);
		array_each(step, &phase->slowest)
			array_free(&step->costs);
		array_free(&phase->slowest);
	}
	array_free(&list->phases);
	array_free(&list->stretches);
	*list = (struct phase_list){ 0 };
}
