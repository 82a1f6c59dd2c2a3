// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/recorder.h"

#include "daemon/dump_stream.h"
#include "model/fields.h"
#include "recording/chunk.h"

#define SWEEP_PERIOD_NS NS_PER_S

struct recorded_process {
	uint32_t id; /* 0 for losses that may concern any */
	struct history *history;
	struct last_launches launches;
	size_t bytes; /* as last counted */
};

struct recorder {
	struct sink sink;
	struct sink *next; /* NULL once frozen */
	struct catalog *catalog;
	struct map processes;
	struct chunk_packer packer;
	size_t bytes, cap_bytes;
	uint64_t dropped_by_forgotten;
	uint64_t next_sweep_ns;
};

static void count_bytes(struct recorder *recorder, struct recorded_process *process)
{
	recorder->bytes -= process->bytes;
	process->bytes = history_bytes(process->history);
	recorder->bytes += process->bytes;
}

static void keep_within_cap(struct recorder *recorder)
{
	while (recorder->bytes > recorder->cap_bytes) {
		struct recorded_process *process, *largest = NULL;

		map_each(process, &recorder->processes) {
			if (!largest || process->bytes > largest->bytes)
				largest = process;
		}
		if (!largest)
			return;
		history_shrink(largest->history);
		count_bytes(recorder, largest);
	}
}

static void add(struct recorder *recorder, uint32_t id, const struct record *record,
		uint64_t end_ns)
{
	struct recorded_process *process =
		map_obtain(&recorder->processes, &id, struct recorded_process);

	process->history = process->history ?: history_new(id, &recorder->packer);
	if (record->type == RECORD_CALL && call_is_launch(&record->call))
		last_launches_add(&process->launches, &record->call);
	history_add(process->history, record, end_ns);
	if (!recorder->next)
		return;
	history_age(process->history, RECORDER_SPAN_NS);
	count_bytes(recorder, process);
	keep_within_cap(recorder);
}

static void forget(struct recorder *recorder, struct recorded_process *process)
{
	recorder->bytes -= process->bytes;
	recorder->dropped_by_forgotten += history_losses(process->history).dropped_records;
	history_free(process->history);
	last_launches_free(&process->launches);
	map_delete(&recorder->processes, process);
}

static void forget_ended(struct recorder *recorder, uint64_t now_ns)
{
	struct recorded_process *process;

	if (!recorder->next || now_ns < recorder->next_sweep_ns)
		return;
	recorder->next_sweep_ns = now_ns + SWEEP_PERIOD_NS;
	map_each(process, &recorder->processes) {
		uint64_t end_ns = history_process(process->history)->end_ns;

		if (end_ns && end_ns + RECORDER_SPAN_NS < now_ns)
			forget(recorder, process);
	}
}

/* The catalog has the other definitions, and a dump takes from it those that it needs. */
static void recorder_put(struct sink *sink, const struct record *record)
{
	struct recorder *recorder = container_of(sink, struct recorder, sink);
	struct record_extent extent = record_extent(record);

	if (recorder->next)
		recorder->next->put(recorder->next, record);
	else
		catalog_put(recorder->catalog, record);
	if (record->type == RECORD_PROGRESS)
		forget_ended(recorder, record->time_ns);
	else if (record->type == RECORD_PROCESS ||
		 (extent.cut != CUT_AS_DEFINITION && record->type != RECORD_END &&
		  record->type != RECORD_JOB_FAILURE && record->type != RECORD_PROCESS_FAILURE))
		add(recorder,
		    extent.gpu ? catalog_gpu(recorder->catalog, extent.gpu)->process :
				 extent.process,
		    record, extent.end_ns);
}

struct recorder *recorder_new(struct catalog *catalog, struct sink *next, size_t cap_bytes)
{
	struct recorder *recorder = alloc_new(struct recorder);

	*recorder = (struct recorder){ { recorder_put }, next, catalog, .cap_bytes = cap_bytes };
	return recorder;
}

struct sink *recorder_sink(struct recorder *recorder)
{
	return &recorder->sink;
}

size_t recorder_bytes(const struct recorder *recorder)
{
	return recorder->bytes;
}

uint64_t recorder_dropped(const struct recorder *recorder)
{
	uint64_t dropped = recorder->dropped_by_forgotten;
	const struct recorded_process *process;

	map_each(process, &recorder->processes)
		dropped += history_losses(process->history).dropped_records;
	return dropped;
}

void recorder_freeze(struct recorder *recorder)
{
	recorder->next = NULL;
}

void recorder_replay(struct recorder *recorder, const struct open_waits *waits, bool waits_only,
		     struct sink *sink)
{
	struct dump_stream *stream =
		dump_stream_new(recorder->catalog, waits, waits_only, RECORDER_SPAN_NS);
	struct recorded_process *process;

	map_each(process, &recorder->processes)
		dump_stream_add(stream, process->history, &process->launches);
	dump_stream_finish(stream, sink);
}

void recorder_free(struct recorder *recorder)
{
	struct recorded_process *process;

	if (!recorder)
		return;
	map_each(process, &recorder->processes)
		forget(recorder, process);
	map_free(&recorder->processes);
	chunk_packer_free(&recorder->packer);
	free(recorder);
}
