// SPDX-License-Identifier: BSD-2-Clause
/*
 * The line that idle time is charged to. A library call that launches nothing is one thing to the
 * user, however many of its lines ran. So the site is the outermost one, from the user's own line
 * inward, that no launch has come through.
 */
#pragma once

#include "analysis/idle_cause.h"
#include "model/catalog.h"

/* All zero has seen no launch. */
struct idle_sites {
	ARRAY(uint32_t) launching_stacks; /* for each, its site plus one */
	ARRAY(bool) launching_sites;
};

void idle_sites_add_launching_stack(struct idle_sites *sites, const struct catalog *catalog,
				    uint32_t stack);

static inline void idle_sites_note_launch(struct idle_sites *sites, const struct catalog *catalog,
					  uint32_t stack)
{
	if (!array_get(&sites->launching_stacks, stack))
		idle_sites_add_launching_stack(sites, catalog, stack);
}

uint32_t idle_sites_holder(const struct catalog *catalog, const struct idle_piece *piece);
void idle_sites_work_out(const struct idle_sites *sites, const struct catalog *catalog,
			 struct idle_piece *piece);

/* Sets a piece's site and holder from its cause and stacks. Most are at a launch, or nowhere. */
static inline void idle_sites_place(const struct idle_sites *sites, const struct catalog *catalog,
				    struct idle_piece *piece)
{
	uint32_t known = piece->stack ? array_get(&sites->launching_stacks, piece->stack) : 1;

	if (!known || piece->holder_stack || piece->cause == IDLE_DATA_LOADER ||
	    piece->cause == IDLE_COMPILE) {
		idle_sites_work_out(sites, catalog, piece);
		return;
	}
	piece->site = known - 1;
	piece->holder = 0;
}

void idle_sites_free(struct idle_sites *sites);
