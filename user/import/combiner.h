// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes one stream of several that each number their definitions by themselves.
 *
 * Each input's records are renumbered and shifted to the job's clock. The sightings of one process
 * become one process, with a GAP wherever its periods do not meet, and a record goes on only if its
 * sighting speaks for that time. The merge decides the order in which the inputs are fed.
 */
#pragma once

#include "import/periods.h"
#include "model/merge.h"

struct combiner;
struct combiner_input;

/* Sends all but TRACE and END. It adds the gaps to the merge, so it must outlast the merge's run.
 */
struct combiner *combiner_new(const struct periods *periods, struct merge *merge,
			      struct sink *sink);
void combiner_free(struct combiner *combiner);

/* sightings are those of the input's processes in the order of their ids, and are borrowed. */
struct combiner_input *combiner_input_new(struct combiner *combiner,
					  struct sighting *const *sightings, size_t count,
					  int64_t shift_ns);
struct sink *combiner_input_sink(struct combiner_input *input);
void combiner_input_free(struct combiner_input *input);
