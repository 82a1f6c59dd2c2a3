// SPDX-License-Identifier: BSD-2-Clause
/* Goes through a job's files and all that is packed in them, and accounts for each. */
#pragma once

#include "import/import.h"
#include "import/omissions.h"
#include "import/table.h"

/* It ends with tables or with a recording, never with both. */
struct gathering {
	bool quiet; /* give no warnings */
	struct profile profile;
	FILE *recording;
	const char *recording_path;
	struct omissions omissions;
	size_t files, recordings;
	bool recording_was_named;
	ARRAY(char *) paths; /* which the tables borrow */
};

/* Logs and returns a negative errno if there is nothing to report on. Free it either way. */
int gather_files(struct gathering *gathering, const struct import_list *list);
void gathering_free(struct gathering *gathering);
