// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Python stacks. A call reads only frames, and carries a hash of their code addresses and
 * instructions. The frames go ahead the first time that a hash is seen, and each code object's
 * names and line table the first time that it is, so the loader needs nothing of a process that has
 * gone.
 *
 * An address stands for one code object only until that is freed. Whoever probes the destructor
 * forgets it then, and starts a new epoch of hashes. In a process that never calls CUDA nobody
 * does, so there each code object's fingerprint is read every time.
 *
 * The probes and the agent both compile this. Besides what python_walk.h needs, each first defines
 * send_stack, next_stack_serial, and its memory of what was sent: is_code_sent, note_code_sent,
 * is_stack_sent and note_stack_sent.
 */
#pragma once

#include "python_autograd.h"
#include "python_shape.h"

#define PYTHON_RECENT_KEYS 64
/* A program that makes modules as it goes would have new stacks for ever. */
#define MODULE_STACKS_MAX (1 << 17)

struct python_workspace {
	struct python_walk walk;
	__u64 users;
	struct python_shape shape;
	__u64 recent_keys[PYTHON_RECENT_KEYS]; /* of sent stacks, and quicker to ask */
	__u64 excerpt_from, excerpt_to;
	__u64 parts[4];
	__u64 found_module_code; /* by this walk, whose frames therefore lack their modules */
	struct probe_stack event;
	struct python_excerpt excerpt;
	__u8 bytes[PYTHON_PAGE];
};

static __always_inline bool send_excerpt(struct python_workspace *space,
					 struct thread_state *thread, enum python_excerpt_role role,
					 __u64 address, __u32 size)
{
	space->excerpt = (struct python_excerpt){ address, role };
	return send_stack(thread, &space->event, STACK_PYTHON_EXCERPT,
			  sizeof(space->excerpt) + size) != STACK_NONE;
}

/* Sends what lies in one page. Returns false if it was dropped. */
WALK_STEP int python_send_page(struct python_workspace *space, struct thread_state *thread)
{
	__u64 from, size;

	if (!space || !thread)
		return false;
	from = space->excerpt_from;
	size = PYTHON_PAGE - from % PYTHON_PAGE;
	if (size > space->excerpt_to - from)
		size = space->excerpt_to - from;
	space->excerpt_from += size;
	pin(size);
	return size > PYTHON_PAGE || read_memory(space->bytes, size, from) ||
	       send_excerpt(space, thread, EXCERPT_PART, from, size);
}

/* Sends a str or a bytes object. Returns false if any of it was dropped. */
WALK_STEP int python_send_object(struct python_workspace *space, struct thread_state *thread,
				 __u64 address, int is_text)
{
	const struct python_layout *layout;
	__u64 size;

	if (!space)
		return false;
	layout = &space->walk.process.layout;
	size = read_word(address + PYTHON_OBJECT_LENGTH(layout));
	if (is_text)
		size *= PYTHON_TEXT_WIDTH(
			PYTHON_TEXT_BITS(layout, read_word(address + PYTHON_TEXT_STATE(layout))));
	if (size > PYTHON_OBJECT_MAX)
		size = PYTHON_OBJECT_MAX;
	space->excerpt_from = address;
	space->excerpt_to = address + size + layout->unicode_data;
	for (int i = 0; i < PYTHON_OBJECT_MAX / PYTHON_PAGE + 2; i++) {
		if (space->excerpt_from == space->excerpt_to)
			break;
		if (!python_send_page(space, thread))
			return false;
	}
	return true;
}

/* Tells a code object from another that had its address before. 0 where its end is probed. */
static __always_inline __u64 code_fingerprint(struct python_workspace *space, __u64 code)
{
	const struct python_layout *layout = &space->walk.process.layout;

	if (!space->walk.process.unprobed)
		return 0;
	read_memory(space->bytes, layout->code_size, code);
	return mix(mix(word_at(space->bytes, layout->code_file),
		       word_at(space->bytes, layout->code_name)),
		   word_at(space->bytes, layout->code_lines));
}

WALK_STEP int python_mix_fingerprint(struct python_workspace *space, __u32 index)
{
	struct python_walk *walk;

	if (!space)
		return false;
	walk = &space->walk;
	walk->stack.key =
		mix(walk->stack.key,
		    code_fingerprint(space, walk->frames[index % PYTHON_DEPTH_MAX].code)) |
		1;
	return index + 1 < walk->count;
}

WALK_STEP int python_mix_fingerprints(struct python_workspace *space)
{
	for (__u32 i = 0; i < PYTHON_DEPTH_MAX && python_mix_fingerprint(space, i); i++)
		;
	return 0;
}

