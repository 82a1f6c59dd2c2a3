// SPDX-License-Identifier: BSD-2-Clause
/* Numbers distinct strings from 1, in the order that they come. All zero is an empty pool. */
#pragma once

#include <stdint.h>

#include "base/array.h"

struct string_pool {
	struct htab *index;
	ARRAY(struct pooled_string *) texts;
};

/* The text need not end in NUL. */
uint32_t string_pool_add(struct string_pool *pool, const char *text, size_t length);
/* 0 if it has not been added. */
uint32_t string_pool_find(const struct string_pool *pool, const char *text);
/* Holds until the pool is freed. Id 0 gives "". */
const char *string_pool_text(const struct string_pool *pool, uint32_t id);
void string_pool_free(struct string_pool *pool);
