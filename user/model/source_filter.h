// SPDX-License-Identifier: BSD-2-Clause
/*
 * Takes the string literals out of the source lines in a stream of records. A recording may hold
 * them: one of version 1, or one made with --source-strings.
 */
#pragma once

#include "base/array.h"
#include "model/record.h"

struct source_filter {
	ARRAY(uint8_t) languages; /* by string id, were it a path */
	char *text;
	struct record record;
};

/* The record to pass on in its place, which holds until the next call; or NULL for none. */
const struct record *source_filter_apply(struct source_filter *filter, const struct record *record);
void source_filter_free(struct source_filter *filter);
