// SPDX-License-Identifier: BSD-2-Clause
/* Turns a recording back into records. The file is untrusted, so each one is validated first. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "model/record.h"

/* From the best to the worst. */
enum read_result {
	READ_WHOLE,
	READ_CUT_SHORT, /* all that is there was read */
	READ_DAMAGED,	/* read up to the damage */
	READ_FAILED,	/* nothing went to the sink */
};

/* Whether a file that starts with these bytes is a recording. */
bool recording_recognise(const void *start, size_t size);

/* Logs what is wrong unless quiet. A sink that gets any record also gets END. */
enum read_result recording_read(FILE *file, const char *path, struct sink *sink, bool quiet);

/* The same, a record at a time. The file and the path are borrowed. */
struct recording_reader *recording_open(FILE *file, const char *path, bool quiet);
/* NULL after END, or at once if the read has failed. The record holds until the next call. */
const struct record *recording_next(struct recording_reader *reader);
enum read_result recording_close(struct recording_reader *reader);
