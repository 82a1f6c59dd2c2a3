// SPDX-License-Identifier: BSD-2-Clause
#include "import/job_recording.h"

#include "base/log.h"
#include "import/collective_clocks.h"
#include "model/collective.h"
#include "model/fields.h"
#include "model/string_pool.h"

struct job_recording {
	struct merge_source source;
	struct job_file file;
	FILE *stream;
	ARRAY(struct sighting *) sightings; /* by process id, from 1 */
	struct string_pool names;	    /* which they borrow */
	bool quiet;
	struct combiner *combiner;
	struct combiner_input *input;
	struct recording_reader *reader;
	const struct record *due;
	enum read_result result;
};

struct survey {
	struct sink sink;
	struct job_recording *recording;
	struct periods *periods;
	struct string_pool texts;
	ARRAY(uint32_t) text_ids;  /* by the recording's id, since it may define a text twice */
	ARRAY(uint8_t) operations; /* the same: of a kernel so named, plus one; 0 until needed */
	ARRAY(struct collective) announced; /* since the last call */
};

static const char *keep_text(struct survey *survey, uint32_t string)
{
	const char *text = string_pool_text(&survey->texts, array_get(&survey->text_ids, string));
	struct string_pool *names = &survey->recording->names;

	return string_pool_text(names, string_pool_add(names, text, strlen(text)));
}

static void note_trace(struct job_file *file, const struct trace *trace)
{
	file->source = trace->source;
	file->start_ns = trace->start_ns;
	if (trace->start_unix_ns && trace->start_unix_ns < TIME_MAX_NS)
		file->zero_unix_ns = trace->start_unix_ns - trace->start_ns;
}

static void note_process(struct survey *survey, const struct process *process)
{
	struct job_recording *recording = survey->recording;
	struct sighting **sighting = array_at(&recording->sightings, process->id - 1);

	*sighting = *sighting ?: periods_add_sighting(survey->periods, &recording->file);
	(*sighting)->last = *process;
	if (recording->file.rank == RANK_NONE)
		recording->file.rank = process->rank;
	(*sighting)->name = keep_text(survey, process->name);
	(*sighting)->host = keep_text(survey, process->host);
}

static void note_call(struct job_recording *recording, const struct call *call)
{
	struct sighting *sighting = recording->sightings.items[call->process - 1];

	sighting->has_calls = true;
	if ((call->flags & CALL_UNRESOLVED) && call->start_ns == sighting->last.start_ns)
		array_push(&sighting->resumed,
			   (struct resumed_wait){ call->end_ns, call->tid,
						  call->flags & CALL_UNFINISHED });
	for (uint32_t i = 0; i < call->op_count; i++)
		recording->file.latest_ns =
			MAX(recording->file.latest_ns, (int64_t)call->ops[i].end_ns);
}

static enum collective_operation operation_of(struct survey *survey, uint32_t name)
{
	uint8_t *known = array_at(&survey->operations, name);
	enum collective_operation operation;

	if (!*known) {
		collective_of_kernel(
			string_pool_text(&survey->texts, array_get(&survey->text_ids, name)),
			&operation);
		*known = operation + 1;
	}
	return *known - 1;
}

static void note_kernel(struct job_recording *recording, const struct call *call,
			const struct op *op, const struct collective *collective)
{
	if (collective->operation && !(op->flags & OP_UNTIMED))
		collective_clocks_note(&recording->file, collective,
				       recording->sightings.items[call->process - 1]->last.pid,
				       (int64_t)op->start_ns, (int64_t)op->end_ns);
}

/* A kernel has one collective, but may have many sends and receives. */
static void note_collectives(struct survey *survey, const struct call *call)
{
	size_t next = 0;

	for (uint32_t i = 0; i < call->op_count; i++) {
		struct collective last = { .operation = operation_of(survey, call->ops[i].name) };

		for (; next < survey->announced.count && survey->announced.items[next].op <= i;
		     next++) {
			if (survey->announced.items[next].process != call->process)
				continue;
			if (collective_has_known_peer(&last))
				note_kernel(survey->recording, call, &call->ops[i], &last);
			last = survey->announced.items[next];
		}
		note_kernel(survey->recording, call, &call->ops[i], &last);
	}
	survey->announced.count = 0;
}

static void note_end(struct job_recording *recording, uint64_t end_ns)
{
	struct job_file *file = &recording->file;

	file->end_ns = MAX((int64_t)end_ns, file->start_ns);
	array_each(entry, &recording->sightings) {
		struct process *process = &(*entry)->last;

		process->end_ns = process->end_ns ?: MAX(end_ns, process->start_ns);
		if (entry == recording->sightings.items)
			file->boot_id = process->boot_id;
		else if (process->boot_id != file->boot_id)
			file->boot_id = 0;
	}
}

