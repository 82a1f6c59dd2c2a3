// SPDX-License-Identifier: BSD-2-Clause
#include "model/excerpt.h"

#include "model/catalog.h"
#include "model/definer.h"
#include "model/fields.h"

struct excerpt {
	struct renumbering renumbering;
	const struct catalog *catalog;
	struct definer definer;
	ARRAY(uint32_t) new_ids[ID_KIND_COUNT]; /* by old id; 0 until defined */
	struct map threads;
	ARRAY(uint32_t) undefined_frames;
};

static struct record renumbered(struct excerpt *excerpt, struct record record)
{
	record_renumber(&record, &excerpt->renumbering);
	return record;
}

static uint32_t define_frame(struct excerpt *excerpt, uint32_t old_id)
{
	const struct frame *old = catalog_frame(excerpt->catalog, old_id);
	const char *source = catalog_source(excerpt->catalog,
					    &(struct site){ .file = old->file, .line = old->line });
	struct frame frame =
		renumbered(excerpt, (struct record){ RECORD_FRAME, .frame = *old }).frame;
	uint32_t id = definer_frame(&excerpt->definer, frame);

	if (source)
		sink_put(excerpt->definer.sink, SOURCE_LINE,
			 .source_line = { frame.file, frame.line, source });
	return *array_at(&excerpt->new_ids[ID_FRAME], old_id) = id;
}

/* From the outermost frame in, since a stack may be too deep for recursion. */
static uint32_t define_stack(struct excerpt *excerpt, uint32_t stack)
{
	uint32_t id = 0;

	for (; stack && !array_get(&excerpt->new_ids[ID_FRAME], stack);
	     stack = catalog_frame(excerpt->catalog, stack)->caller)
		array_push(&excerpt->undefined_frames, stack);
	while (excerpt->undefined_frames.count)
		id = define_frame(
			excerpt,
			excerpt->undefined_frames.items[--excerpt->undefined_frames.count]);
	return id;
}

static uint32_t define_stream(struct excerpt *excerpt, uint32_t old_id)
{
	struct record old = { RECORD_STREAM, .stream = *catalog_stream(excerpt->catalog, old_id) };
	struct stream stream = renumbered(excerpt, old).stream;

	stream.id = 0;
	/* Its first work may not be in the excerpt. */
	stream.seen_created = false;
	definer_stream(&excerpt->definer, &stream);
	return stream.id;
}

static uint32_t define_gpu(struct excerpt *excerpt, uint32_t old_id)
{
	struct record old = { RECORD_GPU, .gpu = *catalog_gpu(excerpt->catalog, old_id) };

	return definer_gpu(&excerpt->definer, renumbered(excerpt, old).gpu);
}

static uint32_t new_id(struct renumbering *renumbering, enum id_kind kind, uint32_t old_id)
{
	struct excerpt *excerpt = container_of(renumbering, struct excerpt, renumbering);
	uint32_t id = array_get(&excerpt->new_ids[kind], old_id);

	if (id || kind == ID_PROCESS)
		return id;
	if (kind == ID_STRING)
		id = definer_string(&excerpt->definer, catalog_text(excerpt->catalog, old_id));
	else if (kind == ID_FRAME)
		id = define_stack(excerpt, old_id);
	else
		id = kind == ID_GPU ? define_gpu(excerpt, old_id) : define_stream(excerpt, old_id);
	return *array_at(&excerpt->new_ids[kind], old_id) = id;
}

static void define_thread(struct renumbering *renumbering, uint32_t process, uint32_t tid)
{
	struct excerpt *excerpt = container_of(renumbering, struct excerpt, renumbering);
	uint64_t key = (uint64_t)process << 32 | tid;
	const char *name;

	if (map_find(&excerpt->threads, &key))
		return;
	map_obtain(&excerpt->threads, &key, uint64_t);
	name = catalog_thread_name(excerpt->catalog, process, tid);
	if (name)
		sink_put(excerpt->definer.sink, THREAD,
			 .thread = { new_id(renumbering, ID_PROCESS, process), tid,
				     definer_string(&excerpt->definer, name) });
}

struct excerpt *excerpt_new(const struct catalog *catalog, struct sink *sink)
{
	struct excerpt *excerpt = alloc_new(struct excerpt);

	*excerpt = (struct excerpt){ { new_id, define_thread }, catalog, { sink } };
	return excerpt;
}

void excerpt_put(struct excerpt *excerpt, const struct record *record)
{
	struct record copy = renumbered(excerpt, *record);

	if (copy.type == RECORD_PROCESS) {
		uint32_t *id = array_at(&excerpt->new_ids[ID_PROCESS], copy.process.id);

		copy.process.id = *id;
		definer_process(&excerpt->definer, &copy.process);
		*id = copy.process.id;
	} else {
		excerpt->definer.sink->put(excerpt->definer.sink, &copy);
	}
}

void excerpt_free(struct excerpt *excerpt)
{
	for (int kind = 0; kind < ID_KIND_COUNT; kind++)
		array_free(&excerpt->new_ids[kind]);
	array_free(&excerpt->undefined_frames);
	map_free(&excerpt->threads);
	definer_free(&excerpt->definer);
	renumbering_free(&excerpt->renumbering);
	free(excerpt);
}
