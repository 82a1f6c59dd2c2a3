// SPDX-License-Identifier: BSD-2-Clause
#include "cli/pipeline.h"

#include <errno.h>

#include "advice/delays.h"
#include "analysis/engine.h"
#include "analysis/unreturned.h"
#include "base/log.h"
#include "base/text.h"
#include "model/source_filter.h"
#include "output/output.h"
#include "recording/provisional.h"
#include "recording/reader.h"
#include "recording/deferral.h"
#include "recording/writer.h"

/* Tens of millions of calls. */
#define DEFERRAL_BYTES_MAX (256 << 20)
/* About a second's work. */
#define DEFERRED_WORTH_A_WORD 1000000

struct format {
	const char *ending;
	/* NULL for a recording, which takes records and not what the analysis makes of them. */
	struct output *(*output_new)(const struct output_context *context, struct outfile *file);
	struct output_kind kind;
	bool needs_ledger;
};

static const struct format formats[] = {
	{ ".gtrace", NULL, { "a recording", recording_recognise, .keeps_old = true } },
	{ ".html", html_report_new, { "a page of ours", html_recognise }, true },
	{ ".pftrace", perfetto_new, { "a Perfetto trace", perfetto_recognise } },
	{ ".json", json_report_new, { "a report", json_recognise } },
	{ ".pb.gz", pprof_new, { "a profile", pprof_recognise }, true },
	{ ".folded", folded_new, { "a flame graph", folded_recognise }, true },
};

struct destination {
	struct outfile *file;
	struct output *output;
	struct recording_writer *writer;
	struct cut *cut;
};

struct pipeline {
	struct sink sink;
	struct source_filter source_filter;
	bool source_strings;
	struct catalog catalog;
	struct view view;
	struct summary summary;
	struct ledger ledger;
	struct unreturned unreturned;
	struct savings *savings; /* NULL until there are outputs */
	struct advice advice;
	struct output *page; /* for the page of a comparison; or NULL */
	struct engine *engine;
	struct deferral *deferral; /* before the engine */
	ARRAY(struct destination) destinations;
	ARRAY(struct sink *) recordings;
	bool amid_provisional, saw_provisional_calls;
	bool prints; /* its last destination is the standard output */
	bool ended;
};

static const struct format *format_of(const char *path)
{
	for (size_t i = 0; i < LENGTH_OF(formats); i++) {
		if (text_ends_with(path, formats[i].ending))
			return &formats[i];
	}
	return NULL;
}

bool pipeline_knows_format(const char *path)
{
	return format_of(path);
}

static void finish_analysis(struct pipeline *pipeline)
{
	if (deferral_length(pipeline->deferral) >= DEFERRED_WORTH_A_WORD)
		log_info(
			"Tracing has stopped. Calls came faster than they could be analysed, so the report waits for the last %zu million records.",
			deferral_length(pipeline->deferral) / 1000000);
	pipeline_set_deadline(pipeline, TIME_NEVER);
	pipeline_catch_up(pipeline);
	summary_finish(&pipeline->summary);
	if (pipeline->savings) {
		savings_finish(pipeline->savings, &pipeline->summary);
		advice_finish(&pipeline->advice, pipeline->savings);
	}
	/* Only now, since one long wait is no sign that a job's ranks wait for each other. */
	if (pipeline->view.selection.to_ns == TIME_NEVER)
		unreturned_report(&pipeline->unreturned, &pipeline->catalog);
	pipeline->ended = true;
}

static void pipeline_put(struct sink *sink, const struct record *record)
{
	struct pipeline *pipeline = container_of(sink, struct pipeline, sink);
	struct sink *analysis = deferral_sink(pipeline->deferral);

	if (!pipeline->source_strings)
		record = source_filter_apply(&pipeline->source_filter, record);
	if (!record)
		return;
	if (!provisional_covers(&pipeline->amid_provisional, record))
		analysis->put(analysis, record);
	else if (record->type == RECORD_CALL)
		pipeline->saw_provisional_calls = true;
	array_each(next, &pipeline->recordings)
		(*next)->put(*next, record);
	if (record->type == RECORD_END)
		finish_analysis(pipeline);
}

