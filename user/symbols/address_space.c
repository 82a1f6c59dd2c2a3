// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/address_space.h"

#include "base/clock.h"
#include "base/mapped_file.h"
#include "base/maps.h"
#include "base/text.h"

#define MAPPINGS_MAX 8192

static struct map_file_name name_in_proc(const struct mapping *mapping)
{
	return maps_file_name(mapping->start, mapping->end);
}

static bool is_still_there(const struct address_space *space, const struct mapping *mapping)
{
	struct stat file;

	return !mapped_file_identify(space->proc_fd, name_in_proc(mapping).text, &file) &&
	       binary_is(mapping->binary, &file);
}

/* The first that ends after the address. */
static size_t index_from(const struct mapping_list *list, uint64_t address)
{
	return array_bisect(mapping, &list->by_start, mapping->end <= address);
}

static struct mapping *overlapping(const struct mapping_list *list, uint64_t start, uint64_t end)
{
	size_t index = index_from(list, start);

	return index < list->by_start.count && list->by_start.items[index].start < end ?
		       &list->by_start.items[index] :
		       NULL;
}

static void free_list(struct address_space *space, struct mapping_list *list)
{
	array_each(mapping, &list->by_start) {
		if (mapping->binary)
			binary_release(space->binaries, mapping->binary);
		free(mapping->path);
	}
	array_free(&list->by_start);
}

/* Takes the code that has a file behind it, and finds the first thread's stack. */
static void read_maps(int proc_fd, struct mapping_list *list, struct mapping *stack)
{
	const struct maps_entry *entry;
	struct maps maps;

	maps_open(&maps, proc_fd);
	while ((entry = maps_next(&maps))) {
		struct mapping mapping = { .start = entry->start,
					   .end = entry->end,
					   .offset = entry->offset };

		if (!strcmp(entry->path, "[stack]"))
			*stack = mapping;
		if (!maps_is_file_code(entry) || list->by_start.count == MAPPINGS_MAX)
			continue;
		mapping.path = alloc_string(entry->path);
		if (text_ends_with(mapping.path, " (deleted)"))
			mapping.path[strlen(mapping.path) - strlen(" (deleted)")] = '\0';
		array_push(&list->by_start, mapping);
	}
	maps_close(&maps);
}

/* Returns whether it is new. One that cannot be opened is left without a binary. */
static bool open_mapping(struct address_space *space, struct mapping *mapping)
{
	const struct mapping *old = overlapping(&space->mappings, mapping->start, mapping->end);
	bool same_place = old && old->start == mapping->start && old->end == mapping->end &&
			  old->offset == mapping->offset;
	int fd = -1;

	if (!same_place || !is_still_there(space, old))
		fd = mapped_file_open(space->proc_fd, name_in_proc(mapping).text);
	else
		mapping->binary = binary_retain(old->binary);
	if (mapping->binary) {
		mapping->since_ns = old->since_ns;
		mapping->used = old->used;
		return false;
	}
	mapping->binary = fd < 0 ? NULL : binary_obtain(space->binaries, fd);
	mapping->since_ns = old ? clock_now_ns() : 0;
	space->replacements += old && mapping->binary;
	return mapping->binary;
}

static int by_start(const void *a, const void *b)
{
	return ORDER_OF(((const struct mapping *)a)->start, ((const struct mapping *)b)->start);
}

static void replace_mappings(struct address_space *space, struct mapping_list *seen)
{
	struct mapping_list opened = { 0 }, unloaded = { 0 };

	array_each(mapping, &seen->by_start) {
		space->version += open_mapping(space, mapping);
		if (mapping->binary) {
			array_push(&opened.by_start, *mapping);
			*mapping = (struct mapping){ 0 };
		}
	}
	array_each(old, &space->mappings.by_start) {
		if (overlapping(&opened, old->start, old->end) ||
		    unloaded.by_start.count == MAPPINGS_MAX)
			continue;
		old->gone = true;
		array_push(&unloaded.by_start, *old);
		*old = (struct mapping){ 0 };
	}
	array_each(old, &unloaded.by_start)
		array_push(&opened.by_start, *old);
	array_free(&unloaded.by_start);
	array_sort(&opened.by_start, by_start);
	free_list(space, &space->mappings);
	space->mappings = opened;
}

static bool holds(uint64_t start, uint64_t end, uint64_t address)
{
	return address >= start && address < end;
}

void address_space_read(struct address_space *space)
{
	struct mapping_list seen = { 0 };
	struct mapping stack = { 0 };

	space->read_ns = space->checked_ns = clock_now_ns();
	read_maps(space->proc_fd, &seen, &stack);
	if (stack.end &&
	    (!space->first_stack || holds(stack.start, stack.end, space->first_stack))) {
		if (stack.end != space->stack_end)
			free_list(space, &space->mappings);
		space->stack_start = stack.start;
		space->stack_end = stack.end;
		replace_mappings(space, &seen);
	}
	free_list(space, &seen);
}

static bool any_was_replaced(struct address_space *space)
{
	space->checked_ns = clock_now_ns();
	array_each(mapping, &space->mappings.by_start) {
		struct stat file;

		if (mapping->used && !mapping->gone && !is_still_there(space, mapping))
			return true;
		/* Another file of the same size is likely to be put in the very same place. */
		if (mapping->used && mapping->gone &&
		    !mapped_file_identify(space->proc_fd, name_in_proc(mapping).text, &file))
			return true;
	}
	return false;
}

bool address_space_catch_up(struct address_space *space, uint64_t time_ns, uint64_t first_stack)
{
	bool known = holds(space->stack_start, space->stack_end, first_stack);

	space->first_stack = first_stack;
	if (time_ns > space->checked_ns && (!known || any_was_replaced(space)))
		address_space_read(space);
	return holds(space->stack_start, space->stack_end, first_stack);
}

const struct mapping *address_space_find(struct address_space *space, uint64_t address,
					 uint64_t time_ns)
{
	struct mapping *mapping = overlapping(&space->mappings, address, address + 1);

	if (time_ns > space->read_ns && (!mapping || !is_still_there(space, mapping))) {
		address_space_read(space);
		mapping = overlapping(&space->mappings, address, address + 1);
	}
	if (mapping)
		mapping->used = true;
	return mapping;
}

void address_space_free(struct address_space *space)
{
	free_list(space, &space->mappings);
}
