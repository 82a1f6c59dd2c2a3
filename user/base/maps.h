// SPDX-License-Identifier: BSD-2-Clause
/* Reads /proc/PID/maps, a mapping at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct maps_entry {
	uint64_t start, end, offset;
	bool writable, executable, shared;
	const char *path; /* or a name such as [stack], or ""; good until the next entry */
};

struct maps {
	FILE *file;
	char *line;
	size_t capacity;
	struct maps_entry entry;
};

/* Takes an open /proc/PID. After a negative errno there are no entries. */
int maps_open(struct maps *maps, int proc_fd);
/* NULL after the last. */
const struct maps_entry *maps_next(struct maps *maps);
void maps_close(struct maps *maps);

static inline bool maps_is_file_code(const struct maps_entry *entry)
{
	return entry->executable && entry->path[0] == '/';
}

struct map_file_name {
	char text[sizeof("map_files/ffffffffffffffff-ffffffffffffffff")];
};

/* What /proc/PID calls the file of a mapping. */
struct map_file_name maps_file_name(uint64_t start, uint64_t end);
