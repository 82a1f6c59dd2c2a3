// SPDX-License-Identifier: BSD-2-Clause
/* Reads records: keeps each process's order, and opens a wait for each call that was one. */
#include "analysis/engine_state.h"

#include "model/cuda_call.h"
#include "model/loss.h"

static void advance_process(struct engine *engine, struct engine_process *process, uint64_t time_ns)
{
	process->now_ns = MAX(process->now_ns, process->behind ? time_ns : engine->now_ns);
	work_advance(&process->order.graph, process->now_ns);
}

static void advance(struct engine *engine, uint64_t time_ns)
{
	engine->now_ns = MAX(engine->now_ns, time_ns);
	if (engine->now_ns < MAX(engine->next_sweep_ns, SETTLE_NS))
		return;
	engine->next_sweep_ns = engine->now_ns + SETTLE_NS / 4;
	engine_settle(engine, engine->now_ns - SETTLE_NS);
}

static void add_op(struct engine *engine, const struct activity *activity,
		   const struct call *launch)
{
	if (activity->op.flags & OP_UNTIMED)
		return;
	gpu_timeline_add(&engine->gpus.items[activity->op.gpu], activity->op.start_ns,
			 activity->op.end_ns, launch ? launch->end_ns : TIME_NEVER);
	engine->observer->op(engine->observer, activity, launch);
}

static uint16_t direction_of(const struct call *call)
{
	return call->op_count ? call->ops[0].direction : call->direction;
}

static void doubt_late_return(struct open_wait *open, uint64_t latency_ns)
{
	struct piece_list *timeline = &open->split.timeline;
	struct piece *last = timeline->pieces.count ? array_last(&timeline->pieces) : NULL;

	if (last && last->part == PART_DRIVER && last->end_ns - last->start_ns > latency_ns) {
		last->part = PART_UNEXPLAINED;
		open->wait.late_from_ns = last->start_ns;
	}
}

static struct open_wait *open_wait(struct engine *engine, struct engine_process *process,
				   const struct call *call)
{
	struct open_wait *open = alloc_new(struct open_wait);

	open->wait = (struct wait){
		.place = { .process = call->process,
			   .tid = call->tid,
			   .stack = call->stack,
			   .api = call->api,
			   .cause = engine->hold.cause,
			   .direction = engine->hold.cause == WAIT_COPY ? direction_of(call) : 0 },
		.start_ns = call->start_ns,
		.end_ns = call->end_ns,
		.correlation = call->correlation,
		.calls = call->count,
		.call_flags = call->flags,
		.inferred = call->flags & CALL_INFERRED,
	};
	split_wait(&engine->splitter, &process->order.graph, &engine->hold.roots, call->start_ns,
		   call->end_ns, engine->hold.opaque, &open->split);
	doubt_late_return(open,
			  latency_of_return(call, engine->hold.cause, process->launches_graphs));
	open->own_start_ns = call->op_count ? MIN(call->ops[0].start_ns, call->end_ns) : TIME_NEVER;
	open->own_latency_ns = latency_of_start(call);
	heap_push(&engine->open_waits, call->end_ns, open);
	return open;
}

/* PyTorch's .item() and .cpu() are a copy and a sync, and either may be the one that waits. */
static void pair_sync_with_copy(const struct engine *engine, const struct engine_thread *thread,
				const struct call *call, struct open_wait *open,
				struct ruling *ruling)
{
	struct open_wait *pair[] = { open, thread->copy_wait };
	const struct recent_copy *copy = &thread->copy;

	if (call->kind != CALL_STREAM_SYNC || !copy->api || copy->stream != call->stream ||
	    engine->now_ns >= copy->pairs_until_ns)
		return;
	for (size_t i = 0; i < LENGTH_OF(pair) && pair[i]; i++) {
		pair[i]->wait.place.copy_api = copy->api;
		pair[i]->wait.place.sync_api = call->api;
		pair[i]->wait.place.direction = copy->direction;
	}
	ruling->copy = copy;
	ruling->follows_copy_wait = thread->copy_wait;
}

