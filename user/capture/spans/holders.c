// SPDX-License-Identifier: BSD-2-Clause
#include "capture/spans/holders.h"

#include "capture/spans/thread.h"

#define CHAIN_MAX 12
#define REQUEST_SEARCH_MAX 32
/* A shorter part of a wait goes to the holder beside it. */
#define PART_MIN_NS (250 * NS_PER_US)

struct chain {
	const struct map *threads;
	struct span_thread *waiter;
	const struct interval *wait;
	struct thread_span plain; /* as it is with no holder */
	bool requests_only;	  /* its waker is only the likely one */
	struct thread_spans *list;
	size_t first_part;
	uint64_t last_part_own_ns;
	const struct span_process *other_process; /* the first that it led to */
};

/* One step along the chain. */
struct link {
	struct span_thread *thread;
	uint64_t start_ns, end_ns;
	uint32_t stack; /* stands in where nothing is known of that thread */
	uint32_t depth;
	bool as_client; /* a thread before it waits for the answer of a server */
	bool for_gil;	/* one waits for the GIL, so only its holders matter from here on */
	uint32_t flags; /* of enum thread_span_flag */
};

static bool awaits_request(const struct span_thread *thread, const struct interval *wait,
			   const struct span_thread *waker)
{
	if (wait->reason != BLOCK_READ || (wait->flags & SCHEDULER_SERVES_NOBODY) ||
	    (wait->files & FILE_CLIENT_SOCKET))
		return false;
	if (!(wait->files & FILE_SERVED_SOCKET))
		return (wait->files & FILE_LOCAL_LISTENER) && !waker;
	if (!waker)
		return true;
	/* Another rank is a peer, and a thread of its own has most likely used the pipe. */
	return waker->process != thread->process ? !waker->process->calls_cuda :
						   !(wait->files & (FILE_PIPE | FILE_LOCAL_SOCKET));
}

static enum thread_status status_of(const struct interval *interval, bool has_waker,
				    bool may_be_retried)
{
	bool slept = (interval->flags & SCHEDULER_TIMED_OUT) && !interval->waker && !may_be_retried;

	switch (interval->reason) {
	case REASON_RUNNING:
		return interval->flags & SCHEDULER_COLLECTING ? THREAD_COLLECTING : THREAD_RUNNING;
	case REASON_THROTTLED:
		return THREAD_THROTTLED;
	case BLOCK_PREEMPTED:
		return THREAD_RUNNABLE;
	case BLOCK_GIL:
		return THREAD_GIL;
	case BLOCK_FUTEX:
		return slept ? THREAD_SLEEP : THREAD_LOCK;
	case BLOCK_PROCESS:
		return THREAD_LOCK;
	case BLOCK_SLEEP:
		return THREAD_SLEEP;
	case BLOCK_READ:
	case BLOCK_WRITE:
		/* An event loop with nothing but its own socket pair to poll. */
		if (slept && interval->files == FILE_LOCAL_SOCKET)
			return THREAD_SLEEP;
		return has_waker && interval->files == FILE_PIPE ? THREAD_LOCK : THREAD_IO;
	case BLOCK_DISK:
		return THREAD_IO;
	case BLOCK_MEMORY:
		return THREAD_PAGE_FAULT;
	default:
		return THREAD_UNSEEN;
	}
}

static void add_part(struct chain *chain, struct thread_span part)
{
	struct thread_span *last = chain->list->spans.count > chain->first_part ?
					   array_last(&chain->list->spans) :
					   NULL;
	uint64_t length_ns = time_since(part.end_ns, part.start_ns);

	if (!length_ns)
		return;
	if (last && length_ns < PART_MIN_NS && length_ns <= chain->last_part_own_ns) {
		last->end_ns = part.end_ns;
		return;
	}
	if (last && last->end_ns - last->start_ns < PART_MIN_NS) {
		part.start_ns = last->start_ns;
		chain->list->spans.count--;
	}
	array_push(&chain->list->spans, part);
	chain->last_part_own_ns = length_ns;
}

