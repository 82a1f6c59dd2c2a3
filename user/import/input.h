// SPDX-License-Identifier: BSD-2-Clause
/* One input file, plain or gzipped, possibly a pipe: what it holds, and its bytes in chunks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum input_format {
	FORMAT_OTHER,
	FORMAT_RECORDING,
	FORMAT_JSON,
	FORMAT_SQLITE,
};

struct input {
	const char *path;
	enum input_format format;
	int fd;
	uint64_t file_size; /* 0 for a pipe */
	bool gzipped;
	bool cut_short; /* the gzip stream ended early */
	bool failed;	/* already logged */
	unsigned char *chunk;
	size_t chunk_size;
	uint64_t chunk_offset; /* in the expanded bytes */
	size_t chunk_used;     /* by the stream of input_as_stream */
	struct gzFile_s *gzip;
	uint64_t next_status_ns;
};

/* Reads the first chunk. Logs and returns a negative errno on failure. Close it either way. */
int input_open(struct input *input, const char *path);
/* Moves to the next chunk. False at the end, and on failure. */
bool input_next(struct input *input);
/* The bytes from the current chunk on. Close the stream before the input. */
FILE *input_as_stream(struct input *input);
void input_close(struct input *input);

/* Logs why a file of FORMAT_OTHER cannot be read, and what to do. */
void input_explain_format(const struct input *input);

/* Shows what is being done to the file, unless the read has been short or it was just shown. */
void input_show_progress(struct input *input, const char *activity, uint64_t done, uint64_t whole);
