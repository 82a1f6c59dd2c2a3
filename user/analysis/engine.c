// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/engine.h"

#include "analysis/attribution.h"
#include "analysis/idle.h"
#include "model/loss.h"

/*
 * A wait is told this long after its end: time for every operation that could overlap it to have
 * been launched, whatever the clocks' error, and for the sync that may follow a copy.
 */
#define SETTLE_NS COPY_PAIR_NS

struct engine_process {
	struct resolver *resolver;
	bool behind;
	bool after_gap;	 /* and nothing of its next period has come yet */
	uint64_t now_ns; /* the engine's, unless it is behind */
	ARRAY(uint32_t) gpus;
	struct process_timeline timeline;
	struct idle_process idle;
};

struct engine {
	struct sink sink;
	struct catalog *catalog;
	struct observer *observer;
	uint64_t now_ns;
	uint64_t next_sweep_ns;
	uint64_t serials;
	ARRAY(struct engine_process *) processes; /* by id; NULL once ended */
	ARRAY(uint32_t) running;
	ARRAY(bool) runs_host_function; /* by stream: before its next operation */
	struct gpu_timelines gpus;
	struct attribution attribution;
	struct idle_analysis idle;
};

static struct engine_process *process_of(struct engine *engine, uint32_t id)
{
	return array_get(&engine->processes, id);
}

/* What else a process ran is known only as far as the calls of its other threads have come. */
static uint64_t known_until_ns(const struct engine_process *process)
{
	return process && process->behind && resolver_thread_count(process->resolver) > 1 ?
		       process->now_ns :
		       TIME_NEVER;
}

static void sweep_gpus(struct engine *engine, struct engine_process *process, uint64_t final_ns,
		       uint64_t needed_from_ns)
{
	uint64_t unsure_until_ns = resolver_unsure_until_ns(process->resolver);
	const struct timeline_op *op;

	if (process->behind && final_ns != TIME_NEVER) {
		final_ns = MIN(final_ns, time_since(process->now_ns, SETTLE_NS));
		needed_from_ns = MIN(needed_from_ns, final_ns);
	}
	array_each(gpu, &process->gpus)
		gpu_timeline_sweep(gpu_timeline_of(&engine->gpus, *gpu), engine->observer, final_ns,
				   unsure_until_ns, needed_from_ns);
	while ((op = process_timeline_take(&process->timeline, final_ns))) {
		idle_tell_gap(&engine->idle, &process->idle, op, unsure_until_ns);
		engine->observer->op_started(engine->observer, op);
	}
	idle_sweep(&engine->idle, &process->idle, final_ns, unsure_until_ns);
}

static void release_process(struct engine *engine, uint32_t id, uint64_t end_ns)
{
	struct engine_process *process = process_of(engine, id);

	array_each(gpu, &process->gpus)
		gpu_timelines_end(&engine->gpus, *gpu, engine->observer,
				  MIN(resolver_unsure_until_ns(process->resolver), end_ns));
	idle_end(&engine->idle, &process->idle, end_ns,
		 resolver_unsure_until_ns(process->resolver));
	resolver_free(process->resolver);
	process_timeline_free(&process->timeline);
	array_free(&process->gpus);
	free(process);
	engine->processes.items[id] = NULL;
}

/* Nothing more will come from before final_ns. TIME_NEVER also releases every process. */
static void settle(struct engine *engine, uint64_t final_ns)
{
	uint64_t needed_from_ns;
	uint32_t id;

	while ((id = attribution_next_process(&engine->attribution, final_ns)))
		attribution_tell_next(&engine->attribution, engine->observer,
				      known_until_ns(process_of(engine, id)));
	needed_from_ns = attribution_needed_from_ns(&engine->attribution);
	needed_from_ns = MIN(needed_from_ns, final_ns);

	for (size_t i = 0; i < engine->running.count; i++) {
		const struct process *definition =
			catalog_process(engine->catalog, engine->running.items[i]);
		uint64_t end_ns = definition->end_ns;
		bool over = final_ns == TIME_NEVER || (end_ns && end_ns < needed_from_ns);

		sweep_gpus(engine, process_of(engine, definition->id), over ? TIME_NEVER : final_ns,
			   needed_from_ns);
		if (!over)
			continue;
		release_process(engine, definition->id,
				end_ns				?:
					engine->catalog->end_ns ?:
								  engine->now_ns);
		array_remove(&engine->running, i--, 1);
	}
	engine->observer->settled(engine->observer, needed_from_ns);
}

static void advance(struct engine *engine, uint64_t time_ns)
{
	engine->now_ns = MAX(engine->now_ns, time_ns);
	if (engine->now_ns < MAX(engine->next_sweep_ns, SETTLE_NS))
		return;
	engine->next_sweep_ns = engine->now_ns + SETTLE_NS / 4;
	settle(engine, engine->now_ns - SETTLE_NS);
}