struct pipeline *pipeline_new(const struct selection *selection)
{
	struct pipeline *pipeline = alloc_new(struct pipeline);

	pipeline->sink.put = pipeline_put;
	view_init(&pipeline->view, &pipeline->catalog, selection);
	summary_init(&pipeline->summary, &pipeline->catalog, &pipeline->view);
	view_add_output(&pipeline->view, &pipeline->summary.observer);
	pipeline->engine = engine_new(&pipeline->catalog, &pipeline->view.observer);
	pipeline->deferral = deferral_new(engine_sink(pipeline->engine), DEFERRAL_BYTES_MAX);
	return pipeline;
}

static void add_destination(struct pipeline *pipeline, const struct format *format,
			    const struct output_context *context, struct outfile *file)
{
	const struct selection *selection = &pipeline->view.selection;
	struct destination destination = { .file = file };

	if (format->output_new) {
		destination.output = format->output_new(context, file);
		view_add_output(&pipeline->view, &destination.output->observer);
	} else {
		struct sink *sink;

		destination.writer = recording_writer_new(file);
		sink = recording_writer_sink(destination.writer);
		if (selection->pid || selection->from_ns || selection->to_ns != TIME_NEVER) {
			destination.cut = cut_new(sink, selection);
			sink = cut_sink(destination.cut);
		}
		array_push(&pipeline->recordings, sink);
	}
	array_push(&pipeline->destinations, destination);
}

static bool is_taken(const struct pipeline *pipeline, const struct options *options,
		     const struct outfile *file)
{
	bool taken = false;

	array_each(input, &options->inputs)
		taken |= outfile_affects(file, *input);
	array_each(destination, &pipeline->destinations)
		taken |= outfile_affects(file, outfile_path(destination->file));
	return taken;
}

static const char *path_to_cut_from(const struct options *options)
{
	if (options->inputs.count)
		return options->inputs.count == 1 ? options->inputs.items[0] : NULL;
	array_each(path, &options->outputs) {
		if (!format_of(*path)->output_new)
			return *path;
	}
	return NULL;
}

static bool needs_ledger(const struct options *options)
{
	bool needed = options->by != BY_NOTHING;

	array_each(path, &options->outputs)
		needed |= format_of(*path)->needs_ledger;
	return needed;
}

void pipeline_add_advice(struct pipeline *pipeline, const struct options *options)
{
	pipeline->savings = savings_new(&pipeline->catalog, &pipeline->view);
	view_add_output(&pipeline->view, savings_observer(pipeline->savings));
	collector_init(&pipeline->advice.collector, &pipeline->catalog, &pipeline->summary);
	view_add_output(&pipeline->view, &pipeline->advice.collector.observer);
	pipeline->advice.collector.split_listener.meetings =
		savings_meeting_listener(pipeline->savings);
	savings_set_listener(pipeline->savings, advice_delay_listener(&pipeline->advice.collector));
	view_add_output(&pipeline->view,
			collectives_observer(pipeline->advice.collector.collectives));
	pipeline->advice.steps =
		step_finder_new(&pipeline->catalog, &pipeline->view, options->step);
	view_add_output(view_uncut(&pipeline->view), step_finder_observer(pipeline->advice.steps));
	array_each(package, &options->user_code)
		array_push(&pipeline->catalog.chooser.user_code, (struct user_package){ *package });
}

void pipeline_add_page(struct pipeline *pipeline)
{
	ledger_init(&pipeline->ledger, &pipeline->catalog, &pipeline->view);
	view_add_output(&pipeline->view, &pipeline->ledger.observer);
	pipeline->page = html_report_new(
		&(struct output_context){ &pipeline->catalog, &pipeline->view, &pipeline->summary,
					  &pipeline->ledger, pipeline->savings, &pipeline->advice },
		NULL);
	view_add_output(&pipeline->view, &pipeline->page->observer);
}