static void remember_copy(struct engine_thread *thread, const struct call *call,
			  struct open_wait *open)
{
	if (call->kind == CALL_OTHER)
		return;
	thread->copy.api = 0;
	if (call->kind != CALL_COPY)
		return;
	thread->copy = (struct recent_copy){
		.pairs_until_ns = call->end_ns + SETTLE_NS,
		.api = call->api,
		.stack = call->stack,
		.stream = call->stream,
		.direction = direction_of(call),
		.pageable = call->op_count && (call->ops[0].flags & OP_PAGEABLE),
	};
	thread->copy_wait = open && open->wait.place.cause == WAIT_COPY ? open : NULL;
	/* However late a sync comes, it is for the result if that is still on its way. */
	if (!open && call->op_count && thread->copy.direction == COPY_TO_HOST)
		thread->copy.pairs_until_ns = MAX(thread->copy.pairs_until_ns, call->ops[0].end_ns);
}

static void rule_on_wait(const struct open_wait *open, struct ruling *ruling)
{
	ruling->place = &open->wait.place;
	ruling->work_end_ns = open->split.last.op.end_ns;
	ruling->late_ns = wait_late_ns(&open->wait);
	array_each(piece, &open->split.timeline.pieces) {
		ruling->ends_unexplained |=
			piece->part == PART_UNEXPLAINED &&
			piece->start_ns != open->wait.late_from_ns &&
			piece->end_ns > MAX(piece->start_ns, ruling->work_end_ns) + WAKE_UP_MAX_NS;
	}
}

static void tell_ruling(struct engine *engine, struct order *order, const struct call *call,
			struct ruling *ruling)
{
	ruling->edges = order->edges.items;
	ruling->edge_count = order->edges.count;
	if (engine->observer->ruled)
		engine->observer->ruled(engine->observer, call, ruling);
	order->edges.count = 0;
}

static void tell_overflow(struct engine *engine, struct engine_process *process, uint32_t id)
{
	if (process->order.overflowed)
		engine->observer->loss(
			engine->observer,
			&(struct loss){ engine->now_ns, 1, LOSS_QUEUES_FORGOTTEN, id });
	process->order.overflowed = false;
}

/* No gap on its GPUs that began before this time is known to be idle. */
static void doubt_idleness(struct engine_process *process, uint64_t time_ns)
{
	struct work_graph *graph = &process->order.graph;

	graph->untimed_until_ns = MAX(graph->untimed_until_ns, time_ns);
}

/* Starting over also drops the launches of a window, which no later call might be seen to end. */
static void follow_unseen_calls(struct engine_process *process, const struct call *call)
{
	uint64_t unsure_until_ns = process->order.graph.untimed_until_ns;

	order_start_over(&process->order);
	doubt_idleness(process, MAX(unsure_until_ns, call->start_ns));
	if (call->op_count)
		doubt_idleness(process, call->ops[0].start_ns);
}

static void add_call(struct engine *engine, const struct call *call)
{
	uint64_t first_serial = engine->serials + 1;
	struct engine_process *process;
	struct engine_thread *thread;
	struct open_wait *open = NULL;
	struct ruling ruling = { 0 };

	advance(engine, call->start_ns);
	process = process_of(engine, call->process);
	if (!process)
		return;
	engine->serials += call->op_count;
	engine->observer->call(engine->observer, call, first_serial);
	for (uint32_t i = 0; i < call->op_count; i++) {
		struct activity activity = activity_of(call, i, first_serial);

		add_op(engine, &activity, call);
	}

	thread = map_obtain(&process->threads, &call->tid, struct engine_thread);
	thread->feeds_gpu |= call_kind_runs_on_device(call->kind);
	process->launches_graphs |= call->kind == CALL_GRAPH_LAUNCH;
	advance_process(engine, process, call->start_ns);
	if (call->flags & CALL_AFTER_UNSEEN)
		follow_unseen_calls(process, call);
	if (hold_examine(&engine->hold, &process->history, &process->order, call, first_serial,
			 process->device_times)) {
		open = open_wait(engine, process, call);
		open->feeds_gpu = thread->feeds_gpu;
		pair_sync_with_copy(engine, thread, call, open, &ruling);
		rule_on_wait(open, &ruling);
	}
	hold_conclude(&engine->hold, &process->order, call);
	tell_ruling(engine, &process->order, call, &ruling);
	remember_copy(thread, call, open);
	tell_overflow(engine, process, call->process);
}

static void add_implied_call(struct engine *engine, struct call call)
{
	uint64_t first_serial = engine->serials + 1;
	struct engine_process *process;

	advance(engine, call.start_ns);
	process = process_of(engine, call.process);
	if (!process)
		return;
	call.api = call.stack = 0;
	for (uint32_t i = 0; i < call.op_count; i++)
		add_op(engine, &(struct activity){ ++engine->serials, .op = call.ops[i] }, NULL);
	advance_process(engine, process, call.start_ns);
	order_apply(&process->order, &call, first_serial);
	tell_ruling(engine, &process->order, &call, &(struct ruling){ 0 });
}

