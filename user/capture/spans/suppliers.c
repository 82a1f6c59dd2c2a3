// SPDX-License-Identifier: BSD-2-Clause
#include "capture/spans/suppliers.h"

#include "base/text.h"
#include "capture/spans/thread.h"
#include "model/stack_role.h"

#define WOKEN_RECORD_GAP_NS (50 * NS_PER_MS)
#define RECORD_GAP_NS (100 * NS_PER_MS)
/* One that works for under one part in so many of the time limits nothing, and needs fewer. */
#define IDLE_RARITY 20
#define IDLE_RECORD_GAP_NS NS_PER_S
/* A shorter stretch of work may only be the handing over. */
#define AWAITED_MIN_NS NS_PER_MS

/* What a blocked thread is doing. A plain lock is none of these, since any two may share one. */
enum queue_use {
	QUEUE_NONE,
	QUEUE_SIGNAL, /* it waits for a condition, an event or a semaphore */
	QUEUE_TAKE,
	QUEUE_PUT,
};

/* A later row overrules an earlier. No function stands for any. */
static const struct {
	const char *file, *function;
	int depth_max; /* from the innermost frame */
	enum queue_use use;
} queue_frames[] = {
	{ "/threading.py", "wait", 0, QUEUE_SIGNAL },
	{ "/queue.py", "get", 1, QUEUE_TAKE },
	{ "concurrent/futures/thread.py", "_worker", 0, QUEUE_TAKE },
	{ "concurrent/futures/_base.py", NULL, 2, QUEUE_TAKE },
	{ "multiprocessing/pool.py", NULL, 2, QUEUE_TAKE },
	{ "multiprocessing/connection.py", NULL, 2, QUEUE_TAKE },
	{ "multiprocessing/queues.py", "get", 1, QUEUE_TAKE },
	{ "/queue.py", "put", 1, QUEUE_PUT },
	{ "multiprocessing/queues.py", "put", 0, QUEUE_PUT },
};

static enum queue_use queue_use_of(const struct definer *definer, uint32_t stack)
{
	enum queue_use use = QUEUE_NONE;