static inline void add_to_timeline(struct engine *engine, struct engine_process *process,
				   const struct activity *activity, const struct call *launch)
{
	const struct op *op = &activity->op;
	struct timeline_op *timed = process_timeline_add(&process->timeline, op->start_ns);
	bool *runs_host_function;

	timed->span = (struct span){ op->start_ns, op->end_ns };
	timed->serial = activity->serial;
	timed->process = process->idle.id;
	timed->stack = activity->stack;
	timed->name = op->name;
	timed->kind = op->kind;
	timed->flags = op->flags;
	timed->direction = op->direction;
	timed->communicates = catalog_op_communicates(engine->catalog, op, NULL);
	if (!launch) {
		timed->launch = (struct timeline_launch){ TIME_NEVER };
		return;
	}
	runs_host_function = array_at(&engine->runs_host_function, launch->stream);
	timed->launch.end_ns = launch->end_ns;
	timed->launch.blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
	timed->launch.tid = launch->tid;
	timed->launch.stack = launch->stack;
	timed->launch.is_graph = launch->kind == CALL_GRAPH_LAUNCH;
	timed->launch.follows_host_function = *runs_host_function;
	*runs_host_function = false;
	idle_sites_note_launch(&engine->idle.sites, engine->catalog, launch->stack);
}

static inline void add_op(struct engine *engine, struct engine_process *process,
			  const struct activity *activity, const struct call *launch)
{
	if (activity->op.flags & OP_UNTIMED)
		return;
	gpu_timeline_add(gpu_timeline_of(&engine->gpus, activity->op.gpu), activity->op.start_ns,
			 activity->op.end_ns, launch ? launch->end_ns : TIME_NEVER);
	add_to_timeline(engine, process, activity, launch);
	engine->observer->op(engine->observer, activity, launch);
}

static inline void conclude(struct engine *engine, struct resolver *resolver,
			    const struct resolved_call *resolved, struct wait_origin *kept)
{
	size_t forgotten;

	if (engine->observer->resolved)
		engine->observer->resolved(engine->observer, resolved);
	if (resolver_conclude(resolver, resolved, kept))
		engine->observer->loss(engine->observer,
				       &(struct loss){ engine->now_ns, 1, LOSS_QUEUES_FORGOTTEN,
						       resolved->call->process });
	/* An importer makes up events, and holds its whole file anyway. */
	forgotten =
		engine->catalog->trace.source == SOURCE_LIVE ? resolver_limit_events(resolver) : 0;
	if (forgotten)
		engine->observer->loss(engine->observer, &(struct loss){ engine->now_ns, forgotten,
									 LOSS_EVENTS_FORGOTTEN,
									 resolved->call->process });
}

/* Not at the gap itself, where the doubt would spread to the end of the period before. */
static void begin_period(struct engine *engine, uint32_t id)
{
	struct engine_process *process = process_of(engine, id);

	process->after_gap = false;
	resolver_forget_work(process->resolver);
	/* A tracer always finds it running. Of a profile, the importer says whether work was
	 * queued. */
	if (engine->catalog->trace.source == SOURCE_LIVE ||
	    (catalog_process(engine->catalog, id)->flags & PROCESS_JOINED_LATE))
		resolver_lose_track(process->resolver);
}

static void add_call(struct engine *engine, const struct call *call)
{
	struct resolved_call resolved = { call, engine->serials + 1 };
	const struct call *launch = call->flags & CALL_IMPLIED ? NULL : call;
	struct engine_process *process;
	struct wait_origin *kept = NULL;

	advance(engine, call->start_ns);
	process = process_of(engine, call->process);
	if (!process)
		return;
	if (unlikely(process->after_gap))
		begin_period(engine, call->process);
	engine->serials += call->op_count;
	process->now_ns = MAX(process->now_ns, process->behind ? call->start_ns : engine->now_ns);
	resolver_resolve(process->resolver, &resolved, process->now_ns, engine->now_ns);
	if (resolved.is_wait) {
		struct awaited_work awaited = resolver_awaited_work(process->resolver, &resolved);

		kept = attribution_add(&engine->attribution, &resolved, &awaited);
	}
	conclude(engine, process->resolver, &resolved, kept);

	if (call->kind == CALL_HOST_FUNCTION && !(call->flags & CALL_CAPTURED) && !call->result)
		*array_at(&engine->runs_host_function, call->stream) = true;
	if (launch)
		thread_histories_add_call(&process->idle.threads, &resolved);
	if (launch && engine->observer->call)
		engine->observer->call(engine->observer, call, resolved.first_serial);
	for (uint32_t i = 0; i < call->op_count; i++) {
		struct activity activity = activity_of(call, i, resolved.first_serial);

		add_op(engine, process, &activity, launch);
	}
}

