// SPDX-License-Identifier: BSD-2-Clause
/* The threads, each started on first need, that run work whose length is not known in advance. */
#include "driver/driver.h"

static void run_host_function(struct op *op)
{
	const struct work *work = &op->work;
	uint64_t start_ns = now_ns();

	pthread_mutex_unlock(&driver_lock);
	if (work->host_function)
		work->host_function(work->user_data);
	else
		work->stream_callback(work->callback_stream, CUDA_SUCCESS, work->user_data);
	pthread_mutex_lock(&driver_lock);
	timeline_finish(op, start_ns, now_ns());
}

/* The transfer lasts longer than planned if the host cannot move the bytes in time. */
static void run_transfer(struct op *op)
{
	pthread_mutex_unlock(&driver_lock);
	transfer_move(&op->work);
	pthread_mutex_lock(&driver_lock);
	timeline_finish(op, op->ready_ns, max_u64(op->ready_ns + op->work.duration_ns, now_ns()));
}

static struct thread {
	const char *name;
	void (*run)(struct op *op);
	bool runs_ahead; /* does not wait for the op to be ready */
	bool started;
} threads[WORKER_COUNT] = {
	[WORKER_HOST] = { .name = "gpusim-host", .run = run_host_function },
	[WORKER_TRANSFER] = { .name = "gpusim-transfer", .run = run_transfer, .runs_ahead = true },
	[WORKER_SLICE] = { .name = "gpusim-slice", .run = share_run_slice },
};

static void *serve(void *argument)
{
	struct thread *thread = argument;

	call_forbid_on_this_thread();
	pthread_mutex_lock(&driver_lock);
	for (;;) {
		struct op *op = timeline_next(thread - threads, -1);

		if (op && (thread->runs_ahead || op->ready_ns <= now_ns()))
			thread->run(op);
		else
			timeline_wait_for_change(op ? op->ready_ns : 0);
	}
	return NULL;
}

void worker_start(enum worker worker)
{
	struct thread *thread = &threads[worker];

	if (!thread->started)
		start_thread(thread->name, serve, thread);
	thread->started = true;
}

void workers_forget(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i].started = false;
}
