// SPDX-License-Identifier: BSD-2-Clause
#include "import/combiner.h"

#include "model/cuda_call.h"
#include "model/definer.h"
#include "model/fields.h"

struct combined_process {
	struct merge_source gaps;
	struct combiner *combiner;
	const struct job_process *process;
	struct process definition; /* as last sent */
	const struct sighting *caveat_of;
	size_t next_period; /* the one after the next gap */
};

/* The latest use of something that two files may both have. */
struct shared_stream {
	struct stream_key {
		uint64_t handle;
		uint32_t process, context, kind;
		uint32_t tid; /* of a per-thread default stream */
	} key;
	uint32_t id;
	const struct sighting *user;
};

struct device_stream {
	struct device_stream_key {
		uint32_t gpu, number;
	} key;
	uint64_t last_start_ns;
	const struct sighting *user;
};

struct shared_loss {
	struct loss key;
	uint32_t input;
};

struct combiner {
	struct definer definer;
	struct combined_process *processes; /* by index */
	struct map streams, device_streams, losses;
	uint32_t inputs;
};

struct combiner_input {
	struct sink sink;
	struct renumbering renumbering;
	struct combiner *combiner;
	uint32_t number;
	struct sighting *const *sightings;
	size_t sighting_count;
	/* By the input's ids. */
	ARRAY(uint32_t) new_ids[ID_KIND_COUNT];
	ARRAY(uint32_t) gpu_owners;
	ARRAY(struct stream) streams;
	uint32_t tid; /* of the record in hand */
};

static void send(const struct combiner *combiner, const struct record *record)
{
	combiner->definer.sink->put(combiner->definer.sink, record);
}

static uint64_t find_next_gap(struct combined_process *combined)
{
	const struct period *periods = combined->process->periods.items;

	while (++combined->next_period < combined->process->periods.count) {
		const struct period *after = &periods[combined->next_period];

		if (after[-1].end_ns < after->start_ns)
			return after[-1].end_ns;
	}
	return TIME_NEVER;
}

static uint64_t send_gap(struct merge_source *source)
{
	struct combined_process *combined = container_of(source, struct combined_process, gaps);
	const struct period *after = &combined->process->periods.items[combined->next_period];

	if (combined->definition.id)
		sink_put(combined->combiner->definer.sink, GAP,
			 .gap = { after[-1].end_ns, after->start_ns, combined->definition.id });
	return find_next_gap(combined);
}

static struct combined_process *combined_of(const struct combiner_input *input, uint32_t old_id)
{
	return &input->combiner->processes[input->sightings[old_id - 1]->process->index];
}

static bool has_several_periods(const struct sighting *sighting)
{
	return sighting->process->periods.count > 1;
}

/* Work that one file left in a stream is awaited in the next, so both must name it alike. */
static uint32_t define_stream(struct combiner_input *input, uint32_t old_id)
{
	struct stream stream = input->streams.items[old_id];
	const struct sighting *sighting = input->sightings[stream.process - 1];
	struct stream_key key = { stream.handle, combined_of(input, stream.process)->definition.id,
				  stream.context, stream.kind,
				  stream.handle == STREAM_HANDLE_PER_THREAD ? input->tid : 0 };
	struct shared_stream unshared = { 0 }, *shared = &unshared;

	if (has_several_periods(sighting))
		shared = map_obtain(&input->combiner->streams, &key, struct shared_stream);
	if (!shared->id || shared->user == sighting || stream.seen_created) {
		stream.id = 0;
		stream.process = key.process;
		definer_stream(&input->combiner->definer, &stream);
		shared->id = stream.id;
	}
	shared->user = sighting;
	return *array_at(&input->new_ids[ID_STREAM], old_id) = shared->id;
}

static uint32_t new_id(struct renumbering *renumbering, enum id_kind kind, uint32_t old_id)
{
	struct combiner_input *input =
		container_of(renumbering, struct combiner_input, renumbering);

	if (kind == ID_PROCESS)
		return combined_of(input, old_id)->definition.id;
	/* Only a stream can wait for its first use. */
	return array_get(&input->new_ids[kind], old_id) ?: define_stream(input, old_id);
}

