// SPDX-License-Identifier: BSD-2-Clause
#include "model/catalog.h"

#include "base/text.h"
#include "model/collective.h"
#include "model/kernel_name.h"

/* The collectives of a process's next call; or of its last one, until another comes. */
struct announced {
	ARRAY(struct collective) records;
	bool has_call;
};

struct known_source {
	struct source_key {
		uint32_t file, line;
	} key;
	char *text; /* NULL once two processes have disagreed on it */
};

struct known_thread {
	struct thread_key {
		uint32_t process, tid;
	} key;
	uint32_t name;
};

struct known_gap {
	struct gap gap;
	uint64_t earlier_ns; /* in the gaps before it */
};

struct process_gaps {
	ARRAY(struct known_gap) sorted; /* they do not overlap */
};

static const char *const copy_names[COPY_DIRECTION_COUNT][2] = {
	[COPY_UNKNOWN] = { "copy", "copy (pageable)" },
	[COPY_TO_DEVICE] = { "copy to device", "copy to device (pageable)" },
	[COPY_TO_HOST] = { "copy to host", "copy to host (pageable)" },
	[COPY_ON_DEVICE] = { "copy on device", "copy on device" },
	[COPY_ON_HOST] = { "copy on host", "copy on host (pageable)" },
	[COPY_PEER] = { "copy between GPUs", "copy between GPUs" },
};

static void add_source(struct catalog *catalog, const struct source_line *source)
{
	struct source_key key = { source->file, source->line };
	struct known_source *known = map_find(&catalog->sources, &key);
	char *text = text_printable(source->text);

	if (!known) {
		map_obtain(&catalog->sources, &key, struct known_source)->text = text;
		return;
	}
	if (known->text && strcmp(known->text, text) != 0) {
		free(known->text);
		known->text = NULL;
	}
	free(text);
}

static void add_gap(struct catalog *catalog, struct gap gap)
{
	struct process_gaps *gaps = array_at(&catalog->gaps, gap.process);
	uint64_t earlier_ns = catalog_unrecorded_before(catalog, gap.process, TIME_MAX_NS);

	if (gaps->sorted.count)
		gap.start_ns = MAX(gap.start_ns, array_last(&gaps->sorted)->gap.end_ns);
	if (gap.start_ns < gap.end_ns)
		array_push(&gaps->sorted, (struct known_gap){ gap, earlier_ns });
}

static void add_process(struct catalog *catalog, const struct process *process)
{
	*array_at(&catalog->processes, process->id - 1) = *process;
	catalog->has_several_hosts |=
		process->host && catalog->host && process->host != catalog->host;
	catalog->host = process->host ?: catalog->host;
}

static void add_collective(struct catalog *catalog, const struct collective *collective)
{
	struct announced *announced = array_at(&catalog->collectives, collective->process);
	const struct collective *last =
		announced->records.count ? array_last(&announced->records) : NULL;

	if (announced->has_call ||
	    (last && (last->start_ns != collective->start_ns || last->op > collective->op)))
		announced->records.count = 0;
	announced->has_call = false;
	if (announced->records.count < CALL_OPS_MAX)
		array_push(&announced->records, *collective);
}

static void pass_collectives(struct announced *announced, const struct call *call)
{
	if (announced->has_call ||
	    (announced->records.count && announced->records.items->start_ns != call->start_ns))
		announced->records.count = 0;
	announced->has_call = true;
}

const struct collective *catalog_collectives(const struct catalog *catalog, const struct call *call,
					     size_t *count)
{
	const struct announced *announced = call->process < catalog->collectives.count ?
						    &catalog->collectives.items[call->process] :
						    NULL;

	*count = announced ? announced->records.count : 0;
	return *count ? announced->records.items : NULL;
}

void catalog_put(struct catalog *catalog, const struct record *record)
{
	struct thread_key key;

	switch (record->type) {
	case RECORD_TRACE:
		catalog->trace = record->trace;
		break;
	case RECORD_STRING:
		array_push(&catalog->strings,
			   (struct catalog_string){ .text = text_printable(record->string.text) });
		break;
	case RECORD_FRAME:
		array_push(&catalog->frames, record->frame);
		site_add_frame(catalog, &record->frame);
		break;
	case RECORD_SOURCE_LINE:
		add_source(catalog, &record->source_line);
		break;
	case RECORD_PROCESS:
		add_process(catalog, &record->process);
		break;
	case RECORD_GAP:
		add_gap(catalog, record->gap);
		break;
	case RECORD_THREAD:
		key = (struct thread_key){ record->thread.process, record->thread.tid };
		map_obtain(&catalog->threads, &key, struct known_thread)->name =
			record->thread.name;
		break;
	case RECORD_GPU:
		array_push(&catalog->gpus, record->gpu);
		break;
	case RECORD_STREAM:
		*array_at(&catalog->streams, record->stream.id - 1) = record->stream;
		break;
	case RECORD_EVIDENCE:
		array_push(&catalog->evidence, record->evidence);
		break;
	case RECORD_NCCL_CALL:
		array_push(&catalog->nccl_calls, record->nccl_call);
		break;
	case RECORD_JOB_FAILURE:
		if (!catalog->job_failure.pid)
			catalog->job_failure = record->job_failure;
		break;
	case RECORD_PROCESS_FAILURE:
		array_push(&catalog->process_failures, record->process_failure);
		break;
	case RECORD_COLLECTIVE:
		add_collective(catalog, &record->collective);
		break;
	case RECORD_CALL:
		if (record->call.process < catalog->collectives.count)
			pass_collectives(&catalog->collectives.items[record->call.process],
					 &record->call);
		break;
	case RECORD_END:
		catalog->end_ns = record->time_ns;
		break;
	default:
		break;
	}
}

