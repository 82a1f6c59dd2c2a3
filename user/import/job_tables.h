// SPDX-License-Identifier: BSD-2-Clause
/* The imported tables among a job's files: their ranks, and their way through the stages. */
#pragma once

#include "import/combiner.h"
#include "import/table.h"
#include "recording/reader.h"

struct job_tables;

/* Adds each table to both. */
struct job_tables *job_tables_survey(struct profile *profile, bool has_other_files,
				     struct job_files *files, struct periods *periods);
/* Call once the periods are found. The only process of a job is no rank, whatever its files. */
void job_tables_start(struct job_tables *tables, struct combiner *combiner, struct merge *merge,
		      bool has_other_processes, bool quiet);
/* Frees it, and returns whether a file was cut short. */
enum read_result job_tables_close(struct job_tables *tables);
