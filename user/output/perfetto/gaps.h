// SPDX-License-Identifier: BSD-2-Clause
/*
 * Draws each GPU's gaps, named by their main cause, and the causes of the longer ones piece by
 * piece. A gap and its causes are told apart, so both wait until the analysis has settled.
 */
#pragma once

#include "output/perfetto/slices.h"
#include "output/perfetto/tracks.h"

struct gaps {
	struct tracks *tracks;
	struct slices *slices;
	ARRAY(struct pending_gap) pending;
	ARRAY(struct process_causes) processes; /* by id */
};

void gaps_add(struct gaps *gaps, const struct gpu_span *span);
void gaps_add_cause(struct gaps *gaps, const struct idle_piece *piece);
/* Call whenever the analysis has settled. */
void gaps_write(struct gaps *gaps);
void gaps_finish(struct gaps *gaps);
void gaps_free(struct gaps *gaps);