static void note_thread(struct renumbering *renumbering, uint32_t process, uint32_t tid)
{
	container_of(renumbering, struct combiner_input, renumbering)->tid = tid;
}

/* What holds for any one period is said of the whole process; its start is the first period's. */
static void take_process(struct combiner_input *input, struct process update)
{
	const struct sighting *sighting = input->sightings[update.id - 1];
	struct combined_process *combined = combined_of(input, update.id);
	const struct period *first = combined->process->periods.items;
	const struct period *last = array_last(&combined->process->periods);
	const struct process *before = &combined->definition;

	if (before->end_ns || (before->id && !sighting->has_period))
		return;
	if (sighting->lacks_times)
		update.caveat = 0;
	if (combined->process->sightings.count > 1) {
		update.flags |= before->flags;
		/* Of a live process, every period but the first was joined late. */
		if (sighting->file->source == SOURCE_LIVE)
			update.flags = (update.flags & ~PROCESS_JOINED_LATE) |
				       (first->sighting->last.flags & PROCESS_JOINED_LATE);
		update.rank = update.rank == RANK_NONE && before->id ? before->rank : update.rank;
		update.host = update.host ?: before->host;
	}
	if (sighting->file->clock_in_doubt)
		update.flags |= PROCESS_CLOCK_IN_DOUBT;
	if (update.caveat)
		combined->caveat_of = sighting;
	else if (combined->caveat_of != sighting)
		update.caveat = before->caveat;
	update.id = before->id;
	update.start_ns = first->start_ns;
	update.end_ns = update.end_ns && sighting == last->sighting ? MAX(last->end_ns, 1) : 0;
	definer_process(&input->combiner->definer, &update);
	combined->definition = update;
}

/* The job may go on after this input, and the processes that it left running do not. */
static void end_processes(struct combiner_input *input)
{
	for (uint32_t id = 1; id <= input->sighting_count; id++) {
		struct combined_process *combined = combined_of(input, id);
		const struct period *last = array_last(&combined->process->periods);

		if (combined->definition.id && !combined->definition.end_ns &&
		    last->sighting == input->sightings[id - 1]) {
			combined->definition.end_ns = MAX(last->end_ns, 1);
			definer_process(&input->combiner->definer, &combined->definition);
		}
	}
}

static void take_stream(struct combiner_input *input, const struct stream *old,
			struct stream stream)
{
	*array_at(&input->streams, old->id) = *old;
	stream.id = array_get(&input->new_ids[ID_STREAM], old->id);
	if (stream.id)
		definer_stream(&input->combiner->definer, &stream);
	else if (input->sightings[old->process - 1]->process->sightings.count == 1)
		define_stream(input, old->id);
}

static void take_definition(struct combiner_input *input, const struct record *old)
{
	struct definer *definer = &input->combiner->definer;
	struct record record = *old;

	record_renumber(&record, &input->renumbering);
	switch (record.type) {
	case RECORD_TRACE:
		break;
	case RECORD_STRING:
		*array_at(&input->new_ids[ID_STRING], old->string.id) =
			definer_string(definer, record.string.text);
		break;
	case RECORD_FRAME:
		*array_at(&input->new_ids[ID_FRAME], old->frame.id) =
			definer_frame(definer, record.frame);
		break;
	case RECORD_PROCESS:
		take_process(input, record.process);
		break;
	case RECORD_GPU:
		*array_at(&input->gpu_owners, old->gpu.id) = old->gpu.process;
		*array_at(&input->new_ids[ID_GPU], old->gpu.id) = definer_gpu(definer, record.gpu);
		break;
	case RECORD_STREAM:
		take_stream(input, &old->stream, record.stream);
		break;
	default:
		send(input->combiner, &record);
	}
}

/* Work that one file has with its launch, the next has again as launched before it began. */
static bool is_new_op(struct combiner *combiner, const struct sighting *sighting,
		      const struct op *op)
{
	struct device_stream_key key = { op->gpu, op->device_stream };
	struct device_stream *stream =
		map_obtain(&combiner->device_streams, &key, struct device_stream);

	if (op->start_ns <= stream->last_start_ns)
		return stream->user == sighting;
	stream->last_start_ns = op->start_ns;
	stream->user = sighting;
	return true;
}

