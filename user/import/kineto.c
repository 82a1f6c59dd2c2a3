// SPDX-License-Identifier: BSD-2-Clause
/* What the events of a PyTorch profiler (Kineto) trace mean. One file is one process. */
#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "import/chrome_json.h"
#include "import/collectives.h"
#include "import/foreign.h"
#include "import/module_loads.h"
#include "import/readers.h"
#include "import/whole_span.h"
#include "model/cuda_call.h"

struct process_name {
	int64_t pid;
	uint32_t name;
};

struct kineto {
	struct chrome_trace trace;
	struct reading *reading;
	struct profile *profile;
	struct table *table;
	ARRAY(struct process_name) process_names;
	bool has_launch, has_host_events, has_range_profile;
	bool too_large, cuda_events_ended;
	const char *foreign; /* what else it seems to be, should it have no CUDA calls */
};

struct timed_event {
	const struct chrome_event *fields;
	const char *name;
	int64_t start_ns, end_ns;
	uint32_t tid;
};

static uint32_t intern(struct kineto *kineto, const char *text)
{
	return profile_string(kineto->profile, text, STRING_MAX);
}

/* Unused ids are written as -1 or as 4294967295. */
static uint32_t id_or_zero(const struct chrome_event *event, enum chrome_field field)
{
	uint32_t id = chrome_number(event, field, 0);

	return id == UINT32_MAX ? 0 : id;
}

static struct cupti_ids cupti_ids_of(const struct chrome_event *event)
{
	return (struct cupti_ids){
		.device = chrome_number(event, FIELD_DEVICE, chrome_number(event, FIELD_PID, 0)),
		.context = chrome_number(event, FIELD_CONTEXT, CUPTI_ID_UNKNOWN),
		.stream = chrome_number(event, FIELD_STREAM, CUPTI_ID_UNKNOWN),
	};
}

static bool refuse(struct kineto *kineto, char *why)
{
	kineto->reading->refusal = why;
	return false;
}

static bool has_room(struct kineto *kineto)
{
	kineto->too_large = profile_is_too_large(kineto->profile, kineto->table->path);
	return !kineto->too_large;
}

static bool take_call(struct kineto *kineto, const struct timed_event *event, int unused)
{
	struct table *table = kineto->table;
	uint32_t pid = chrome_number(event->fields, FIELD_PID, 0);
	size_t count = table->calls.count;

	if (event->name[0] != 'c' && foreign_by_call(event->name))
		return refuse(kineto, alloc_string(foreign_by_call(event->name)));
	table_add_call(kineto->profile, table,
		       (struct table_call){
			       .start_ns = event->start_ns,
			       .end_ns = event->end_ns,
			       .tid = event->tid,
			       .api = intern(kineto, event->name),
			       .correlation = chrome_number(event->fields, FIELD_CORRELATION, 0),
		       });
	if (table->calls.count == count)
		return true;
	whole_span_note_call(table);
	kineto->cuda_events_ended = false;
	if (!kineto->has_launch)
		table->pid = pid;
	if (!call_kind_runs_on_device(array_last(&table->calls)->kind))
		return true;
	kineto->has_launch = true;
	if (pid == table->pid)
		return true;
	return refuse(
		kineto,
		alloc_printf(
			"merges processes %u and %u, and does not say whose each kernel is; give the files that it was merged from",
			table->pid, pid));
}

/* As in "Memcpy HtoD (Pageable -> Device)", where A is an array on the device. */
static enum copy_direction direction_of(const char *name)
{
	const char *to = strstr(name, "to");

	if (!to || to == name || !strchr("HDAP", to[-1]) || !to[2])
		return COPY_UNKNOWN;
	if (to[-1] == 'P')
		return COPY_PEER;
	if (to[-1] == 'H')
		return to[2] == 'H' ? COPY_ON_HOST : COPY_TO_DEVICE;
	return to[2] == 'H' ? COPY_TO_HOST : COPY_ON_DEVICE;
}

