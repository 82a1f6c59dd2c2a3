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
	uint32_t fence;	  /* the return of its last call */
	uint32_t entered; /* the start of its last wait */
	bool has_tasks;
	bool is_waiting;	/* its last task is that wait */
	uint32_t last_stream;	/* that it queued an operation on */
	uint32_t last_point;	/* of that stream */
	bool minor;		/* it does little, beside a thread that does much */
	bool fills_queue;	/* it has waited for another to take from it */
	uint64_t busy_since_ns; /* since its last launch, its polls have found work unfinished; or 0
				 */
	uint64_t polled;	/* the event or the stream of the last poll */
	uint32_t spinning_at;	/* the stack of those polls, plus one, if they made a tight loop */
	uint64_t launches;
	double device_ns;
	/* With each other thread: calls that began inside the other's, and just after. */
	uint64_t overlaps[HOST_THREADS_MAX], handovers[HOST_THREADS_MAX];
};

/* A wait that outlasted its work by ns. Tasks are given as one more than their index. */
struct late_wait {
	const struct host_thread *thread; /* NULL if there is none */
	size_t wait, launch;		  /* that launch holds the time in its stream; or 0 */
	double ns;
};

struct host_threads {
	uint32_t origin;       /* the fence at which the current period began */
	struct late_wait late; /* if it is the last task of any thread */
	struct host_thread *all[HOST_THREADS_MAX];
	unsigned int count;
	unsigned int latest; /* the thread of the last task */
	unsigned int lead;   /* the same, among those that are not minor */
};

/* The rare cases of the inline functions below, which every launch passes. */
struct host_thread *host_threads_add(struct host_threads *threads, struct schedule *schedule,
				     uint32_t tid);
uint32_t host_threads_choose_predecessor(struct host_threads *threads, struct schedule *schedule,
					 const struct host_thread *thread, double start_ns);

/* NULL for a thread that has queued nothing. */
static inline struct host_thread *host_threads_find(struct host_threads *threads, uint32_t tid)
{
	for (unsigned int i = 0; i < threads->count; i++) {
		if (threads->all[i]->tid == tid)
			return threads->all[i];
	}
	return NULL;
}

/* Beyond HOST_THREADS_MAX, the thread that has been silent longest is forgotten. */
static inline struct host_thread *host_threads_obtain(struct host_threads *threads,
						      struct schedule *schedule, uint32_t tid)
{
	return host_threads_find(threads, tid) ?: host_threads_add(threads, schedule, tid);
}

/* Whether those are two threads that do not take turns. */
bool host_threads_run_beside(const struct host_threads *threads, uint32_t tid, uint32_t other_tid);

/* The fence that a call comes after. Ask once for each of its tasks. */
static inline uint32_t host_threads_predecessor(struct host_threads *threads,
						struct schedule *schedule,
						struct host_thread *thread, double start_ns)
{
	uint32_t after = threads->count > 1 ? host_threads_choose_predecessor(threads, schedule,
									      thread, start_ns) :
					      thread->fence;

	thread->has_tasks = true;
	return after;
}

/* Appends a task that ran from start_ns to end_ns, for the caller to complete. */
static inline struct task *host_thread_add_task(const struct host_thread *thread,
						struct schedule *schedule, uint32_t after,
						double start_ns, double end_ns)
{
	struct task *task = array_extend(&schedule->tasks);

	*task = (struct task){ .time_ns = schedule->now_ns,
			       .delay_ns = start_ns - schedule_time(schedule, after),
			       .own_ns = end_ns - start_ns,
			       .thread = thread->fence,
			       .after = after,
			       .entered = thread->entered };
	schedule_reach(schedule, thread->fence, end_ns);
	return task;
}

/* From here on all threads are new, and start from this fence. */
void host_threads_begin_period(struct host_threads *threads, struct schedule *schedule,
			       uint32_t origin);
void host_threads_free(struct host_threads *threads);