/* Nobody made it, so its work has no line and no thread. */
static void add_implied_call(struct engine *engine, struct call call)
{
	call.api = call.stack = call.tid = 0;
	add_call(engine, &call);
}

static void add_lone_op(struct engine *engine, const struct op *op)
{
	const struct process *definition =
		catalog_process(engine->catalog, catalog_gpu(engine->catalog, op->gpu)->process);
	struct engine_process *process = process_of(engine, definition->id);
	struct call launch = { .start_ns = definition->start_ns,
			       .end_ns = definition->start_ns,
			       .process = definition->id,
			       .stream = op->stream,
			       .flags = CALL_IMPLIED,
			       .kind = CALL_LAUNCH,
			       .op_count = 1,
			       .ops = op };
	struct resolved_call resolved = { &launch, ++engine->serials };

	if (!process)
		return;
	if (process->after_gap)
		begin_period(engine, definition->id);
	add_op(engine, process, &(struct activity){ resolved.first_serial, .op = *op }, NULL);
	if (definition->flags & PROCESS_SAMPLED)
		resolver_doubt_until(process->resolver, op->start_ns);
	if ((op->flags & OP_BEFORE_TRACE) && !(op->flags & OP_UNTIMED)) {
		resolver_adopt(process->resolver, &resolved);
		conclude(engine, process->resolver, &resolved, NULL);
	}
}

static void add_thread_span(struct engine *engine, const struct thread_span *span)
{
	struct engine_process *process;
	struct call wait;

	advance(engine, span->start_ns);
	process = process_of(engine, span->process);
	if (!process)
		return;
	if (resolver_finds_wait(process->resolver, span, &wait)) {
		add_call(engine, &wait);
		return;
	}
	thread_histories_add_span(&process->idle.threads, span);
	engine->observer->thread_span(engine->observer, span);
}

static void add_loss(struct engine *engine, const struct loss *loss)
{
	engine->observer->loss(engine->observer, loss);
	if (!loss_infos[loss->cause].hides_calls)
		return;
	array_each(id, &engine->running) {
		/* One that is behind is told again, when its own calls get there. */
		if (loss->process ? loss->process == *id : !process_of(engine, *id)->behind)
			resolver_lose_track(process_of(engine, *id)->resolver);
	}
}

static void add_process(struct engine *engine, const struct process *definition)
{
	struct engine_process *process = process_of(engine, definition->id);

	if (process) {
		resolver_redefine(process->resolver, definition);
		process->now_ns = process->behind ? process->now_ns : engine->now_ns;
	} else if (definition->id >= engine->processes.count) {
		process = alloc_new(struct engine_process);
		process->resolver = resolver_new(definition);
		process->idle.id = definition->id;
		*array_at(&engine->processes, definition->id) = process;
		array_push(&engine->running, definition->id);
	}
	if (process)
		process->behind = definition->flags & PROCESS_BEHIND;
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
		process = process_of(engine, record->gpu.process);
		if (!process)
			break;
		gpu_timelines_begin(&engine->gpus, &record->gpu);
		array_push(&process->gpus, record->gpu.id);
		break;
	case RECORD_STREAM:
		process = process_of(engine, record->stream.process);
		if (process)
			resolver_define_stream(process->resolver, &record->stream);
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
	case RECORD_MIGRATION:
		if (engine->observer->migration)
			engine->observer->migration(engine->observer, &record->migration);
		break;
	case RECORD_SUPPLY:
		process = process_of(engine, record->supply.process);
		if (process && (record->supply.flags & SUPPLY_QUEUE_FULL))
			process->idle.prefetcher = record->supply.supplier;
		if (engine->observer->supply)
			engine->observer->supply(engine->observer, &record->supply);
		break;
	case RECORD_RANGE:
		if (engine->observer->range)
			engine->observer->range(engine->observer, &record->range);
		break;
	case RECORD_THREAD_SPAN:
		add_thread_span(engine, &record->thread_span);
		break;
	case RECORD_LOSS:
		add_loss(engine, &record->loss);
		break;
	case RECORD_GAP:
		process = process_of(engine, record->gap.process);
		if (process)
			process->after_gap = true;
		break;
	case RECORD_PROGRESS:
		advance(engine, record->time_ns);
		break;
	case RECORD_END:
		settle(engine, TIME_NEVER);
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
	engine->attribution.catalog = catalog;
	engine->attribution.gpus = &engine->gpus;
	engine->idle = (struct idle_analysis){ catalog, observer };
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
	array_free(&engine->runs_host_function);
	gpu_timelines_free(&engine->gpus);
	attribution_free(&engine->attribution);
	idle_sites_free(&engine->idle.sites);
	free(engine);
}