static bool take_op(struct kineto *kineto, const struct timed_event *event, int kind)
{
	struct cupti_ids ids = cupti_ids_of(event->fields);
	struct table_op op = {
		.start_ns = event->start_ns,
		.end_ns = event->end_ns,
		.bytes = MAX(chrome_number(event->fields, FIELD_BYTES, 0), 0),
		.correlation = chrome_number(event->fields, FIELD_CORRELATION, 0),
		.name = kind == OP_KERNEL ? intern(kineto, event->name) : 0,
		.kind = kind,
	};

	for (int axis = 0; axis < 3; axis++) {
		op.grid[axis] = chrome_number(event->fields, FIELD_GRID + axis, 0);
		op.block[axis] = chrome_number(event->fields, FIELD_BLOCK + axis, 0);
	}
	if (kind == OP_COPY) {
		op.direction = direction_of(event->name);
		op.flags = strstr(event->name, "Pageable") ? OP_PAGEABLE : 0;
	}
	if (ids.stream == CUPTI_ID_UNKNOWN)
		ids.stream = event->tid;
	kineto->table->cut.last_op_of = op.correlation;
	kineto->cuda_events_ended = false;
	table_add_op(kineto->profile, kineto->table, op, ids);
	collectives_take_arguments(kineto->profile, kineto->table, event->fields);
	return true;
}

/* A wait for an event also names the call that recorded the event, and that call's stream. */
static bool take_sync(struct kineto *kineto, const struct timed_event *event, int unused)
{
	uint32_t record = id_or_zero(event->fields, FIELD_WAIT_RECORD);
	struct table_link link = {
		.event = (uint64_t)id_or_zero(event->fields, FIELD_WAIT_EVENT) << 32 | record,
		.ids = cupti_ids_of(event->fields),
		.correlation = chrome_number(event->fields, FIELD_CORRELATION, 0),
	};

	table_add_link(kineto->profile, kineto->table, link);
	link.ids.stream = chrome_number(event->fields, FIELD_WAIT_STREAM, CUPTI_ID_UNKNOWN);
	link.correlation = record;
	table_add_link(kineto->profile, kineto->table, link);
	return true;
}

static bool take_span(struct kineto *kineto, const struct timed_event *event, int kind)
{
	struct table_span span = { event->start_ns, event->end_ns, event->tid, .kind = kind };
	struct table_cut *cut = &kineto->table->cut;

	kineto->has_host_events = true;
	kineto->table->lost[LOSS_MALFORMED_EVENT] += !table_time_is_sane(span.start_ns);
	if (table_time_is_sane(span.end_ns) && span.start_ns > 0 && span.start_ns <= span.end_ns) {
		cut->host_is_whole = !kineto->table->calls.count;
		cut->host.start_ns = MIN(cut->host.start_ns, span.start_ns);
		cut->host.end_ns = MAX(cut->host.end_ns, span.end_ns);
		if (text_starts_with(event->name, PROFILER_STEP_PREFIX)) {
			array_push(&cut->steps, (struct interval){ span.start_ns, span.end_ns });
			cut->step_tid = span.tid;
		}
	}
	reading_add_label(kineto->reading, kineto->table, span, event->name,
			  chrome_number(event->fields, FIELD_AUTOGRAD_SEQUENCE, -1));
	/* A step's stack is that of the profiler's step(), and not of what the step did. */
	if (text_starts_with(event->name, PROFILER_STEP_PREFIX))
		return true;
	span.kind = SPAN_CALL_STACK;
	span.name = intern(kineto, chrome_text(event->fields, FIELD_CALL_STACK));
	table_add_span(kineto->profile, kineto->table, span);
	return true;
}

static bool take_overhead(struct kineto *kineto, const struct timed_event *event, int unused)
{
	if (module_load_is_named(event->name) && table_time_is_sane(event->end_ns) &&
	    event->start_ns <= event->end_ns) {
		array_push(&kineto->table->loads,
			   (struct table_load){ event->start_ns, event->end_ns });
		kineto->profile->rows++;
	}
	return true;
}

static bool take_range_profile(struct kineto *kineto, const struct timed_event *event, int unused)
{
	kineto->has_range_profile = true;
	return true;
}

/* The profiler writes its own span only after the last of CUPTI's records. */
static bool take_profiler_span(struct kineto *kineto, const struct timed_event *event, int unused)
{
	kineto->cuda_events_ended = kineto->table->calls.count;
	return true;
}

