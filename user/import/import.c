// SPDX-License-Identifier: BSD-2-Clause
/* Reads each file into tables, lines them up as the ranks of one job, and runs the stages. */
#include "import/import.h"

#include <ctype.h>
#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "import/readers.h"
#include "import/stages.h"

/* A time above this, in 2001, counts from 1970 by itself. */
#define EPOCH_TIME_MIN_NS 1000000000000000000LL
/* Showing a status for less would only flicker. */
#define STATUS_ROWS_MIN 500000

struct import {
	struct profile profile;
	struct sink *sink;
	bool quiet;
	bool several; /* files */
};

static int pass_over(const struct import *import, const char *path, const char *why)
{
	if (!import->quiet)
		log_warning("left out %s, which %s", path, why);
	return 0;
}

static int read_tables(struct import *import, struct input *input)
{
	enum trace_source source = input->format == FORMAT_JSON ? SOURCE_KINETO : SOURCE_NSIGHT;
	struct reading reading = { &import->profile, input, import->quiet };
	size_t first = import->profile.tables.count;
	int error = source == SOURCE_KINETO ? kineto_read(&reading) : nsight_read(&reading);

	if (error)
		return error;
	if (!profile_drop_idle_tables(&import->profile, first)) {
		if (import->several)
			return pass_over(import, input->path, reading.why_no_calls);
		log_error("%s %s", input->path, reading.why_no_calls);
		return -ENODATA;
	}
	if (first && source != import->profile.source) {
		log_error("%s and %s are from different profilers; read them one at a time",
			  import->profile.tables.items[0]->path, input->path);
		return -EINVAL;
	}
	import->profile.source = source;
	return 0;
}

static int read_rank(struct import *import, const struct import_file *file, struct input *input)
{
	if (input->format == FORMAT_JSON || input->format == FORMAT_SQLITE)
		return read_tables(import, input);
	if (import->several && file->from_directory)
		return pass_over(import, file->path,
				 input->format == FORMAT_RECORDING ?
					 "is a recording, and can only be read by itself" :
					 "is no PyTorch profiler trace or Nsight Systems export");
	if (input->format == FORMAT_RECORDING)
		log_error(
			"%s is a recording, and can only be read by itself; to see a host's ranks together, trace them into one",
			file->path);
	else
		input_explain_format(input);
	return -EINVAL;
}

static enum read_result read_recording(const struct import *import, struct input *input)
{
	FILE *stream = input_as_stream(input);
	enum read_result result;

	if (!stream) {
		log_error("cannot read %s: %s", input->path, strerror(errno));
		return READ_FAILED;
	}
	result = recording_read(stream, input->path, import->sink, import->quiet);
	fclose(stream);
	return input->failed && result != READ_FAILED ? READ_DAMAGED : result;
}

/* As in rank3.json or rank-3.pt.trace.json. */
static uint32_t rank_in_name(const char *path)
{
	const char *at = strcasestr(text_file_name(path), "rank");

	if (!at)
		return RANK_NONE;
	at += strlen("rank");
	at += *at == '-' || *at == '_';
	return isdigit((unsigned char)*at) ? MIN(strtoul(at, NULL, 10), RANK_NONE) : RANK_NONE;
}

static int by_rank(const void *a, const void *b)
{
	const struct table *left = *(struct table *const *)a, *right = *(struct table *const *)b;

	return ORDER_OF(left->rank, right->rank)	   ?:
		       strverscmp(left->path, right->path) ?:
							     ORDER_OF(left->pid, right->pid);
}

static bool shares_file(const struct profile *profile, size_t index)
{
	const char *path = profile->tables.items[index]->path;

	return (index && profile->tables.items[index - 1]->path == path) ||
	       (index + 1 < profile->tables.count &&
		profile->tables.items[index + 1]->path == path);
}

/* A file that does not give its rank goes by its name, and else takes the next that is free. */
static void assign_ranks(struct import *import)
{
	struct profile *profile = &import->profile;
	size_t count = profile->tables.count;
	bool several = profile->tables.items[0]->path != profile->tables.items[count - 1]->path;

	for (size_t i = 0; several && i < count; i++) {
		if (profile->tables.items[i]->rank == RANK_NONE && !shares_file(profile, i))
			profile->tables.items[i]->rank =
				rank_in_name(profile->tables.items[i]->path);
	}
	array_sort(&profile->tables, by_rank);
	for (size_t i = 0; several && i < count; i++) {
		struct table *table = profile->tables.items[i];
		const struct table *before = i ? profile->tables.items[i - 1] : NULL;

		if (table->rank == RANK_NONE)
			table->rank = before ? before->rank + 1 : 0;
		else if (before && before->rank == table->rank && !import->quiet)
			log_warning("%s and %s are both rank %u, and are shown as two processes",
				    before->path, table->path, table->rank);
	}
}

