// SPDX-License-Identifier: BSD-2-Clause
/*
 * An executable or a library, shared by all the processes that map it. It is held open from the
 * start, so that it outlives them, but each part of it is read only when first needed. No other
 * file is ever looked for.
 */
#pragma once

#include <sys/stat.h>

#include "base/map.h"
#include "symbols/debug_info.h"
#include "symbols/unwind.h"

/* All zero is an empty set. Free its map once every binary is released. */
struct binaries {
	struct map open;
};

struct binary;

/* Takes the descriptor. NULL on failure. */
struct binary *binary_obtain(struct binaries *binaries, int fd);
struct binary *binary_retain(struct binary *binary);
void binary_release(struct binaries *binaries, struct binary *binary);
bool binary_is(const struct binary *binary, const struct stat *file);

/* The address that the binary's own tables give to an offset in its code, or 0. */
uint64_t binary_address(struct binary *binary, uint64_t offset);

struct unwind_rule binary_unwind_rule(struct binary *binary, uint64_t address);
/* As debug_info_locations, but always at least one, with the symbol table filling in. */
void binary_locations(struct binary *binary, uint64_t address, struct source_locations *locations);
/* The symbol of the function that holds an address, as a new string, or NULL. start may be NULL. */
char *binary_symbol(struct binary *binary, uint64_t address, uint64_t *start);

/*
 * A function that ends by jumping to another leaves no frame. If the call that returns to an
 * address went to one with only one such jump, gives the address of the jump, and else 0.
 */
uint64_t binary_tail_call_under(struct binary *binary, uint64_t return_address);
