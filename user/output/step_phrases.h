// SPDX-License-Identifier: BSD-2-Clause
/* Words about phases and steps that several outputs share. A char * is a new string. */
#pragma once

#include "advice/advice.h"
#include "base/units.h"

/* A point in time as --from takes it, fine enough to find something of this length. */
struct unit_text phrase_instant(const struct catalog *catalog, uint64_t time_ns,
				uint64_t length_ns);
/* "48 training steps". phase may be NULL. */
char *phrase_step_count(const struct phase *phase, uint64_t count);
/* "59 steps, median 3.10 ms"; "" if it has none. */
char *phrase_phase_steps(const struct phase *phase);
/* Sentences on a loop's median and p99, and on how its steps were found. */
char *phrase_step_times(const struct phase *phase);
/* What follows its time: "collecting garbage". */
const char *phrase_cost(const struct step_cost *cost);
/* "41.0 ms garbage collection at train.py:33 main, 2.10 ms GPU work". */
char *phrase_extra(const struct catalog *catalog, const struct step_costs *step);

/* Whether it took clearly longer than steps usually vary by. */
bool step_stands_out(const struct phase *phase, const struct step_costs *step);
uint64_t step_beyond_median_ns(const struct phase *phase, const struct step_costs *step);
/* Of all the loops' steps, the one that exceeds its median by most; or NULL. */
const struct step_costs *slowest_step_of(const struct phase_list *list);
