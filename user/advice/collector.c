// SPDX-License-Identifier: BSD-2-Clause
#include "advice/collector.h"

#include "advice/legacy_stream.h"
#include "model/cuda_call.h"
#include "resolve/work.h"
#include "resolve/latency.h"

/* An eager framework takes 10 to 100 us from one launch to the next, and under a profiler more. */
#define LAUNCHING_GAP_MAX_NS (200 * NS_PER_US)
#define MIDDLING_GAP_MAX_NS (2 * NS_PER_MS)
/* Creating a context or loading a library takes far longer, and a healthy call far less. */
#define SET_UP_MIN_NS (20 * NS_PER_MS)

struct stream_facts {
	uint64_t busy_ns, until_ns;
};

/* Of the last operation that the legacy stream ran on it. */
struct gpu_facts {
	uint32_t legacy_stack, legacy_api;
};

static struct collector *collector_of(struct observer *observer)
{
	return container_of(observer, struct collector, observer);
}

struct process_facts *collector_add_process(struct collector *collector, uint32_t id)
{
	struct process_facts *process = alloc_new(struct process_facts);

	process->id = id;
	array_push(&collector->running, process);
	return *array_at(&collector->processes, id) = process;
}

const char *collector_label(struct catalog *catalog, const struct topic *topic)
{
	const struct topic_key *key = &topic->key;

	return catalog_op_label(
		catalog, &(struct op){ .name = key->name,
				       .kind = key->detail,
				       .direction = key->direction,
				       .flags = key->flags & TOPIC_PAGEABLE ? OP_PAGEABLE : 0 });
}

static struct topic *topic_of_copy(struct process_facts *process, uint32_t site, uint32_t api,
				   uint8_t direction)
{
	return journal_topic(&process->journal, &(struct topic_key){ site, api, .kind = TOPIC_COPY,
								     .direction = direction });
}

static void note_copy(struct process_facts *process, const struct call *call, uint32_t site)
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

/* A copy and the sync that follows it are one topic, as they are one row of the report. */
static struct topic_key key_of_origin(const struct wait_origin *origin, uint32_t site)
{
	return (struct topic_key){
		site,	    origin->sync_api ?: origin->api,   origin->copy_api,
		TOPIC_WAIT, wait_origin_merged(*origin).cause, origin->direction
	};
}

/* In C a copy and its sync have a line each. They count at the copy's, if that is pageable. */
static void join_copy_and_sync(struct collector *collector, struct process_facts *process,
			       const struct resolved_call *sync)
{
	const struct recent_copy *copy = sync->copy;
	struct topic_key key = key_of_origin(
		&sync->origin, catalog_site_of(collector->catalog, sync->call->stack));
	struct topic *at_sync, *at_copy;

	at_sync = journal_topic(&process->journal, &key);
	key.site = catalog_site_of(collector->catalog, copy->stack);
	at_copy = journal_topic(&process->journal, &key);
	at_sync->copies = at_copy->copies =
		topic_of_copy(process, key.site, copy->api, copy->direction);
	at_sync->joined_to = at_copy->joined_to = copy->pageable ? at_copy : at_sync;
}

static inline const struct gpu_facts *note_if_legacy(struct collector *collector,
						     const struct op *op, const struct call *launch)
{
	struct gpu_facts *gpu = array_at(&collector->gpus, op->gpu);

	if (catalog_stream(collector->catalog, launch->stream)->kind == STREAM_LEGACY)
		*gpu = (struct gpu_facts){ launch->stack, launch->api };
	return gpu;
}

/* The line is that of the legacy stream's call, whichever side had to wait. */
static void note_legacy_delay(struct collector *collector, struct process_facts *process,
			      const struct call *launch, uint64_t delay_ns)
{
	const struct op *op = launch->ops;
	const struct gpu_facts *gpu = note_if_legacy(collector, op, launch);
	struct topic_key key = { catalog_site_of(collector->catalog, gpu->legacy_stack),
				 gpu->legacy_api, .kind = TOPIC_LEGACY };

	if (view_length_ns(collector->summary->view, op))
		journal_add(&process->journal, journal_topic(&process->journal, &key), op->start_ns,
			    &(struct tally){ 1, { delay_ns } });
}

