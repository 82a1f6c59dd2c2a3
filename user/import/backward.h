// SPDX-License-Identifier: BSD-2-Clause
/*
 * PyTorch runs a backward pass on threads of its own, where a profile shows only the nodes. This
 * finds where each was asked for, and the forward operator that made it.
 */
#pragma once

#include "import/sweep.h"

/* Fills frames->nodes. The table's spans must be in the order of table_span_compare. */
void backward_link_nodes(struct span_frames *frames, const struct table *table);