/* A file that is cut short may have lost its base time, which its fellow ranks still have. */
static int64_t base_of(const struct profile *profile, const struct table *table)
{
	if (table->start_ns > EPOCH_TIME_MIN_NS)
		return 0;
	for (size_t i = 0; !table->clock_base_ns && i < profile->tables.count; i++) {
		if (profile->tables.items[i]->clock_base_ns)
			return profile->tables.items[i]->clock_base_ns;
	}
	return table->clock_base_ns;
}

/* Puts all tables on the clock with the earliest zero, so one file keeps its own times. */
static int align_clocks(const struct profile *profile, int64_t *shift_ns, struct trace *trace,
			uint64_t *end_ns)
{
	int64_t zero_ns = INT64_MAX, first_ns = INT64_MAX, last_ns = INT64_MIN;

	for (size_t i = 0; i < profile->tables.count; i++) {
		const struct table *table = profile->tables.items[i];

		shift_ns[i] = base_of(profile, table);
		zero_ns = MIN(zero_ns, shift_ns[i]);
		first_ns = MIN(first_ns, shift_ns[i] + table->start_ns);
		last_ns = MAX(last_ns, shift_ns[i] + table->end_ns);
	}
	zero_ns = MIN(zero_ns, first_ns);
	if (last_ns - zero_ns >= (int64_t)TIME_MAX_NS) {
		log_error("the times in %s lie more than a century apart; it is damaged",
			  profile->tables.items[0]->path);
		return -ERANGE;
	}
	for (size_t i = 0; i < profile->tables.count; i++)
		shift_ns[i] -= zero_ns;
	*trace = (struct trace){ first_ns - zero_ns, first_ns > EPOCH_TIME_MIN_NS ? first_ns : 0,
				 profile->source };
	*end_ns = MAX(last_ns - zero_ns, 1);
	return 0;
}

static enum read_result run_stages(struct import *import)
{
	struct profile *profile = &import->profile;
	int64_t *shift_ns = alloc_resize(NULL, profile->tables.count, sizeof(*shift_ns));
	struct definer definer = { .sink = import->sink };
	enum read_result result = READ_WHOLE;
	struct trace trace;
	uint64_t end_ns;

	assign_ranks(import);
	if (profile->rows >= STATUS_ROWS_MIN)
		log_status("Analysing %lu events", profile->rows);
	array_each(table, &profile->tables) {
		join_table(profile, *table);
		if ((*table)->lost[LOSS_INPUT_CUT_SHORT])
			result = READ_CUT_SHORT;
	}
	if (align_clocks(profile, shift_ns, &trace, &end_ns)) {
		free(shift_ns);
		return READ_FAILED;
	}
	sink_put(import->sink, TRACE, .trace = trace);
	array_each(table, &profile->tables) {
		stacks_assign(profile, *table, &definer);
		infer_table(*table);
	}
	emit_tables(profile, shift_ns, &definer);
	sink_put(import->sink, END, .time_ns = end_ns);
	log_status_clear();
	definer_free(&definer);
	free(shift_ns);
	return result;
}

enum read_result import_read(const struct import_list *list, struct sink *sink, bool quiet)
{
	struct import import = { .sink = sink, .quiet = quiet, .several = list->files.count > 1 };
	enum read_result result = READ_FAILED;
	int error = 0;

	for (size_t i = 0; !error && i < list->files.count; i++) {
		struct input input;

		if (import.several)
			log_status("Reading file %zu of %zu", i + 1, list->files.count);
		error = input_open(&input, list->files.items[i].path);
		if (!error && input.format == FORMAT_RECORDING && !import.several)
			result = read_recording(&import, &input);
		else if (!error)
			error = read_rank(&import, &list->files.items[i], &input);
		input_close(&input);
	}
	if (!error && import.profile.tables.count)
		result = run_stages(&import);
	else if (!error && import.several)
		log_error("none of the %zu files is a trace with CUDA calls", list->files.count);
	profile_free(&import.profile);
	return result;
}
