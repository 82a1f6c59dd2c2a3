// SPDX-License-Identifier: BSD-2-Clause
#include "advice/watcher.h"

#include "advice/steps.h"
#include "analysis/latency.h"
#include "base/text.h"
#include "model/cuda_call.h"

/* An eager framework takes 10 to 100 us from one launch to the next, and under a profiler more. */
#define LAUNCHING_GAP_MAX_NS (200 * NS_PER_US)
#define MIDDLING_GAP_MAX_NS (2 * NS_PER_MS)
/* Creating a context or loading a library takes far longer, and a healthy call far less. */
#define SET_UP_MIN_NS (20 * NS_PER_MS)

struct watched_stream {
	uint64_t until_ns, busy_ns;
	bool waits_for_event, runs_host_function; /* before its next operation */
};

struct watched_gpu {
	uint64_t legacy_until_ns, blocking_until_ns;
	uint32_t legacy_site, legacy_api;
};

static struct watcher *watch_of(struct observer *observer)
{
	return container_of(observer, struct watcher, observer);
}

struct watched *watcher_process(struct watcher *watcher, uint32_t id)
{
	struct watched **process = array_at(&watcher->processes, id);

	if (!*process) {
		*process = alloc_new(struct watched);
		(*process)->id = id;
	}
	return *process;
}

const char *watcher_label(struct catalog *catalog, const struct topic *topic)
{
	const struct topic_key *key = &topic->key;

	return catalog_op_label(
		catalog, &(struct op){ .name = key->name,
				       .kind = key->detail,
				       .direction = key->direction,
				       .flags = key->flags & TOPIC_PAGEABLE ? OP_PAGEABLE : 0 });
}

static struct topic *topic_of_copy(struct watched *process, uint32_t site, uint32_t api,
				   uint8_t direction)
{
	return journal_topic(&process->journal, &(struct topic_key){ site, api, .kind = TOPIC_COPY,
								     .direction = direction });
}

static void note_copy(struct watched *process, const struct call *call, uint32_t site)
{
	const struct op *op = call->op_count ? &call->ops[0] : NULL;

	journal_add(&process->journal,
		    topic_of_copy(process, site, call->api, op ? op->direction : call->direction),
		    call->start_ns,
		    &(struct tally){ 1,
				     { [AMOUNT_NS] = call->end_ns - call->start_ns,
				       [COPY_BYTES] = op && op->bytes ? op->bytes : call->bytes,
				       [COPY_PAGEABLE] = op && (op->flags & OP_PAGEABLE),
				       [COPY_DEVICE_NS] = op ? op->end_ns - op->start_ns : 0 } });
}

/* In C a copy and its sync have a line each. They count at the copy's, if that is pageable. */
static void watch_ruling(struct observer *observer, const struct call *call,
			 const struct ruling *ruling)
{
	struct watcher *watcher = watch_of(observer);
	const struct recent_copy *copy = ruling->copy;
	struct topic *at_sync, *at_copy;
	struct watched *process;
	struct topic_key key;

	if (!copy)
		return;
	process = watcher_process(watcher, call->process);
	key = watcher_key_of_place(ruling->place, catalog_site_of(watcher->catalog, call->stack));
	at_sync = journal_topic(&process->journal, &key);
	key.site = catalog_site_of(watcher->catalog, copy->stack);
	at_copy = journal_topic(&process->journal, &key);
	at_sync->copies = at_copy->copies =
		topic_of_copy(process, key.site, copy->api, copy->direction);
	at_sync->joined_to = at_copy->joined_to = copy->pageable ? at_copy : at_sync;
}

static void note_memory_call(struct watched *process, const struct call *call, uint32_t site)
{
	struct topic_key key = { site, call->api, .kind = TOPIC_MEMORY, .detail = call->kind };

	journal_add(&process->journal, journal_topic(&process->journal, &key), call->start_ns,
		    &(struct tally){ 1, { call->end_ns - call->start_ns } });
}

static void note_activity(struct watched *process, uint64_t time_ns, bool is_kernel)
{
	if (!process->active_from_ns ||
	    (is_kernel &&
	     (!process->has_kernels || (process->active_from_ns < process->set_up_ns &&
					time_ns + CLOCK_SKEW_NS >= process->set_up_ns))))
		process->active_from_ns = time_ns;
	process->has_kernels |= is_kernel;
}

static void note_untimed_launch(const struct watcher *watcher, struct watched *process,
				const struct call *call, uint32_t site)
{
	struct topic_key key = { site, call->kernel, call->kernel ? 0 : (uint32_t)call->object,
				 TOPIC_LAUNCH, OP_KERNEL };
	struct topic *topic = journal_topic(&process->journal, &key);

	note_activity(process, call->start_ns, true);
	/* With no name, function or line, all of a program's launches look like one. */
	if (call->kernel || call->object || (site && catalog_site(watcher->catalog, site)->line))
		beat_add(&topic->beat, call->start_ns);
	journal_add(&process->journal, topic, call->start_ns, &(struct tally){ 1 });
}