/* Returns whether the instruction lies in this copy; it is then moved to the original. */
WALK_STEP int python_try_copy(struct python_frame *frame, __u64 copy_at, __u64 original, __u64 size)
{
	__u64 offset = frame ? frame->instruction - read_word(copy_at) : size;

	if (!frame || offset >= size)
		return false;
	frame->instruction = original + offset;
	return true;
}

/* Gives a frame that runs its thread's copy of the bytecode the instruction of the original. */
WALK_STEP int python_leave_copy(struct python_walk *walk, __u32 index)
{
	const struct python_layout *layout;
	__u64 copies, count, size;
	struct python_frame *frame;

	if (!walk || !walk->process.layout.code_copies)
		return 0;
	layout = &walk->process.layout;
	frame = &walk->frames[index % PYTHON_DEPTH_MAX];
	copies = read_word(frame->code + layout->code_copies);
	count = read_word(copies);
	size = read_word(frame->code + PYTHON_OBJECT_LENGTH(layout)) * sizeof(__u16);
	for (__u64 i = 0; i < PYTHON_THREADS_MAX && i < count; i++) {
		if (python_try_copy(frame, copies + PYTHON_FIRST_COPY + i * sizeof(__u64),
				    frame->code + layout->code_size, size))
			break;
	}
	return 0;
}

/* The loader reads modules only from 3.11, and not in free-threaded builds. */
WALK_STEP int python_find_module_call(struct python_workspace *space, __u64 code)
{
	const __u8 wanted[] = MODULE_CALL_FUNCTION;
	const struct python_layout *layout;

	if (!space)
		return 0;
	layout = &space->walk.process.layout;
	if (space->walk.process.module_code || !layout->frame_owner || layout->header_extra)
		return 0;
	read_memory(space->bytes, sizeof(wanted), space->parts[1] + layout->ascii_data);
	for (unsigned int i = 0; i < sizeof(wanted); i++) {
		if (space->bytes[i] != wanted[i])
			return 0;
	}
	space->found_module_code = code;
	return 0;
}

/* Returns whether the loader knows the code of this frame, or now will. */
WALK_STEP int python_describe(struct python_workspace *space, struct thread_state *thread,
			      __u32 index)
{
	const struct python_layout *layout;
	struct python_code_key key;
	__u64 fingerprint;
	__u8 size;

	if (!space || !thread)
		return false;
	python_leave_copy(&space->walk, index);
	layout = &space->walk.process.layout;
	key = (struct python_code_key){ space->walk.frames[index % PYTHON_DEPTH_MAX].code,
					space->walk.process.program };
	fingerprint = code_fingerprint(space, key.address);
	if (is_code_sent(&key, fingerprint))
		return true;
	size = layout->code_size;
	if (read_memory(space->bytes, size, key.address) ||
	    word_at(space->bytes, PYTHON_OBJECT_TYPE(layout)) != space->walk.process.code_type)
		return false;
	space->parts[0] = word_at(space->bytes, layout->code_file);
	space->parts[1] = word_at(space->bytes, layout->code_name);
	space->parts[2] = word_at(space->bytes, layout->code_lines);
	space->parts[3] = word_at(space->bytes, PYTHON_CODE_QUALIFIED_NAME(layout));
	if (!send_excerpt(space, thread, EXCERPT_CODE, key.address, size) ||
	    !python_send_object(space, thread, space->parts[0], true) ||
	    !python_send_object(space, thread, space->parts[1], true) ||
	    !python_send_object(space, thread, space->parts[2], false) ||
	    (space->parts[3] != space->parts[1] &&
	     !python_send_object(space, thread, space->parts[3], true)) ||
	    !send_excerpt(space, thread, EXCERPT_END, key.address, 0))
		return false;
	note_code_sent(&key, &fingerprint);
	python_find_module_call(space, key.address);
	return true;
}

/* Sends the stack with its frames, up to the first that cannot be described. Returns its serial. */
WALK_STEP int python_send_frames(struct python_workspace *space, struct thread_state *thread)
{
	struct python_walk *walk;
	__u32 count, serial;
	__u64 size, key;

	if (!space || !thread)
		return STACK_NONE;
	walk = &space->walk;
	for (count = 0; count < PYTHON_DEPTH_MAX && count < walk->count; count++) {
		if (!python_describe(space, thread, count))
			break;
	}
	if (space->found_module_code)
		return STACK_NONE;
	if (count < walk->count) {
		walk->stack.key = PYTHON_KEY_NONE;
		walk->stack.cut = true;
	}
	/* Through memory, so that the verifier sees one path from here on and not one per count. */
	*(volatile __u32 *)&walk->count = count;
	size = *(volatile __u32 *)&walk->count * sizeof(walk->frames[0]);
	pin(size);
	if (!size || size > sizeof(walk->frames))
		return STACK_NONE;
	serial = send_stack(thread, &walk->event, STACK_PYTHON, sizeof(walk->stack) + size);
	key = walk->stack.key;
	if (serial != STACK_NONE && key != PYTHON_KEY_NONE)
		note_stack_sent(key);
	walk->process.module_stacks += walk->process.module_code > MODULES_IGNORED;
	return serial;
}

