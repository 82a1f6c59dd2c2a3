// SPDX-License-Identifier: BSD-2-Clause
#include "capture/host/environment.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/elf_file.h"
#include "base/mapped_file.h"
#include "base/procfs.h"
#include "base/text.h"

#define POINTERS_PER_READ 256
#define VARIABLES_MAX 16384
/* Enough for the name and the value of any variable that gives a rank. */
#define ENTRY_MAX 64
#define CANDIDATES_MAX 4

static bool is_libc(const char *path)
{
	const char *name = text_file_name(path);

	return text_starts_with(name, "libc.so") || text_starts_with(name, "libc-2.") ||
	       text_starts_with(name, "ld-musl-");
}

/* Only root may follow a link of map_files. */
static int open_mapped(int proc_fd, const struct maps_entry *code)
{
	char *path = geteuid() ? alloc_printf("root%s", code->path) :
				 alloc_string(maps_file_name(code->start, code->end).text);
	int fd = mapped_file_open(proc_fd, path);

	free(path);
	return fd;
}

static uint64_t find_variable(int proc_fd, const struct maps_entry *code)
{
	int fd = open_mapped(proc_fd, code);
	Elf *elf = fd < 0 ? NULL : elf_file_open(fd);
	struct elf_exports exports = elf_exports_of(elf);
	uint64_t address = 0, bias;
	GElf_Sym symbol;

	for (const char *name; !address && (name = elf_exports_next(&exports, &symbol));) {
		if ((!strcmp(name, "environ") || !strcmp(name, "__environ")) &&
		    elf_file_bias(elf, code, &bias))
			address = symbol.st_value + bias;
	}
	elf_end(elf);
	if (fd >= 0)
		close(fd);
	return address;
}

/* A program that names the variable has a copy of it, which libc then uses too. */
void environment_locate(struct environment *environment, int proc_fd)
{
	uint64_t in_program = 0, in_libc = 0;
	char program[PATH_MAX] = "";
	const struct maps_entry *entry;
	int candidates = 0;
	struct maps maps;

	if (environment->variable || readlinkat(proc_fd, "exe", program, sizeof(program) - 1) < 0)
		return;
	/* First, so that an exec from here on leaves nothing to read. */
	environment->memory_fd = openat(proc_fd, "mem", O_RDONLY | O_CLOEXEC);
	if (environment->memory_fd < 0)
		return;
	maps_open(&maps, proc_fd);
	while (!in_program && candidates < CANDIDATES_MAX && (entry = maps_next(&maps))) {
		bool is_program = !strcmp(entry->path, program);

		if (!maps_is_file_code(entry) ||
		    (!is_program && (in_libc || !is_libc(entry->path))))
			continue;
		*(is_program ? &in_program : &in_libc) = find_variable(proc_fd, entry);
		candidates++;
	}
	maps_close(&maps);
	environment->variable = in_program ?: in_libc;
	if (!environment->variable)
		close(environment->memory_fd);
}

static ssize_t peek(const struct environment *environment, uint64_t address, void *to, size_t size)
{
	return pread(environment->memory_fd, to, size, (off_t)address);
}

/* False unless the whole list was read. */
static bool read_pointers(const struct environment *environment, struct pointer_list *list)
{
	uint64_t address = 0, part[POINTERS_PER_READ];

	peek(environment, environment->variable, &address, sizeof(address));
	while (address && list->all.count < VARIABLES_MAX) {
		ssize_t size = peek(environment, address, part, sizeof(part));

		if (size < (ssize_t)sizeof(*part))
			break;
		for (size_t i = 0; i < size / sizeof(*part); i++, address += sizeof(*part)) {
			if (!part[i])
				return true;
			array_push(&list->all, part[i]);
		}
	}
	return false;
}

static void read_entries(struct environment *environment)
{
	environment->text.count = 0;
	array_each(address, &environment->pointers.all) {
		char *entry;
		ssize_t size;

		array_reserve(&environment->text, environment->text.count + ENTRY_MAX + 1);
		entry = environment->text.items + environment->text.count;
		size = peek(environment, *address, entry, ENTRY_MAX);
		entry[MAX(size, 0)] = '\0';
		environment->text.count += strlen(entry) + 1;
	}
}

static bool read_initial(struct environment *environment, int proc_fd)
{
	size_t size = 0;
	char *text = environment->text.items ? NULL : procfs_read(proc_fd, "environ", &size);

	/* It is empty for a moment during an exec. */
	if (!size) {
		free(text);
		return false;
	}
	environment->text = (__typeof__(environment->text)){ text, size, size };
	return true;
}

/* setenv never changes an entry in its place, so the same pointers mean the same entries. */
bool environment_read(struct environment *environment, int proc_fd)
{
	struct pointer_list now = { 0 }, *before = &environment->pointers;
	bool whole = environment->variable && read_pointers(environment, &now);

	if (!whole || !now.all.count ||
	    (now.all.count == before->all.count &&
	     !memcmp(now.all.items, before->all.items, now.all.count * sizeof(uint64_t)))) {
		array_free(&now.all);
		return !whole && read_initial(environment, proc_fd);
	}
	array_free(&before->all);
	*before = now;
	read_entries(environment);
	return true;
}

void environment_free(struct environment *environment)
{
	if (environment->variable)
		close(environment->memory_fd);
	array_free(&environment->text);
	array_free(&environment->pointers.all);
	*environment = (struct environment){ 0 };
}