static bool is_set_up(const struct watched *process, const struct call *call)
{
	return call->end_ns - call->start_ns >= SET_UP_MIN_NS &&
	       process->last_op_end_ns < call->start_ns + SET_UP_MIN_NS / 2 &&
	       (call->kind == CALL_ALLOC || call->kind == CALL_FREE || call->kind == CALL_LOAD ||
		call->kind == CALL_CONTEXT_CREATE || call->kind == CALL_STREAM_CREATE ||
		(call->kind == CALL_LAUNCH && call->op_count &&
		 call->ops[0].start_ns > call->start_ns + SET_UP_MIN_NS / 2));
}

static void watch_call(struct observer *observer, const struct call *call, uint64_t first_serial)
{
	struct watcher *watcher = watch_of(observer);
	struct watched *process = watcher_process(watcher, call->process);
	uint32_t site = catalog_site_of(watcher->catalog, call->stack);

	if ((call->flags & CALL_CAPTURED) || call->result)
		return;
	if (is_set_up(process, call))
		process->set_up_ns =
			call->kind == CALL_LAUNCH ? call->ops[0].start_ns : call->end_ns;
	switch (call->kind) {
	case CALL_COPY:
		note_copy(process, call, site);
		break;
	case CALL_ALLOC:
	case CALL_FREE:
		note_memory_call(process, call, site);
		break;
	case CALL_LAUNCH:
	case CALL_GRAPH_LAUNCH:
		if (!(catalog_process(watcher->catalog, call->process)->flags &
		      PROCESS_DEVICE_TIMES))
			note_untimed_launch(watcher, process, call, site);
		break;
	case CALL_HOST_FUNCTION:
		array_at(&watcher->streams, call->stream)->runs_host_function = true;
		break;
	case CALL_STREAM_WAIT:
		array_at(&watcher->streams, call->stream)->waits_for_event = true;
		break;
	case CALL_CONTEXT_SYNC:
		journal_topic(&process->journal,
			      &(struct topic_key){ site, call->api, .kind = TOPIC_WAIT,
						   .detail = WAIT_SYNC })
			->syncs_device = true;
		break;
	default:
		break;
	}
}

/* The legacy stream waits for the blocking streams' earlier work, and they wait for its. */
static void note_legacy_order(struct watcher *watcher, struct watched *process,
			      const struct watched_stream *stream, const struct op *op,
			      const struct call *launch)
{
	uint32_t kind = catalog_stream(watcher->catalog, launch->stream)->kind;
	struct watched_gpu *gpu = array_at(&watcher->gpus, op->gpu);
	uint64_t ready_ns = MAX(launch->start_ns, stream->until_ns), barrier_ns;

	if (kind == STREAM_LEGACY) {
		barrier_ns = gpu->blocking_until_ns;
		gpu->legacy_until_ns = MAX(gpu->legacy_until_ns, op->end_ns);
		gpu->legacy_site = catalog_site_of(watcher->catalog, launch->stack);
		gpu->legacy_api = launch->api;
	} else if (kind == STREAM_BLOCKING) {
		barrier_ns = gpu->legacy_until_ns;
		gpu->blocking_until_ns = MAX(gpu->blocking_until_ns, op->end_ns);
	} else {
		return;
	}
	if (!stream->waits_for_event && barrier_ns > ready_ns + CLOCK_SKEW_NS &&
	    op->start_ns + CLOCK_SKEW_NS >= barrier_ns) {
		struct topic_key key = { gpu->legacy_site, gpu->legacy_api, .kind = TOPIC_LEGACY };

		journal_add(&process->journal, journal_topic(&process->journal, &key), op->start_ns,
			    &(struct tally){ 1, { barrier_ns - ready_ns } });
	}
}

static void note_stream(struct watcher *watcher, struct watched *process, const struct op *op,
			const struct call *launch)
{
	struct watched_stream *stream = array_at(&watcher->streams, launch->stream);

	if (launch->op_count == 1)
		note_legacy_order(watcher, process, stream, op, launch);
	stream->waits_for_event = stream->runs_host_function = false;
	stream->until_ns = MAX(stream->until_ns, op->end_ns);
	stream->busy_ns += op->end_ns - op->start_ns;
	process->all_streams_ns += op->end_ns - op->start_ns;
	process->busiest_stream_ns = MAX(process->busiest_stream_ns, stream->busy_ns);
}

