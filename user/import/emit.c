// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends the tables as one stream of records. An event is named by the call after which it was
 * recorded. Where that is a launch, the record, the wait for it and its end are implied calls.
 */
#include "base/text.h"
#include "import/stages.h"
#include "model/label.h"
#include "model/cuda_call.h"

struct emitter {
	const struct profile *profile;
	struct definer *definer;
	ARRAY(uint32_t) strings; /* the records' ids by the profile's */
	ARRAY(struct op) ops;
	struct cursor *cursors; /* one for each table */
};

struct cursor {
	struct merge_source source;
	struct emitter *emitter;
	struct table *table;
	int64_t shift_ns;
	struct process process;
	size_t next_call, next_doing;
};

static uint32_t string_of(struct emitter *emitter, uint32_t string)
{
	uint32_t *id = array_at(&emitter->strings, string);

	if (string && !*id)
		*id = definer_string(emitter->definer,
				     string_pool_text(&emitter->profile->strings, string));
	return *id;
}

static uint32_t stream_of(struct emitter *emitter, const struct cursor *cursor, uint32_t number)
{
	struct table_stream *stream = number ? table_stream(cursor->table, number) : NULL;

	if (stream && !stream->id) {
		struct stream definition = { .process = cursor->process.id,
					     .context = stream->context,
					     .kind = stream->kind,
					     .handle = stream->ids.stream };

		definer_stream(emitter->definer, &definition);
		stream->id = definition.id;
	}
	return stream ? stream->id : 0;
}

static struct op op_of(struct emitter *emitter, const struct cursor *cursor,
		       const struct table_op *op)
{
	const struct cupti_ids *ids = &table_stream(cursor->table, op->stream)->ids;
	bool timed = !(op->flags & OP_UNTIMED);

	return (struct op){ .start_ns = timed ? op->start_ns + cursor->shift_ns : 0,
			    .end_ns = timed ? op->end_ns + cursor->shift_ns : 0,
			    .bytes = op->kind == OP_KERNEL ? 0 : op->bytes,
			    .gpu = definer_gpu(emitter->definer,
					       (struct gpu){ .process = cursor->process.id,
							     .ordinal = ids->device }),
			    .device_stream = ids->stream,
			    .correlation = op->correlation,
			    .name = string_of(emitter, op->name),
			    .kind = op->kind,
			    .flags = op->flags,
			    .direction = op->direction };
}

static void add_ops(struct emitter *emitter, const struct cursor *cursor,
		    const struct table_call *from, struct call *call)
{
	const struct table_op *ops = &cursor->table->ops.items[from->first_op];

	emitter->ops.count = 0;
	for (uint32_t i = 0; i < from->op_count; i++) {
		array_push(&emitter->ops, op_of(emitter, cursor, &ops[i]));
		call->bytes += call->kind == CALL_GRAPH_LAUNCH ? 0 : ops[i].bytes;
	}
	call->ops = emitter->ops.items;
	call->op_count = from->op_count;
	for (int axis = 0; axis < 3 && call->kind == CALL_LAUNCH; axis++) {
		call->grid[axis] = ops->grid[axis];
		call->block[axis] = ops->block[axis];
	}
}

static void put_implied(struct emitter *emitter, const struct call *beside, enum call_kind kind,
			uint32_t event)
{
	uint32_t api = definer_string(emitter->definer, "");

	sink_put(emitter->definer->sink, CALL,
		 .call = { .start_ns = beside->start_ns,
			   .end_ns = beside->start_ns,
			   .object = event,
			   .process = beside->process,
			   .api = api,
			   .stream = kind == CALL_EVENT_DESTROY ? 0 : beside->stream,
			   .count = 1,
			   .flags = CALL_IMPLIED | CALL_INFERRED,
			   .kind = kind });
}

static struct call call_of(struct emitter *emitter, const struct cursor *cursor,
			   const struct table_call *from)
{
	struct call call = {
		.start_ns = from->start_ns + cursor->shift_ns,
		.end_ns = from->end_ns + cursor->shift_ns,
		.process = cursor->process.id,
		.tid = from->tid,
		.api = string_of(emitter, from->api) ?: definer_string(emitter->definer, ""),
		.stack = from->stack,
		.correlation = from->correlation,
		.context = from->context,
		.stream = stream_of(emitter, cursor, from->stream),
		.result = from->result,
		.count = from->count,
		.flags = from->flags,
		.kind = from->kind,
	};

	if (from->api)
		call.direction = emitter->profile->apis.items[from->api].spec.direction;
	if (from->op_count)
		add_ops(emitter, cursor, from, &call);
	else if (from->kind == CALL_EVENT_RECORD)
		/* Those that nothing waits for can all share one name. */
		call.object =
			from->last_awaiter ? table_call_number(cursor->table, from) : UINT64_MAX;
	else
		call.object = from->awaited;
	return call;
}

