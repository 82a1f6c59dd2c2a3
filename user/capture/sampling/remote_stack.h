// SPDX-License-Identifier: BSD-2-Clause
/* Python stacks of a process that goes on running, read through its /proc/PID/mem. */
#pragma once

#include "base/array.h"
#include "probe_events.h"
#include "python_events.h"

/* Each struct probe_stack is followed by its bytes, up to a whole word. */
struct stack_events {
	ARRAY(uint64_t) words;
};

static inline size_t stack_event_words(const struct probe_stack *event)
{
	return (sizeof(*event) + event->size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

struct remote_python;

/* The descriptor and the list stay the caller's. The list gets what a new key stands for. */
struct remote_python *remote_python_new(const struct python_process *description, int memory_fd,
					struct stack_events *events);
void remote_python_free(struct remote_python *python);

bool remote_is_autograd_thread(const char *name);
/* Returns the stack's key; 0 if it has none, or if it changed too much while it was read. */
uint64_t remote_python_stack(struct remote_python *python, struct thread_state *thread,
			     uint64_t thread_pointer);
/* Whether the innermost frame of the last stack is where PyTorch waits for autograd. */
bool remote_python_ended_in_backward(const struct remote_python *python);
/* Whether the futex is the GIL's. Then *holder_key is the stack of the thread that has it, or 0. */
bool remote_python_is_gil(struct remote_python *python, uint64_t futex, uint64_t *holder_key);
/* Whether the thread is collecting garbage; with NULL, whether any is. */
bool remote_python_is_collecting(struct remote_python *python, const struct thread_state *thread);
