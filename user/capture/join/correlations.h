// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the entry that has one of CUPTI's correlation ids. Ids count up and each lives briefly, so
 * their low bits are a near-perfect hash. The link is part of the entry: nothing is allocated.
 */
#pragma once

#include "base/array.h"

struct correlation_link {
	struct correlation_link *next;
	uint32_t correlation;
};

/* All zero is none. */
struct correlations {
	ARRAY(struct correlation_link *) chains; /* a power of two of them */
	size_t count;
};

/* Returns the one with that id which it replaces, or NULL. */
struct correlation_link *correlations_add(struct correlations *table, struct correlation_link *item,
					  uint32_t correlation);

/* The pointer that leads to an id's item; or the empty one at the end of its chain. */
static inline struct correlation_link **correlations_slot(const struct correlations *table,
							  uint32_t correlation)
{
	/* With the high bits added in, ids that come at a stride still spread. */
	uint32_t hash = correlation + (correlation >> __builtin_ctzl(table->chains.count));
	struct correlation_link **link = &table->chains.items[hash & (table->chains.count - 1)];

	while (*link && (*link)->correlation != correlation)
		link = &(*link)->next;
	return link;
}

/* NULL if there is none. */
static inline struct correlation_link *correlations_find(const struct correlations *table,
							 uint32_t correlation)
{
	return table->count ? *correlations_slot(table, correlation) : NULL;
}

/* Does nothing to one that is zeroed, or was replaced. */
static inline void correlations_remove(struct correlations *table,
				       const struct correlation_link *item)
{
	struct correlation_link **link =
		table->count ? correlations_slot(table, item->correlation) : NULL;

	if (!link || *link != item)
		return;
	*link = item->next;
	table->count--;
}

void correlations_free(struct correlations *table);
