// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps freed objects of one size for reuse, where malloc() would be most of the work. All zero is
 * an empty pool. Under AddressSanitizer it keeps none, so that a use after free still shows.
 */
#pragma once

#include "base/fifo.h"

#if defined(__SANITIZE_ADDRESS__)
#define POOL_SPARE_MAX 0
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POOL_SPARE_MAX 0
#endif
#endif
#ifndef POOL_SPARE_MAX
#define POOL_SPARE_MAX 8192
#endif
#define POOL_AHEAD 8

/* The oldest is reused first, so a queue's objects keep their order in memory. */
struct pool {
	FIFO(void *) spare;
};

/* The one that will be taken some time after the next, to be prefetched; or NULL. */
static inline const void *pool_ahead(const struct pool *pool)
{
	return fifo_length(&pool->spare) > POOL_AHEAD ? *fifo_at(&pool->spare, POOL_AHEAD) : NULL;
}

/* The object is not initialised. */
static inline void *pool_take(struct pool *pool, size_t size)
{
	if (!fifo_length(&pool->spare))
		return alloc_resize(NULL, 1, size);
	prefetch(pool_ahead(pool), size);
	return fifo_pop(&pool->spare);
}

static inline void pool_give(struct pool *pool, void *object)
{
	if (fifo_length(&pool->spare) == POOL_SPARE_MAX)
		free(object);
	else
		fifo_push(&pool->spare, object);
}

static inline void pool_free(struct pool *pool)
{
	while (fifo_length(&pool->spare))
		free(fifo_pop(&pool->spare));
	fifo_free(&pool->spare);
}
