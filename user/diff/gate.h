// SPDX-License-Identifier: BSD-2-Clause
/* Which phases do not pass --fail-over, and so what the answer begins with. */
#pragma once

#include "diff/diff.h"

struct gate {
	double limit;		   /* percent; NAN if there is none */
	ARRAY(const char *) named; /* phases that are held to it although they come once */
};

bool gate_judges(const struct gate *gate, const struct comparison *phase);

/* Sets each phase's objection, and the leads of the diff and of its programs. */
void gate_apply(const struct gate *gate, struct diff *diff);
