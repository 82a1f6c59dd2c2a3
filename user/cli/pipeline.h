// SPDX-License-Identifier: BSD-2-Clause
/* Wires one source of records to the analysis and to every output that was asked for. */
#pragma once

#include "advice/advice.h"
#include "cli/options.h"

#define OUTPUT_ENDINGS \
	".gtrace (recording), .html (one page to share), .pftrace (Perfetto), .json (report), .pb.gz (pprof) or .folded (flame graph)"

struct pipeline;

bool pipeline_knows_format(const char *path);

/* Only adds up; prints and writes nothing. */
struct pipeline *pipeline_new(const struct selection *selection);
/* Also predicts and advises. Outputs include this. */
void pipeline_add_advice(struct pipeline *pipeline, const struct options *options);
/* Follows that. Also keeps what html_diff_write needs, in the output that pipeline_page gives. */
void pipeline_add_page(struct pipeline *pipeline);
struct output *pipeline_page(const struct pipeline *pipeline);
/* Opens the files and the report on stdout. Logs and returns a negative errno on failure. */
int pipeline_add_outputs(struct pipeline *pipeline, const struct options *options);
/* Returns the catalog of what it will be told, which holds until the pipeline is closed. */
const struct catalog *pipeline_add_observer(struct pipeline *pipeline, struct observer *observer);

struct sink *pipeline_sink(struct pipeline *pipeline);
/*
 * A live source must not wait for the analysis, or its rings would fill. Records that come after
 * the deadline reach the recordings at once, and the analysis when it catches up, or at the END.
 */
void pipeline_set_deadline(struct pipeline *pipeline, uint64_t deadline_ns);
/* Uses the time until the deadline. Returns false if there was nothing to do. */
bool pipeline_catch_up(struct pipeline *pipeline);
const struct summary *pipeline_summary(const struct pipeline *pipeline);
const struct advice *pipeline_advice(const struct pipeline *pipeline);
bool pipeline_saw_calls(const struct pipeline *pipeline);
/* Whether the selection is of a pause between calls. That can be reported, but not recorded. */
bool pipeline_saw_only_pause(const struct pipeline *pipeline);
bool pipeline_records(const struct pipeline *pipeline);

/* Lets no more records reach the outputs, so that their files stay as they were. */
void pipeline_discard(struct pipeline *pipeline);

/* After the last record: leaves the files as they were, and only the report is still printed. */
void pipeline_withdraw_files(struct pipeline *pipeline);

/* Gets what is recorded so far onto the disk. */
void pipeline_flush(struct pipeline *pipeline);

/*
 * Completes and closes the outputs if the END record came. They replace earlier ones only if there
 * were calls too. Returns the first error in writing them, which is already logged.
 */
int pipeline_close(struct pipeline *pipeline);
