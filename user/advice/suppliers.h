// SPDX-License-Identifier: BSD-2-Clause
/*
 * The steady state cannot get shorter than the work of a supplier that the loop needs. The replay
 * knows that only where the loop woke it; this bound holds too while it was still running ahead.
 */
#pragma once

#include "advice/advice.h"

/* Follows the adding up of the journal. */
void suppliers_assess(struct assessment *assessment);
/* Of a loader's workers, or else of the other suppliers that the loop needs; NULL if unseen. */
const struct supplier_load *suppliers_busiest(const struct assessment *assessment, bool of_loader);
/* Whether one of those others has waited for room in its queue. */
bool suppliers_fill_a_queue(const struct assessment *assessment);
/* The most that those changes can gain, for the suppliers that they leave as they are. */
uint64_t suppliers_most_gain_ns(const struct assessment *assessment,
				const struct saving_change *changes, size_t count, change_set set);
/* Follows the plan. Marks the saving that holds only if the loop need not keep a supplier's pace.
 */
void suppliers_qualify_findings(struct assessment *assessment);
