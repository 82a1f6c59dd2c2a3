// SPDX-License-Identifier: BSD-2-Clause
/* The dynamic tables of a program or library, as the loader has mapped them in this process. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct relocations {
	const Elf64_Rela *first;
	size_t count;
};

struct loaded_object {
	Elf64_Sym *symbols;
	const char *names;
	const uint32_t *gnu_hash, *sysv_hash;
	struct relocations of_calls; /* the PLT's */
	struct relocations of_data;  /* without the relative ones, which name no symbol */
};

struct loaded_object loaded_object_read(const struct dl_phdr_info *info);
size_t loaded_object_symbol_count(const struct loaded_object *object);
/* False also for an object so old that it has no GNU hash table. */
bool loaded_object_exports(const struct loaded_object *object, const char *name);

/* The PROT_ bits that the loader leaves on an address; PROT_NONE if it is not in this object. */
int loaded_object_protection(const struct dl_phdr_info *info, uintptr_t address);
