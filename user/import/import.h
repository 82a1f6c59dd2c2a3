// SPDX-License-Identifier: BSD-2-Clause
/* Reads any input, recognised by its content, as records. docs/importing.md has the rules. */
#pragma once

#include "base/array.h"
#include "recording/reader.h"

struct import_file {
	char *path;
	bool from_directory; /* so it is passed over if it is no trace */
};

/* The files of one job. All zero is an empty list. */
struct import_list {
	ARRAY(struct import_file) files;
};

/* Adds a file, or the files in a directory. Logs and returns a negative errno on failure. */
int import_list_add(struct import_list *list, const char *path);
void import_list_free(struct import_list *list);

/* Logs what is wrong, though no warning if quiet. A sink that gets any record also gets END. */
enum read_result import_read(const struct import_list *list, struct sink *sink, bool quiet);