static void note_memory_call(struct process_facts *process, const struct call *call, uint32_t site)
{
	struct topic_key key = { site, call->api, .kind = TOPIC_MEMORY, .detail = call->kind };

	journal_add(&process->journal, journal_topic(&process->journal, &key), call->start_ns,
		    &(struct tally){ 1, { call->end_ns - call->start_ns } });
}

static void note_activity(struct process_facts *process, uint64_t time_ns, bool is_kernel)
{
	if (!process->active_from_ns ||
	    (is_kernel &&
	     (!process->has_kernels || (process->active_from_ns < process->set_up_ns &&
					time_ns + CLOCK_SKEW_NS >= process->set_up_ns))))
		process->active_from_ns = time_ns;
	process->has_kernels |= is_kernel;
}

/* Returns whether a pause in its work ran from one period into another. */
static inline bool note_if_across_gap(const struct collector *collector,
				      struct process_facts *process, uint64_t from_ns,
				      uint64_t next_ns)
{
	if (!catalog_unrecorded_ns(collector->catalog, process->id, from_ns, next_ns))
		return false;
	if (!process->across_gaps.spans.count ||
	    array_last(&process->across_gaps.spans)->end_ns <= from_ns)
		array_push(&process->across_gaps.spans, (struct span){ from_ns, next_ns - 1 });
	return true;
}

static void note_untimed_launch(const struct collector *collector, struct process_facts *process,
				const struct call *call, uint32_t site)
{
	struct topic_key key = { site, call->kernel, call->kernel ? 0 : (uint32_t)call->object,
				 TOPIC_LAUNCH, OP_KERNEL };
	struct topic *topic = journal_topic(&process->journal, &key);

	note_activity(process, call->start_ns, true);
	note_if_across_gap(collector, process, process->last_launch_ns, call->start_ns);
	process->last_launch_ns = call->start_ns;
	journal_add(&process->journal, topic, call->start_ns, &(struct tally){ 1 });
}

static bool is_set_up(const struct process_facts *process, const struct resolved_call *resolved)
{
	const struct call *call = resolved->call;

	return call->end_ns - call->start_ns >= SET_UP_MIN_NS &&
	       process->last_op_end_ns < call->start_ns + SET_UP_MIN_NS / 2 &&
	       (call->kind == CALL_ALLOC || call->kind == CALL_FREE || call->kind == CALL_LOAD ||
		call->kind == CALL_CONTEXT_CREATE || call->kind == CALL_STREAM_CREATE ||
		(call->kind == CALL_LAUNCH && resolved->may_load && call->op_count &&
		 call->ops[0].start_ns > call->start_ns + SET_UP_MIN_NS / 2));
}

