// SPDX-License-Identifier: BSD-2-Clause
#include "model/definer.h"

struct known_frame {
	struct frame key; /* with id 0 */
	uint32_t id;
};

struct known_gpu {
	struct gpu key; /* its process and ordinal */
	uint32_t id;
};

uint32_t definer_string(struct definer *definer, const char *text)
{
	size_t known = definer->strings.texts.count;
	uint32_t id = string_pool_add(&definer->strings, text, strnlen(text, STRING_MAX));

	if (id > known)
		sink_put(definer->sink, STRING,
			 .string = { id, string_pool_text(&definer->strings, id) });
	return id;
}

uint32_t definer_frame(struct definer *definer, struct frame frame)
{
	struct known_frame *known;

	frame.id = 0;
	known = map_obtain(&definer->frames, &frame, struct known_frame);
	if (!known->id) {
		frame.id = known->id = map_count(&definer->frames);
		array_push(&definer->frames_by_id, &known->key);
		sink_put(definer->sink, FRAME, .frame = frame);
	}
	return known->id;
}

struct frame definer_frame_at(const struct definer *definer, uint32_t id)
{
	return *definer->frames_by_id.items[id - 1];
}

uint32_t definer_gpu(struct definer *definer, struct gpu gpu)
{
	struct gpu key = { .process = gpu.process, .ordinal = gpu.ordinal };
	struct known_gpu *known = map_obtain(&definer->gpus, &key, struct known_gpu);

	if (!known->id) {
		gpu.id = known->id = map_count(&definer->gpus);
		sink_put(definer->sink, GPU, .gpu = gpu);
	}
	return known->id;
}

void definer_process(struct definer *definer, struct process *process)
{
	if (!process->id)
		process->id = ++definer->process_count;
	sink_put(definer->sink, PROCESS, .process = *process);
}

void definer_stream(struct definer *definer, struct stream *stream)
{
	if (!stream->id)
		stream->id = ++definer->stream_count;
	sink_put(definer->sink, STREAM, .stream = *stream);
}

void definer_free(struct definer *definer)
{
	string_pool_free(&definer->strings);
	map_free(&definer->frames);
	array_free(&definer->frames_by_id);
	map_free(&definer->gpus);
}