static __always_inline void begin_walk(struct python_walk *walk,
				       const struct python_process *process, __u64 stack_pointer)
{
	bool heap_frames = !process->layout.frame_owner;

	walk->process = *process;
	walk->process.module_stacks = 0;
	walk->thread_pointer = current_thread_pointer();
	walk->c_stack = heap_frames ? 0 : stack_pointer;
	walk->owner_bias = heap_frames ? 0 : 256 - PYTHON_OWNER_ENTRY;
	walk->instruction_mask = heap_frames ? ~0U : ~0ULL;
	walk->count = walk->windows[0].frame_limit = walk->windows[1].frame_limit = 0;
	walk->stack = (struct python_stack){
		.key = mix(mix(walk->process.module_code, walk->process.program),
			   walk->process.epoch),
		.epoch = walk->process.epoch,
	};
}

static __always_inline void collect_frames(struct python_walk *walk, struct thread_state *thread)
{
	bool surveyed = false;

	if (thread->runs_autograd)
		surveyed = survey_for_waiter(walk, thread);
	else if (!walk->own_frame)
		python_survey(walk);
	thread->python_state = walk->own_state;
	walk->frame = walk->own_frame;
	if (walk->frame)
		walk->stack.cut = !python_follow(walk);
	walk->waiter_state = 0;
	if (surveyed && !walk->stack.cut)
		python_add_waiter(walk);
	thread->waiter_state = walk->waiter_state;
	walk->stack.key = mix(walk->stack.key, walk->stack.cut) | 1;
}

static __always_inline bool is_sent(struct python_workspace *space, __u64 key)
{
	__u64 *recent = &space->recent_keys[(key >> 32) % PYTHON_RECENT_KEYS];

	if (*recent != key && !is_stack_sent(key))
		return false;
	*recent = key;
	return true;
}

/* Sets the stack's key. Returns whether the loader knows it; if not, the frames are there too. */
static __always_inline bool identify_stack(struct python_workspace *space,
					   struct thread_state *thread)
{
	struct python_shape *shape = &space->shape;
	struct python_walk *walk = &space->walk;
	bool shaped;

	walk->next_state = walk->own_state = thread->python_state;
	if (walk->own_state && !python_read_thread(walk))
		walk->own_state = 0;
	walk->own_frame = walk->own_state ? walk->frame : 0;
	shaped = walk->own_frame && !thread->runs_autograd && !walk->process.unprobed &&
		 python_find_shape(walk, shape);
	if (shaped && is_sent(space, shape->key)) {
		walk->stack.key = shape->key;
		return true;
	}
	collect_frames(walk, thread);
	if (walk->process.unprobed && walk->count)
		python_mix_fingerprints(space);
	if (!shaped || !python_shape_fits(walk, shape))
		return walk->count && is_sent(space, walk->stack.key);
	walk->stack.key = shape->key;
	return false;
}

static __always_inline __u32 send_python_stack(struct python_workspace *space,
					       struct thread_state *thread)
{
	struct python_walk *walk = &space->walk;
	__u32 serial;

	if (identify_stack(space, thread))
		serial = next_stack_serial(thread);
	else
		serial = walk->count ? python_send_frames(space, thread) : STACK_NONE;
	thread->python_key = walk->stack.key;
	thread->python_serial = serial;
	return serial;
}

/* Returns the stack's serial, or STACK_NONE. */
static __always_inline __u32 walk_python_stack(struct python_workspace *space,
					       struct python_process *process,
					       struct thread_state *thread, __u64 stack_pointer,
					       bool launches)
{
	__u32 serial;

	for (int walks = 0; walks < 2; walks++) {
		space->found_module_code = 0;
		begin_walk(&space->walk, process, stack_pointer);
		serial = send_python_stack(space, thread);
		if (!space->found_module_code)
			break;
		process->module_code = space->found_module_code;
	}
	if (space->walk.process.module_stacks && ++process->module_stacks > MODULE_STACKS_MAX)
		process->module_code = MODULES_IGNORED;
	if (launches && !thread->runs_autograd && space->walk.own_frame)
		note_launcher(process, thread->python_state);
	if (!process->backward_code && space->walk.process.backward_code)
		process->backward_code = space->walk.process.backward_code;
	return serial;
}