static void add_holder(struct chain *chain, const struct link *link, uint32_t flags)
{
	struct thread_span part = chain->plain;

	part.start_ns = link->start_ns;
	part.end_ns = link->end_ns;
	if (!chain->requests_only) {
		part.holder = link->stack;
		part.flags = flags | link->flags;
	}
	add_part(chain, part);
}

static void add_request(struct chain *chain, const struct link *link)
{
	struct thread_span part = chain->plain;

	part.start_ns = link->start_ns;
	part.end_ns = link->end_ns;
	part.status = THREAD_NO_REQUEST;
	/* There is no hand-over to follow. */
	part.waker_tid = 0;
	chain->waiter->as_waiter.server = link->thread->tid;
	chain->waiter->as_waiter.server_parent = link->thread->parent;
	chain->waiter->as_waiter.request_stack = chain->wait->stack;
	add_part(chain, part);
}

/* A process is starting until the first wait for it is over. */
static uint32_t enter_process(struct chain *chain, struct span_process *process)
{
	if (process == chain->waiter->process || chain->requests_only)
		return 0;
	chain->other_process = chain->other_process ?: process;
	process->first_waited_ns = process->first_waited_ns ?: chain->wait->end_ns;
	return process->born_ns && chain->wait->start_ns < process->first_waited_ns ?
		       SPAN_HOLDER_STARTING :
		       0;
}

/* Whether the waiter's side has woken this thread since its last answer, as with a request. */
static bool has_awaited_waiter(const struct chain *chain, const struct span_thread *thread)
{
	const struct span_thread *waiter = chain->waiter;
	size_t first = intervals_from(&thread->history, waiter->as_waiter.answered_ns);
	size_t end = intervals_from(&thread->history, chain->wait->end_ns);

	for (size_t i = first; i < MIN(end, first + REQUEST_SEARCH_MAX); i++) {
		const struct interval *interval = intervals_at(&thread->history, i);
		const struct span_thread *waker = span_thread_find(chain->threads, interval->waker);

		if (waker && interval->reason != BLOCK_GIL &&
		    (waker == waiter ||
		     (waker->process == waiter->process && thread->process != waiter->process)))
			return true;
	}
	return false;
}

/* A pool's processes are forked by one thread, with no launch in between. */
static void count_peers(const struct chain *chain)
{
	const struct span_thread *holder =
		span_thread_find(chain->threads, chain->other_process->pid);
	const struct span_thread *thread;
	uint32_t peers = 0;

	if (!holder || !holder->parent)
		return;
	map_each(thread, chain->threads) {
		peers += thread->tid == thread->process->pid && thread->parent == holder->parent &&
			 thread->parent_launched_ns == holder->parent_launched_ns &&
			 (!thread->ended_ns || thread->ended_ns > chain->wait->start_ns);
	}
	for (size_t i = chain->first_part; i < chain->list->spans.count; i++)
		chain->list->spans.items[i].holder_peers = peers;
}

/* Stacks leave out CUDA's frames, so that of a thread which runs host functions is empty. */
static uint32_t flags_of_holder(const struct chain *chain, const struct span_thread *holder,
				const struct interval *interval)
{
	if (interval->flags & SCHEDULER_COLLECTING)
		return SPAN_HOLDER_COLLECTING;
	return !interval->stack && holder->process == chain->waiter->process &&
			       !holder->calls_cuda &&
			       (interval_awaits_others(interval) ||
				interval->reason == BLOCK_OTHER) ?
		       SPAN_HOLDER_IS_DRIVER :
		       0;
}

static void follow(struct chain *chain, struct link link);

