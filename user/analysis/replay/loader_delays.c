// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/loader_delays.h"

#include "base/text.h"

/* A thread that runs for less than this may have been given the stack of a sample nearby. */
#define SAMPLED_MIN_NS NS_PER_MS

static const char *function_of(const struct catalog *catalog, uint32_t frame)
{
	return catalog_text(catalog, catalog_frame(catalog, frame)->function);
}

static bool has_frame(const struct catalog *catalog, uint32_t stack, const char *prefix)
{
	for (; stack; stack = catalog_frame(catalog, stack)->caller) {
		if (text_starts_with(function_of(catalog, stack), prefix))
			return true;
	}
	return false;
}

bool loader_delay_is_worker(const struct catalog *catalog, uint32_t stack)
{
	return has_frame(catalog, stack, LOADER_WORKER_FUNCTION);
}

/* _reset() is a common name, so it counts only inside the loader. */
static bool is_reset(const struct catalog *catalog, uint32_t stack)
{
	for (; role_is_loader(catalog_role_of(catalog, stack).role);
	     stack = catalog_frame(catalog, stack)->caller) {
		if (!strcmp(function_of(catalog, stack), "_reset"))
			return true;
	}
	return false;
}

/* A profiler's trace does not show that the thread was blocked, only which iterator it was in. */
enum loader_place loader_delay_place(const struct catalog *catalog, const struct idle_piece *piece)
{
	if (has_frame(catalog, piece->stack, "_try_get_data") ||
	    has_frame(catalog, piece->stack, "enumerate(DataLoader)#_MultiProcessing"))
		return LOADER_IN_WORKERS;
	if (has_frame(catalog, piece->stack, "fetch") ||
	    has_frame(catalog, piece->stack, "enumerate(DataLoader)#_SingleProcess"))
		return LOADER_IN_THREAD;
	return piece->holder_stack ? LOADER_IN_WORKERS : LOADER_UNKNOWN;
}

/* Persistent workers would still have to fetch an epoch's first batch. */
enum delay_kind loader_delay_kind(const struct catalog *catalog, const struct idle_piece *piece,
				  struct loader_epoch *epoch)
{
	bool restarting = piece->flags & IDLE_RESTARTING;

	epoch->has_new_workers |= has_frame(catalog, piece->stack, "_get_iterator");
	epoch->has_begun |= epoch->has_new_workers || is_reset(catalog, piece->stack);
	epoch->workers_are_starting |=
		restarting && (piece->holder_stack || has_frame(catalog, piece->stack, "_Popen"));
	if (has_frame(catalog, piece->holder_stack, "fetch"))
		epoch->workers_are_starting = false;
	else if (epoch->workers_are_starting || restarting)
		return DELAY_RESPAWN;
	return epoch->has_begun && loader_delay_place(catalog, piece) == LOADER_IN_WORKERS ?
		       DELAY_FIRST_BATCH :
		       DELAY_LOADER;
}

bool loader_delay_counts(struct loader_epoch *epoch, enum delay_kind kind,
			 const struct idle_piece *piece)
{
	bool *counted =
		kind == DELAY_RESPAWN ? &epoch->counted_restart : &epoch->counted_first_batch;
	bool is_sure =
		(piece->flags & IDLE_BLOCKED) || piece->end_ns - piece->start_ns >= SAMPLED_MIN_NS;
	bool counts = is_sure && !*counted && (kind != DELAY_RESPAWN || epoch->has_new_workers);

	*counted |= counts;
	return counts;
}

/* An iterator that wraps a loader, as Accelerate's does, calls it from several lines. */
static bool is_iterator(const struct catalog *catalog, uint32_t frame)
{
	const char *function = function_of(catalog, frame);

	return !strcmp(function, "__iter__") || !strcmp(function, "__next__");
}

uint32_t loader_delay_site(const struct catalog *catalog, uint32_t stack)
{
	uint32_t entry = catalog_role_of(catalog, stack).entry;
	uint32_t asker = catalog_frame(catalog, entry)->caller, site;

	for (uint32_t frame = asker; frame; frame = catalog_frame(catalog, frame)->caller) {
		/* A profiler puts next() and iter() between them, as frames with no file. */
		if (!catalog_frame(catalog, frame)->file)
			continue;
		if (!is_iterator(catalog, frame))
			break;
		asker = catalog_frame(catalog, frame)->caller ?: asker;
	}
	site = catalog_site_of(catalog, asker);
	return site && catalog_site(catalog, site)->file ? site : catalog_site_of(catalog, entry);
}

/* A batch that has come is mapped by asking its worker for a file descriptor. */
bool loader_delay_awaits_batch(const struct catalog *catalog, const struct idle_piece *piece,
			       enum loader_place place)
{
	return (place == LOADER_IN_WORKERS || (!place && (piece->flags & IDLE_BLOCKED))) &&
	       !has_frame(catalog, piece->stack, "rebuild_");
}
