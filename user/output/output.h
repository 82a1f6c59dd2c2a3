// SPDX-License-Identifier: BSD-2-Clause
/* An output observes the analysis as it runs, and completes its file once the trace has ended. */
#pragma once

#include "advice/advice.h"
#include "analysis/breakdown.h"
#include "analysis/replay/savings.h"
#include "analysis/summary.h"
#include "base/outfile.h"

struct output_context {
	struct catalog *catalog;
	const struct view *view;
	const struct summary *summary; /* complete only in finish() */
	const struct ledger *ledger;   /* the same; empty unless an output needs it */
	const struct savings *savings; /* the same; NULL where nothing is predicted */
	const struct advice *advice;   /* complete only in finish() */
	enum grouping by;
	enum measure weight; /* of a profile */
	unsigned int top;    /* rows in each table of the text report */
	bool full;	     /* the text report need not fit one screen */
	bool list_waits;
	const char *input_path; /* a file that `export` could cut this trace from, or NULL */
};

/* What a report's totals are of. */
static inline const char *output_extent(const struct output_context *context)
{
	return selection_cuts_time(&context->view->selection) ? "selected time" : "whole trace";
}

struct output {
	struct observer observer;
	void (*finish)(struct output *output);
	void (*free)(struct output *output); /* also without finish() */
};

/* Each copies the context. The file stays the caller's, and gets nothing before the first record.
 */
struct output *text_report_new(const struct output_context *context, struct outfile *file);
struct output *json_report_new(const struct output_context *context, struct outfile *file);
struct output *html_report_new(const struct output_context *context, struct outfile *file);
/* The selection must have an end. */
struct output *timeline_new(const struct output_context *context, struct outfile *file);
struct output *perfetto_new(const struct output_context *context, struct outfile *file);
struct output *pprof_new(const struct output_context *context, struct outfile *file);
struct output *folded_new(const struct output_context *context, struct outfile *file);

/* Whether a file that starts with these bytes was written by this release or an earlier one. */
bool json_recognise(const void *start, size_t size);
bool html_recognise(const void *start, size_t size);
bool perfetto_recognise(const void *start, size_t size);
bool pprof_recognise(const void *start, size_t size);
bool folded_recognise(const void *start, size_t size);
