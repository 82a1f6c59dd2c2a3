// SPDX-License-Identifier: BSD-2-Clause
/* report and export: read files into the pipeline. */
#include "cli/read.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "import/import.h"
#include "output/step_phrases.h"

/* The least that --around-worst shows on each side of the wait. */
#define WORST_MARGIN_MIN_NS (5 * NS_PER_MS)
/* --around-slowest shows this part of the step on each side. */
#define SLOWEST_MARGIN_SHARE 10

static bool has_something_to_show(const struct pipeline *pipeline)
{
	return pipeline_saw_calls(pipeline) ||
	       (pipeline_saw_only_pause(pipeline) && !pipeline_records(pipeline));
}

static void explain_empty(const struct options *options, const struct pipeline *pipeline)
{
	const struct catalog *catalog = pipeline_summary(pipeline)->catalog;
	const struct selection *selection = &options->selection;
	const char *path = options->inputs.count == 1 ? options->inputs.items[0] : "the job";
	bool has_pid = !selection->pid;

	array_each(process, &catalog->processes)
		has_pid |= process->pid == selection->pid;
	if (!has_pid)
		log_error("%s has no process %u; run report without --pid to see those it has",
			  path, selection->pid);
	else if (pipeline_saw_only_pause(pipeline))
		log_error(
			"%s has no CUDA calls between --from and --to, and a recording needs one; widen the span, or export it to another format",
			path);
	else if (selection_cuts_time(selection))
		log_error(
			"%s has no process that uses CUDA between --from and --to; the whole trace lasts %s, with the time before its first CUDA call",
			path,
			units_duration(time_since(catalog->end_ns, catalog->trace.start_ns)).text);
	else
		log_error("%s holds no CUDA calls; trace the program while it uses the GPU", path);
}

static void narrow_to(const struct catalog *catalog, struct span span, uint64_t margin_ns,
		      struct selection *selection)
{
	uint64_t origin_ns = catalog->trace.start_ns;

	selection->from_ns =
		MAX(selection->from_ns, time_since(span.start_ns, origin_ns + margin_ns));
	selection->to_ns = MIN(selection->to_ns, time_since(span.end_ns + margin_ns, origin_ns));
}

/* Of all processes; all zero if none has steps. */
static struct chosen_step find_slowest_step(const struct pipeline *pipeline)
{
	const struct advice *advice = pipeline_advice(pipeline);
	struct chosen_step slowest = { 0 };

	array_each(assessment, &advice->assessments) {
		const struct step_costs *step = slowest_step_of(&assessment->phases);

		if (!step || span_length_ns(step->span) <= slowest.end_ns - slowest.start_ns)
			continue;
		array_each(phase, &assessment->phases.phases) {
			if (phase->slowest.items == step)
				slowest = (struct chosen_step){ step->span.start_ns,
								step->span.end_ns,
								assessment -
									advice->assessments.items,
								phase->kind, phase->source };
		}
	}
	return slowest;
}

static int narrow_as_asked(const struct options *options, const struct pipeline *pipeline,
			   struct selection *selection)
{
	bool has_span = selection->from_ns || selection->to_ns != TIME_NEVER;
	const struct summary *summary = pipeline_summary(pipeline);
	const struct catalog *catalog = summary->catalog;
	struct span worst = { summary->worst_start_ns, summary->worst_end_ns };
	struct chosen_step step = find_slowest_step(pipeline);
	struct span slowest = { step.start_ns, step.end_ns };

	if (options->around_worst && !worst.end_ns) {
		log_error("there is no wait to be around; leave out --around-worst");
		return -EINVAL;
	}
	if (options->around_slowest && !slowest.end_ns) {
		log_error(
			"no steps were found, so none is the slowest; name them with --step, or leave out --around-slowest");
		return -EINVAL;
	}
	if (options->around_slowest)
		selection->step = step;
	if (options->around_slowest || (!has_span && slowest.end_ns))
		narrow_to(catalog, slowest, span_length_ns(slowest) / SLOWEST_MARGIN_SHARE,
			  selection);
	else if (options->around_worst || (!has_span && worst.end_ns))
		narrow_to(catalog, worst, MAX(span_length_ns(worst), WORST_MARGIN_MIN_NS),
			  selection);
	if (options->timeline)
		selection->to_ns = MIN(selection->to_ns,
				       MAX(selection->from_ns + 1,
					   time_since(catalog->end_ns, catalog->trace.start_ns)));
	return 0;
}

/* Finds the slowest step or the longest wait, and the trace's end, in a pass of its own. */
static int narrow(const struct options *options, struct import_list *files,
		  struct selection *selection)
{
	struct pipeline *pipeline;
	int error = -EINVAL;

	if (import_list_copy_pipes(files))
		return -EIO;
	pipeline = pipeline_new(selection);
	if (!options->around_worst)
		pipeline_add_advice(pipeline, options);
	if (import_read(files, pipeline_sink(pipeline), true) == READ_FAILED)
		error = -EIO;
	else if (!has_something_to_show(pipeline))
		explain_empty(options, pipeline);
	else
		error = narrow_as_asked(options, pipeline, selection);
	pipeline_close(pipeline);
	return error;
}

static int read_files(const struct options *options, struct import_list *files)
{
	struct selection selection = options->selection;
	enum read_result result = READ_FAILED;
	struct pipeline *pipeline;

	if ((options->around_worst || options->around_slowest || options->timeline) &&
	    narrow(options, files, &selection))
		return EXIT_FAILURE;
	pipeline = pipeline_new(&selection);
	if (!pipeline_add_outputs(pipeline, options))
		result = import_read(files, pipeline_sink(pipeline), false);
	if (result != READ_FAILED && !has_something_to_show(pipeline)) {
		if (result != READ_DAMAGED)
			explain_empty(options, pipeline);
		result = READ_FAILED;
	}
	if (result == READ_FAILED)
		pipeline_withdraw_files(pipeline);
	if (pipeline_close(pipeline) || result == READ_FAILED || result == READ_DAMAGED)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

struct pipeline *read_for_advice(const struct options *options, const char *path)
{
	struct pipeline *pipeline = pipeline_new(&options->selection);
	enum read_result result = READ_FAILED;
	struct import_list files = { 0 };
	struct options of_one = *options;

	of_one.inputs = (__typeof__(of_one.inputs)){ &path, 1 };
	pipeline_add_advice(pipeline, options);
	if (options->outputs.count)
		pipeline_add_page(pipeline);
	if (!import_list_add(&files, path))
		result = import_read(&files, pipeline_sink(pipeline), false);
	import_list_free(&files);
	if (result != READ_FAILED && result != READ_DAMAGED) {
		if (pipeline_saw_calls(pipeline))
			return pipeline;
		explain_empty(&of_one, pipeline);
	}
	pipeline_close(pipeline);
	return NULL;
}

int command_read(const struct options *options)
{
	struct options expanded = *options;
	struct import_list files = { 0 };
	int error = 0, status;

	array_each(path, &options->inputs)
		error = error ?: import_list_add(&files, *path);
	/* No output may replace a file in a directory either. */
	expanded.inputs = (__typeof__(expanded.inputs)){ 0 };
	array_each(file, &files.files)
		array_push(&expanded.inputs, file->fd == STDIN_FILENO ? "/dev/stdin" : file->path);
	status = error ? EXIT_FAILURE : read_files(&expanded, &files);
	array_free(&expanded.inputs);
	import_list_free(&files);
	return status;
}