static void survey_put(struct sink *sink, const struct record *record)
{
	struct survey *survey = container_of(sink, struct survey, sink);
	struct job_recording *recording = survey->recording;
	struct record_extent extent = record_extent(record);

	recording->file.latest_ns =
		MAX(recording->file.latest_ns, (int64_t)MAX(extent.start_ns, extent.end_ns));
	switch (record->type) {
	case RECORD_TRACE:
		note_trace(&recording->file, &record->trace);
		break;
	case RECORD_STRING:
		*array_at(&survey->text_ids, record->string.id) = string_pool_add(
			&survey->texts, record->string.text, strlen(record->string.text));
		break;
	case RECORD_PROCESS:
		note_process(survey, &record->process);
		break;
	case RECORD_CALL:
		note_call(recording, &record->call);
		note_collectives(survey, &record->call);
		break;
	case RECORD_COLLECTIVE:
		if (survey->announced.count < CALL_OPS_MAX)
			array_push(&survey->announced, record->collective);
		break;
	case RECORD_GAP:
		array_push(&recording->sightings.items[extent.process - 1]->gaps, record->gap);
		break;
	case RECORD_END:
		note_end(recording, record->time_ns);
		break;
	default:
		break;
	}
}

struct job_recording *job_recording_survey(FILE *file, const char *path, struct job_files *files,
					   struct periods *periods)
{
	struct job_recording *recording = alloc_new(struct job_recording);
	struct survey survey = { { survey_put }, recording, periods };

	recording->file = (struct job_file){ path, .is_recording = true, .rank = RANK_NONE };
	recording->stream = file;
	recording->result = recording_read(file, path, &survey.sink, true);
	string_pool_free(&survey.texts);
	array_free(&survey.text_ids);
	array_free(&survey.operations);
	array_free(&survey.announced);
	if (recording->result == READ_FAILED) {
		job_recording_close(recording);
		return NULL;
	}
	array_push(&files->list, &recording->file);
	return recording;
}

/* A tracer may still be writing the file, so it may have more than the survey saw. */
static bool was_surveyed(const struct job_recording *recording, const struct record *record)
{
	return record->type != RECORD_PROCESS || record->process.id <= recording->sightings.count;
}

static uint64_t advance(struct merge_source *source)
{
	struct job_recording *recording = container_of(source, struct job_recording, source);
	const struct record *record = recording->due;
	struct sink *sink;

	if (!recording->reader) {
		rewind(recording->stream);
		recording->reader =
			recording_open(recording->stream, recording->file.path, recording->quiet);
		recording->input =
			combiner_input_new(recording->combiner, recording->sightings.items,
					   recording->sightings.count, recording->file.shift_ns);
	}
	sink = combiner_input_sink(recording->input);
	if (record)
		sink->put(sink, record);
	while ((record = recording_next(recording->reader)) && was_surveyed(recording, record)) {
		struct record_extent extent = record_extent(record);

		if (MAX(extent.start_ns, extent.end_ns) > (uint64_t)recording->file.latest_ns)
			break;
		if (extent.ordered) {
			recording->due = record;
			return extent.start_ns + recording->file.shift_ns;
		}
		sink->put(sink, record);
	}
	if (record)
		sink_put(sink, END, .time_ns = recording->file.end_ns);
	recording->result = recording_close(recording->reader);
	combiner_input_free(recording->input);
	return TIME_NEVER;
}

static bool adds_nothing(const struct job_recording *recording)
{
	bool has_calls = false;

	array_each(sighting, &recording->sightings) {
		if ((*sighting)->has_calls && ((*sighting)->has_period || (*sighting)->lacks_times))
			return false;
		has_calls |= (*sighting)->has_calls;
	}
	return has_calls;
}

void job_recording_start(struct job_recording *recording, struct combiner *combiner,
			 struct merge *merge, bool quiet)
{
	if (!quiet && adds_nothing(recording))
		log_warning(
			"%s adds nothing, since the other files cover its processes at that time",
			recording->file.path);
	array_each(sighting, &recording->sightings) {
		if (!quiet && (*sighting)->lacks_times)
			log_warning(
				"process %u has device times in another file, and none in %s, so that part of it is left out; report that file by itself",
				(*sighting)->last.pid, recording->file.path);
	}
	recording->source.advance = advance;
	recording->combiner = combiner;
	recording->quiet = quiet;
	merge_add(merge, &recording->source, recording->file.start_ns + recording->file.shift_ns);
}

enum read_result job_recording_close(struct job_recording *recording)
{
	enum read_result result = recording->result;

	job_file_free(&recording->file);
	array_free(&recording->sightings);
	string_pool_free(&recording->names);
	free(recording);
	return result;
}
