// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/correlations.h"

#define CHAINS_MIN 64

static __attribute__((noinline)) void grow(struct correlations *table)
{
	struct correlations before = *table;

	*table = (struct correlations){ .count = before.count };
	array_at(&table->chains, MAX(before.chains.count * 2, CHAINS_MIN) - 1);
	array_each(chain, &before.chains) {
		for (struct correlation_link *item = *chain, *next; item; item = next) {
			next = item->next;
			item->next = NULL;
			*correlations_slot(table, item->correlation) = item;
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
	link = correlations_slot(table, correlation);
	replaced = *link;
	*item = (struct correlation_link){ replaced ? replaced->next : NULL, correlation };
	table->count += !replaced;
	*link = item;
	return replaced;
}

void correlations_free(struct correlations *table)
{
	array_free(&table->chains);
	table->count = 0;
}
