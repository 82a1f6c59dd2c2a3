// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/delays.h"

#include "analysis/replay/host_threads.h"
#include "analysis/replay/loader_delays.h"

/* Less code than this between two calls is the cost of launching; */
#define WORK_MIN_NS (200 * NS_PER_US)
/* or than this, on a line that launches. */
#define LAUNCHING_WORK_MIN_NS (2 * NS_PER_MS)
/* A shorter collection by another thread falls within the turn that it has at the GIL anyway. */
#define GIL_TURN_MAX_NS (10 * NS_PER_MS)
#define CALL_MIN_NS (50 * NS_PER_US)
#define PARTS_MAX 256
/* 1.5 MB. Of a longer time between two calls, the start is forgotten. */
#define HISTORY_MAX (1 << 15)
#define WAKE_UPS_MAX 1024

struct wake_up {
	uint32_t tid, waker_tid;
	uint64_t time_ns;
	uint64_t reply_ns; /* the last time that its waker had been waiting for it in turn */
};

static void note_wake_up(struct delays *delays, const struct thread_span *span)
{
	const struct wake_up *waker;
	struct wake_up *own;

	if (map_count(&delays->wake_ups) >= WAKE_UPS_MAX)
		map_free(&delays->wake_ups);
	own = map_obtain(&delays->wake_ups, &span->tid, struct wake_up);
	waker = map_find(&delays->wake_ups, &span->waker_tid);
	if ((span->flags & SPAN_HOLDER_AWAITED_US) ||
	    (waker && waker->waker_tid == span->tid && waker->time_ns >= own->time_ns))
		own->reply_ns = span->end_ns;
	own->waker_tid = span->waker_tid;
	own->time_ns = span->end_ns;
}

static void keep_history_short(struct delays *delays, uint64_t now_ns)
{
	if (likely(delays->histories.length < HISTORY_MAX))
		return;
	for (uint64_t age_ns = 3600 * NS_PER_S;
	     age_ns && delays->histories.length > HISTORY_MAX / 2; age_ns /= 2)
		thread_histories_forget(&delays->histories, time_since(now_ns, age_ns));
	/* Only a damaged trace has so many that are not over yet. */
	if (delays->histories.length > HISTORY_MAX / 2)
		thread_histories_forget(&delays->histories, TIME_NEVER);
}

void delays_add_span(struct delays *delays, const struct catalog *catalog,
		     const struct thread_span *span)
{
	delays->has_spans = true;
	if (span->holder_peers && role_is_loader(catalog_role_of(catalog, span->stack).role))
		delays->workers = span->holder_peers;
	keep_history_short(delays, span->start_ns);
	thread_histories_add_span(&delays->histories, span);
	if ((span->status == THREAD_LOCK && span->waker_tid) ||
	    (span->flags & SPAN_HOLDER_AWAITED_US))
		note_wake_up(delays, span);
}

void delays_add_call(struct delays *delays, const struct catalog *catalog,
		     const struct resolved_call *resolved)
{
	const struct call *call = resolved->call;
	const struct thread_history *thread;

	/* The time before a call is looked at only after the call has been added. */
	if (delays->last_call_enqueued)
		delays->epoch = (struct loader_epoch){ 0 };
	delays->last_call_enqueued = call->op_count;
	if (call->op_count)
		idle_sites_note_launch(&delays->sites, catalog, call->stack);
	if (!delays->has_spans)
		return;
	thread = map_find(&delays->histories.by_tid, &call->tid);
	if (thread && thread->feeds_gpu && call->end_ns - call->start_ns < CALL_MIN_NS)
		return;
	keep_history_short(delays, call->start_ns);
	thread_histories_add_call(&delays->histories, resolved);
}

static bool launches(const struct delays *delays, uint32_t site)
{
	return array_get(&delays->sites.launching_sites, site);
}

/* A function that saves a checkpoint, say, is moved as a whole, however many lines it has. */
static uint32_t outermost_site(const struct delays *delays, const struct catalog *catalog,
			       const struct idle_piece *piece)
{
	uint32_t outermost = piece->site;

	for (uint32_t stack = piece->stack;
	     stack && !array_get(&delays->sites.launching_stacks, stack);
	     stack = catalog_frame(catalog, stack)->caller) {
		uint32_t site = catalog_site_of(catalog, stack);

		if (site && !launches(delays, site) && catalog_site(catalog, site)->file)
			outermost = site;
	}
	return outermost;
}

static enum delay_kind kind_of(struct delays *delays, const struct catalog *catalog,
			       const struct idle_piece *piece)
{
	switch (piece->cause) {
	case IDLE_DATA_LOADER:
		return loader_delay_kind(catalog, piece, &delays->epoch);
	case IDLE_GC:
		return piece->holder_stack && piece->end_ns - piece->start_ns < GIL_TURN_MAX_NS ?
			       DELAY_GIL :
			       DELAY_GC;
	case IDLE_GIL:
		return DELAY_GIL;
	case IDLE_COMPILE:
		return DELAY_COMPILE;
	case IDLE_CPU_STARVED:
	case IDLE_THROTTLED:
		return DELAY_CPU;
	case IDLE_NO_REQUEST:
		return DELAY_NO_REQUEST;
	case IDLE_LOCK:
		return DELAY_PEER;
	case IDLE_IO:
		return piece->holder_stack ? DELAY_PEER : DELAY_WORK;
	case IDLE_SLEEP:
		return delays->polling_since_ns && piece->end_ns > delays->polling_since_ns ?
			       DELAY_POLL_SLEEP :
			       DELAY_WORK;
	default:
		return DELAY_WORK;
	}
}