struct output *pipeline_page(const struct pipeline *pipeline)
{
	return pipeline->page;
}

int pipeline_add_outputs(struct pipeline *pipeline, const struct options *options)
{
	struct output_context context = { .catalog = &pipeline->catalog,
					  .view = &pipeline->view,
					  .summary = &pipeline->summary,
					  .ledger = &pipeline->ledger,
					  .by = options->by,
					  .weight = options->weight,
					  .top = options->top,
					  .full = options->full,
					  .list_waits = true,
					  .input_path = path_to_cut_from(options) };

	pipeline->source_strings = options->source_strings;
	pipeline_add_advice(pipeline, options);
	unreturned_init(&pipeline->unreturned);
	view_add_output(&pipeline->view, &pipeline->unreturned.observer);
	context.savings = pipeline->savings;
	context.advice = &pipeline->advice;
	ledger_init(&pipeline->ledger, &pipeline->catalog, &pipeline->view);
	if (needs_ledger(options))
		view_add_output(&pipeline->view, &pipeline->ledger.observer);
	array_each(path, &options->outputs) {
		struct outfile *file = outfile_open(*path, &format_of(*path)->kind);

		if (!file)
			return -EIO;
		if (is_taken(pipeline, options, file)) {
			log_error(
				"writing %s would replace an input or another output; give -o another name",
				*path);
			outfile_close(file);
			return -EINVAL;
		}
		add_destination(pipeline, format_of(*path), &context, file);
	}
	context.list_waits = options->list_waits;
	context.full = options->full || options->top_given || options->by || options->list_waits;
	if (options->full && !options->top_given && !options->timeline)
		context.top = UINT32_MAX;
	pipeline->prints = options->command != COMMAND_EXPORT;
	if (pipeline->prints)
		add_destination(pipeline,
				&(struct format){ "", options->timeline ? timeline_new :
						      options->json	? json_report_new :
									  text_report_new },
				&context, outfile_stdout());
	return 0;
}

const struct catalog *pipeline_add_observer(struct pipeline *pipeline, struct observer *observer)
{
	view_add_output(&pipeline->view, observer);
	return &pipeline->catalog;
}

struct sink *pipeline_sink(struct pipeline *pipeline)
{
	return &pipeline->sink;
}

void pipeline_set_deadline(struct pipeline *pipeline, uint64_t deadline_ns)
{
	deferral_set_deadline(pipeline->deferral, deadline_ns);
}

bool pipeline_catch_up(struct pipeline *pipeline)
{
	bool was_behind = deferral_length(pipeline->deferral);

	deferral_catch_up(pipeline->deferral);
	return was_behind;
}

const struct summary *pipeline_summary(const struct pipeline *pipeline)
{
	return &pipeline->summary;
}

const struct advice *pipeline_advice(const struct pipeline *pipeline)
{
	return &pipeline->advice;
}

bool pipeline_saw_calls(const struct pipeline *pipeline)
{
	const struct selection *selection = &pipeline->view.selection;

	/* A job that was stuck throughout made no call, so only a whole report has it. */
	array_each(evidence, &pipeline->catalog.evidence) {
		uint32_t pid = catalog_process(&pipeline->catalog, evidence->process)->pid;

		if (!selection->from_ns && selection->to_ns == TIME_NEVER &&
		    (!selection->pid || selection->pid == pid))
			return true;
	}
	array_each(process, &pipeline->summary.processes) {
		if (*process && (*process)->calls)
			return true;
	}
	return false;
}

bool pipeline_saw_only_pause(const struct pipeline *pipeline)
{
	if (!pipeline->ended || pipeline_saw_calls(pipeline))
		return false;
	array_each(process, &pipeline->summary.processes) {
		if (*process && view_cuts_into_process(&pipeline->view, (*process)->id))
			return true;
	}
	return false;
}