static void note_call(struct collector *collector, struct process_facts *process,
		      const struct resolved_call *resolved)
{
	const struct call *call = resolved->call;
	uint32_t site;

	if (call->kind == CALL_OTHER || (call->flags & CALL_CAPTURED) || call->result)
		return;
	site = catalog_site_of(collector->catalog, call->stack);
	if (is_set_up(process, resolved))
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
		if (!(catalog_process(collector->catalog, call->process)->flags &
		      PROCESS_DEVICE_TIMES))
			note_untimed_launch(collector, process, call, site);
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

static void collect_resolved(struct observer *observer, const struct resolved_call *resolved)
{
	struct collector *collector = collector_of(observer);
	const struct call *call = resolved->call;
	struct process_facts *process = collector_facts(collector, call->process);
	uint64_t delay_ns = legacy_stream_delay_ns(&process->finish_times, resolved);

	if (view_shows_call(collector->summary->view, call)) {
		note_call(collector, process, resolved);
		if (delay_ns)
			note_legacy_delay(collector, process, call, delay_ns);
	}
	if (resolved->copy)
		join_copy_and_sync(collector, process, resolved);
}

static void note_stream(struct collector *collector, struct process_facts *process,
			const struct op *op, const struct call *launch)
{
	struct stream_facts *stream = array_at(&collector->streams, launch->stream);

	note_if_legacy(collector, op, launch);
	/* A graph's branches run side by side. */
	stream->busy_ns +=
		span_extend_union(&stream->until_ns, (struct span){ op->start_ns, op->end_ns });
	process->all_streams_ns += op->end_ns - op->start_ns;
	process->busiest_stream_ns = MAX(process->busiest_stream_ns, stream->busy_ns);
}

static void collect_op(struct observer *observer, const struct activity *activity,
		       const struct call *launch)
{
	struct collector *collector = collector_of(observer);
	const struct op *op = &activity->op;
	struct process_facts *process =
		collector_facts(collector, catalog_gpu(collector->catalog, op->gpu)->process);

	process->last_op_end_ns =
		MAX(process->last_op_end_ns, MIN(op->end_ns, view_to_ns(collector->summary->view)));
	if (launch && launch->stream)
		note_stream(collector, process, op, launch);
}

static void collect_started(struct observer *observer, const struct timeline_op *op)
{
	struct collector *collector = collector_of(observer);
	struct process_facts *process = collector_facts(collector, op->process);

	if (!fifo_length(&process->started))
		array_push(&collector->unsettled, process);
	fifo_push(&process->started, *op);
}

/* Tallies the part of the gap before an operation that is not the host's, and returns the rest. */
static uint64_t tally_held_time(struct process_facts *process, struct timeline_gap gap,
				uint64_t *amounts)
{
	uint64_t unexplained_ns = span_set_take(&process->unexplained, gap.starved);

	amounts[WORK_GAP_NEIGHBOUR] = span_set_take(&process->behind_neighbour, gap.held_up);
	amounts[WORK_GAP_UNEXPLAINED] =
		unexplained_ns + span_length_ns(gap.held_up) - amounts[WORK_GAP_NEIGHBOUR];
	return span_length_ns(gap.starved) - unexplained_ns;
}

static void explain_gap(struct process_facts *process, const struct timeline_op *op,
			struct tally *tally)
{
	struct timeline_gap gap = timeline_gap_before(op);
	uint64_t gap_ns = op->launch.follows_host_function ?
				  span_length_ns(gap.starved) :
				  tally_held_time(process, gap, tally->amounts);

	if (gap_ns <= LAUNCHING_GAP_MAX_NS) {
		tally->amounts[WORK_GAP_LAUNCHING] = gap_ns;
	} else if (gap_ns <= MIDDLING_GAP_MAX_NS) {
		tally->amounts[WORK_GAP_MIDDLING] = gap_ns;
		tally->amounts[WORK_MIDDLING_GAPS] = 1;
	} else {
		tally->amounts[WORK_GAP_HOST] = gap_ns;
	}
}

static struct topic *topic_of_work(const struct collector *collector, struct process_facts *process,
				   const struct timeline_op *op)
{
	struct topic_key key = {
		catalog_provenance_of(collector->catalog, op->stack)->captured_at ?:
			catalog_site_of(collector->catalog, op->stack),
		op->name,
		.kind = TOPIC_WORK,
		.detail = op->kind,
		.direction = op->direction,
		.flags = (op->flags & OP_PAGEABLE ? TOPIC_PAGEABLE : 0) |
			 (op->launch.is_graph ? TOPIC_IN_GRAPH : 0),
	};
	struct topic *topic = journal_topic(&process->journal, &key);

	topic->is_collective = op->communicates;
	topic->blocks += op->launch.blocks;
	topic->launches++;
	topic->stack = op->stack;
	topic->follows_host_function |= op->launch.follows_host_function;
	return topic;
}

static void settle_op(const struct collector *collector, struct process_facts *process,
		      const struct timeline_op *op)
{
	struct tally tally = {
		1, { span_length_ns(op->span), [WORK_BUSY] = timeline_op_busy_ns(op) }
	};
	uint64_t start_ns = op->span.start_ns;
	bool crosses_bus = op->kind == OP_COPY && op->direction != COPY_ON_DEVICE;

	note_activity(process, start_ns, op->kind == OP_KERNEL);
	if (!op->busy_until_ns)
		tally.amounts[WORK_GAP_HOST] = time_since(
			start_ns, catalog_process(collector->catalog, process->id)->start_ns);
	else if (!note_if_across_gap(collector, process, op->busy_until_ns, start_ns))
		explain_gap(process, op, &tally);
	if (!crosses_bus)
		tally.amounts[WORK_NOT_COPYING] =
			span_extend_union(&process->not_copying_until_ns, op->span);
	if (!crosses_bus && !op->communicates)
		tally.amounts[WORK_COMPUTING] =
			span_extend_union(&process->computing_until_ns, op->span);
	journal_add(&process->journal, topic_of_work(collector, process, op), start_ns, &tally);
}

/* A host may run any number of processes one after another. */
static void release_ended(struct collector *collector, uint64_t time_ns)
{
	for (size_t i = collector->running.count; i--;) {
		struct process_facts *process = collector->running.items[i];
		uint64_t end_ns = catalog_process(collector->catalog, process->id)->end_ns;

		if (!end_ns || end_ns >= time_ns)
			continue;
		finish_times_free(&process->finish_times);
		array_remove(&collector->running, i, 1);
	}
}

static void collect_settled(struct observer *observer, uint64_t time_ns)
{
	struct collector *collector = collector_of(observer);

	for (size_t i = 0; i < collector->unsettled.count; i++) {
		struct process_facts *process = collector->unsettled.items[i];
		const struct timeline_op *op;

		for (; (op = fifo_oldest(&process->started)) && op->span.start_ns <= time_ns;
		     fifo_drop(&process->started, 1))
			settle_op(collector, process, op);
		if (!op)
			array_remove(&collector->unsettled, i--, 1);
	}
	release_ended(collector, time_ns);
}

static struct topic *topic_of_origin(struct collector *collector, const struct wait_origin *origin)
{
	struct topic_key key =
		key_of_origin(origin, catalog_site_of(collector->catalog, origin->stack));
	struct topic *topic =
		journal_topic(&collector_facts(collector, origin->process)->journal, &key);

	return topic->joined_to ?: topic;
}

static void note_reasons_for_gaps(struct process_facts *process, const struct wait *wait)
{
	for (size_t i = 0; i < wait->piece_count; i++) {
		const struct piece *piece = &wait->pieces[i];

		if (piece->part == PART_UNEXPLAINED && process->last_op_end_ns)
			span_set_add(&process->unexplained,
				     (struct span){ piece->start_ns, piece->end_ns });
	}
	for (size_t i = 0; i < wait->shared_count; i++) {
		const struct shared_span *span = &wait->shared[i];

		if (!span->overlaps_awaited && !span->uncertain)
			span_set_add(&process->behind_neighbour,
				     (struct span){ span->start_ns, span->end_ns });
	}
}

/* Without a wait, only what the host does until its next one could overlap the awaited work. */
static void note_host_time_before(struct process_facts *process, const struct wait *wait,
				  struct topic *topic)
{
	struct tally after = {
		0, { [WAIT_HOST_AFTER] = time_since(wait->start_ns, process->last_wait_end_ns) }
	};

	if (process->last_wait)
		journal_add(&process->journal, process->last_wait, wait->start_ns, &after);
	if (process->last_long_wait && process->last_long_wait != process->last_wait)
		journal_add(&process->journal, process->last_long_wait, wait->start_ns, &after);
	process->last_wait = topic;
	process->last_wait_end_ns = MAX(process->last_wait_end_ns, wait->end_ns);
	if (wait->end_ns - wait->start_ns >= BLOCKED_UNTIMED_MIN_NS)
		process->last_long_wait = topic;
}

static void collect_wait(struct observer *observer, const struct wait *wait)
{
	struct collector *collector = collector_of(observer);
	const struct wait_origin *origin = &wait->origin;
	struct tally tally = {
		!wait_origin_is_paired(origin) || origin->cause == WAIT_SYNC,
		{ [AMOUNT_NS] = wait->end_ns - wait->start_ns, [WAIT_CALLS] = wait->calls }
	};
	struct topic *topic;

	if (!wait->feeds_gpu)
		return;
	for (size_t i = 0; i < wait->neighbour_count; i++) {
		if (wait->neighbours[i].uncertain)
			continue;
		tally.amounts[WAIT_BESIDE_NEIGHBOUR] = wait->overlap_ns;
		tally.amounts[WAIT_BEHIND_NEIGHBOUR] = MAX(tally.amounts[WAIT_BEHIND_NEIGHBOUR],
							   wait->neighbours[i].other_work_ns);
	}
	note_reasons_for_gaps(collector_facts(collector, origin->process), wait);
	topic = topic_of_origin(collector, origin);
	topic_note_stack(topic, origin->stack, tally.amounts[AMOUNT_NS]);
	journal_add(&collector_facts(collector, origin->process)->journal, topic, wait->start_ns,
		    &tally);
	if (!(catalog_process(collector->catalog, origin->process)->flags & PROCESS_DEVICE_TIMES))
		note_host_time_before(collector_facts(collector, origin->process), wait, topic);
}

static __attribute__((noinline)) void note_gpu_span(struct collector *collector,
						    const struct gpu_span *span)
{
	struct journal *journal;

	if (view_unrecorded_ns(collector->summary->view, span))
		return;
	journal = &collector_facts(collector, catalog_gpu(collector->catalog, span->gpu)->process)
			   ->journal;
	if (span->after)
		journal_add(journal, topic_of_origin(collector, span->after), span->end_ns,
			    &(struct tally){ 0, { [WAIT_IDLE_AFTER] = span->after_ns } });
	else
		journal_add(journal,
			    journal_topic(journal, &(struct topic_key){ .kind = TOPIC_UNKNOWN }),
			    span->start_ns,
			    &(struct tally){ 1, { span->end_ns - span->start_ns } });
}

static void collect_gpu_spans(struct observer *observer, const struct gpu_span *spans, size_t count)
{
	for (const struct gpu_span *span = spans; span < spans + count; span++) {
		if (span->state == GPU_UNKNOWN || span->after)
			note_gpu_span(collector_of(observer), span);
	}
}

static void collect_idle(struct observer *observer, const struct idle_piece *piece)
{
	idle_journal_add(&collector_facts(collector_of(observer), piece->process)->idle_journal,
			 piece);
}

static void collect_split(struct split_listener *listener, const struct collective_split *split)
{
	struct collector *collector = container_of(listener, struct collector, split_listener);
	struct journal *journal = &collector_facts(collector, split->process)->collective_journal;
	struct topic_key key = { catalog_site_of(collector->catalog, split->stack),
				 split->name,
				 .kind = TOPIC_COLLECTIVE,
				 .detail = split->late_by,
				 .direction = split->operation,
				 .flags = split->is_first ? TOPIC_FIRST_MEETING : 0 };
	uint64_t waiting_ns = split_exposed_waiting_ns(split);
	uint64_t transfer_ns = span_length_ns(split->span) - split->hidden_ns - waiting_ns;

	if (split->serial)
		journal_add(journal, journal_topic(journal, &key),
			    split->span.start_ns + split->waiting_ns + 1,
			    &(struct tally){ 1,
					     { waiting_ns, split->late_ns, transfer_ns,
					       split->last_by_ns } });
}

void collector_add_last_gap(struct process_facts *process, uint64_t from_ns, uint64_t end_ns)
{
	struct topic_key key = { .kind = TOPIC_WORK, .detail = OP_MEMSET };

	if (from_ns && end_ns > from_ns)
		journal_add(&process->journal, journal_topic(&process->journal, &key), end_ns,
			    &(struct tally){ 0, { [WORK_GAP_HOST] = end_ns - from_ns } });
}

void collector_init(struct collector *collector, struct catalog *catalog,
		    const struct summary *summary)
{
	*collector = (struct collector){ .observer = { .op = collect_op,
						       .wait = collect_wait,
						       .gpu_spans = collect_gpu_spans,
						       .settled = collect_settled,
						       .resolved = collect_resolved,
						       .idle = collect_idle,
						       .op_started = collect_started },
					 .catalog = catalog,
					 .summary = summary,
					 .collectives = collectives_new(catalog, summary->view),
					 .split_listener = { collect_split } };
	collectives_add_listener(collector->collectives, &collector->split_listener);
}

void collector_free(struct collector *collector)
{
	array_each(process, &collector->processes) {
		if (!*process)
			continue;
		fifo_free(&(*process)->started);
		finish_times_free(&(*process)->finish_times);
		span_set_free(&(*process)->unexplained);
		span_set_free(&(*process)->behind_neighbour);
		array_free(&(*process)->across_gaps.spans);
		journal_free(&(*process)->journal);
		journal_free(&(*process)->idle_journal);
		journal_free(&(*process)->collective_journal);
		free(*process);
	}
	array_free(&collector->processes);
	array_free(&collector->running);
	array_free(&collector->unsettled);
	array_free(&collector->streams);
	array_free(&collector->gpus);
	collectives_free(collector->collectives);
}
