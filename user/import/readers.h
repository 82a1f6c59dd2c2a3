// SPDX-License-Identifier: BSD-2-Clause
/* Each reader adds a table to the profile for every process in a file. */
#pragma once

#include "import/input.h"
#include "import/table.h"

struct reading {
	struct profile *profile;
	struct input *input;
	bool quiet; /* give no warnings */
	/* Set by the reader where the file is sound but has no CUDA calls: why, and the remedy. */
	const char *why_no_calls;
};

/* Both log and return a negative errno on failure. */
int kineto_read(struct reading *reading);
int nsight_read(struct reading *reading);

/* Adds a range or an operator under a name that is the same at each use. span.name is ignored. */
void reading_add_label(struct reading *reading, struct table *table, struct table_span span,
		       const char *text);