static void watch_op(struct observer *observer, const struct activity *activity,
		     const struct call *launch)
{
	struct watcher *watcher = watch_of(observer);
	const struct op *op = &activity->op;
	struct watched *process =
		watcher_process(watcher, catalog_gpu(watcher->catalog, op->gpu)->process);
	struct topic_key key = {
		catalog_site_of(watcher->catalog, activity->stack),
		op->name,
		.kind = TOPIC_WORK,
		.detail = op->kind,
		.direction = op->direction,
		.flags = (op->flags & OP_PAGEABLE ? TOPIC_PAGEABLE : 0) |
			 (launch && launch->kind == CALL_GRAPH_LAUNCH ? TOPIC_IN_GRAPH : 0),
	};
	size_t known = process->journal.topics.count;

	const struct view *view = watcher->summary->view;
	struct pending_op pending = { journal_topic(&process->journal, &key),
				      MAX(op->start_ns, view_from_ns(view)),
				      MIN(op->end_ns, view_to_ns(view)),
				      launch ? launch->end_ns : 0 };

	if (process->journal.topics.count > known)
		pending.topic->is_collective =
			text_starts_with(catalog_op_label(watcher->catalog, op), "nccl");
	pending.follows_host_function =
		launch && array_at(&watcher->streams, launch->stream)->runs_host_function;
	pending.topic->follows_host_function |= pending.follows_host_function;
	if (op_queue_is_empty(&process->pending))
		array_push(&watcher->unsettled, process);
	op_queue_push(&process->pending, &pending);
	process->last_op_end_ns = MAX(process->last_op_end_ns, pending.end_ns);
	if (launch && launch->stream)
		note_stream(watcher, process, op, launch);
}

/* How much an operation adds to a union of intervals that began no later than it. */
static uint64_t extend(uint64_t *until_ns, const struct pending_op *op)
{
	uint64_t added_ns = time_since(op->end_ns, MAX(*until_ns, op->start_ns));

	*until_ns = MAX(*until_ns, op->end_ns);
	return added_ns;
}

/* Tallies the part of the gap before an operation that is not the host's, and returns it. */
static uint64_t tally_held_time(struct watched *process, const struct pending_op *op,
				struct tally *tally)
{
	uint64_t from_ns = MIN(process->busy_until_ns, op->start_ns), *amounts = tally->amounts;
	uint64_t ready_ns = op->launched_ns ? MAX(op->launched_ns, from_ns) : op->start_ns;
	uint64_t held_ns = time_since(op->start_ns, ready_ns);

	/* What a host function holds back is held by the host. */
	if (op->follows_host_function)
		return 0;
	if (held_ns <= LAUNCH_LATENCY_MAX_NS)
		held_ns = 0;
	amounts[WORK_GAP_NEIGHBOUR] =
		spans_take(&process->behind_neighbour, op->start_ns - held_ns, op->start_ns);
	held_ns += spans_take(&process->unexplained, from_ns, op->start_ns - held_ns);
	amounts[WORK_GAP_UNEXPLAINED] = held_ns - amounts[WORK_GAP_NEIGHBOUR];
	return held_ns;
}

static void explain_gap(struct watched *process, const struct pending_op *op, struct tally *tally)
{
	uint64_t gap_ns = time_since(op->start_ns, process->busy_until_ns) -
			  tally_held_time(process, op, tally);

	if (gap_ns <= LAUNCHING_GAP_MAX_NS) {
		tally->amounts[WORK_GAP_LAUNCHING] = gap_ns;
	} else if (gap_ns <= MIDDLING_GAP_MAX_NS) {
		tally->amounts[WORK_GAP_MIDDLING] = gap_ns;
		tally->amounts[WORK_MIDDLING_GAPS] = 1;
	} else {
		tally->amounts[WORK_GAP_HOST] = gap_ns;
	}
}

static bool crosses_bus(const struct topic_key *key)
{
	return key->detail == OP_COPY && key->direction != COPY_ON_DEVICE;
}

static void settle_op(struct watched *process, const struct pending_op *op)
{
	struct tally tally = { 1, { time_since(op->end_ns, op->start_ns) } };
	struct topic *topic = op->topic;

	note_activity(process, op->start_ns, topic->key.detail == OP_KERNEL);
	if (process->active_from_ns != op->start_ns)
		explain_gap(process, op, &tally);
	tally.amounts[WORK_BUSY] = extend(&process->busy_until_ns, op);
	if (!crosses_bus(&topic->key))
		tally.amounts[WORK_NOT_COPYING] = extend(&process->not_copying_until_ns, op);
	if (!crosses_bus(&topic->key) && !topic->is_collective)
		tally.amounts[WORK_COMPUTING] = extend(&process->computing_until_ns, op);
	beat_add(&topic->beat, op->start_ns);
	journal_add(&process->journal, topic, op->start_ns, &tally);
}