const struct process_failure *catalog_failure(const struct catalog *catalog, uint32_t process)
{
	array_each(failure, &catalog->process_failures) {
		if (failure->pid == catalog_process(catalog, process)->pid)
			return failure;
	}
	return NULL;
}

void catalog_free(struct catalog *catalog)
{
	struct known_source *source;

	map_each(source, &catalog->sources)
		free(source->text);
	map_free(&catalog->sources);
	array_each(string, &catalog->strings) {
		free(string->text);
		free(string->demangled);
	}
	array_free(&catalog->strings);
	array_free(&catalog->frames);
	array_free(&catalog->processes);
	array_free(&catalog->gpus);
	array_free(&catalog->streams);
	array_free(&catalog->sites);
	array_free(&catalog->process_failures);
	array_free(&catalog->evidence);
	array_free(&catalog->nccl_calls);
	array_each(announced, &catalog->collectives)
		array_free(&announced->records);
	array_free(&catalog->collectives);
	array_each(gaps, &catalog->gaps)
		array_free(&gaps->sorted);
	array_free(&catalog->gaps);
	site_chooser_free(&catalog->chooser);
	map_free(&catalog->threads);
	string_pool_free(&catalog->labels);
}

const char *catalog_text(const struct catalog *catalog, uint32_t string)
{
	return string ? catalog->strings.items[string - 1].text : "";
}

const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id)
{
	return &catalog->frames.items[id - 1];
}

const char *catalog_thread_name(const struct catalog *catalog, uint32_t process, uint32_t tid)
{
	struct thread_key key = { process, tid };
	const struct known_thread *thread = map_find(&catalog->threads, &key);

	return thread && thread->name ? catalog_text(catalog, thread->name) : NULL;
}

const struct gap *catalog_gap(const struct catalog *catalog, uint32_t process, size_t index)
{
	if (process >= catalog->gaps.count || index >= catalog->gaps.items[process].sorted.count)
		return NULL;
	return &catalog->gaps.items[process].sorted.items[index].gap;
}

uint64_t catalog_unrecorded_before(const struct catalog *catalog, uint32_t process,
				   uint64_t time_ns)
{
	const struct process_gaps *gaps;
	const struct known_gap *last;
	size_t begun;

	if (process >= catalog->gaps.count)
		return 0;
	gaps = &catalog->gaps.items[process];
	begun = array_bisect(known, &gaps->sorted, known->gap.start_ns < time_ns);
	if (!begun)
		return 0;
	last = &gaps->sorted.items[begun - 1];
	return last->earlier_ns + MIN(last->gap.end_ns, time_ns) - last->gap.start_ns;
}

const char *catalog_source(const struct catalog *catalog, const struct site *site)
{
	struct source_key key = { site->file, site->line };
	const struct known_source *known = map_find(&catalog->sources, &key);

	return known ? known->text : NULL;
}

void catalog_name_kernel(struct catalog *catalog, struct catalog_string *string)
{
	char *demangled = kernel_name_demangle(string->text);
	char *label;

	/* Demangling reassembles the bytes, and may split a character. */
	string->demangled = text_printable(demangled);
	label = kernel_name_shorten(string->demangled);
	string->label = string_pool_text(&catalog->labels,
					 string_pool_add(&catalog->labels, label, strlen(label)));
	string->communicates = collective_of_kernel(string->demangled, &string->operation);
	free(label);
	free(demangled);
}

static const char *generic_name(const struct op *op)
{
	static const char kernel[] = "kernel", memset_name[] = "memset";

	if (op->kind == OP_COPY)
		return copy_names[op->direction][!!(op->flags & OP_PAGEABLE)];
	return op->kind == OP_MEMSET ? memset_name : kernel;
}

const char *catalog_op_name(struct catalog *catalog, const struct op *op)
{
	return op->name ? catalog_kernel_names(catalog, op->name)->demangled : generic_name(op);
}

const char *catalog_op_label(struct catalog *catalog, const struct op *op)
{
	return op->name ? catalog_kernel_names(catalog, op->name)->label : generic_name(op);
}

char *catalog_calls(const struct catalog *catalog, uint32_t copy_api, uint32_t api)
{
	return alloc_printf("%s%s%s", catalog_text(catalog, copy_api), copy_api ? " + " : "",
			    catalog_text(catalog, api));
}

bool catalog_has_open_wait(const struct catalog *catalog, uint32_t process)
{
	array_each(evidence, &catalog->evidence) {
		if (evidence->kind == EVIDENCE_OPEN_WAIT && evidence->process == process)
			return true;
	}
	return false;
}