	for (int depth = 0; stack && depth <= 2; depth++) {
		struct frame frame = definer_frame_at(definer, stack);
		const char *file = string_pool_text(&definer->strings, frame.file);
		const char *function = string_pool_text(&definer->strings, frame.function);

		for (size_t i = 0; i < LENGTH_OF(queue_frames); i++) {
			if (depth <= queue_frames[i].depth_max &&
			    text_ends_with(file, queue_frames[i].file) &&
			    !strcmp(function, queue_frames[i].function ?: function))
				use = MAX(use, queue_frames[i].use);
		}
		stack = frame.caller;
	}
	return use;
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

static void count_work(struct span_thread *thread)
{
	struct supplier *own = &thread->supplier;

	for (size_t i = intervals_from(&thread->history, own->counted_ns);
	     i < intervals_count(&thread->history); i++) {
		const struct interval *interval = intervals_at(&thread->history, i);
		uint64_t ns = interval->end_ns - MAX(interval->start_ns, own->counted_ns);

		if (interval->end_ns == TIME_NEVER)
			break;
		own->counted_ns = interval->end_ns;
		if (!is_work(interval))
			continue;
		own->work_ns += ns;
		if (interval->stack && ns > own->longest_ns) {
			own->longest_ns = ns;
			own->stack = interval->stack;
		}
	}
}

/* Another rank is a peer, and has a replay of its own. */
static bool can_supply(const struct span_thread *thread, const struct span_thread *consumer)
{
	return consumer && consumer != thread && consumer->process->joined &&
	       (!thread->process->calls_cuda || thread->process == consumer->process);
}

static void add_record(struct span_thread *thread, const struct span_thread *consumer,
		       uint64_t now_ns, uint32_t flags)
{
	struct supplier *own = &thread->supplier;

	join_add_supply(consumer->process->joined,
			&(struct supply){ now_ns, own->work_ns, .supplier = thread->tid,
					  .stack = own->stack,
					  .flags = flags | (own->is_needed ? SUPPLY_NEEDED : 0) });
	own->consumer = consumer->tid;
	own->recorded_ns = now_ns;
	own->work_ns = own->longest_ns = 0;
}

static bool is_mostly_idle(const struct supplier *own, uint64_t now_ns)
{
	return own->work_ns * IDLE_RARITY < time_since(now_ns, own->recorded_ns);
}

static bool wake_is_due_a_record(const struct supplier *own, uint64_t now_ns)
{
	bool has_little_work = own->recorded_ns == own->woken_ns && is_mostly_idle(own, now_ns);

	return !own->woken_ns || now_ns >= own->woken_ns + (has_little_work ? IDLE_RECORD_GAP_NS :
									      WOKEN_RECORD_GAP_NS);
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

void suppliers_take_wake(const struct map *threads, const struct definer *definer,
			 struct span_thread *thread, const struct probe_scheduler *wake)
{
	const struct span_thread *consumer =
		consumer_of(threads, span_thread_find(threads, wake->other_tid));
	const struct interval *wait = intervals_open(&thread->history);
	struct supplier *own = &thread->supplier;
	uint64_t now_ns = wake->header.time_ns;
	enum queue_use use;

	if (!can_supply(thread, consumer) || !wait || wait->reason == BLOCK_GIL ||
	    !interval_awaits_others(wait) || !(use = queue_use_of(definer, wait->stack)))
		return;
	own->is_needed |= use == QUEUE_PUT;
	own->stack = own->stack ?: wait->stack;
	if (!own->consumer)
		own->counted_ns = now_ns;
	count_work(thread);
	if (!wake_is_due_a_record(own, now_ns))
		return;
	own->woken_ns = now_ns;
	add_record(thread, consumer, now_ns,
		   SUPPLY_WOKEN | (use == QUEUE_PUT ? SUPPLY_QUEUE_FULL : 0));
}

void suppliers_note_awaited(struct span_thread *holder, const struct interval *interval,
			    const struct span_thread *waiter, const struct interval *wait)
{
	struct supplier *own = &holder->supplier;

	if (own->is_needed || !waiter->launched_ns || !is_work(interval) ||
	    interval->end_ns - interval->start_ns < AWAITED_MIN_NS)
		return;
	own->awaited = (struct awaited){ waiter->tid, wait->stack, wait->start_ns,
					 wait->reason == BLOCK_READ && wait->files == FILE_PIPE };
	own->stack = own->stack ?: interval->stack;
}

static void begin_needed(struct span_thread *thread, const struct span_thread *consumer,
			 uint64_t from_ns, uint64_t now_ns)
{
	thread->supplier.is_needed = true;
	if (thread->supplier.consumer)
		return;
	thread->supplier.counted_ns = from_ns;
	add_record(thread, consumer, now_ns, 0);
}

/* The loop takes what this thread makes, if it has once had to wait for that. */
static void judge_awaited(const struct map *threads, const struct definer *definer,
			  struct span_thread *thread, uint64_t now_ns)
{
	struct supplier *own = &thread->supplier;
	struct awaited awaited = own->awaited;
	const struct span_thread *consumer = span_thread_find(threads, awaited.waiter);

	own->awaited.waiter = 0;
	if (!can_supply(thread, consumer) ||
	    (!awaited.at_pipe && queue_use_of(definer, awaited.stack) != QUEUE_TAKE))
		return;
	begin_needed(thread, consumer, awaited.start_ns, now_ns);
}

static bool is_loaders_worker(const struct definer *definer, uint32_t stack)
{
	for (struct frame frame; stack; stack = frame.caller) {
		frame = definer_frame_at(definer, stack);
		if (!strcmp(string_pool_text(&definer->strings, frame.function),
			    LOADER_WORKER_FUNCTION))
			return true;
	}
	return false;
}

/* Of a loader's workers, the loop mostly waits for the first alone. */
static void judge_child(const struct map *threads, const struct definer *definer,
			struct span_thread *thread, uint64_t now_ns)
{
	const struct span_thread *parent = span_thread_find(threads, thread->parent);
	const struct interval *last = intervals_last(&thread->history);
	struct supplier *own = &thread->supplier;

	if (!can_supply(thread, parent) || !parent->launched_ns || !last || !last->stack ||
	    last->stack == own->judged_stack)
		return;
	own->judged_stack = last->stack;
	if (!is_loaders_worker(definer, last->stack))
		return;
	own->stack = last->stack;
	begin_needed(thread, parent, thread->born_ns, now_ns);
}

/* One that is not known to be needed may have been woken once, and gone its own way since. */
void suppliers_flush(const struct map *threads, const struct definer *definer,
		     struct span_thread *thread, uint64_t now_ns)
{
	struct supplier *own = &thread->supplier;
	const struct span_thread *consumer;

	if (!own->is_needed && thread->born_ns && thread->tid == thread->process->pid)
		judge_child(threads, definer, thread, now_ns);
	if (own->awaited.waiter)
		judge_awaited(threads, definer, thread, now_ns);
	if (!own->consumer)
		return;
	count_work(thread);
	if (!own->is_needed || now_ns < own->recorded_ns + RECORD_GAP_NS ||
	    is_mostly_idle(own, now_ns))
		return;
	consumer = span_thread_find(threads, own->consumer);
	if (can_supply(thread, consumer))
		add_record(thread, consumer, now_ns, 0);
}
