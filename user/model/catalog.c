// SPDX-License-Identifier: BSD-2-Clause
#include "model/catalog.h"

#include "base/text.h"
#include "model/kernel_name.h"
#include "model/plumbing.h"

struct catalog_string {
	char *text;
	char *demangled; /* these two are made at first use */
	const char *label;
};

/* How well a frame serves as a site. The innermost of the best rank is chosen. */
enum site_rank {
	RANK_USELESS,
	RANK_PLUMBING,
	RANK_OPERATOR,
	RANK_RANGE,
	RANK_CODE,
};

struct catalog_frame {
	struct frame frame;
	uint32_t best; /* the frame that is this stack's site */
	uint32_t site; /* 0 until asked for */
	enum site_rank best_rank;
};

struct known_site {
	struct site key;
	uint32_t id;
};

struct known_thread {
	struct thread_key {
		uint32_t process, tid;
	} key;
	uint32_t name;
};

static const char *const copy_names[COPY_DIRECTION_COUNT][2] = {
	[COPY_UNKNOWN] = { "copy", "copy (pageable)" },
	[COPY_TO_DEVICE] = { "copy to device", "copy to device (pageable)" },
	[COPY_TO_HOST] = { "copy to host", "copy to host (pageable)" },
	[COPY_ON_DEVICE] = { "copy on device", "copy on device" },
	[COPY_ON_HOST] = { "copy on host", "copy on host (pageable)" },
	[COPY_PEER] = { "copy between GPUs", "copy between GPUs" },
};

static enum site_rank rank_of(const struct catalog *catalog, const struct frame *frame)
{
	if (frame->kind == FRAME_OPERATOR)
		return RANK_OPERATOR;
	if (frame->kind == FRAME_RANGE)
		return RANK_RANGE;
	if (!frame->file)
		return RANK_USELESS;
	return plumbing_file(catalog_text(catalog, frame->file)) ? RANK_PLUMBING : RANK_CODE;
}

static void add_frame(struct catalog *catalog, const struct frame *frame)
{
	struct catalog_frame added = { .frame = *frame,
				       .best = frame->id,
				       .best_rank = rank_of(catalog, frame) };

	if (frame->caller) {
		const struct catalog_frame *caller = &catalog->frames.items[frame->caller - 1];

		/* Of nested operators the outermost is the one that the program called. */
		if (caller->best_rank > added.best_rank ||
		    (caller->best_rank == RANK_OPERATOR && added.best_rank == RANK_OPERATOR)) {
			added.best = caller->best;
			added.best_rank = caller->best_rank;
		}
	}
	array_push(&catalog->frames, added);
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
		add_frame(catalog, &record->frame);
		/* Ties sort by site id, which must not depend on the output that asks first. */
		catalog_site_of(catalog, record->frame.id);
		break;
	case RECORD_PROCESS:
		*array_at(&catalog->processes, record->process.id - 1) = record->process;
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
	case RECORD_END:
		catalog->end_ns = record->time_ns;
		break;
	default:
		break;
	}
}

void catalog_free(struct catalog *catalog)
{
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
	map_free(&catalog->site_ids);
	map_free(&catalog->threads);
	string_pool_free(&catalog->labels);
}

const char *catalog_text(const struct catalog *catalog, uint32_t string)
{
	return string ? catalog->strings.items[string - 1].text : "";
}

const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id)
{
	return &catalog->frames.items[id - 1].frame;
}

const char *catalog_thread_name(const struct catalog *catalog, uint32_t process, uint32_t tid)
{
	struct thread_key key = { process, tid };
	const struct known_thread *thread = map_find(&catalog->threads, &key);

	return thread && thread->name ? catalog_text(catalog, thread->name) : NULL;
}

uint32_t catalog_site_of(struct catalog *catalog, uint32_t stack)
{
	struct catalog_frame *leaf;
	const struct frame *best;
	struct known_site *known;
	struct site site;

	if (!stack)
		return 0;
	leaf = &catalog->frames.items[stack - 1];
	if (leaf->site || leaf->best_rank == RANK_USELESS)
		return leaf->site;
	best = catalog_frame(catalog, leaf->best);
	site = (struct site){ best->function, best->file, best->line };
	known = map_obtain(&catalog->site_ids, &site, struct known_site);
	if (!known->id) {
		array_push(&catalog->sites, site);
		known->id = catalog->sites.count;
	}
	leaf->site = known->id;
	return leaf->site;
}

static const struct catalog_string *kernel_names(struct catalog *catalog, uint32_t id)
{
	struct catalog_string *string = &catalog->strings.items[id - 1];

	if (!string->demangled) {
		char *demangled = kernel_name_demangle(string->text);
		char *label;

		/* Demangling reassembles the bytes, and may split a character. */
		string->demangled = text_printable(demangled);
		label = kernel_name_shorten(string->demangled);
		string->label = string_pool_text(
			&catalog->labels, string_pool_add(&catalog->labels, label, strlen(label)));
		free(label);
		free(demangled);
	}
	return string;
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
	return op->name ? kernel_names(catalog, op->name)->demangled : generic_name(op);
}

const char *catalog_op_label(struct catalog *catalog, const struct op *op)
{
	return op->name ? kernel_names(catalog, op->name)->label : generic_name(op);
}
