// SPDX-License-Identifier: BSD-2-Clause
/* What a late rank spends more time on than another. */
#pragma once

#include "advice/advice.h"

/* A cause is named only if it accounts for a third of the delay. */
struct late_cause late_cause_find(const struct assessment *late, const struct assessment *other,
				  uint64_t delay_ns);
/* Where a rank spends most on one thing, which is an idle cause or SPENT_COMPUTING. */
struct late_cause late_cause_largest(const struct assessment *late, unsigned int spent);
