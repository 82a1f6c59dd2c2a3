// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tells micro-batches from steps by the optimizer's updates, where a trace has too few of those to
 * win the election.
 */
#pragma once

#include "steps/election.h"

/*
 * If the anchor's rounds are parts of training steps, moves it to the updates and returns true.
 * It then has no positions unless those show a whole step.
 */
bool updates_overrule(const struct step_window *window, const struct extent_list *among,
		      struct anchor *anchor);
/* Keeps what lies between waits with no training in it, as an evaluation's batches do. */
void updates_leave_out_training(const struct step_window *window, struct extent_list *among);
