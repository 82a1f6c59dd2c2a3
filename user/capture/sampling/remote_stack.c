// SPDX-License-Identifier: BSD-2-Clause
/* The walk of the probes and the agent. Nothing tells us of freed code, so it takes fingerprints.
 */
#include "capture/sampling/remote_stack.h"

#include <unistd.h>

#include "base/alloc.h"

#define SENT_BITS 13
/* A new epoch lets the resolver forget old keys. */
#define STACKS_PER_EPOCH 32768

struct reading {
	int memory_fd;
	uint64_t thread_pointer;
	struct stack_events *events;
	uint32_t stacks_sent;
	uint64_t sent_codes[1 << SENT_BITS], sent_stacks[1 << SENT_BITS];
};

static __thread struct reading *reading;

static int read_memory(void *to, size_t size, uint64_t address)
{
	if (pread(reading->memory_fd, to, size, (off_t)address) == (ssize_t)size)
		return 0;
	memset(to, 0, size);
	return -1;
}

static uint32_t send_stack(struct thread_state *thread, struct probe_stack *event,
			   enum stack_kind kind, uint32_t size)
{
	struct stack_events *events = reading->events;

	*event = (struct probe_stack){ .size = size, .kind = kind };
	array_reserve(&events->words, events->words.count + stack_event_words(event));
	memcpy(events->words.items + events->words.count, event, sizeof(*event) + size);
	events->words.count += stack_event_words(event);
	reading->stacks_sent += kind == STACK_PYTHON;
	return 1;
}

static uint64_t *slot_of(uint64_t *table, uint64_t value)
{
	return &table[value * 0x9e3779b97f4a7c15ULL >> (64 - SENT_BITS)];
}

#define read_frames read_memory
#define begin_reading_others()
#define current_thread_pointer() (reading->thread_pointer)
#define next_stack_serial(thread) 1
#define is_code_sent(key, fingerprint) \
	(*slot_of(reading->sent_codes, (key)->address) == mix((key)->address, fingerprint))
#define note_code_sent(key, fingerprint) \
	(*slot_of(reading->sent_codes, (key)->address) = mix((key)->address, *(fingerprint)))
#define is_stack_sent(key) (*slot_of(reading->sent_stacks, key) == (key))
#define note_stack_sent(key) (*slot_of(reading->sent_stacks, key) = (key))
#define WALK_STEP static

#include "python_gil.h"
#include "python_send.h"

struct remote_python {
	struct python_workspace space;
	struct python_process process;
	struct reading reading;
};

struct remote_python *remote_python_new(const struct python_process *description, int memory_fd,
					struct stack_events *events)
{
	struct remote_python *python = alloc_new(struct remote_python);

	python->process = *description;
	python->process.unprobed = true;
	python->reading.memory_fd = memory_fd;
	python->reading.events = events;
	return python;
}

void remote_python_free(struct remote_python *python)
{
	free(python);
}

bool remote_is_autograd_thread(const char *name)
{
	return is_autograd_thread(name);
}

uint64_t remote_python_stack(struct remote_python *python, struct thread_state *thread,
			     uint64_t thread_pointer)
{
	const struct python_walk *walk = &python->space.walk;

	reading = &python->reading;
	reading->thread_pointer = thread_pointer;
	python->process.epoch = reading->stacks_sent / STACKS_PER_EPOCH;
	if (!walk_python_stack(&python->space, &python->process, thread, thread_pointer, false) ||
	    (walk->stack.cut && walk->count < PYTHON_DEPTH_MAX))
		return 0;
	return thread->python_key;
}

bool remote_python_ended_in_backward(const struct remote_python *python)
{
	return python->space.walk.frames[0].code == python->process.backward_code;
}

bool remote_python_is_gil(struct remote_python *python, uint64_t futex, uint64_t *holder_key)
{
	const struct python_process *process = &python->process;
	struct thread_state holder = { 0 };
	uint64_t gil, holder_pointer;

	reading = &python->reading;
	gil = gil_address(process);
	if (!gil || futex - gil >= process->gil_size)
		return false;
	holder.python_state = read_word(gil + process->layout.gil_holder);
	holder_pointer = read_word(holder.python_state + process->layout.thread_id);
	*holder_key = holder_pointer && holder_pointer != reading->thread_pointer ?
			      remote_python_stack(python, &holder, holder_pointer) :
			      0;
	return true;
}

bool remote_python_is_collecting(struct remote_python *python, const struct thread_state *thread)
{
	const struct python_process *process = &python->process;

	reading = &python->reading;
	return python_is_collecting(
		process, thread ? thread->python_state :
				  read_word(gil_address(process) + process->layout.gil_holder));
}