static void emit_collectives(struct emitter *emitter, const struct table *table,
			     const struct table_call *from, const struct call *call)
{
	for (const struct table_collective *entry = table_collective_from(table, from->first_op);
	     entry && entry <= array_last(&table->collectives) &&
	     entry->key - from->first_op < from->op_count;
	     entry++) {
		struct collective collective = entry->what;

		collective.start_ns = call->start_ns;
		collective.process = call->process;
		collective.op = entry->key - from->first_op;
		collective.place = entry->has_place ? collective.place : table->rank;
		sink_put(emitter->definer->sink, COLLECTIVE, .collective = collective);
	}
}

static void emit_call(struct emitter *emitter, const struct cursor *cursor,
		      const struct table_call *from)
{
	uint32_t number = table_call_number(cursor->table, from);
	struct call call = call_of(emitter, cursor, from);

	if (from->import_flags & IMPORT_AFTER_UNSEEN)
		put_implied(emitter, &call, CALL_EXTERNAL_WAIT, 0);
	if (from->op_count && from->awaited)
		put_implied(emitter, &call, CALL_STREAM_WAIT, from->awaited);
	if (from->op_count)
		emit_collectives(emitter, cursor->table, from, &call);
	sink_put(emitter->definer->sink, CALL, .call = call);
	if (from->op_count && from->last_awaiter)
		put_implied(emitter, &call, CALL_EVENT_RECORD, number);
	if (from->awaited && table_call(cursor->table, from->awaited)->last_awaiter == number)
		put_implied(emitter, &call, CALL_EVENT_DESTROY, from->awaited);
}

/* A process that only allocates or queries has no device records to miss. */
static bool lacks_device_times(const struct table *table)
{
	bool launches = false;

	array_each(op, &table->ops) {
		if (!(op->flags & OP_UNTIMED))
			return false;
	}
	array_each(call, &table->calls)
		launches |= call_kind_runs_on_device(call->kind) || call_kind_is_sync(call->kind);
	return launches;
}

static void open_process(struct emitter *emitter, struct cursor *cursor)
{
	const struct table *table = cursor->table;
	struct definer *definer = emitter->definer;
	struct process *process = &cursor->process;

	*process = (struct process){
		.pid = table->pid,
		.flags = table->flags | (table->host ? PROCESS_HAS_HOST : 0) |
			 (table->world_size ? PROCESS_HAS_JOB : 0),
		.rank = table->rank,
		.name = string_of(emitter, table->name) ?:
				definer_string(definer, text_file_name(table->path)),
		.start_ns = table->start_ns + cursor->shift_ns,
		.host = string_of(emitter, table->host),
		.world_size = table->world_size,
	};
	if (!lacks_device_times(table))
		process->flags |= PROCESS_DEVICE_TIMES;
	else if (table->ops.count)
		process->caveat = definer_string(
			definer,
			"None of the trace's device records has usable times, as when CUPTI runs out of device memory.");
	else
		process->caveat = definer_string(definer, table->why_no_ops);
	if (table->caveat)
		process->caveat = definer_string(definer, table->caveat);
	definer_process(definer, process);
	array_each(thread, &table->threads) {
		uint32_t name = string_of(emitter, thread->name);

		sink_put(definer->sink, THREAD, .thread = { process->id, thread->tid, name });
	}
}

/* They lie by thread and then by start, the longest first. */
static void emit_ranges(struct emitter *emitter, const struct cursor *cursor)
{
	const struct table *table = cursor->table;
	ARRAY(const struct table_span *) open = { 0 };

	array_each(span, &table->spans) {
		int64_t start_ns = MAX(span->start_ns, table->start_ns);
		int64_t end_ns = MIN(span->end_ns, table->end_ns);
		uint32_t name = string_of(emitter, span->name);
		bool nests;

		if (start_ns > end_ns || !name)
			continue;
		while (open.count && ((*array_last(&open))->tid != span->tid ||
				      (*array_last(&open))->end_ns <= span->start_ns))
			open.count--;
		nests = !open.count || span->end_ns <= (*array_last(&open))->end_ns;
		if (nests)
			array_push(&open, span);
		sink_put(emitter->definer->sink, RANGE,
			 .range = { start_ns + cursor->shift_ns, end_ns + cursor->shift_ns,
				    cursor->process.id, span->tid, name,
				    nests ? 0 : RANGE_OVERLAPS });
	}
	array_free(&open);
}