static bool is_reply(const struct delays *delays, const struct idle_piece *piece)
{
	const struct wake_up *wake_up = map_find(&delays->wake_ups, &piece->tid);

	return (piece->flags & IDLE_RESTARTING) || (wake_up && wake_up->reply_ns >= piece->end_ns);
}

static bool waits_for_outside(const struct delays *delays, const struct catalog *catalog,
			      const struct idle_piece *piece, const struct delay_part *part)
{
	if (part->origin.kind == DELAY_LOADER)
		return loader_delay_awaits_batch(catalog, piece, part->loader);
	return part->origin.kind == DELAY_NO_REQUEST ||
	       (part->origin.kind == DELAY_PEER && !is_reply(delays, piece));
}

static struct delay_part part_of(const struct delays *delays, const struct catalog *catalog,
				 const struct idle_piece *piece, enum delay_kind kind)
{
	struct delay_part part = { { kind },
				   piece->cause,
				   piece->site,
				   piece->holder,
				   .start_ns = piece->start_ns,
				   .ns = piece->end_ns - piece->start_ns };

	if (kind == DELAY_WORK || kind == DELAY_PEER || kind == DELAY_POLL_SLEEP)
		part.origin.site = outermost_site(delays, catalog, piece);
	if (!delay_is_loaders(kind))
		return part;
	part.origin.site = loader_delay_site(catalog, piece->stack);
	part.loader = loader_delay_place(catalog, piece);
	part.workers = part.loader == LOADER_IN_WORKERS ? delays->workers : 0;
	if (part.loader == LOADER_IN_WORKERS &&
	    !loader_delay_awaits_batch(catalog, piece, part.loader))
		part.receiving_ns = part.ns;
	return part;
}

static struct delay *find_delay(const struct delays *delays, struct delay_origin origin)
{
	array_each(delay, &delays->found) {
		if (delay_origins_equal(delay->origin, origin))
			return delay;
	}
	return NULL;
}

static struct delay *obtain_delay(struct delays *delays, struct delay_origin origin,
				  struct delay_origin interrupts)
{
	array_each(delay, &delays->found) {
		if (delay_origins_equal(delay->origin, origin) &&
		    delay_origins_equal(delay->interrupts, interrupts))
			return delay;
	}
	array_push(&delays->found, (struct delay){ origin, interrupts });
	return array_last(&delays->found);
}

static struct delay_part *find_part(const struct delays *delays, size_t first,
				    const struct delay_part *wanted)
{
	for (size_t i = delays->parts.count; i-- > first;) {
		struct delay_part *part = &delays->parts.items[i];

		if (delay_origins_equal(part->origin, wanted->origin) &&
		    part->cause == wanted->cause && part->site == wanted->site &&
		    part->holder == wanted->holder && part->loader == wanted->loader)
			return part;
	}
	return NULL;
}

static void note_stall(struct delays *delays, size_t first, struct delay_origin origin, uint64_t ns)
{
	for (size_t i = first; i < delays->parts.count; i++) {
		if (delay_origins_equal(delays->parts.items[i].origin, origin)) {
			delays->parts.items[i].stalled_ns += ns;
			return;
		}
	}
}

static void add_part(struct delays *delays, size_t first, struct delay_part part,
		     struct delay_origin interrupts, bool outside)
{
	struct delay_part *known = find_part(delays, first, &part);
	struct delay *delay;

	if (!known && delays->parts.count - first >= PARTS_MAX)
		return;
	if (known) {
		known->ns += part.ns;
		known->sleeps += part.sleeps;
		known->receiving_ns += part.receiving_ns;
		known->after_request_ns += part.after_request_ns;
		known->counts |= part.counts;
	} else {
		array_push(&delays->parts, part);
	}
	if (!delay_origins_equal(part.origin, interrupts))
		note_stall(delays, first, interrupts, part.ns);
	delay = obtain_delay(delays, part.origin, interrupts);
	delay->end_ns = part.start_ns + part.ns;
	delay->ns += part.ns;
	delay->asleep_ns += part.cause == IDLE_SLEEP ? part.ns : 0;
	delay->outside_ns += outside ? part.ns : 0;
}

/* A framework's operator or range that launches, with no line, is nothing that a user could move.
 */
static bool is_only_launching(const struct delays *delays, const struct catalog *catalog,
			      const struct delay *delay)
{
	uint32_t site = delay->origin.site;

	if (delay->origin.kind != DELAY_WORK)
		return false;
	if (!site || !launches(delays, site))
		return delay->ns < WORK_MIN_NS;
	return delay->ns < LAUNCHING_WORK_MIN_NS || !catalog_site(catalog, site)->file;
}