/* Returns whether the record, which is renumbered, stays. */
static bool fit_to_periods(struct combiner *combiner, const struct sighting *sighting,
			   struct record *record)
{
	if (record->type == RECORD_OP)
		return (record->op.flags & OP_UNTIMED) ||
		       is_new_op(combiner, sighting, &record->op);
	if (record->type != RECORD_CALL)
		return true;
	for (uint32_t i = 0; i < record->call.op_count; i++)
		is_new_op(combiner, sighting, &record->call.ops[i]);
	if (record->call.flags & CALL_UNFINISHED)
		sighting_finish_call(sighting, &record->call);
	return true;
}

/* A loss of no one process is in each dump that overlaps it. */
static bool is_new_loss(struct combiner_input *input, const struct loss *loss)
{
	struct shared_loss *shared = map_obtain(&input->combiner->losses, loss, struct shared_loss);

	shared->input = shared->input ?: input->number;
	return shared->input == input->number;
}

static void take_event(struct combiner_input *input, struct record record,
		       const struct record_extent *extent)
{
	uint32_t process = extent->process ?: array_get(&input->gpu_owners, extent->gpu);
	const struct sighting *sighting = process ? input->sightings[process - 1] : NULL;
	/* What no cut removes is of the moment at which its file ended. */
	uint64_t time_ns = extent->cut == CUT_NEVER ?
				   TIME_NEVER :
				   extent->start_ns + input->renumbering.shift_ns;

	if (sighting && !sighting_speaks_at(sighting, time_ns))
		return;
	input->tid = 0;
	record_renumber(&record, &input->renumbering);
	if (sighting && has_several_periods(sighting) &&
	    !fit_to_periods(input->combiner, sighting, &record))
		return;
	if (sighting || record.type != RECORD_LOSS || is_new_loss(input, &record.loss))
		send(input->combiner, &record);
}

static void input_put(struct sink *sink, const struct record *record)
{
	struct combiner_input *input = container_of(sink, struct combiner_input, sink);
	struct record_extent extent = record_extent(record);

	if (extent.cut == CUT_AS_DEFINITION)
		take_definition(input, record);
	else if (record->type == RECORD_END)
		end_processes(input);
	else if (record->type != RECORD_GAP)
		take_event(input, *record, &extent);
}

struct combiner *combiner_new(const struct periods *periods, struct merge *merge, struct sink *sink)
{
	struct combiner *combiner = alloc_new(struct combiner);

	combiner->definer.sink = sink;
	combiner->processes =
		alloc_zeroed((periods->processes.count + 1) * sizeof(*combiner->processes));
	array_each(process, &periods->processes) {
		struct combined_process *combined = &combiner->processes[(*process)->index];

		*combined = (struct combined_process){ { send_gap }, combiner, *process };
		merge_add(merge, &combined->gaps, find_next_gap(combined));
	}
	return combiner;
}

void combiner_free(struct combiner *combiner)
{
	definer_free(&combiner->definer);
	map_free(&combiner->streams);
	map_free(&combiner->device_streams);
	map_free(&combiner->losses);
	free(combiner->processes);
	free(combiner);
}

struct combiner_input *combiner_input_new(struct combiner *combiner,
					  struct sighting *const *sightings, size_t count,
					  int64_t shift_ns)
{
	struct combiner_input *input = alloc_new(struct combiner_input);

	*input = (struct combiner_input){ { input_put }, { new_id, note_thread, shift_ns },
					  combiner,	 ++combiner->inputs,
					  sightings,	 count };
	return input;
}

struct sink *combiner_input_sink(struct combiner_input *input)
{
	return &input->sink;
}

void combiner_input_free(struct combiner_input *input)
{
	for (int kind = 0; kind < ID_KIND_COUNT; kind++)
		array_free(&input->new_ids[kind]);
	array_free(&input->gpu_owners);
	array_free(&input->streams);
	renumbering_free(&input->renumbering);
	free(input);
}
