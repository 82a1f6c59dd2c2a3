// SPDX-License-Identifier: BSD-2-Clause
/* Functions, files and lines from one binary's DWARF. A unit is indexed when it is first needed. */
#pragma once

#include <libelf.h>

#include "base/array.h"

/* Both texts are new strings, and either may be NULL. */
struct source_place {
	char *function; /* possibly mangled */
	char *file;
	uint32_t line;
};

struct source_places {
	ARRAY(struct source_place) list;
};

struct debug_info;

/* NULL if the file has none that can be used. The Elf must outlive it. */
struct debug_info *debug_info_open(Elf *elf);
void debug_info_close(struct debug_info *info);

/* Adds the places that an instruction stands for: those inlined first, from the innermost. */
void debug_info_places(struct debug_info *info, uint64_t address, struct source_places *places);

/* The instruction by which the function at an address jumps to another, if it has just one; or 0.
 */
uint64_t debug_info_only_tail_call(struct debug_info *info, uint64_t address);

void source_places_free(struct source_places *places);
