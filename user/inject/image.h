// SPDX-License-Identifier: BSD-2-Clause
/* What injection must know of a process's code, read while the process runs undisturbed. */
#pragma once

#include "base/array.h"
#include "inject/stub.h"

enum code_kind {
	CODE_UNKNOWN, /* no file's: the vDSO, uprobe trampolines, generated code */
	CODE_PROGRAM,
	CODE_LIBC,
	CODE_LOADER,
};

struct code_range {
	uint64_t start, end;
	enum code_kind owner;
};

struct process_image {
	int memory_fd; /* reads nothing after an exec, which makes all else here stale */
	ARRAY(struct code_range) code;
	ARRAY(struct code_range) writable;
	uint64_t main_stack_top;
	uint64_t fork_return; /* see forks.h */
	uint64_t functions[LIBC_FUNCTION_COUNT];
	uint64_t loader_state, loader_state_size;
	uint64_t spare_code; /* unused bytes after some file's code, in its last page */
	bool own_allocator;
};

/* Returns NULL, or why this process cannot be entered. Free the image either way. */
const char *image_read(struct process_image *image, int proc_fd, size_t spare_size);
/* Threads come, and the main stack grows. */
void image_update_writable(struct process_image *image, int proc_fd);
const struct code_range *image_writable_at(const struct process_image *image, uint64_t address);
enum code_kind image_owner(const struct process_image *image, uint64_t address);
bool image_peek(const struct process_image *image, uint64_t address, void *to, size_t size);
void image_free(struct process_image *image);

/* Where fork goes on after its prepare handlers, given its code. 0 if that cannot be told. */
uint64_t image_find_fork_return(const uint8_t *code, size_t size, uint64_t address,
				const struct code_range *libc);
