// SPDX-License-Identifier: BSD-2-Clause
#include "inject/image.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/elf_file.h"
#include "base/mapped_file.h"
#include "base/procfs.h"
#include "base/text.h"

#define PAGE_BYTES 4096
#define PROLOGUE_MAX 256
#define CALL_OPCODE 0xe8
#define CALL_LENGTH 5
#define FUNCTION_ALIGNMENT 16

static const char *const function_names[] = {
	[LIBC_ERRNO_LOCATION] = "__errno_location",
	[LIBC_PTHREAD_CREATE] = "pthread_create",
	[LIBC_PTHREAD_DETACH] = "pthread_detach",
	[LIBC_DLOPEN] = "dlopen",
	[LIBC_DLSYM] = "dlsym",
	[LIBC_DLERROR] = "dlerror",
	[LIBC_REGISTER_ATFORK] = "__register_atfork",
};

/* Before 2.34 glibc is several files, named with their version. */
static const char *const glibc_files[] = { "libc.so.6",	    "libc-2.",	  "libpthread.so.0",
					   "libpthread-2.", "libdl.so.2", "libdl-2." };

struct survey {
	struct process_image *image;
	int proc_fd;
	size_t spare_size;
	bool program_is_loader, two_libcs, sanitized;
};

struct mapped_file {
	struct code_range range;
	const struct maps_entry *mapping;
	uint64_t bias;
	int fd;
	Elf *elf;
};

bool image_peek(const struct process_image *image, uint64_t address, void *to, size_t size)
{
	return pread(image->memory_fd, to, size, (off_t)address) == (ssize_t)size;
}

static bool is_program(const struct survey *survey, const struct mapped_file *file)
{
	struct stat program, status;

	return !mapped_file_identify(survey->proc_fd, "exe", &program) &&
	       !mapped_file_identify(file->fd, "", &status) && program.st_ino == status.st_ino &&
	       program.st_dev == status.st_dev;
}

uint64_t image_find_fork_return(const uint8_t *code, size_t size, uint64_t address,
				const struct code_range *libc)
{
	for (size_t at = 0; at + CALL_LENGTH <= size; at++) {
		uint64_t next = address + at + CALL_LENGTH, callee;
		int32_t distance;

		memcpy(&distance, code + at + 1, sizeof(distance));
		callee = next + distance;
		/* The same byte inside another instruction leads to no function. */
		if (code[at] == CALL_OPCODE && callee >= libc->start && callee < libc->end &&
		    callee % FUNCTION_ALIGNMENT == 0)
			return next;
	}
	return 0;
}

/* From the file, since the process's own copy may hold a probe's breakpoint. */
static uint64_t read_fork_return(const struct mapped_file *file, uint64_t address, size_t size)
{
	off_t offset = (off_t)(address - file->range.start + file->mapping->offset);
	uint8_t code[PROLOGUE_MAX];
	ssize_t length = pread(file->fd, code, MIN(size, sizeof(code)), offset);

	return length > 0 ? image_find_fork_return(code, length, address, &file->range) : 0;
}

static void note_symbol(struct survey *survey, struct mapped_file *file, const char *name,
			const GElf_Sym *symbol)
{
	struct process_image *image = survey->image;
	uint64_t address = symbol->st_value + file->bias;

	if (!strcmp(name, "_rtld_global")) {
		file->range.owner = CODE_LOADER;
		image->loader_state = address;
		image->loader_state_size = symbol->st_size;
		survey->program_is_loader = is_program(survey, file);
	} else if (file->range.owner == CODE_PROGRAM) {
		image->own_allocator |= !strcmp(name, "calloc");
		survey->sanitized |= !strcmp(name, "__asan_init") || !strcmp(name, "__tsan_init") ||
				     !strcmp(name, "__msan_init");
	} else if (file->range.owner == CODE_LIBC && GELF_ST_TYPE(symbol->st_info) == STT_FUNC) {
		/* An old libpthread has a fork too, which makes no call. */
		if (!strcmp(name, "fork") && !image->fork_return)
			image->fork_return = read_fork_return(file, address, symbol->st_size);
		for (size_t i = 0; i < LENGTH_OF(function_names); i++) {
			if (strcmp(name, function_names[i]) != 0)
				continue;
			survey->two_libcs |= i == LIBC_PTHREAD_CREATE && image->functions[i] &&
					     image->functions[i] != address;
			image->functions[i] = address;
		}
	}
}

static void read_symbols(struct survey *survey, struct mapped_file *file)
{
	bool had_own_allocator = survey->image->own_allocator;
	struct elf_exports exports = elf_exports_of(file->elf);
	GElf_Sym symbol;

	for (const char *name; (name = elf_exports_next(&exports, &symbol));)
		note_symbol(survey, file, name, &symbol);
	/* An old loader exports the calloc that it uses before libc is there. */
	if (file->range.owner == CODE_LOADER)
		survey->image->own_allocator = had_own_allocator;
}

/* Bytes that differ from the file's may be an earlier stub's, which a thread could still be in. */
static void consider_spare(struct survey *survey, const struct mapped_file *file, uint64_t code_end)
{
	uint8_t in_memory[PAGE_BYTES], in_file[PAGE_BYTES] = { 0 };
	size_t size = survey->spare_size;

	if (file->range.end - code_end >= PAGE_BYTES)
		return;
	for (uint64_t at = file->range.end - size; !survey->image->spare_code && at >= code_end;
	     at -= size) {
		if (pread(file->fd, in_file, size,
			  at - file->range.start + file->mapping->offset) >= 0 &&
		    image_peek(survey->image, at, in_memory, size) &&
		    !memcmp(in_memory, in_file, size))
			survey->image->spare_code = at;
	}
}

