// SPDX-License-Identifier: BSD-2-Clause
#include "output/perfetto/queue_depth.h"

#include "base/clock.h"

struct queue_step {
	struct gpu_queue *queue;
	int change;
};

struct gpu_queue {
	struct track track;
	struct queue_step up, down; /* what the heap points to */
	uint64_t changed_ns;
	int64_t depth;
	int64_t written_depth;
};

void queue_depth_add(struct queue_depth *depth, uint32_t gpu, uint64_t from_ns, uint64_t until_ns)
{
	struct gpu_queue **slot = array_at(&depth->queues, gpu), *queue = *slot;

	if (!queue) {
		queue = *slot = alloc_new(struct gpu_queue);
		queue->track = tracks_gpu(depth->tracks, gpu, GPU_TRACK_QUEUE);
		queue->up = (struct queue_step){ queue, 1 };
		queue->down = (struct queue_step){ queue, -1 };
	}
	heap_push(&depth->steps, from_ns, &queue->up);
	if (until_ns != TIME_NEVER)
		heap_push(&depth->steps, until_ns, &queue->down);
}

static void write_value(struct queue_depth *depth, struct gpu_queue *queue)
{
	if (queue->depth != queue->written_depth)
		encoder_count(depth->tracks->encoder, queue->track, queue->changed_ns,
			      queue->depth);
	queue->written_depth = queue->depth;
}

/* A value waits for the next later step, so that steps at one instant make one sample. */
void queue_depth_write(struct queue_depth *depth, uint64_t until_ns)
{
	while (depth->steps.entries.count) {
		uint64_t time_ns = depth->steps.entries.items[0].time_ns;
		const struct queue_step *step = heap_pop_until(&depth->steps, until_ns);

		if (!step)
			break;
		if (time_ns > step->queue->changed_ns) {
			write_value(depth, step->queue);
			step->queue->changed_ns = time_ns;
		}
		step->queue->depth += step->change;
	}
	if (until_ns != TIME_NEVER)
		return;
	array_each(queue, &depth->queues) {
		if (*queue)
			write_value(depth, *queue);
	}
}

void queue_depth_free(struct queue_depth *depth)
{
	array_each(queue, &depth->queues)
		free(*queue);
	array_free(&depth->queues);
	heap_free(&depth->steps);
}
