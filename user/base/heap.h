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

/* Removes and returns the earliest item. There must be one. */
void *heap_pop(struct heap *heap);

/* The earliest item, if there is one and its time is at most until_ns; else NULL. */
static inline void *heap_peek_until(const struct heap *heap, uint64_t until_ns)
{
	return heap->entries.count && heap->entries.items[0].time_ns <= until_ns ?
		       heap->entries.items[0].item :
		       NULL;
}

/* The same, and removes it. */
static inline void *heap_pop_until(struct heap *heap, uint64_t until_ns)
{
	return heap_peek_until(heap, until_ns) ? heap_pop(heap) : NULL;
}

void heap_free(struct heap *heap);