/* They come before the calls, since steps are cut as those go by. */
static void emit_profiler_steps(struct emitter *emitter, const struct cursor *cursor)
{
	const struct table *table = cursor->table;

	array_each(step, &table->cut.steps) {
		int64_t start_ns = MAX(step->start_ns, table->start_ns);
		int64_t end_ns = MIN(step->end_ns, table->end_ns);
		bool is_cut = end_ns - start_ns < (step->end_ns - step->start_ns) / 10 * 9;
		uint32_t name = definer_string(emitter->definer, PROFILER_STEP_RANGE);

		if (start_ns < end_ns)
			sink_put(emitter->definer->sink, RANGE,
				 .range = { start_ns + cursor->shift_ns, end_ns + cursor->shift_ns,
					    cursor->process.id, table->cut.step_tid, name,
					    RANGE_OVERLAPS | (is_cut ? RANGE_UNFINISHED : 0) });
	}
}

static void close_process(struct emitter *emitter, struct cursor *cursor)
{
	struct process *process = &cursor->process;

	process->end_ns = MAX(cursor->table->end_ns + cursor->shift_ns, 1);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		if (cursor->table->lost[cause])
			sink_put(emitter->definer->sink, LOSS,
				 .loss = { process->end_ns, cursor->table->lost[cause], cause,
					   process->id });
	}
	definer_process(emitter->definer, process);
	/* The analysis takes most memory at the end, and so can have this. */
	array_free(&cursor->table->calls);
	array_free(&cursor->table->ops);
	array_free(&cursor->table->doings);
	array_free(&cursor->table->collectives);
}

static void emit_doing(const struct cursor *cursor, const struct table_doing *doing)
{
	sink_put(cursor->emitter->definer->sink, THREAD_SPAN,
		 .thread_span = { doing->start_ns + cursor->shift_ns,
				  doing->end_ns + cursor->shift_ns, cursor->process.id, doing->tid,
				  doing->status, .stack = doing->stack,
				  .waker_tid = doing->waker_tid });
}

#define next_start_ns(rows, next) \
	((next) < (rows)->count ? (rows)->items[next].start_ns : INT64_MAX)

static uint64_t next_time_ns(const struct cursor *cursor)
{
	int64_t time_ns = MIN(next_start_ns(&cursor->table->calls, cursor->next_call),
			      next_start_ns(&cursor->table->doings, cursor->next_doing));

	return time_ns == INT64_MAX ? TIME_NEVER : (uint64_t)(time_ns + cursor->shift_ns);
}

static uint64_t advance(struct merge_source *source)
{
	struct cursor *cursor = container_of(source, struct cursor, source);
	const struct table *table = cursor->table;
	uint64_t next_ns;

	if (next_start_ns(&table->doings, cursor->next_doing) <
	    next_start_ns(&table->calls, cursor->next_call)) {
		emit_doing(cursor, &table->doings.items[cursor->next_doing++]);
	} else {
		const struct table_call *call = &table->calls.items[cursor->next_call++];

		if (!(call->import_flags & IMPORT_DROPPED))
			emit_call(cursor->emitter, cursor, call);
	}
	next_ns = next_time_ns(cursor);
	if (next_ns == TIME_NEVER)
		close_process(cursor->emitter, cursor);
	return next_ns;
}

struct emitter *emitter_new(const struct profile *profile, struct definer *definer)
{
	struct emitter *emitter = alloc_new(struct emitter);

	*emitter = (struct emitter){ profile, definer };
	emitter->cursors = alloc_resize(NULL, profile->tables.count + 1, sizeof(struct cursor));
	return emitter;
}

void emitter_add_table(struct emitter *emitter, size_t index, int64_t shift_ns, struct merge *merge)
{
	struct cursor *cursor = &emitter->cursors[index];

	*cursor = (struct cursor){
		{ advance }, emitter, emitter->profile->tables.items[index], shift_ns
	};
	open_process(emitter, cursor);
	emit_ranges(emitter, cursor);
	emit_profiler_steps(emitter, cursor);
	merge_add(merge, &cursor->source, next_time_ns(cursor));
}

void emitter_free(struct emitter *emitter)
{
	array_free(&emitter->strings);
	array_free(&emitter->ops);
	free(emitter->cursors);
	free(emitter);
}
