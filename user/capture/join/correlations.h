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
/* NULL if there is none. */
struct correlation_link *correlations_find(const struct correlations *table, uint32_t correlation);
/* Does nothing to one that is zeroed, or was replaced. */
void correlations_remove(struct correlations *table, const struct correlation_link *item);
void correlations_free(struct correlations *table);
