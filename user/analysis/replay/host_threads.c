// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/host_threads.h"

/* Two threads run side by side if more than one in so many changes between them is an overlap. */
#define OVERLAP_RARITY 16
/* A thread is minor beside one with so many times its launches, and its device time. */
#define MINOR_FACTOR 10

static double return_of(const struct host_threads *threads, const struct schedule *schedule,
			unsigned int index)
{
	return schedule_time(schedule, threads->all[index]->fence);
}

struct host_thread *host_threads_add(struct host_threads *threads, struct schedule *schedule,
				     uint32_t tid)
{
	struct host_thread *thread;
	unsigned int oldest = 0;

	if (threads->count < HOST_THREADS_MAX) {
		thread = threads->all[threads->count++] = alloc_new(struct host_thread);
		thread->tid = tid;
		thread->fence = schedule_new_fence(schedule);
		thread->entered = schedule_new_fence(schedule);
		if (threads->origin)
			schedule_assign(schedule, thread->fence, threads->origin);
		return thread;
	}
	for (unsigned int i = 1; i < threads->count; i++) {
		if (return_of(threads, schedule, i) < return_of(threads, schedule, oldest))
			oldest = i;
	}
	for (unsigned int i = 0; i < threads->count; i++)
		threads->all[i]->overlaps[oldest] = threads->all[i]->handovers[oldest] = 0;
	thread = threads->all[oldest];
	*thread = (struct host_thread){ .tid = tid,
					.fence = thread->fence,
					.entered = thread->entered };
	schedule_assign(schedule, thread->fence, threads->origin);
	threads->late.thread = NULL;
	return thread;
}

static bool runs_beside(const struct host_thread *thread, unsigned int other)
{
	return thread->overlaps[other] * OVERLAP_RARITY > thread->handovers[other];
}

bool host_threads_run_beside(const struct host_threads *threads, uint32_t tid, uint32_t other_tid)
{
	for (unsigned int i = 0; tid != other_tid && i < threads->count; i++) {
		for (unsigned int other = 0; threads->all[i]->tid == tid && other < threads->count;
		     other++) {
			if (threads->all[other]->tid == other_tid)
				return runs_beside(threads->all[i], other);
		}
	}
	return false;
}

static void observe(struct host_threads *threads, const struct schedule *schedule,
		    unsigned int self, double start_ns)
{
	struct host_thread *thread = threads->all[self];

	thread->minor = false;
	for (unsigned int i = 0; i < threads->count; i++) {
		struct host_thread *other = threads->all[i];

		if (i == self)
			continue;
		if (return_of(threads, schedule, i) > start_ns)
			other->overlaps[self] = ++thread->overlaps[i];
		else if (i == threads->latest)
			other->handovers[self] = ++thread->handovers[i];
		thread->minor |= runs_beside(thread, i) &&
				 other->launches > thread->launches * MINOR_FACTOR &&
				 other->device_ns > thread->device_ns * MINOR_FACTOR;
		thread->minor |= thread->fills_queue && other->launches > thread->launches &&
				 other->device_ns > thread->device_ns;
	}
}

/* The thread goes on once all that it takes turns with, and that ran meanwhile, are done. */
static unsigned int take_over(struct host_threads *threads, struct schedule *schedule,
			      unsigned int self, double start_ns)
{
	const struct host_thread *thread = threads->all[self];
	double since_ns = return_of(threads, schedule, self), last_ns = since_ns;
	unsigned int last = self;

	for (unsigned int i = 0; i < threads->count; i++) {
		double return_ns = return_of(threads, schedule, i);

		if (i == self || return_ns <= since_ns || return_ns > start_ns ||
		    threads->all[i]->minor || runs_beside(thread, i))
			continue;
		schedule_join(schedule, thread->fence, threads->all[i]->fence);
		if (return_ns > last_ns) {
			last = i;
			last_ns = return_ns;
		}
	}
	return last;
}

uint32_t host_threads_choose_predecessor(struct host_threads *threads, struct schedule *schedule,
					 const struct host_thread *thread, double start_ns)
{
	unsigned int self = 0, after;
	bool is_new = !thread->has_tasks;
	const struct host_thread *lead = threads->all[threads->lead];

	while (threads->all[self] != thread)
		self++;
	observe(threads, schedule, self, start_ns);
	after = thread->minor ? self : take_over(threads, schedule, self, start_ns);
	/* A logger or a prefetcher goes at the pace of what it serves, as a new thread does. */
	if (after == self && (thread->minor || is_new) &&
	    return_of(threads, schedule, threads->lead) > return_of(threads, schedule, self))
		after = threads->lead;
	threads->latest = self;
	if (!thread->minor)
		threads->lead = self;
	/* One that began during the leader's wait does not owe its start to that wait's end. */
	if (is_new && threads->all[after] == lead && lead->is_waiting &&
	    schedule_time(schedule, lead->fence) > start_ns)
		return lead->entered;
	return threads->all[after]->fence;
}

void host_threads_begin_period(struct host_threads *threads, struct schedule *schedule,
			       uint32_t origin)
{
	for (unsigned int i = 0; i < threads->count; i++) {
		schedule_drop_fence(schedule, threads->all[i]->fence);
		schedule_drop_fence(schedule, threads->all[i]->entered);
	}
	if (threads->origin)
		schedule_drop_fence(schedule, threads->origin);
	host_threads_free(threads);
	*threads = (struct host_threads){ origin };
}

void host_threads_free(struct host_threads *threads)
{
	for (unsigned int i = 0; i < threads->count; i++)
		free(threads->all[i]);
	threads->count = 0;
}
