// SPDX-License-Identifier: BSD-2-Clause
/* Makes a process's history into phases, now that it is known what came first and last. */
#pragma once

#include "steps/finder.h"
#include "steps/history.h"

/* It frees the history. */
struct phase_list naming_make_phases(struct step_history *history, const struct step_window *window,
				     const struct run_facts *run);
/* Of a cut around one step. What is beside it has no steps. */
struct phase_list naming_make_one_step(const struct chosen_step *step, struct span whole);