/* The capitalised names are those of 2020 to 2022. */
static const struct category {
	const char *name;
	bool (*take)(struct kineto *kineto, const struct timed_event *event, int kind);
	int kind;
} categories[] = {
	{ "cpu_op", take_span, SPAN_OPERATOR },
	{ "python_function", take_span, SPAN_PYTHON },
	{ "cuda_runtime", take_call },
	{ "kernel", take_op, OP_KERNEL },
	{ "cuda_driver", take_call },
	{ "gpu_memcpy", take_op, OP_COPY },
	{ "gpu_memset", take_op, OP_MEMSET },
	{ "user_annotation", take_span, SPAN_RANGE },
	{ "cuda_sync", take_sync },
	{ "cuda_event", take_sync },
	{ "overhead", take_overhead },
	{ "cuda_profiler_range", take_range_profile },
	{ "Trace", take_profiler_span },
	{ "Operator", take_span, SPAN_OPERATOR },
	{ "Runtime", take_call },
	{ "Kernel", take_op, OP_KERNEL },
	{ "Memcpy", take_op, OP_COPY },
	{ "Memset", take_op, OP_MEMSET },
};

static bool take_timed(struct kineto *kineto, const struct chrome_event *fields,
		       const struct category *category)
{
	int64_t start_ns = chrome_number(fields, FIELD_TS, INT64_MIN);
	int64_t duration_ns = chrome_number(fields, FIELD_DUR, -1);
	struct timed_event event = { fields, chrome_text(fields, FIELD_NAME), start_ns, INT64_MIN,
				     chrome_number(fields, FIELD_TID, 0) };

	/* The table knows what to do with each kind of event whose times make no sense. */
	if (table_time_is_sane(start_ns) && table_time_is_sane(duration_ns))
		event.end_ns = start_ns + duration_ns;
	return category->take(kineto, &event, category->kind) && has_room(kineto);
}

/* A host thread is named as in "thread 4121 (python)"; other names are the device's lanes. */
static void take_thread_name(struct kineto *kineto, uint32_t tid, const char *text)
{
	const char *name = strchr(text, '(');

	if (name && text_starts_with(text, "thread ") && text_ends_with(name, ")"))
		array_push(&kineto->table->threads,
			   (struct table_thread){ tid, profile_string(kineto->profile, name + 1,
								      strlen(name) - 2) });
}

static bool take_metadata(struct kineto *kineto, const struct chrome_event *event)
{
	const char *what = chrome_text(event, FIELD_NAME);
	const char *name = chrome_text(event, FIELD_NAME_ARGUMENT);

	if (!strcmp(what, "process_name")) {
		kineto->foreign = foreign_by_process(kineto->foreign, name);
		array_push(&kineto->process_names,
			   (struct process_name){ chrome_number(event, FIELD_PID, -1),
						  profile_program_name(kineto->profile, name) });
	} else if (!strcmp(what, "thread_name")) {
		take_thread_name(kineto, chrome_number(event, FIELD_TID, 0), name);
	}
	kineto->profile->rows++;
	return has_room(kineto);
}

static bool take_event(struct chrome_trace *trace, const struct chrome_event *event)
{
	struct kineto *kineto = container_of(trace, struct kineto, trace);
	const char *category = chrome_text(event, FIELD_CATEGORY);
	char phase = chrome_text(event, FIELD_PHASE)[0];

	if (phase == 'M')
		return take_metadata(kineto, event);
	for (size_t i = 0; phase == 'X' && i < LENGTH_OF(categories); i++) {
		if (!strcmp(category, categories[i].name))
			return take_timed(kineto, event, &categories[i]);
	}
	if (!kineto->table->calls.count)
		kineto->foreign = foreign_by_category(kineto->foreign, category);
	return true;
}

