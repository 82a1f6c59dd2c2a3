// SPDX-License-Identifier: BSD-2-Clause
/* Finds processes that ran fewer steps than their partners. With no probes, a death shows only so.
 */
#pragma once

#include "diff/diff.h"

struct shortfall {
	const struct process_total *process; /* the first of them; NULL if there is none */
	uint64_t steps, partner_steps;
	size_t count;
};

/* Of a whole paired program, or of all its workers if it is their slowest pair. */
struct shortfall shortfall_find(const struct diff_program *program, enum side side);
