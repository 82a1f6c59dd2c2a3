// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Recognises a stack without following it. From 3.12, each call that passes through C, as a
 * torch.nn.Module's does, links in a frame on the C stack, and reading those is most of a walk.
 *
 * While no generator runs, every real frame is on the thread's data stack, one after another, each
 * of a size that its code fixes. So one copy of that gives a hash, the shape, which stands for
 * whatever a walk would find. It is used as a key only once a walk has found as many frames.
 */
#pragma once

#include "python_walk.bpf.h"

#define FRAME_SIZES 1024
/* A cached size is in words, under some bits of its code's hash. */
#define FRAME_WORDS_MASK 0xfffU
#define SHAPE_COPY_MAX (2 * PYTHON_PAGE)
#define SHAPE_STEPS_MAX 64

struct python_shape {
	__u64 cursor, top;
	__u64 last; /* frame */
	__u64 seed, key;
	__u64 count;
	__u64 unsized; /* the code at the cursor, if its size is not cached */
	__u32 sizes[FRAME_SIZES];
};

static __always_inline __u32 *size_slot(struct python_shape *shape, __u64 code, __u32 *tag)
{
	__u64 hash = (code ^ shape->seed) * HASH_MULTIPLIER;

	*tag = (__u32)(hash >> 20) & ~FRAME_WORDS_MASK;
	return &shape->sizes[(hash >> 52) % FRAME_SIZES];
}

static __always_inline bool learn_frame_size(const struct python_walk *walk,
					     struct python_shape *shape)
{
	__u32 words = read_word(shape->unsized + walk->process.layout.code_frame_words), tag;
	__u32 *slot = size_slot(shape, shape->unsized, &tag);

	shape->unsized = 0;
	if (!words || words > FRAME_WORDS_MASK)
		return false;
	*slot = tag | words;
	return true;
}

static __always_inline bool copy_data_stack(struct python_walk *walk,
					    const struct python_shape *shape)
{
	__u64 size = shape->top - shape->cursor;

	if (size > SHAPE_COPY_MAX)
		size = SHAPE_COPY_MAX;
	pin(size);
	if (size < walk->process.layout.frame_size || size > SHAPE_COPY_MAX ||
	    bpf_probe_read_user(walk->bytes, size, (const void *)shape->cursor))
		return false;
	walk->windows[0] =
		(struct python_window){ shape->cursor, size - walk->process.layout.frame_size + 1 };
	return true;
}

/* Hashes frames from the cursor up. Returns whether it can go on. */
__noinline int python_hash_frames(struct python_walk *walk, struct python_shape *shape)
{
	const struct python_layout *layout;
	__u64 cursor, key;

	if (!walk || !shape || (shape->unsized && !learn_frame_size(walk, shape)))
		return false;
	if (shape->cursor - walk->windows[0].start >= walk->windows[0].frame_limit &&
	    !copy_data_stack(walk, shape))
		return false;
	layout = &walk->process.layout;
	cursor = shape->cursor;
	key = shape->key;
	for (int i = 0; i < FRAMES_AT_ONCE; i++) {
		__u64 place = cursor - walk->windows[0].start, code;
		const __u8 *bytes;
		__u32 tag, words;

		pin(place);
		if (place >= walk->windows[0].frame_limit)
			break;
		pin(place);
		bytes = walk->bytes + place % SHAPE_COPY_MAX;
		code = word_at(bytes, layout->frame_code) & ~PYTHON_REFERENCE_TAGS;
		words = *size_slot(shape, code, &tag);
		words ^= tag;
		if (words - 1 >= FRAME_WORDS_MASK) {
			shape->unsized = code ?: ~0ULL;
			break;
		}
		key = mix(key,
			  (code * HASH_MULTIPLIER + word_at(bytes, layout->frame_instruction)) *
					  HASH_MULTIPLIER +
				  word_at(bytes, layout->frame_previous));
		shape->last = cursor;
		shape->count++;
		cursor += words * sizeof(__u64);
	}
	shape->cursor = cursor;
	shape->key = key;
	return cursor < shape->top;
}

/* Follows the reading of the thread's own state. Returns whether shape->key stands for its stack.
 */
__noinline int python_find_shape(struct python_walk *walk, struct python_shape *shape)
{
	const struct python_layout *layout;
	__u64 chunk;

	if (!walk || !shape || !walk->process.layout.code_frame_words)
		return false;
	layout = &walk->process.layout;
	/* A generator that runs puts its own exception state first. */
	if (word_at(walk->object, layout->thread_exception) !=
	    walk->own_state + PYTHON_THREAD_OWN_EXCEPTION)
		return false;
	chunk = word_at(walk->object, PYTHON_THREAD_CHUNK);
	shape->cursor = chunk + PYTHON_CHUNK_FIRST_FRAME;
	shape->top = word_at(walk->object, PYTHON_THREAD_CHUNK_TOP);
	shape->seed = walk->stack.key;
	shape->key = ~shape->seed;
	shape->count = shape->unsized = shape->last = 0;
	/* Only the first chunk holds a whole stack, and only there are the frames one word in. */
	if (read_word(chunk + PYTHON_CHUNK_PREVIOUS))
		return false;
	for (int i = 0; i < SHAPE_STEPS_MAX && python_hash_frames(walk, shape); i++)
		;
	walk->windows[0].frame_limit = 0;
	shape->key |= 1;
	return shape->cursor == shape->top && shape->last == walk->own_frame;
}
