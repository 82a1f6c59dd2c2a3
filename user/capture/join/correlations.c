// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/correlations.h"

#define CHAINS_MIN 64

/* The pointer that leads to an id's item; or the empty one at the end of its chain. */
static struct correlation_link **link_to(const struct correlations *table, uint32_t correlation)
{
	/* With the high bits added in, ids that come at a stride still spread. */
	uint32_t hash = correlation + (correlation >> __builtin_ctzl(table->chains.count));
	struct correlation_link **link = &table->chains.items[hash & (table->chains.count - 1)];

	while (*link && (*link)->correlation != correlation)
		link = &(*link)->next;
	return link;
}

static void grow(struct correlations *table)
{
	struct correlations before = *table;

	*table = (struct correlations){ .count = before.count };
	array_at(&table->chains, MAX(before.chains.count * 2, CHAINS_MIN) - 1);
	array_each(chain, &before.chains) {
		for (struct correlation_link *item = *chain, *next; item; item = next) {
			next = item->next;
			item->next = NULL;
			*link_to(table, item->correlation) = item;
		}
	}
	correlations_free(&before);
}

struct correlation_link *correlations_add(struct correlations *table, struct correlation_link *item,
					  uint32_t correlation)
{
	struct correlation_link **link, *replaced;

	if (table->count * 2 >= table->chains.count)
		grow(table);
	link = link_to(table, correlation);
	replaced = *link;
	*item = (struct correlation_link){ replaced ? replaced->next : NULL, correlation };
	table->count += !replaced;
	*link = item;
	return replaced;
}

struct correlation_link *correlations_find(const struct correlations *table, uint32_t correlation)
{
	return table->count ? *link_to(table, correlation) : NULL;
}

void correlations_remove(struct correlations *table, const struct correlation_link *item)
{
	struct correlation_link **link = table->count ? link_to(table, item->correlation) : NULL;

	if (!link || *link != item)
		return;
	*link = item->next;
	table->count--;
}

void correlations_free(struct correlations *table)
{
	array_free(&table->chains);
	table->count = 0;
}
