// SPDX-License-Identifier: BSD-2-Clause
/* Functions, files and lines from one binary's DWARF. A unit is indexed when it is first needed. */
#pragma once

#include <libelf.h>

#include "base/array.h"

/* Both texts are new strings, and either may be NULL. */
struct source_location {
	char *function; /* possibly mangled */
	char *file;
	uint32_t line;
};

struct source_locations {
	ARRAY(struct source_location) list;
};

struct debug_info;

/* NULL if the file has none that can be used. The Elf must outlive it. */
struct debug_info *debug_info_open(Elf *elf);
void debug_info_close(struct debug_info *info);

/* Adds the locations that an instruction stands for: those inlined first, from the innermost. */
void debug_info_locations(struct debug_info *info, uint64_t address,
			  struct source_locations *locations);

/* The instruction by which the function at an address jumps to another, if it has just one; or 0.
 */
uint64_t debug_info_only_tail_call(struct debug_info *info, uint64_t address);

void source_locations_free(struct source_locations *locations);
