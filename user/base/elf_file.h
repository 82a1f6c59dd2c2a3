// SPDX-License-Identifier: BSD-2-Clause
/* What an untrusted 64-bit ELF file exports, and where a process has loaded it. */
#pragma once

#include <gelf.h>

#include "base/maps.h"

/* NULL if it is no such file. It is read, not mapped: one that shrank would raise SIGBUS. */
Elf *elf_file_open(int fd);

struct elf_exports {
	Elf *elf;
	Elf_Data *table;
	size_t names_section;
	int next;
};

/* Accepts NULL. */
struct elf_exports elf_exports_of(Elf *elf);
/* The same for its full symbol table, unless that is stripped or huge. */
struct elf_exports elf_definitions_of(Elf *elf);
/* The name of the next symbol that the file defines, or NULL. */
const char *elf_exports_next(struct elf_exports *exports, GElf_Sym *symbol);

/* Whether a mapping of code shows part of this segment; then sets what loading added to addresses.
 */
bool elf_segment_bias(const GElf_Phdr *segment, const struct maps_entry *code, uint64_t *bias);
/* The same for any segment of the file. */
bool elf_file_bias(Elf *elf, const struct maps_entry *code, uint64_t *bias);
