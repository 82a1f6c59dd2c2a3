// SPDX-License-Identifier: BSD-2-Clause
/*
 * One entry of Inductor's cache of compiled graphs. It is the only file that by default says which
 * of the user's lines each line of the generated code stands for.
 */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "model/string_pool.h"

#define INDUCTOR_LOCATIONS_MAX 4096

struct text_slice {
	const char *start; /* NULL for none */
	size_t length;
};

struct mapped_line {
	uint32_t line;
	struct text_slice traceback;
};

/* Parts of the pickle, which they point into. */
struct inductor_fields {
	struct text_slice key;	 /* the generated file's name, without its ending */
	struct text_slice code;	 /* that file's text */
	struct text_slice graph; /* its operations, each under a comment with its line */
	struct text_slice any_traceback;
	ARRAY(struct mapped_line) line_map;
};

/* A line of the user's. The strings are the entry's. */
struct source_location {
	struct location_key {
		uint32_t file, function, line;
	} key;
	uint32_t text;
	uint32_t current_line; /* in the file as it is now; 0 if that is unknown */
};

struct location_range {
	uint32_t first, count; /* in the entry's `listed` */
};

struct generated_line {
	uint32_t line;
	struct location_range stack; /* of its last operation, outermost first; never empty */
	struct location_range fused; /* the lines of all its operations, if known */
};

/* All zero is empty. */
struct inductor_entry {
	struct string_pool strings;
	struct map locations;
	ARRAY(struct source_location *) listed;
	ARRAY(struct generated_line) lines; /* in order */
	struct source_location *root;	    /* the outermost of a stack, or NULL */
	bool is_backward;
};

/* Takes any bytes, and runs none of them. What it does not find stays empty. */
struct inductor_fields inductor_fields_find(const char *pickle, size_t size);
void inductor_entry_parse(struct inductor_entry *entry, const char *pickle, size_t size);
/* NULL if that line of the generated file stands for none of the user's. */
const struct generated_line *inductor_entry_line(const struct inductor_entry *entry, uint32_t line);
void inductor_entry_free(struct inductor_entry *entry);