bool pipeline_records(const struct pipeline *pipeline)
{
	return pipeline->recordings.count;
}

static void release_destination(struct destination *destination)
{
	if (destination->output)
		destination->output->free(destination->output);
	cut_free(destination->cut);
	recording_writer_free(destination->writer);
}

static void discard_destinations(struct pipeline *pipeline, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		release_destination(&pipeline->destinations.items[i]);
		outfile_discard(pipeline->destinations.items[i].file);
	}
	array_remove(&pipeline->destinations, 0, count);
	pipeline->recordings.count = 0;
}

void pipeline_withdraw_files(struct pipeline *pipeline)
{
	discard_destinations(pipeline, pipeline->destinations.count - pipeline->prints);
}

void pipeline_discard(struct pipeline *pipeline)
{
	discard_destinations(pipeline, pipeline->destinations.count);
	view_remove_outputs(&pipeline->view);
	view_add_output(&pipeline->view, &pipeline->summary.observer);
}

void pipeline_flush(struct pipeline *pipeline)
{
	bool has_content = pipeline_saw_calls(pipeline) || pipeline->saw_provisional_calls;

	array_each(destination, &pipeline->destinations) {
		if (!destination->writer ||
		    (!has_content && outfile_has_earlier(destination->file)))
			continue;
		recording_writer_flush(destination->writer);
		if (has_content)
			outfile_publish(destination->file);
	}
}

static void warn_of_unseen_packages(const struct pipeline *pipeline)
{
	array_each(package, &pipeline->catalog.chooser.user_code) {
		if (!package->seen)
			log_warning(
				"no stack has a line of '%s', so --user-code changed nothing for it; name it as it is imported, or give its directory's whole path",
				package->name);
	}
}

static void warn_of_unseen_step(const struct step_finder *steps)
{
	const char *option = step_finder_unmatched_option(steps);

	if (option)
		log_warning(
			"no line, range or kernel in the trace is '%s', so --step changed nothing; give FILE:LINE of a line that the report shows, or a name that --by range or --by kernel shows",
			option);
}

static int close_destination(const struct pipeline *pipeline, struct destination *destination)
{
	struct outfile *file = destination->file;
	bool has_content = pipeline->ended &&
			   (pipeline_saw_calls(pipeline) || pipeline_saw_only_pause(pipeline));
	bool keeps_earlier = !has_content && outfile_has_earlier(file);

	if (destination->output && pipeline->ended && !keeps_earlier)
		destination->output->finish(destination->output);
	release_destination(destination);
	if (keeps_earlier && pipeline->ended)
		log_warning("%s is left as it was, since the new trace has no CUDA calls",
			    outfile_path(file));
	if (has_content)
		outfile_publish(file);
	return outfile_close(file);
}

int pipeline_close(struct pipeline *pipeline)
{
	int first_error = 0;

	if (pipeline->ended && pipeline->destinations.count)
		warn_of_unseen_packages(pipeline);
	if (pipeline->ended && pipeline->destinations.count)
		warn_of_unseen_step(pipeline->advice.steps);
	array_each(destination, &pipeline->destinations) {
		int error = close_destination(pipeline, destination);

		/* A reader that has seen enough, as head does, is no failure. */
		if (!first_error && error != -EPIPE)
			first_error = error;
	}
	if (pipeline->page)
		pipeline->page->free(pipeline->page);
	deferral_free(pipeline->deferral);
	engine_free(pipeline->engine);
	advice_free(&pipeline->advice);
	savings_free(pipeline->savings);
	ledger_free(&pipeline->ledger);
	unreturned_free(&pipeline->unreturned);
	summary_free(&pipeline->summary);
	view_free(&pipeline->view);
	source_filter_free(&pipeline->source_filter);
	catalog_free(&pipeline->catalog);
	array_free(&pipeline->destinations);
	array_free(&pipeline->recordings);
	free(pipeline);
	return first_error;
}
