// SPDX-License-Identifier: BSD-2-Clause
/* Goes through a job's files and all that is packed in them, and accounts for each. */
#pragma once

#include "import/import.h"
#include "import/omissions.h"
#include "import/table.h"

struct found_recording {
	FILE *file; /* at its start */
	const char *path;
	bool named; /* on the command line, and not found in a folder or an archive */
};

struct gathering {
	bool quiet; /* give no warnings */
	struct profile profile;
	ARRAY(struct found_recording) recordings;
	struct omissions omissions;
	size_t files;
	ARRAY(char *) paths; /* which the tables and recordings borrow */
};

/* Logs and returns a negative errno if there is nothing to report on. Free it either way. */
int gather_files(struct gathering *gathering, const struct import_list *list);
void gathering_free(struct gathering *gathering);
