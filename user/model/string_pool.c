// SPDX-License-Identifier: BSD-2-Clause
#include "model/string_pool.h"

#include <libiberty/hashtab.h>

struct pooled_string {
	const char *text;
	size_t length;
	hashval_t hash;
	uint32_t id;
	char storage[];
};

static hashval_t stored_hash(const void *entry)
{
	return ((const struct pooled_string *)entry)->hash;
}

static int same_text(const void *a, const void *b)
{
	const struct pooled_string *left = a, *right = b;

	return left->length == right->length && !memcmp(left->text, right->text, left->length);
}

uint32_t string_pool_find(const struct string_pool *pool, const char *text)
{
	size_t length = strlen(text);
	struct pooled_string wanted = { text, length, iterative_hash(text, length, 0), 0 };
	const struct pooled_string *found = pool->index ? htab_find(pool->index, &wanted) : NULL;

	return found ? found->id : 0;
}

uint32_t string_pool_add(struct string_pool *pool, const char *text, size_t length)
{
	struct pooled_string wanted = { text, length, iterative_hash(text, length, 0), 0 };
	struct pooled_string **slot, *added;

	if (!pool->index)
		pool->index = htab_create(61, stored_hash, same_text, free);
	slot = (struct pooled_string **)htab_find_slot(pool->index, &wanted, INSERT);
	if (*slot)
		return (*slot)->id;
	added = alloc_zeroed(sizeof(*added) + length + 1);
	*added = wanted;
	added->text = memcpy(added->storage, text, length);
	array_push(&pool->texts, added);
	added->id = pool->texts.count;
	*slot = added;
	return added->id;
}

const char *string_pool_text(const struct string_pool *pool, uint32_t id)
{
	return id ? pool->texts.items[id - 1]->text : "";
}

void string_pool_free(struct string_pool *pool)
{
	if (pool->index)
		htab_delete(pool->index);
	pool->index = NULL;
	array_free(&pool->texts);
}