static void add_lone_op(struct engine *engine, const struct op *op)
{
	uint32_t id = catalog_gpu(engine->catalog, op->gpu)->process;
	struct engine_process *process = process_of(engine, id);
	struct activity activity = { .serial = ++engine->serials, .op = *op };

	if (!process)
		return;
	add_op(engine, &activity, NULL);
	if (catalog_process(engine->catalog, id)->flags & PROCESS_SAMPLED)
		doubt_idleness(process, op->start_ns);
	if ((op->flags & OP_BEFORE_TRACE) && !(op->flags & OP_UNTIMED))
		order_adopt(&process->order, &activity);
}

static void add_loss(struct engine *engine, const struct loss *loss)
{
	engine->observer->loss(engine->observer, loss);
	if (!loss_infos[loss->cause].hides_calls)
		return;
	array_each(id, &engine->running) {
		/* One that is behind is told again, when its own calls get there. */
		if (loss->process ? loss->process == *id : !process_of(engine, *id)->behind)
			order_lose_track(&process_of(engine, *id)->order);
	}
}

static void add_process(struct engine *engine, const struct process *definition)
{
	bool device_times = definition->flags & PROCESS_DEVICE_TIMES;
	struct engine_process *process;

	if (definition->id < engine->processes.count) {
		process = process_of(engine, definition->id);
		if (!process)
			return;
		/* Until then contexts were guesses, and work put in the wrong one would never end.
		 */
		if (device_times && !process->device_times && process->order.blind)
			order_start_over(&process->order);
		process->device_times = device_times;
		process->now_ns = process->behind ? process->now_ns : engine->now_ns;
		process->behind = definition->flags & PROCESS_BEHIND;
		return;
	}
	process = alloc_new(struct engine_process);
	process->device_times = device_times;
	process->behind = definition->flags & PROCESS_BEHIND;
	process->order.blind = definition->flags & PROCESS_JOINED_LATE;
	*array_at(&engine->processes, definition->id) = process;
	array_push(&engine->running, definition->id);
}

static void engine_put(struct sink *sink, const struct record *record)
{
	struct engine *engine = container_of(sink, struct engine, sink);
	struct engine_process *process;

	catalog_put(engine->catalog, record);
	switch (record->type) {
	case RECORD_PROCESS:
		add_process(engine, &record->process);
		break;
	case RECORD_GPU:
		array_at(&engine->gpus, record->gpu.id)->gpu = record->gpu.id;
		process = process_of(engine, record->gpu.process);
		if (process)
			array_push(&process->gpus, record->gpu.id);
		break;
	case RECORD_STREAM:
		process = process_of(engine, record->stream.process);
		if (process)
			order_define_stream(&process->order, &record->stream);
		break;
	case RECORD_CALL:
		if (record->call.flags & CALL_IMPLIED)
			add_implied_call(engine, record->call);
		else
			add_call(engine, &record->call);
		break;
	case RECORD_OP:
		add_lone_op(engine, &record->op);
		break;
	case RECORD_RANGE:
		if (engine->observer->range)
			engine->observer->range(engine->observer, &record->range);
		break;
	case RECORD_LOSS:
		add_loss(engine, &record->loss);
		break;
	case RECORD_PROGRESS:
		advance(engine, record->time_ns);
		break;
	case RECORD_END:
		engine_settle(engine, TIME_NEVER);
		break;
	default:
		break;
	}
}

struct engine *engine_new(struct catalog *catalog, struct observer *observer)
{
	struct engine *engine = alloc_new(struct engine);

	engine->sink.put = engine_put;
	engine->catalog = catalog;
	engine->observer = observer;
	return engine;
}

struct sink *engine_sink(struct engine *engine)
{
	return &engine->sink;
}

/* Every source closes what it opened with an END record, which has released the processes. */
void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	array_free(&engine->processes);
	array_free(&engine->running);
	array_each(gpu, &engine->gpus)
		gpu_timeline_free(gpu);
	array_free(&engine->gpus);
	heap_free(&engine->open_waits);
	hold_free(&engine->hold);
	splitter_free(&engine->splitter);
	array_free(&engine->resolved.pieces);
	array_free(&engine->spare.pieces);
	array_free(&engine->shared.spans);
	free(engine);
}
