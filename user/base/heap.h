// SPDX-License-Identifier: BSD-2-Clause
/* A priority queue of pointers, earliest time first. All zero is an empty heap. */
#pragma once

#include <stdint.h>

#include "base/array.h"

struct heap_entry {
	uint64_t time_ns;
	void *item;
};

struct heap {
	ARRAY(struct heap_entry) entries;
};

void heap_push(struct heap *heap, uint64_t time_ns, void *item);

/* Removes and returns the earliest item if its time is at most until_ns; else NULL. */
void *heap_pop_until(struct heap *heap, uint64_t until_ns);

void heap_free(struct heap *heap);
