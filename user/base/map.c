// SPDX-License-Identifier: BSD-2-Clause
#include "base/map.h"

#include <libiberty/hashtab.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

/* Precedes each object, so that the table can grow without knowing the key's type. */
struct header {
	hashval_t hash;
	uint32_t key_size;
	unsigned char object[] __attribute__((aligned(8)));
};

struct query {
	const void *key;
	size_t key_size;
};

static hashval_t hash_key(const void *key, size_t size)
{
	uint64_t hash = 0;

	for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
		uint32_t word;

		memcpy(&word, (const char *)key + at, sizeof(word));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 32;
	}
	return (hashval_t)hash;
}

static hashval_t stored_hash(const void *entry)
{
	return ((const struct header *)entry)->hash;
}

static int matches(const void *entry, const void *wanted)
{
	const struct query *query = wanted;

	return !memcmp(((const struct header *)entry)->object, query->key, query->key_size);
}

static void *alloc_slots(size_t count, size_t size)
{
	return alloc_zeroed(count * size);
}

void *map_find_key(const struct map *map, const void *key, size_t key_size)
{
	struct query query = { key, key_size };
	struct header *header;

	if (!map->table)
		return NULL;
	header = htab_find_with_hash(map->table, &query, hash_key(key, key_size));
	return header ? header->object : NULL;
}

void *map_obtain_key(struct map *map, const void *key, size_t key_size, size_t object_size)
{
	struct query query = { key, key_size };
	hashval_t hash = hash_key(key, key_size);
	struct header **slot;

	if (!map->table)
		map->table = htab_create_alloc(7, stored_hash, matches, free, alloc_slots, free);
	slot = (struct header **)htab_find_slot_with_hash(map->table, &query, hash, INSERT);
	if (!*slot) {
		*slot = alloc_zeroed(sizeof(**slot) + object_size);
		(*slot)->hash = hash;
		(*slot)->key_size = key_size;
		memcpy((*slot)->object, key, key_size);
	}
	return (*slot)->object;
}

void map_delete(struct map *map, void *object)
{
	struct header *header = container_of(object, struct header, object);
	struct query query = { object, header->key_size };

	htab_remove_elt_with_hash(map->table, &query, header->hash);
}

size_t map_count(const struct map *map)
{
	return map->table ? htab_elements(map->table) : 0;
}

void map_free(struct map *map)
{
	if (map->table)
		htab_delete(map->table);
	map->table = NULL;
}

void *map_next(const struct map *map, size_t *cursor)
{
	while (map->table && *cursor < map->table->size) {
		struct header *header = map->table->entries[(*cursor)++];

		/* NOLINTNEXTLINE(performance-no-int-to-ptr): libiberty's marker */
		if (header != HTAB_EMPTY_ENTRY && header != HTAB_DELETED_ENTRY)
			return header->object;
	}
	return NULL;
}
