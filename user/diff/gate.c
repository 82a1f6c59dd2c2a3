// SPDX-License-Identifier: BSD-2-Clause
#include "diff/gate.h"

#include <math.h>

/* With no limit nothing fails, but what would fail this one still comes first. */
#define USUAL_LIMIT_PERCENT 5

static bool is_requested(const struct gate *gate, const struct comparison *phase)
{
	const struct phase *latest = comparison_latest(phase)->phase;

	array_each(name, &gate->named) {
		if (!strcmp(*name, comparison_name(phase)) ||
		    (!strcmp(*name, "all") && latest && latest->kind != PHASE_NO_REQUESTS))
			return true;
	}
	return false;
}

bool gate_judges(const struct gate *gate, const struct comparison *phase)
{
	return !phase->obstacle &&
	       (comparison_is_main_or_repeats(phase) || is_requested(gate, phase));
}

/* The other workers cannot answer for it. A process that hardly uses the GPU is no worker. */
static bool is_unjudged_worker(const struct diff_program *program, const struct comparison *phase)
{
	for (enum side side = BEFORE; side < SIDES && program->worker.place && phase->is_main;
	     side++) {
		array_each(member, &phase->sides[side].members) {
			if ((*member)->steady.steps || (*member)->has_holes)
				return true;
		}
	}
	return false;
}

static enum objection objection_to(const struct gate *gate, const struct diff_program *program,
				   const struct comparison *phase)
{
	double limit = isnan(gate->limit) ? USUAL_LIMIT_PERCENT : gate->limit;

	if (gate_judges(gate, phase))
		return comparison_growth(phase, limit) >= GROWTH_OF_MEAN ? OBJECTION_GROWN :
									   OBJECTION_NONE;
	if (is_requested(gate, phase) && phase->sides[AFTER].members.count)
		return OBJECTION_REQUESTED;
	return is_unjudged_worker(program, phase) ? OBJECTION_WORKER : OBJECTION_NONE;
}

/* The highest leads. Among equals, a pair that has its tables anyway goes first. */
static unsigned int urgency_of(const struct diff_program *program, bool is_busiest)
{
	enum objection objection = program->phases.items[program->lead].objection;
	bool has_changed = false;

	if (objection)
		return 2 * objection + !program->worker.is_minor;
	array_each(phase, &program->phases)
		has_changed |=
			comparison_is_main_or_repeats(phase) && comparison_has_changed(phase);
	return has_changed && !program->worker.is_minor && (is_busiest || program->worker.place);
}

void gate_apply(const struct gate *gate, struct diff *diff)
{
	unsigned int most = 0;

	for (size_t i = 0; i < diff->programs.count; i++) {
		struct diff_program *program = &diff->programs.items[i];
		unsigned int urgency;

		if (!diff_program_is_paired(program))
			continue;
		array_each(phase, &program->phases) {
			phase->objection = objection_to(gate, program, phase);
			if (phase->objection > program->phases.items[program->lead].objection)
				program->lead = (size_t)(phase - program->phases.items);
		}
		urgency = urgency_of(program, i == 0);
		if (urgency > most) {
			most = urgency;
			diff->lead = i;
		}
	}
	if (most)
		diff->programs.items[diff->lead].worker.is_minor = false;
}
