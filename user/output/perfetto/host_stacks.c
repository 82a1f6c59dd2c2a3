// SPDX-License-Identifier: BSD-2-Clause
#include "output/perfetto/host_stacks.h"

/* A profiler that records every Python call has millions of shorter ones. */
#define SPAN_MIN_NS (20 * NS_PER_US)
/* Frames that are the same on both sides of so short a hole are drawn across it. */
#define HOLE_MAX_NS (200 * NS_PER_US)
/* Perfetto drops slices that are nested more than 255 deep. */
#define DEPTH_MAX 200
/* A track is as tall as its deepest stack, and an import's would push the GPU off the screen. */
#define LIBRARY_FRAMES_OUTER 2
#define LIBRARY_FRAMES_INNER 5

struct drawn_thread {
	struct thread_id {
		uint32_t process, tid;
	} key;
	struct track track;
	ARRAY(uint32_t) open; /* frames, outermost first */
	uint64_t end_ns;
};

static void close_frames(struct host_stacks *stacks, struct drawn_thread *thread, size_t kept)
{
	for (; thread->open.count > kept; thread->open.count--)
		encoder_end_slice(stacks->tracks->encoder, thread->track, thread->end_ns);
}

static void list_frames(struct host_stacks *stacks, uint32_t stack)
{
	const struct catalog *catalog = stacks->tracks->catalog;
	size_t run = 0;

	stacks->frames.count = 0;
	for (; stack; stack = catalog_frame(catalog, stack)->caller) {
		array_push(&stacks->frames, stack);
		run = catalog_frame_is_of_library(catalog, stack) ? run + 1 : 0;
		if (run > LIBRARY_FRAMES_INNER + 1 + LIBRARY_FRAMES_OUTER) {
			size_t at = stacks->frames.count - LIBRARY_FRAMES_OUTER - 1;

			array_remove(&stacks->frames, at, 1);
			stacks->frames.items[at - 1] = FRAMES_LEFT_OUT;
		}
	}
	array_reverse(&stacks->frames);
	stacks->frames.count = MIN(stacks->frames.count, DEPTH_MAX);
}

void host_stacks_add(struct host_stacks *stacks, const struct thread_span *span)
{
	struct thread_id key = { span->process, span->tid };
	struct drawn_thread *thread = map_obtain(&stacks->threads, &key, struct drawn_thread);
	uint64_t start_ns = MAX(span->start_ns, thread->end_ns);
	size_t shared = 0;

	if (time_since(span->end_ns, start_ns) < SPAN_MIN_NS)
		return;
	if (!thread->track.uuid)
		thread->track = tracks_add_to_thread(stacks->tracks, span->process, span->tid,
						     "stacks and state");
	list_frames(stacks, span->stack);
	while (start_ns - thread->end_ns <= HOLE_MAX_NS &&
	       shared < MIN(thread->open.count, stacks->frames.count) &&
	       thread->open.items[shared] == stacks->frames.items[shared])
		shared++;
	close_frames(stacks, thread, shared);
	for (size_t i = shared; i < stacks->frames.count; i++) {
		slices_begin_frame(stacks->slices, thread->track, stacks->frames.items[i],
				   start_ns);
		array_push(&thread->open, stacks->frames.items[i]);
	}
	slices_write_state(stacks->slices, thread->track, span, start_ns);
	thread->end_ns = span->end_ns;
}

void host_stacks_finish(struct host_stacks *stacks)
{
	struct drawn_thread *thread;

	map_each(thread, &stacks->threads)
		close_frames(stacks, thread, 0);
}

void host_stacks_free(struct host_stacks *stacks)
{
	struct drawn_thread *thread;

	map_each(thread, &stacks->threads)
		array_free(&thread->open);
	map_free(&stacks->threads);
	array_free(&stacks->frames);
}
