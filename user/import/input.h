// SPDX-License-Identifier: BSD-2-Clause
/* A file, a pipe, or something packed inside one: what it holds, and its bytes in chunks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* A .json.gz in a .tar.gz in a .zip lies 4 deep. */
#define INPUT_DEPTH_MAX 6
#define CUT_SHORT "is cut short; copy it again from its source"

enum input_format {
	FORMAT_OTHER,
	FORMAT_RECORDING,
	FORMAT_JSON,
	FORMAT_SQLITE,
	/* Compressions, which hold one input. */
	FORMAT_GZIP,
	FORMAT_ZSTD,
	FORMAT_XZ,
	FORMAT_BZIP2,
	/* Archives, which hold files. */
	FORMAT_TAR,
	FORMAT_ZIP,
};

/* From the best to the worst. */
enum input_fault {
	FAULT_NONE,
	FAULT_CUT_SHORT, /* the bytes that came are right */
	FAULT_UNREADABLE,
};

struct input_source {
	/* Gives at least one byte, or 0 at the end and after input_fail. */
	size_t (*read)(struct input_source *source, void *buffer, size_t size);
};

struct input {
	const char *path;
	enum input_format format;
	enum input_fault fault;
	char *why;	      /* of the fault: the rest of a sentence that begins with the path */
	unsigned char *chunk; /* a NUL follows it */
	size_t chunk_size;
	uint64_t chunk_offset;
	size_t chunk_taken; /* by input_take */
	bool ended;
	struct input *outer; /* what it is packed in; NULL for a file */
	unsigned int depth;
	struct input_source *source;
	/* Only for a file. */
	int fd;
	uint64_t file_size;		      /* 0 for a pipe */
	uint64_t totals[INPUT_DEPTH_MAX + 1]; /* of the bytes read at each depth */
	uint64_t next_status_ns;
};

/* Both read the first chunk, and may leave a fault. fd is borrowed; if it is -1, path is opened. */
void input_open(struct input *input, const char *path, int fd);
void input_open_inner(struct input *input, const char *path, struct input *outer,
		      struct input_source *source);
void input_close(struct input *input);

/* Moves to the next chunk. False at the end, and once the input is unreadable. */
bool input_next(struct input *input);
/* The next bytes that were not yet taken, which hold until the next call. 0 at the end. */
size_t input_take(struct input *input, const unsigned char **bytes);
/* Reads to the end, where checksums are. */
void input_drain(struct input *input);
/* A new descriptor for all of its bytes, at their start, that can seek. -1 after a fault. */
int input_keep(struct input *input, uint64_t *size);

/* Keeps the first of the worst faults. */
void input_fail(struct input *input, enum input_fault fault, const char *format, ...)
	PRINTF_LIKE(3);

/* For a reader that can tell by itself how much a cut has taken. */
static inline void input_forgive_cut(struct input *input)
{
	if (input->fault == FAULT_CUT_SHORT)
		input->fault = FAULT_NONE;
}

/* Shows what is being done to the file, unless the read has been short or it was just shown. */
void input_show_progress(struct input *input, const char *activity, uint64_t done, uint64_t whole);
