// SPDX-License-Identifier: BSD-2-Clause
#include "capture/spans/suppliers.h"

#include "base/text.h"

/* A record holds whole turns, and at least this much time. */
#define PERIOD_MIN_NS (50 * NS_PER_MS)
/* One that works for under one part in so many of the time limits nothing, and needs fewer. */
#define IDLE_RARITY 20
#define IDLE_PERIOD_MIN_NS NS_PER_S
/* From select() out to the connection that it watches. */
#define QUEUE_FRAMES_MAX 3

/* A mutex is no queue: a thread with a pace of its own may wait for one that the loop holds. */
static bool is_in_queue(const struct definer *definer, uint32_t stack)
{
	for (int depth = 0; stack && depth < QUEUE_FRAMES_MAX; depth++) {
		struct frame frame = definer_frame_at(definer, stack);
		const char *file = string_pool_text(&definer->strings, frame.file);
		const char *function = string_pool_text(&definer->strings, frame.function);

		if (text_ends_with(file, "multiprocessing/queues.py") ||
		    text_ends_with(file, "multiprocessing/connection.py"))
			return true;
		if (!depth && text_ends_with(file, "concurrent/futures/thread.py"))
			return !strcmp(function, "_worker");
		if (!depth && text_ends_with(file, "/threading.py"))
			return !strcmp(function, "wait");
		stack = frame.caller;
	}
	return false;
}

/* Waiting for a CPU, the GIL or the job's other threads may shrink once the loop is changed. */
static bool is_work(const struct interval *interval)
{
	if (interval->flags & (SCHEDULER_IN_CALL | SCHEDULER_COLLECTING))
		return false;
	if (interval->reason == BLOCK_READ || interval->reason == BLOCK_WRITE)
		return interval->files == FILE_CLIENT_SOCKET &&
		       !(interval->flags & SCHEDULER_TIMED_OUT);
	return interval->reason == REASON_RUNNING || interval->reason == BLOCK_SLEEP ||
	       interval->reason == BLOCK_DISK || interval->reason == BLOCK_MEMORY ||
	       interval->reason == BLOCK_PROCESS;
}

void suppliers_count_work(struct span_thread *thread, uint64_t until_ns)
{
	struct supplier *own = &thread->supplier;

	if (!own->consumer)
		return;
	for (size_t i = intervals_from(thread, own->counted_ns); i < fifo_length(&thread->history);
	     i++) {
		const struct interval *interval = fifo_at(&thread->history, i);
		uint64_t ns = interval->end_ns - MAX(interval->start_ns, own->counted_ns);

		if (interval->end_ns > until_ns)
			break;
		own->counted_ns = interval->end_ns;
		if (!is_work(interval))
			continue;
		own->work_ns += ns;
		if (interval->stack && ns > own->longest_ns) {
			own->longest_ns = ns;
			own->longest_stack = interval->stack;
		}
	}
}

/* The launching thread whose pace a waker keeps; or NULL. */
static const struct span_thread *consumer_of(const struct map *threads,
					     const struct span_thread *waker)
{
	if (!waker || waker->launched_ns)
		return waker;
	return waker->supplier.consumer ? span_thread_find(threads, waker->supplier.consumer) :
					  NULL;
}

static bool period_is_over(const struct supplier *own, uint64_t now_ns)
{
	uint64_t ns = time_since(now_ns, own->start_ns);

	return ns >= (own->work_ns * IDLE_RARITY < ns ? IDLE_PERIOD_MIN_NS : PERIOD_MIN_NS);
}

void suppliers_take_wake(const struct map *threads, const struct definer *definer,
			 struct span_thread *thread, const struct probe_scheduler *wake)
{
	const struct span_thread *consumer =
		consumer_of(threads, span_thread_find(threads, wake->other_tid));
	const struct interval *wait = intervals_open(thread);
	struct supplier *own = &thread->supplier;
	uint64_t now_ns = wake->header.time_ns;

	if (!consumer || consumer == thread || !consumer->process->joined || !wait ||
	    wait->reason == BLOCK_GIL || !interval_awaits_others(wait) ||
	    (thread->process->calls_cuda && thread->process != consumer->process) ||
	    !is_in_queue(definer, wait->stack))
		return;
	suppliers_count_work(thread, now_ns);
	if (own->consumer && !period_is_over(own, now_ns))
		return;
	join_add_supply(consumer->process->joined,
			&(struct supply){ now_ns, own->work_ns, .supplier = thread->tid,
					  .waits_at = wait->stack,
					  .works_at = own->longest_stack });
	*own = (struct supplier){ consumer->tid, .start_ns = now_ns, .counted_ns = now_ns };
}
