// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stands between the engine and the outputs. The engine reads the whole trace, so that a wait at
 * the edge of a selection is still explained; the view passes on only what is selected, clips
 * waits and GPU spans to it, and adds up each wait's pieces.
 */
#pragma once

#include "analysis/neighbours.h"
#include "model/catalog.h"
#include "model/cut.h"

struct view {
	struct observer observer; /* for the engine */
	const struct catalog *catalog;
	struct selection selection;
	ARRAY(struct observer *) outputs;
	struct piece_list clipped;
	struct neighbour_list neighbours;
	ARRAY(struct absorbed) absorbed;
};

void view_init(struct view *view, const struct catalog *catalog, const struct selection *selection);
void view_add_output(struct view *view, struct observer *output);

/* The selected span on the trace's clock. */
uint64_t view_from_ns(const struct view *view);
uint64_t view_to_ns(const struct view *view);
/* How much of an operation lies in that span. */
uint64_t view_length_ns(const struct view *view, const struct op *op);

void view_free(struct view *view);