static void watch_settled(struct observer *observer, uint64_t time_ns)
{
	struct watcher *watcher = watch_of(observer);

	for (size_t i = 0; i < watcher->unsettled.count; i++) {
		struct watched *process = watcher->unsettled.items[i];
		struct pending_op op;

		while (op_queue_pop_until(&process->pending, time_ns, &op))
			settle_op(process, &op);
		if (op_queue_is_empty(&process->pending))
			array_remove(&watcher->unsettled, i--, 1);
	}
}

struct topic_key watcher_key_of_place(const struct wait_place *place, uint32_t site)
{
	return (struct topic_key){ site,       place->sync_api ?: place->api,	place->copy_api,
				   TOPIC_WAIT, wait_place_merged(*place).cause, place->direction };
}

static struct topic *topic_of_place(struct watcher *watcher, const struct wait_place *place)
{
	struct topic_key key =
		watcher_key_of_place(place, catalog_site_of(watcher->catalog, place->stack));
	struct topic *topic =
		journal_topic(&watcher_process(watcher, place->process)->journal, &key);

	return topic->joined_to ?: topic;
}

static bool feeds_gpu(const struct watcher *watcher, const struct wait_place *place)
{
	const struct thread_total *thread =
		map_find(&watcher->summary->processes.items[place->process]->threads, &place->tid);

	return thread && thread->feeds_gpu;
}

static void note_reasons_for_gaps(struct watched *process, const struct wait *wait)
{
	for (size_t i = 0; i < wait->piece_count; i++) {
		const struct piece *piece = &wait->pieces[i];

		if (piece->part == PART_UNEXPLAINED && process->last_op_end_ns)
			spans_add(&process->unexplained, piece->start_ns, piece->end_ns);
	}
	for (size_t i = 0; i < wait->shared_count; i++) {
		const struct shared_span *span = &wait->shared[i];

		if (!span->overlaps_awaited && !span->uncertain)
			spans_add(&process->behind_neighbour, span->start_ns, span->end_ns);
	}
}

static void watch_wait(struct observer *observer, const struct wait *wait)
{
	struct watcher *watcher = watch_of(observer);
	const struct wait_place *place = &wait->place;
	struct tally tally = {
		!wait_place_is_paired(place) || place->cause == WAIT_SYNC,
		{ [AMOUNT_NS] = wait->end_ns - wait->start_ns, [WAIT_CALLS] = wait->calls }
	};
	struct topic *topic;

	if (!feeds_gpu(watcher, place))
		return;
	for (size_t i = 0; i < wait->neighbour_count; i++) {
		if (wait->neighbours[i].uncertain)
			continue;
		tally.amounts[WAIT_BESIDE_NEIGHBOUR] = wait->overlap_ns;
		tally.amounts[WAIT_BEHIND_NEIGHBOUR] = MAX(tally.amounts[WAIT_BEHIND_NEIGHBOUR],
							   wait->neighbours[i].other_work_ns);
	}
	note_reasons_for_gaps(watcher_process(watcher, place->process), wait);
	topic = topic_of_place(watcher, place);
	if (tally.count && (place->cause == WAIT_SYNC || place->cause == WAIT_COPY))
		beat_add(&topic->beat, wait->end_ns);
	journal_add(&watcher_process(watcher, place->process)->journal, topic, wait->start_ns,
		    &tally);
}

static void watch_gpu_span(struct observer *observer, const struct gpu_span *span)
{
	struct watcher *watcher = watch_of(observer);
	struct journal *journal;

	if (span->state != GPU_UNKNOWN && !span->after)
		return;
	journal = &watcher_process(watcher, catalog_gpu(watcher->catalog, span->gpu)->process)
			   ->journal;
	if (span->after)
		journal_add(journal, topic_of_place(watcher, span->after), span->end_ns,
			    &(struct tally){ 0, { [WAIT_IDLE_AFTER] = span->after_ns } });
	else
		journal_add(journal,
			    journal_topic(journal, &(struct topic_key){ .kind = TOPIC_UNKNOWN }),
			    span->start_ns,
			    &(struct tally){ 1, { span->end_ns - span->start_ns } });
}

void watcher_init(struct watcher *watcher, struct catalog *catalog, const struct summary *summary)
{
	*watcher = (struct watcher){ .observer = { .call = watch_call,
						   .op = watch_op,
						   .wait = watch_wait,
						   .gpu_span = watch_gpu_span,
						   .settled = watch_settled,
						   .ruled = watch_ruling },
				     .catalog = catalog,
				     .summary = summary };
}

void watcher_free(struct watcher *watcher)
{
	array_each(process, &watcher->processes) {
		if (!*process)
			continue;
		op_queue_free(&(*process)->pending);
		spans_free(&(*process)->unexplained);
		spans_free(&(*process)->behind_neighbour);
		journal_free(&(*process)->journal);
		free(*process);
	}
	array_free(&watcher->processes);
	array_free(&watcher->unsettled);
	array_free(&watcher->streams);
	array_free(&watcher->gpus);
}