static const char *why_no_calls(const struct kineto *kineto)
{
	if (kineto->foreign)
		return kineto->foreign;
	if (kineto->table->ops.count)
		return "has kernels but no CUDA calls, so it shows no waits; profile with ProfilerActivity.CPU and CUDA, and keep the cuda_runtime events";
	if (kineto->has_host_events)
		return "is a CPU-only trace, with no CUDA calls; add ProfilerActivity.CUDA to the profiler's activities, and check that the job uses the GPU";
	if (kineto->trace.has_events)
		return "holds no events of the PyTorch profiler; write a trace with export_chrome_trace() after the profiler's active steps";
	return "is JSON but not a PyTorch profiler trace, as it has no traceEvents; write one with export_chrome_trace()";
}

static const char *why_no_ops(const struct kineto *kineto)
{
	if (kineto->has_range_profile)
		return "The trace has no device records, because the profiler was collecting CUPTI counters, which replaces them. Profile without profiler_metrics to see what each wait absorbed.";
	return "The trace has CUDA calls but no device records. CUPTI gives none if it is older than the GPU or the driver, or if another profiler holds it; look for its warnings in the profile's log.";
}

static void warn_of_damage(const struct kineto *kineto)
{
	const struct chrome_trace *trace = &kineto->trace;
	const char *path = kineto->table->path;

	if (trace->syntax_errors)
		log_warning(
			"%s is not valid JSON in %lu place%s, first near byte %lu; read the rest",
			path, trace->syntax_errors, plural(trace->syntax_errors),
			trace->first_error_offset);
	if (trace->cut_short)
		log_warning(
			"%s is cut short (a killed job, a full disk or an unfinished copy); read what is whole in it",
			path);
}

/* A file with calls is of use as far as it goes, whatever it was packed in. */
static void judge_input(struct kineto *kineto)
{
	struct input *input = kineto->reading->input;
	const struct table *table = kineto->table;

	input_forgive_cut(input);
	if (table->calls.count || kineto->foreign)
		return;
	if (kineto->trace.cut_short)
		input_fail(
			input, FAULT_CUT_SHORT,
			"is cut short before its first CUDA call; copy it again, or let the profiler finish writing");
	else if (table->lost[LOSS_MALFORMED_EVENT] && !kineto->has_host_events)
		input_fail(
			input, FAULT_UNREADABLE,
			"is damaged, and none of its CUDA calls can be read; copy it again from its source");
}

static void conclude(struct kineto *kineto)
{
	const struct chrome_trace *trace = &kineto->trace;
	struct table *table = kineto->table;

	array_each(process, &kineto->process_names) {
		if (process->pid == table->pid)
			table->name = process->name;
	}
	if (trace->rank >= 0 && trace->rank < RANK_NONE)
		table->rank = trace->rank;
	if (trace->world_size > 0 && trace->world_size < RANK_NONE)
		table->world_size = trace->world_size;
	if (trace->base_time_ns > 0 && table_time_is_sane(trace->base_time_ns))
		table->clock_base_ns = trace->base_time_ns;
	table->cut.took_cuda_events =
		trace->cut_short && !trace->events_ended && !kineto->cuda_events_ended;
	/* In a file that is cut short, these may go on after the CUDA events have stopped. */
	if (!trace->cut_short)
		table_cover(table, table->cut.host.start_ns, table->cut.host.end_ns);
	table->lost[LOSS_MALFORMED_EVENT] += trace->syntax_errors;
	table->lost[LOSS_INPUT_CUT_SHORT] = trace->cut_short;
	table->why_no_ops = why_no_ops(kineto);
	kineto->reading->why_no_calls = why_no_calls(kineto);
	judge_input(kineto);
	if (table->calls.count && !kineto->reading->quiet)
		warn_of_damage(kineto);
}

int kineto_read(struct reading *reading)
{
	struct kineto kineto = { .trace.take_event = take_event,
				 .reading = reading,
				 .profile = reading->profile,
				 .table = profile_add_table(reading->profile,
							    reading->input->path) };

	chrome_json_read(reading->input, &kineto.trace);
	reading->is_profile = kineto.trace.is_trace;
	reading->is_other_json = kineto.trace.is_invalid;
	reading->has_more = kineto.trace.has_more;
	if (reading->input->fault != FAULT_UNREADABLE && !reading->refusal && !kineto.too_large)
		conclude(&kineto);
	array_free(&kineto.process_names);
	return kineto.too_large ? -E2BIG : 0;
}
