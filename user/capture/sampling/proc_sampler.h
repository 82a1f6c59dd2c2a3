// SPDX-License-Identifier: BSD-2-Clause
/*
 * A thread of ours that looks at one process's threads through /proc. It never stops them, and
 * needs only the right to read the process's memory, which a parent of the same user has.
 */
#pragma once

#include "capture/sampling/remote_stack.h"
#include "model/record.h"

#define SAMPLED_THREADS_MAX 16

struct thread_sample {
	uint64_t time_ns;
	uint64_t key, holder_key; /* of Python stacks; or 0 */
	uint64_t ready_ns;	  /* all that it has waited for a CPU, up to its last turn on one */
	uint32_t tid, waker_tid;
	uint16_t status; /* THREAD_UNSEEN if /proc does not show enough to name one */
	uint16_t flags;
};

struct sample_batch {
	struct stack_events stacks;
	ARRAY(struct thread_sample) samples;
};

struct proc_sampler;

/* NULL if the process is not open to us. proc_fd must outlast it. */
struct proc_sampler *proc_sampler_new(int proc_fd);
void proc_sampler_set_python(struct proc_sampler *sampler,
			     const struct python_process *description);
/* Returns false if there is no such thread, or no room. One that ends makes room. */
bool proc_sampler_add_thread(struct proc_sampler *sampler, uint32_t tid, uint64_t thread_pointer);
void proc_sampler_remove_thread(struct proc_sampler *sampler, uint32_t tid);
bool proc_sampler_has_thread(struct proc_sampler *sampler, uint32_t tid);
/* Gives all since the last time, in exchange for an empty batch. */
void proc_sampler_collect(struct proc_sampler *sampler, struct sample_batch *batch);
/* Accepts NULL. */
void proc_sampler_free(struct proc_sampler *sampler);
