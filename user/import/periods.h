// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which files hold the same process, and which of them speaks for it at each moment.
 *
 * A sighting is one process as one file has it. The sightings of one process make its periods,
 * which are in order and never overlap: where two files do, the later takes over as it begins, and
 * one that lies within another gives nothing. So each moment of a process has at most one file.
 */
#pragma once

#include "import/job_file.h"

struct period {
	uint64_t start_ns, end_ns;
	struct sighting *sighting;
	bool continues; /* the period before it saw its start, and what was then in progress */
};

/* A wait that was in progress when its file began. */
struct resumed_wait {
	uint64_t end_ns;
	uint32_t tid;
	bool unfinished;
};

/* Times are on its file's clock until periods_find, and then on the job's. */
struct sighting {
	const struct job_file *file;
	struct process last;	 /* its last definition, with an end; the ids are of no use */
	const char *name, *host; /* borrowed; "" if unknown */
	bool has_calls;
	ARRAY(struct gap) gaps; /* if its file was itself made of several */
	ARRAY(struct resumed_wait) resumed;
	/* Set by periods_find. */
	struct job_process *process;
	bool has_period;
	bool lacks_times; /* that other files have of its process, so it has no period */
};

struct job_process {
	uint32_t index; /* among the job's, from 0 */
	ARRAY(struct sighting *) sightings;
	ARRAY(struct period) periods; /* at least one */
};

struct periods {
	ARRAY(struct sighting *) sightings;
	ARRAY(struct job_process *) processes;
};

/* A new sighting, all zero but for its file. */
struct sighting *periods_add_sighting(struct periods *periods, const struct job_file *file);
/* Call once the files are aligned. */
void periods_find(struct periods *periods);
void periods_free(struct periods *periods);

/* Whether a sighting speaks for its process at this time. One outside it counts as at its edge. */
bool sighting_speaks_at(const struct sighting *sighting, uint64_t time_ns);
/* Follows a call that its file left unfinished into the periods that continue it. */
void sighting_finish_call(const struct sighting *sighting, struct call *call);
