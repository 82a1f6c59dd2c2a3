// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a thread's call comes after on the host. Threads also wait for each other, which leaves no
 * record: PyTorch's main thread sits in backward() while another one launches. So threads whose
 * calls do not overlap are taken to hand over to each other, and the rest to keep their own pace.
 */
#pragma once

#include "analysis/replay/schedule.h"

#define HOST_THREADS_MAX 32

struct host_thread {
	uint32_t tid;
	uint32_t fence;	      /* the return of its last call */
	uint32_t last_stream; /* that it queued an operation on */
	uint32_t last_point;  /* of that stream */
	bool minor;	      /* it does little, beside a thread that does much */
	bool found_busy;      /* since its last launch, its last poll found work unfinished */
	uint64_t polled;      /* the event or the stream of that poll */
	uint64_t launches;
	double device_ns;
	/* With each other thread: calls that began inside the other's, and just after. */
	uint64_t overlaps[HOST_THREADS_MAX], handovers[HOST_THREADS_MAX];
};

struct host_threads {
	struct host_thread *all[HOST_THREADS_MAX];
	unsigned int count;
	unsigned int latest; /* the thread of the last task */
	unsigned int lead;   /* the same, among those that are not minor */
};

/* NULL for a thread that has queued nothing. */
struct host_thread *host_threads_find(struct host_threads *threads, uint32_t tid);
/* Beyond HOST_THREADS_MAX, the thread that has been silent longest is forgotten. */
struct host_thread *host_threads_obtain(struct host_threads *threads, struct schedule *schedule,
					uint32_t tid);

/* Appends the task of a call that ran from start_ns to end_ns, for the caller to complete. */
struct task *host_threads_add_task(struct host_threads *threads, struct schedule *schedule,
				   struct host_thread *thread, double start_ns, double end_ns);

void host_threads_free(struct host_threads *threads);
