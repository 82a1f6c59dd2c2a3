// SPDX-License-Identifier: BSD-2-Clause
/*
 * Has the program call a function of ours in the place of a library's, though we were loaded last.
 * No code is changed. The library's symbol gets our address, which serves lazy binding, dlsym and
 * libraries loaded later; so does each GOT entry that was bound already. A pointer that the program
 * has kept elsewhere, and a call from within the library, still reach the original.
 *
 * Both functions enter the loader, so keep forks out, and call them from one thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct redirect {
	const char *name;
	void *replacement;
	void **original; /* set before anything can reach the replacement */
};

/* Changes the symbols, for good. Names that the library lacks are passed over. */
void redirect_symbols(void *library, const struct redirect *redirects, size_t count);
/* Changes the GOT entries for all symbols so far. False if a page has ever refused a change. */
bool redirect_bound_calls(void);
