// SPDX-License-Identifier: BSD-2-Clause
/*
 * A hash table of objects that begin with their key, on libiberty's hashtab. Keys are compared
 * as bytes, so they must have no padding, and their size is a multiple of four. All zero is an
 * empty map. The map owns its objects, which never move.
 */
#pragma once

#include <stddef.h>

struct map {
	struct htab *table;
};

void *map_find_key(const struct map *map, const void *key, size_t key_size);
void *map_obtain_key(struct map *map, const void *key, size_t key_size, size_t object_size);

/* The object with this key, or NULL. */
#define map_find(map, key) map_find_key(map, key, sizeof(*(key)))
/* The object with this key; a missing one is made, zeroed but for its key. */
#define map_obtain(map, key, type) ((type *)map_obtain_key(map, key, sizeof(*(key)), sizeof(type)))

/* Frees one object. Allowed on the current object of map_each. */
void map_delete(struct map *map, void *object);
size_t map_count(const struct map *map);
void map_free(struct map *map);

void *map_next(const struct map *map, size_t *cursor);

/* Visits every object, in no set order. The body may not add any. */
#define map_each(object, map) \
	for (size_t cursor_##object = 0; ((object) = map_next(map, &cursor_##object));)
