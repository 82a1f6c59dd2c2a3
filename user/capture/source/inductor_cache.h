// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the cache entry of a file that Inductor generated. The cache knows a graph by its
 * operations alone, so an entry may have the lines of an older version of the program, or of
 * another function.
 */
#pragma once

#include "capture/source/inductor_entry.h"
#include "capture/source/source_owner.h"

/* All zero is empty. */
struct inductor_cache {
	struct string_pool names;
	struct map directories, entry_paths;
};

struct found_entry {
	struct inductor_entry entry; /* empty if there is none */
	bool is_new;		     /* it was written after the process had started */
};

/* Each location in it has its current_line, where that is certain. */
struct found_entry inductor_cache_load(struct inductor_cache *cache, struct source_owner *owner,
				       const char *generated_path);
/* Whether two lines of a file may be in the same one of its functions that have this name. */
bool inductor_lines_share_function(struct source_owner *owner, const char *path,
				   const char *function, uint32_t first_line, uint32_t other_line);
void inductor_cache_free(struct inductor_cache *cache);
