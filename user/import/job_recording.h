// SPDX-License-Identifier: BSD-2-Clause
/*
 * A recording among a job's files. It is read twice: once to learn whose it is and when, and then
 * in the merge, where it takes memory only from its start to its end.
 */
#pragma once

#include "import/combiner.h"
#include "recording/reader.h"

struct job_recording;

/* Adds it to both, or logs and returns NULL if none of it can be read. The file is borrowed. */
struct job_recording *job_recording_survey(FILE *file, const char *path, struct job_files *files,
					   struct periods *periods);
/* Call once the periods are found. */
void job_recording_start(struct job_recording *recording, struct combiner *combiner,
			 struct merge *merge, bool quiet);
/* Frees it, and returns how the merge's reading went. */
enum read_result job_recording_close(struct job_recording *recording);
