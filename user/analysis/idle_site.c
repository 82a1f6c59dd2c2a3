// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/idle_site.h"

/* Python allows 1,000 frames, but a made-up recording could have any number. */
#define FRAMES_SEARCHED_MAX 2048

void idle_sites_add_launching_stack(struct idle_sites *sites, const struct catalog *catalog,
				    uint32_t stack)
{
	for (; stack && !array_get(&sites->launching_stacks, stack);
	     stack = catalog_frame(catalog, stack)->caller) {
		*array_at(&sites->launching_stacks, stack) = catalog_site_of(catalog, stack) + 1;
		*array_at(&sites->launching_sites, catalog_site_of(catalog, stack)) = true;
	}
}

static uint32_t site_of(const struct idle_sites *sites, const struct catalog *catalog,
			uint32_t stack)
{
	uint32_t site = catalog_site_of(catalog, stack), own;

	if (array_get(&sites->launching_stacks, stack) || !catalog_site_is_library(catalog, stack))
		return site;
	own = catalog_site(catalog, site)->caller;
	if (own && !array_get(&sites->launching_sites, own))
		return own;
	for (int left = FRAMES_SEARCHED_MAX; left-- && catalog_site_is_library(catalog, stack) &&
					     !array_get(&sites->launching_stacks, stack);
	     stack = catalog_frame(catalog, stack)->caller) {
		uint32_t outer = catalog_site_of(catalog, stack);

		if (!array_get(&sites->launching_sites, outer))
			site = outer;
	}
	return site;
}

static bool has_file(const struct catalog *catalog, uint32_t site)
{
	return site && catalog_site(catalog, site)->file;
}

static uint32_t own_site_of(const struct catalog *catalog, uint32_t stack)
{
	uint32_t site = catalog_site_of(catalog, stack);

	return site ? catalog_site(catalog, site)->caller ?: site : 0;
}

static bool only_iterates(const struct catalog *catalog, uint32_t site)
{
	const char *function = catalog_text(catalog, catalog_site(catalog, site)->function);

	return !strcmp(function, "__next__") || !strcmp(function, "__iter__");
}

/* What a loader ran: the user's line in it, or else the library function that it called; or 0. */
static uint32_t site_in_loader(const struct catalog *catalog, uint32_t stack)
{
	uint32_t entry = catalog_role_of(catalog, stack).entry, site = 0;
	uint32_t own = own_site_of(catalog, stack), outside = catalog_site_of(catalog, entry);

	if (has_file(catalog, own) && own != own_site_of(catalog, entry) &&
	    (own != catalog_site_of(catalog, stack) || catalog_site_is_own(catalog, stack)))
		return own;
	for (int left = FRAMES_SEARCHED_MAX; left-- && stack != entry;
	     stack = catalog_frame(catalog, stack)->caller) {
		uint32_t inner = catalog_site_of(catalog, stack);

		if (catalog_site_is_library(catalog, stack) && inner != outside &&
		    !only_iterates(catalog, inner))
			site = inner;
	}
	return site;
}

/* Another thread launches nothing, so its line is the user's innermost. */
uint32_t idle_sites_holder(const struct catalog *catalog, const struct idle_piece *piece)
{
	uint32_t stack = piece->holder_stack;

	/* A forked worker's stack still begins with the lines that started it. */
	if (piece->cause == IDLE_DATA_LOADER &&
	    role_is_loader(catalog_role_of(catalog, stack).role))
		return site_in_loader(catalog, stack);
	return own_site_of(catalog, stack);
}

/*
 * A loader or a compiler is charged to its caller, and what a loader without workers ran is the
 * holder. If both are a library's, as in a Hugging Face pipeline, only the second says anything.
 */
static void place_in_framework(const struct idle_sites *sites, const struct catalog *catalog,
			       struct idle_piece *piece)
{
	uint32_t entry = catalog_role_of(catalog, piece->stack).entry, inner;
	uint32_t caller = catalog_frame(catalog, entry)->caller;

	piece->site = site_of(sites, catalog, caller);
	if (!has_file(catalog, piece->site))
		piece->site = catalog_site_of(catalog, entry);
	if (piece->cause != IDLE_DATA_LOADER || piece->holder_stack)
		return;
	inner = site_in_loader(catalog, piece->stack);
	if (inner && piece->site && catalog_site(catalog, inner)->caller &&
	    catalog_site(catalog, piece->site)->caller)
		piece->site = inner;
	else
		piece->holder = inner;
}

void idle_sites_work_out(const struct idle_sites *sites, const struct catalog *catalog,
			 struct idle_piece *piece)
{
	piece->holder = idle_sites_holder(catalog, piece);
	if (piece->cause == IDLE_DATA_LOADER ||
	    catalog_role_of(catalog, piece->stack).role == ROLE_COMPILING)
		place_in_framework(sites, catalog, piece);
	else
		piece->site = site_of(sites, catalog, piece->stack);
}

void idle_sites_free(struct idle_sites *sites)
{
	array_free(&sites->launching_stacks);
	array_free(&sites->launching_sites);
}
