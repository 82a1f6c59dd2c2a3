// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Finds a thread's state in a CPython interpreter, and follows its frames.
 *
 * The functions that are not static are verified once each, not at every call, which is what lets
 * loops this long load without bpf_loop. The verifier has them check their pointers for NULL.
 */
#pragma once

#include "events.bpf.h"
#include "python_events.h"

#define PYTHON_THREADS_MAX 256
/* Each frame may have an entry frame under it. */
#define PYTHON_STEPS_MAX (2 * PYTHON_DEPTH_MAX + 1)
/* Room for a word at any offset of a python_layout. */
#define PYTHON_STRUCT_MAX (256 + 8)
/* A pthread_t is the thread pointer on x86-64, and lies less than this below it on arm64. */
#define PTHREAD_SIZE_MAX 4096
#define BACKWARD_FUNCTION "_engine_run_backward"

/* Keeps the compiler from checking one copy of a value and using another. */
#define pin(value) asm volatile("" : "+r"(value))
#define word_at(bytes, offset) (*(const __u64 *)((bytes) + (offset)))

/* A copy of some of the process's memory, made during this call. */
struct python_window {
	__u64 start;
	__u64 frame_limit; /* whole frames begin less than this far in */
	__u8 bytes[PYTHON_PAGE + PYTHON_STRUCT_MAX];
};

struct python_walk {
	struct python_process process;
	__u64 thread_pointer;
	__u64 next_state;
	__u64 own_state;
	__u64 own_frame;
	__u64 frame;	  /* the next one to read */
	__u64 c_stack;	  /* of the last entry frame, or the stack pointer */
	__u64 skip_until; /* frames are left out until one runs this code */
	__u32 count;
	__u32 other_count;
	__u32 waiters;
	struct python_window windows[2];
	__u8 object[PYTHON_STRUCT_MAX];
	__u64 others[PYTHON_THREADS_MAX]; /* their innermost frames */

	struct probe_stack event;
	struct python_stack stack;
	struct python_frame frames[PYTHON_DEPTH_MAX];
};

static __always_inline __u64 read_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	return (hash ^ hash >> 29 ^ value) * 0x9e3779b97f4a7c15ULL;
}

/* Sets walk->frame from walk->next_state, and moves on. Returns whether it is the caller's own. */
__noinline int python_read_thread(struct python_walk *walk)
{
	const struct python_layout *layout;
	bool unread;

	if (!walk)
		return false;
	layout = &walk->process.layout;
	unread = bpf_probe_read_user(walk->object, layout->thread_id + sizeof(__u64),
				     (const void *)walk->next_state);
	walk->frame = word_at(walk->object, layout->thread_frame);
	if (layout->has_cframe && walk->frame)
		walk->frame = read_word(walk->frame + layout->cframe_frame);
	if (!unread)
		walk->next_state = word_at(walk->object, layout->thread_next);
	return !unread &&
	       walk->thread_pointer - word_at(walk->object, layout->thread_id) < PTHREAD_SIZE_MAX;
}

__noinline int python_sort_thread(struct python_walk *walk)
{
	__u64 state;
	bool own;

	if (!walk)
		return 0;
	state = walk->next_state;
	own = python_read_thread(walk);
	/* Before 3.12, a new thread's state bears its parent's id until it has started. */
	if (!walk->frame)
		return 0;
	if (own) {
		walk->own_frame = walk->frame;
		walk->own_state = state;
	} else {
		walk->others[walk->other_count++ % PYTHON_THREADS_MAX] = walk->frame;
	}
	return 0;
}

/* Finds the threads that have frames. Returns whether it saw all. */
__noinline int python_survey(struct python_walk *walk)
{
	if (!walk)
		return false;
	walk->other_count = 0;
	walk->next_state =
		read_word(read_word(walk->process.interpreter_at) + walk->process.first_thread);
	for (int i = 0; i < PYTHON_THREADS_MAX && walk->next_state; i++)
		python_sort_thread(walk);
	return !walk->next_state;
}

/*
 * From 3.11 most frames lie side by side, callers below, and from 3.12 entry frames lie on the C
 * stack, callers above. So each kind has a window, filled to the end of the page in its direction.
 */