// NOLINTNEXTLINE(misc-no-recursion): at most CHAIN_MAX deep
static void follow_interval(struct chain *chain, struct link link, const struct interval *interval)
{
	struct span_thread *waker = span_thread_find(chain->threads, interval->waker);
	bool is_gil = interval->reason == BLOCK_GIL;

	link.stack = interval->stack ?: link.stack;
	if (!link.for_gil && !link.as_client && awaits_request(link.thread, interval, waker)) {
		add_request(chain, &link);
	} else if (waker && waker != chain->waiter && link.depth < CHAIN_MAX &&
		   (is_gil || !link.for_gil) && !(interval->flags & SCHEDULER_IN_CALL)) {
		link.as_client |= interval->files & FILE_CLIENT_SOCKET;
		link.for_gil = is_gil;
		link.thread = waker;
		follow(chain, link);
	} else {
		if (!link.for_gil && !chain->requests_only)
			suppliers_note_awaited(link.thread, interval, chain->waiter, chain->wait);
		add_holder(chain, &link, flags_of_holder(chain, link.thread, interval));
	}
}

/* Before a thread was born, the one to wait for was the thread that was to make it. */
// NOLINTNEXTLINE(misc-no-recursion)
static void follow(struct chain *chain, struct link link)
{
	const struct span_thread *thread = link.thread;
	struct link part;

	link.depth++;
	link.flags |= enter_process(chain, thread->process);
	if (!link.for_gil && has_awaited_waiter(chain, thread))
		link.flags |= SPAN_HOLDER_AWAITED_US;
	part = link;
	part.thread = span_thread_find(chain->threads, thread->parent);
	if (link.start_ns < thread->born_ns && part.thread && part.thread != chain->waiter &&
	    link.depth < CHAIN_MAX) {
		link.start_ns = part.end_ns = MIN(link.end_ns, thread->born_ns);
		follow(chain, part);
	}
	for (size_t i = intervals_from(&thread->history, link.start_ns);
	     i < intervals_count(&thread->history); i++) {
		const struct interval *interval = intervals_at(&thread->history, i);

		if (interval->start_ns >= link.end_ns)
			break;
		part = link;
		part.end_ns = MAX(interval->start_ns, link.start_ns);
		add_holder(chain, &part, 0);
		part.start_ns = part.end_ns;
		link.start_ns = part.end_ns = MIN(interval->end_ns, link.end_ns);
		follow_interval(chain, part, interval);
	}
	add_holder(chain, &link, 0);
}

/* A thread that served one connection leaves the next to the thread that made it. */
static struct span_thread *likely_server(const struct map *threads,
					 const struct span_thread *waiter)
{
	struct span_thread *server = span_thread_find(threads, waiter->as_waiter.server);

	return server && !server->ended_ns ?
		       server :
		       span_thread_find(threads, waiter->as_waiter.server_parent);
}

void holders_describe(const struct map *threads, struct span_thread *thread,
		      const struct interval *interval, uint64_t start_ns, uint64_t end_ns,
		      bool may_be_retried, struct thread_spans *list)
{
	struct span_thread *waker = span_thread_find(threads, interval->waker);
	struct link link = { waker, start_ns, end_ns,
			     .as_client = interval->files & FILE_CLIENT_SOCKET,
			     .for_gil = interval->reason == BLOCK_GIL };
	struct chain chain = {
		threads,
		thread,
		interval,
		{ start_ns, end_ns, .tid = thread->tid,
		  .status = status_of(interval, waker, may_be_retried), .stack = interval->stack },
		.list = list,
		.first_part = list->spans.count,
	};

	if (awaits_request(thread, interval, waker)) {
		chain.plain.status = THREAD_NO_REQUEST;
		link.thread = NULL;
	} else if (waker && waker->process == thread->process) {
		chain.plain.waker_tid = waker->tid;
	} else if (may_be_retried && !waker && interval->reason != BLOCK_GIL &&
		   interval->stack == thread->as_waiter.request_stack) {
		/* A server can be idle for longer than any record can wait. */
		link.thread = likely_server(threads, thread);
		chain.requests_only = true;
	}
	if (link.thread)
		follow(&chain, link);
	else
		add_part(&chain, chain.plain);
	if (chain.other_process)
		count_peers(&chain);
	if (waker && interval->reason != BLOCK_GIL && end_ns == interval->end_ns &&
	    !(interval->flags & SCHEDULER_TIMED_OUT))
		thread->as_waiter.answered_ns = end_ns;
}
