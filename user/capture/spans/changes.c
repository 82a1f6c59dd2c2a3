// SPDX-License-Identifier: BSD-2-Clause
#include "capture/spans/changes.h"

#include "capture/spans/thread.h"

/* Even a free CPU takes about this long to wake, which is part of what the wait costs. */
#define WAKING_NS (150 * NS_PER_US)
#define EARLY_WAKE_MAX_NS (50 * NS_PER_US)

static void close_open(struct span_thread *thread, uint64_t time_ns)
{
	struct interval *open = intervals_open(&thread->history);

	if (open)
		open->end_ns = MAX(time_ns, open->start_ns);
}

void changes_see_running(struct span_thread *thread, uint64_t time_ns)
{
	const struct interval *open;

	if (running_is_on_cpu(&thread->stretch))
		return;
	open = intervals_open(&thread->history);
	running_begin(&thread->stretch, time_ns, open ? open->stack : 0);
	close_open(thread, time_ns);
}

void changes_lose_track(struct stretch_kinds *kinds, struct span_thread *thread, uint64_t time_ns)
{
	running_end(kinds, &thread->stretch, &thread->history, time_ns, 0, false);
	close_open(thread, time_ns);
	running_leave_call(&thread->stretch);
}

static uint32_t find_gil_holder(const struct map *threads, struct span_thread *waiter,
				uint64_t state)
{
	const struct span_thread *other =
		span_thread_find(threads, waiter->changes.last_gil_holder);

	if (!state || state == waiter->changes.python_state)
		return 0;
	if (other && other->changes.python_state == state && !other->ended_ns)
		return other->tid;
	map_each(other, threads) {
		if (other->changes.python_state == state && other->process == waiter->process &&
		    !other->ended_ns)
			return waiter->changes.last_gil_holder = other->tid;
	}
	return 0;
}

static void name_waker(struct span_thread *thread, const struct probe_scheduler *event)
{
	struct interval *wait = intervals_open(&thread->history);
	size_t length = intervals_count(&thread->history);

	/* Whoever wakes a thread that waits for the GIL may only be another that waits. */
	if (wait->reason == BLOCK_GIL) {
		wait->waker = wait->waker ?: event->other_tid;
		return;
	}
	for (size_t i = span_thread_first_try(thread, event->header.time_ns); i < length; i++) {
		struct interval *try = intervals_at(&thread->history, i);

		if (try->reason == wait->reason) {
			try->waker = event->other_tid;
			try->files = wait->files;
		}
	}
}

static void wake(struct span_thread *thread, const struct probe_scheduler *event)
{
	struct interval *wait = intervals_open(&thread->history);
	uint64_t time_ns = event->header.time_ns;

	if (running_is_on_cpu(&thread->stretch))
		thread->changes.early_wake = *event;
	if (!wait || wait->reason == BLOCK_PREEMPTED)
		return;
	wait->flags |= event->flags & SCHEDULER_TIMED_OUT;
	wait->files = event->files ?: wait->files;
	if (event->other_tid)
		name_waker(thread, event);
	close_open(thread, time_ns);
	thread->changes.throttled_ns = event->throttled_ns;
	intervals_add(&thread->history,
		      (struct interval){ time_ns, TIME_NEVER, wait->stack,
					 .reason = BLOCK_PREEMPTED,
					 .flags = wait->flags & SCHEDULER_IN_CALL });
}

/* Any other wake of a running thread kept it on its CPU, and so was for an earlier block. */
static bool was_overtaken(const struct probe_scheduler *leaving, const struct probe_scheduler *wake)
{
	uint64_t window_ns = leaving->flags & SCHEDULER_BEING_WOKEN ? EARLY_WAKE_MAX_NS : 0;

	return leaving->header.time_ns <= wake->header.time_ns + window_ns;
}

static void leave_cpu(const struct map *threads, struct stretch_kinds *kinds,
		      struct span_thread *thread, const struct probe_scheduler *event,
		      uint32_t stack)
{
	uint64_t time_ns = event->header.time_ns;

	if (!(event->flags & SCHEDULER_IN_CALL))
		running_leave_call(&thread->stretch);
	if (event->flags & SCHEDULER_IN_CALL)
		stack = running_call_stack(&thread->stretch);
	else if (event->flags & SCHEDULER_STACK_SKIPPED)
		stack = thread->changes.last_stacks[event->reason];
	else
		thread->changes.last_stacks[event->reason] = stack;
	running_end(kinds, &thread->stretch, &thread->history, time_ns, stack,
		    event->reason == BLOCK_PREEMPTED);
	close_open(thread, time_ns);
	thread->changes.throttled_ns = event->throttled_ns;
	intervals_add(&thread->history,
		      (struct interval){ time_ns, TIME_NEVER, stack,
					 find_gil_holder(threads, thread, event->gil_holder),
					 event->reason, event->flags & ~SCHEDULER_STACK_SKIPPED,
					 event->files });
	if (was_overtaken(event, &thread->changes.early_wake))
		wake(thread, &thread->changes.early_wake);
	thread->changes.early_wake.header.time_ns = 0;
}

/* A quota comes back to all of a cgroup's threads at once, and they then wait for CPUs. */
static void enter_cpu(struct span_thread *thread, const struct probe_scheduler *event)
{
	uint64_t time_ns = event->header.time_ns;
	uint64_t throttled_ns = time_since(event->throttled_ns, thread->changes.throttled_ns);
	struct interval *open = intervals_open(&thread->history), ready;

	changes_see_running(thread, time_ns);
	if (!open || open->reason != BLOCK_PREEMPTED)
		return;
	ready = *open;
	if (ready.end_ns - ready.start_ns < WAKING_NS) {
		if (intervals_count(&thread->history) > 1 && open[-1].end_ns == ready.start_ns &&
		    open[-1].reason != REASON_RUNNING)
			intervals_absorb_last(&thread->history);
	} else if (throttled_ns) {
		open->reason = REASON_THROTTLED;
		open->end_ns = MIN(ready.end_ns, ready.start_ns + throttled_ns);
		intervals_add(&thread->history, ready);
	}
}

void changes_take(const struct map *threads, struct stretch_kinds *kinds,
		  struct span_thread *thread, const struct probe_scheduler *event, uint32_t stack)
{
	uint64_t time_ns = event->header.time_ns;
	const struct span_thread *parent;

	thread->is_profiled = true;
	thread->changes.python_state = event->python_state ?: thread->changes.python_state;
	switch (event->change) {
	case CHANGE_SAMPLE:
		changes_see_running(thread, time_ns);
		running_take_sample(
			&thread->stretch,
			(struct sample){ time_ns, stack, event->flags & SCHEDULER_COLLECTING });
		break;
	case CHANGE_OFF_CPU:
		leave_cpu(threads, kinds, thread, event, stack);
		break;
	case CHANGE_WOKEN:
		wake(thread, event);
		break;
	case CHANGE_ON_CPU:
		enter_cpu(thread, event);
		break;
	case CHANGE_BORN:
		thread->born_ns = time_ns;
		thread->parent = event->other_tid;
		parent = span_thread_find(threads, thread->parent);
		thread->parent_launched_ns = parent ? parent->launched_ns : 0;
		break;
	default:
		changes_lose_track(kinds, thread, time_ns);
		thread->ended_ns = event->change == CHANGE_ENDED ? time_ns : 0;
	}
}
