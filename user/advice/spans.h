// SPDX-License-Identifier: BSD-2-Clause
/* Stretches of recent time, which are asked about in order and then forgotten. */
#pragma once

#include <stdint.h>

#include "base/array.h"

struct span {
	uint64_t start_ns, end_ns;
};

/* All zero is an empty set. */
struct spans {
	ARRAY(struct span) sorted; /* by their starts; they may overlap */
	size_t passed;
};

void spans_add(struct spans *spans, uint64_t start_ns, uint64_t end_ns);
/* How much of this time they cover. No later question may begin before to_ns. */
uint64_t spans_take(struct spans *spans, uint64_t from_ns, uint64_t to_ns);
void spans_free(struct spans *spans);