static __always_inline const __u8 *frame_bytes(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->process.layout;
	const __u64 c_stack_reach = 1 << 17, frame = walk->frame;
	bool upward = frame - walk->c_stack < c_stack_reach &&
		      frame - walk->c_stack < walk->thread_pointer - walk->c_stack;
	struct python_window *window = upward ? &walk->windows[1] : &walk->windows[0];
	__u64 offset = frame - window->start;

	if (offset >= window->frame_limit) {
		__u64 size = layout->frame_size, in_page = frame % PYTHON_PAGE;

		offset = upward || !layout->frame_owner ? 0 : in_page;
		size += offset;
		if (upward && size < PYTHON_PAGE - in_page)
			size = PYTHON_PAGE - in_page;
		window->start = frame - offset;
		window->frame_limit = 0;
		pin(size);
		if (size > sizeof(window->bytes) ||
		    bpf_probe_read_user(window->bytes, size, (const void *)window->start))
			return NULL;
		window->frame_limit = size - layout->frame_size + 1;
	}
	pin(offset);
	return window->bytes + offset % PYTHON_PAGE;
}

/* Takes walk->frame and moves to its caller. Returns whether there is one to go on with. */
__noinline int python_step(struct python_walk *walk)
{
	const struct python_layout *layout;
	const __u8 *bytes = walk ? frame_bytes(walk) : NULL;
	struct python_frame frame;
	__u64 previous, count;

	if (!bytes)
		return false;
	layout = &walk->process.layout;
	previous = word_at(bytes, layout->frame_previous);
	frame = (struct python_frame){ word_at(bytes, layout->frame_code) & ~PYTHON_REFERENCE_TAGS,
				       word_at(bytes, layout->frame_instruction) };
	if (!layout->frame_owner)
		frame.instruction = (__u32)frame.instruction;
	if (layout->frame_owner && bytes[layout->frame_owner] >= PYTHON_OWNER_ENTRY) {
		walk->c_stack = walk->frame;
	} else if (!walk->skip_until || walk->skip_until == frame.code) {
		count = walk->count;
		if (count >= PYTHON_DEPTH_MAX)
			return false;
		walk->frames[count] = frame;
		walk->count = count + 1;
		walk->skip_until = 0;
		walk->stack.key = mix(mix(walk->stack.key, frame.code), frame.instruction);
	}
	walk->frame = previous;
	return previous != 0;
}

/* Adds the frames from walk->frame outward. Returns whether it reached the last. */
__noinline int python_follow(struct python_walk *walk)
{
	if (!walk)
		return false;
	for (int i = 0; i < PYTHON_STEPS_MAX && python_step(walk); i++)
		;
	return !walk->frame;
}

/* Notes the code that another thread's innermost frame runs, if that is where PyTorch waits. */
__noinline int python_find_backward(struct python_walk *walk, __u32 other)
{
	const char wanted[] = BACKWARD_FUNCTION;
	const struct python_layout *layout;
	__u64 code, name;

	if (!walk)
		return 0;
	layout = &walk->process.layout;
	code = read_word(walk->others[other % PYTHON_THREADS_MAX] + layout->frame_code) &
	       ~PYTHON_REFERENCE_TAGS;
	name = read_word(code + layout->code_name);
	bpf_probe_read_user(walk->object, sizeof(wanted), (const void *)name + layout->ascii_data);
	for (unsigned int i = 0; i < sizeof(wanted); i++) {
		if (walk->object[i] != wanted[i])
			return 0;
	}
	walk->process.backward_code = code;
	return 0;
}

/* Adds another thread's frames from its backward() outward. Returns whether it is in one. */
__noinline int python_follow_backward(struct python_walk *walk, __u32 other)
{
	bool whole;

	if (!walk)
		return false;
	walk->frame = walk->others[other % PYTHON_THREADS_MAX];
	walk->skip_until = walk->process.backward_code;
	whole = python_follow(walk);
	if (walk->skip_until)
		return false;
	walk->stack.cut = !whole;
	return true;
}

/*
 * An autograd thread works for a thread that is inside backward(). If there are several, nothing
 * tells which, and none is added. The marker may be anywhere in their stacks, since a waiting
 * thread runs the graph's CPU nodes and their hooks itself.
 */
__noinline int python_add_waiter(struct python_walk *walk)
{
	struct python_stack own;
	__u32 own_count;

	if (!walk)
		return 0;
	for (__u32 i = 0; i < PYTHON_THREADS_MAX && i < walk->other_count; i++) {
		if (!walk->process.backward_code)
			python_find_backward(walk, i);
	}
	if (!walk->process.backward_code)
		return 0;
	own = walk->stack;
	own_count = walk->count;
	walk->waiters = 0;
	for (__u32 i = 0; i < PYTHON_THREADS_MAX && i < walk->other_count; i++)
		walk->waiters += python_follow_backward(walk, i);
	if (walk->waiters > 1) {
		walk->stack = own;
		walk->count = own_count;
	}
	return 0;
}