/* Finds the segment of code that the mapping shows, and sets the bias. Returns its end, or 0. */
static uint64_t place_file(struct mapped_file *file, bool *shares_page)
{
	uint64_t end = 0;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		if (end)
			*shares_page |= segment.p_vaddr + file->bias < file->range.end;
		else if (elf_segment_bias(&segment, file->mapping, &file->bias))
			end = file->bias + segment.p_vaddr + segment.p_memsz;
	}
	return end;
}

static void read_file(struct survey *survey, struct mapped_file *file)
{
	bool shares_page = false, is_glibc = false;
	const char *name = text_file_name(file->mapping->path);
	uint64_t code_end;

	file->fd = mapped_file_open(survey->proc_fd,
				    maps_file_name(file->range.start, file->range.end).text);
	if (file->fd < 0)
		return;
	file->elf = elf_file_open(file->fd);
	code_end = file->elf ? place_file(file, &shares_page) : 0;
	if (code_end) {
		for (size_t i = 0; i < LENGTH_OF(glibc_files); i++)
			is_glibc |= text_starts_with(name, glibc_files[i]);
		file->range.owner = is_glibc ? CODE_LIBC : CODE_PROGRAM;
		read_symbols(survey, file);
		array_push(&survey->image->code, file->range);
	}
	/* Only in files that are never unloaded, since the stub runs on after we detach. */
	if (code_end && !shares_page &&
	    (file->range.owner != CODE_PROGRAM || is_program(survey, file) ||
	     text_starts_with(name, "libm.so.6") || text_starts_with(name, "libm-2.")))
		consider_spare(survey, file, code_end);
	elf_end(file->elf);
	close(file->fd);
}

static void note_writable(struct process_image *image, const struct maps_entry *mapping)
{
	array_push(&image->writable, ((struct code_range){ mapping->start, mapping->end }));
	if (!strcmp(mapping->path, "[stack]"))
		image->main_stack_top = mapping->end - sizeof(uint64_t);
}

static void read_mapping(struct survey *survey, const struct maps_entry *mapping)
{
	struct mapped_file file = { { mapping->start, mapping->end }, mapping };

	if (mapping->writable)
		note_writable(survey->image, mapping);
	else if (maps_is_file_code(mapping) && !mapping->shared)
		read_file(survey, &file);
}

static bool has_interpreter(int proc_fd)
{
	size_t size = 0;
	Elf64_auxv_t *vector = (void *)procfs_read(proc_fd, "auxv", &size);
	bool found = false;

	for (size_t i = 0; i < size / sizeof(*vector); i++)
		found |= vector[i].a_type == AT_BASE && vector[i].a_un.a_val;
	free(vector);
	return found;
}

static const char *judge(const struct survey *survey)
{
	const struct process_image *image = survey->image;

	if (!has_interpreter(survey->proc_fd) && !survey->program_is_loader)
		return "it is a statically linked program";
	if (!image->loader_state || !image->functions[LIBC_ERRNO_LOCATION])
		return "its C library is not glibc (musl, perhaps)";
	for (size_t i = 0; i < LIBC_FUNCTION_COUNT; i++) {
		if (!image->functions[i])
			return "it has not loaded libdl and libpthread";
	}
	if (survey->two_libcs)
		return "it has two copies of glibc";
	if (!image->fork_return)
		return "its glibc has a fork that we cannot follow";
	if (survey->sanitized)
		return "it runs under a sanitizer, which must see every thread start";
	return image->spare_code ? NULL : "its code has no unused bytes to start from";
}

const char *image_read(struct process_image *image, int proc_fd, size_t spare_size)
{
	struct survey survey = { image, proc_fd, spare_size };
	const struct maps_entry *mapping;
	struct maps maps;

	*image = (struct process_image){ openat(proc_fd, "mem", O_RDONLY | O_CLOEXEC) };
	if (image->memory_fd < 0 || maps_open(&maps, proc_fd))
		return "its memory cannot be read, which takes CAP_SYS_PTRACE";
	while ((mapping = maps_next(&maps)))
		read_mapping(&survey, mapping);
	maps_close(&maps);
	return judge(&survey);
}

void image_update_writable(struct process_image *image, int proc_fd)
{
	const struct maps_entry *mapping;
	struct maps maps;

	if (maps_open(&maps, proc_fd))
		return;
	image->writable.count = 0;
	while ((mapping = maps_next(&maps))) {
		if (mapping->writable)
			note_writable(image, mapping);
	}
	maps_close(&maps);
}

const struct code_range *image_writable_at(const struct process_image *image, uint64_t address)
{
	array_each(range, &image->writable) {
		if (address >= range->start && address < range->end)
			return range;
	}
	return NULL;
}

enum code_kind image_owner(const struct process_image *image, uint64_t address)
{
	array_each(range, &image->code) {
		if (address >= range->start && address < range->end)
			return range->owner;
	}
	return CODE_UNKNOWN;
}

void image_free(struct process_image *image)
{
	if (image->memory_fd >= 0)
		close(image->memory_fd);
	array_free(&image->code);
	array_free(&image->writable);
}
