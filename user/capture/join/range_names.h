// SPDX-License-Identifier: BSD-2-Clause
/*
 * Bounds the names of one process's ranges. A string is kept for good, and each new name in a stack
 * repeats the frames under it, so a name for each request would fill any memory. Past a limit
 * "request 17" becomes "request #", which keeps its work together under a name that says what it
 * is.
 */
#pragma once

#include "model/definer.h"

/* All zero to begin with. */
struct range_names {
	struct map in_stacks; /* string ids */
	size_t shown_bytes;
};

/* For a frame. `frames` is how many the process's ranges have caused so far. */
uint32_t range_names_for_stack(struct range_names *names, struct definer *definer, const char *text,
			       size_t frames);
/* For the range's own record, which costs less, so that it stays exact for longer. */
uint32_t range_names_for_display(struct range_names *names, struct definer *definer,
				 const char *text, size_t frames);
void range_names_free(struct range_names *names);