static void drop_launching(struct delays *delays, const struct catalog *catalog, size_t first_part)
{
	for (size_t i = delays->found.count; i--;) {
		if (is_only_launching(delays, catalog, &delays->found.items[i]))
			array_remove(&delays->found, i, 1);
	}
	for (size_t i = delays->parts.count; i-- > first_part;) {
		if (!find_delay(delays, delays->parts.items[i].origin))
			array_remove(&delays->parts, i, 1);
	}
}

/* A short part may lie on the other side of a phase's edge, so the longest stands for them all. */
static bool is_longest_of_origin(const struct delays *delays, size_t first_part,
				 const struct delay_part *part)
{
	for (size_t i = first_part; i < delays->parts.count; i++) {
		const struct delay_part *other = &delays->parts.items[i];

		if (delay_origins_equal(other->origin, part->origin) &&
		    (other < part ? other->ns >= part->ns : other->ns > part->ns))
			return false;
	}
	return true;
}

static void add_up_origins(struct delays *delays, size_t first_part)
{
	for (size_t i = first_part; i < delays->parts.count; i++) {
		struct delay_part *part = &delays->parts.items[i];

		if (!delay_is_epochs_start(part->origin.kind))
			part->counts = is_longest_of_origin(delays, first_part, part);
		array_each(delay, &delays->found)
			part->origin_ns +=
				delay_origins_equal(delay->origin, part->origin) ? delay->ns : 0;
	}
}

static int by_end(const void *a, const void *b)
{
	return ORDER_OF(((const struct delay *)a)->end_ns, ((const struct delay *)b)->end_ns);
}

/* Moves on to the piece that follows, and returns whether there is one. */
static bool next_piece(struct delays *delays, const struct catalog *catalog, uint32_t tid,
		       struct idle_piece *piece)
{
	*piece = (struct idle_piece){ piece->end_ns, piece->gap.end_ns, piece->gap, .tid = tid };
	if (piece->start_ns >= piece->end_ns)
		return false;
	thread_histories_explain(&delays->histories, catalog, piece);
	return true;
}

void delays_find(struct delays *delays, const struct catalog *catalog,
		 const struct host_threads *threads, uint32_t tid, struct span between)
{
	struct idle_piece piece = { .end_ns = between.start_ns, .gap = between };
	size_t first = delays->parts.count;
	struct delay_origin last = { DELAY_CPU };
	bool was_asleep = false; /* a long sleep comes in several pieces */
	bool has_request = false;

	delays->found.count = 0;
	while (next_piece(delays, catalog, tid, &piece)) {
		bool falls_asleep = piece.cause == IDLE_SLEEP && !was_asleep;
		struct delay_part part;

		was_asleep =
			piece.cause == IDLE_SLEEP || (was_asleep && piece.cause == IDLE_UNKNOWN);
		if (piece.cause == IDLE_UNKNOWN || piece.cause == IDLE_CUDA_CALL)
			continue;
		idle_sites_place(&delays->sites, catalog, &piece);
		part = part_of(delays, catalog, &piece, kind_of(delays, catalog, &piece));
		part.counts = delay_is_epochs_start(part.origin.kind) &&
			      loader_delay_counts(&delays->epoch, part.origin.kind, &piece);
		part.sleeps = falls_asleep;
		part.after_request_ns =
			has_request && !delay_is_loaders(part.origin.kind) ? part.ns : 0;
		has_request |= part.origin.kind == DELAY_NO_REQUEST;
		last = part.origin.kind == DELAY_CPU ? last : part.origin;
		add_part(delays, first, part, last,
			 waits_for_outside(delays, catalog, &piece, &part) ||
				 host_threads_run_beside(threads, tid, piece.tid));
		/* More workers would not end a shortage of CPUs. */
		if (part.origin.kind != DELAY_RESPAWN && part.loader == LOADER_IN_WORKERS)
			last = (struct delay_origin){ DELAY_CPU };
	}
	drop_launching(delays, catalog, first);
	add_up_origins(delays, first);
	array_sort(&delays->found, by_end);
}

uint64_t delays_find_stall(struct delays *delays, const struct catalog *catalog, uint32_t tid,
			   struct span within)
{
	struct idle_piece piece = { .end_ns = within.start_ns, .gap = within };
	size_t first = delays->parts.count;

	delays->found.count = 0;
	while (next_piece(delays, catalog, tid, &piece)) {
		if (piece.cause != IDLE_CPU_STARVED && piece.cause != IDLE_THROTTLED)
			continue;
		idle_sites_place(&delays->sites, catalog, &piece);
		add_part(delays, first, part_of(delays, catalog, &piece, DELAY_CPU),
			 (struct delay_origin){ DELAY_CPU }, false);
	}
	add_up_origins(delays, first);
	return delays->found.count ? delays->found.items[0].ns : 0;
}

void delays_free(struct delays *delays)
{
	thread_histories_free(&delays->histories);
	idle_sites_free(&delays->sites);
	map_free(&delays->wake_ups);
	array_free(&delays->parts);
	array_free(&delays->found);
}
