// SPDX-License-Identifier: BSD-2-Clause
#include "base/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

int maps_open(struct maps *maps, int proc_fd)
{
	int fd = openat(proc_fd, "maps", O_RDONLY | O_CLOEXEC);

	*maps = (struct maps){ fd < 0 ? NULL : fdopen(fd, "r") };
	return maps->file ? 0 : -errno;
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static bool parse(char *line, struct maps_entry *entry)
{
	char *rest;

	line[strcspn(line, "\n")] = '\0';
	entry->start = strtoull(line, &rest, 16);
	if (*rest != '-')
		return false;
	entry->end = strtoull(rest + 1, &rest, 16);
	if (strnlen(rest, strlen(" rwxp ")) < strlen(" rwxp "))
		return false;
	entry->writable = rest[2] == 'w';
	entry->executable = rest[3] == 'x';
	entry->shared = rest[4] == 's';
	entry->offset = strtoull(rest + strlen(" rwxp "), &rest, 16);
	entry->path = strpbrk(rest, "/[") ?: "";
	return true;
}

const struct maps_entry *maps_next(struct maps *maps)
{
	while (maps->file && getline(&maps->line, &maps->capacity, maps->file) > 0) {
		if (parse(maps->line, &maps->entry))
			return &maps->entry;
	}
	return NULL;
}

void maps_close(struct maps *maps)
{
	if (maps->file)
		fclose(maps->file);
	free(maps->line);
}

struct map_file_name maps_file_name(uint64_t start, uint64_t end)
{
	struct map_file_name name;

	snprintf(name.text, sizeof(name.text), "map_files/%lx-%lx", start, end);
	return name;
}
