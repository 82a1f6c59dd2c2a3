// SPDX-License-Identifier: BSD-2-Clause
#include "resolve/resolver.h"

#include "model/cuda_call.h"
#include "resolve/blocking.h"
#include "resolve/host_functions.h"
#include "resolve/latency.h"

/* Beyond this many nodes (about 40 MB) the process's queues are forgotten, as after a loss. */
#define LIVE_WORK_MAX (1 << 18)
/* About 10 MB, with all that the analysis keeps for each. */
#define EVENTS_MAX 16384

struct resolver_thread {
	uint32_t tid;
	bool feeds_gpu;
	struct recent_copy copy; /* its previous call, if that was one */
	uint64_t pairs_until_ns;
	struct wait_origin *copy_wait; /* if that call was a wait */
};

struct resolver {
	struct order order;
	struct pending pending;
	struct blocking blocking;
	struct map threads;
	struct host_functions host_functions;
	bool launches_graphs;
	ARRAY(struct order_edge) edges; /* since the last call */
	/* Of the current call. */
	const struct resolved_call *resolved; /* NULL while an operation is adopted */
	struct resolver_thread *thread;
};

static void take_edge(struct order *order, const struct order_edge *edge)
{
	struct resolver *resolver = container_of(order, struct resolver, order);

	if (edge->kind != EDGE_WORK)
		pending_apply(&resolver->pending, edge);
	else if (resolver->resolved)
		pending_add_call(&resolver->pending, edge->point, resolver->resolved->call,
				 resolver->resolved->first_serial);
	/* Any number of losses can come between two calls, and observers are told of those. */
	if (edge->kind != EDGE_LOST)
		array_push(&resolver->edges, *edge);
}

struct resolver *resolver_new(const struct process *definition)
{
	struct resolver *resolver = alloc_new(struct resolver);

	resolver->order = (struct order){ take_edge, definition->flags & PROCESS_JOINED_LATE };
	resolver->blocking = (struct blocking){ &resolver->order, &resolver->pending,
						definition->flags & PROCESS_DEVICE_TIMES,
						definition->flags & PROCESS_ASYNC_LAUNCHES };
	return resolver;
}

static void start_over(struct resolver *resolver)
{
	pending_forget(&resolver->pending);
	order_lose_track(&resolver->order);
}

void resolver_redefine(struct resolver *resolver, const struct process *definition)
{
	bool device_times = definition->flags & PROCESS_DEVICE_TIMES;

	/* Until then contexts were guesses, and work put in the wrong one would never end. */
	if (device_times && !resolver->blocking.device_times && resolver->order.blind)
		start_over(resolver);
	resolver->blocking.device_times = device_times;
	resolver->blocking.launches_are_async = definition->flags & PROCESS_ASYNC_LAUNCHES;
}

void resolver_define_stream(struct resolver *resolver, const struct stream *stream)
{
	order_define_stream(&resolver->order, stream);
}

void resolver_lose_track(struct resolver *resolver)
{
	order_lose_track(&resolver->order);
}

void resolver_forget_work(struct resolver *resolver)
{
	pending_forget(&resolver->pending);
}

void resolver_doubt_until(struct resolver *resolver, uint64_t time_ns)
{
	struct work_graph *graph = &resolver->pending.graph;

	graph->untimed_until_ns = MAX(graph->untimed_until_ns, time_ns);
}

uint64_t resolver_unsure_until_ns(const struct resolver *resolver)
{
	const struct work_graph *graph = &resolver->pending.graph;

	return graph->untimed_open ? TIME_NEVER : graph->untimed_until_ns;
}

size_t resolver_thread_count(const struct resolver *resolver)
{
	return map_count(&resolver->threads);
}

/* Starting over also drops the launches of a window, which no later call might be seen to end. */
static void follow_unseen_calls(struct resolver *resolver, const struct call *call)
{
	uint64_t unsure_until_ns = resolver->pending.graph.untimed_until_ns;

	start_over(resolver);
	resolver_doubt_until(resolver, MAX(unsure_until_ns, call->start_ns));
	if (call->op_count)
		resolver_doubt_until(resolver, call->ops[0].start_ns);
}

static uint16_t direction_of(const struct call *call)
{
	return call->op_count ? call->ops[0].direction : call->direction;
}

static void name_pair(struct wait_origin *origin, const struct recent_copy *copy,
		      const struct call *sync)
{
	origin->copy_api = copy->api;
	origin->sync_api = sync->api;
	origin->direction = copy->direction;
}

/* PyTorch's .item() and .cpu() are a copy and a sync, and either may be the one that waits. */
static void pair_sync_with_copy(const struct resolver_thread *thread,
				struct resolved_call *resolved, uint64_t trace_ns)
{
	const struct call *call = resolved->call;

	if (call->kind != CALL_STREAM_SYNC || !thread->copy.api ||
	    thread->copy.stream != call->stream || trace_ns >= thread->pairs_until_ns)
		return;
	resolved->copy = &thread->copy;
	name_pair(&resolved->origin, &thread->copy, call);
	if (thread->copy_wait)
		name_pair(thread->copy_wait, &thread->copy, call);
}

static void remember_copy(struct resolver_thread *thread, const struct call *call,
			  struct wait_origin *wait)
{
	if (call->kind == CALL_OTHER)
		return;
	thread->copy.api = 0;
	if (call->kind != CALL_COPY)
		return;
	thread->copy_wait = wait && wait->cause == WAIT_COPY ? wait : NULL;
	thread->copy = (struct recent_copy){
		.api = call->api,
		.stack = call->stack,
		.stream = call->stream,
		.direction = direction_of(call),
		.pageable = call->op_count && (call->ops[0].flags & OP_PAGEABLE),
		.was_wait = thread->copy_wait,
	};
	thread->pairs_until_ns = call->end_ns + COPY_PAIR_NS;
	/* However late a sync comes, it is for the result if that is still on its way. */
	if (!wait && call->op_count && thread->copy.direction == COPY_TO_HOST)
		thread->pairs_until_ns = MAX(thread->pairs_until_ns, call->ops[0].end_ns);
}

static void queue_host_function(struct resolver *resolver, const struct resolved_call *resolved)
{
	uint64_t ready_ns = pending_nearest_end(&resolver->pending, resolved->stream_point);

	order_end_call(&resolver->order, resolved->call);
	order_mark_stream(&resolver->order,
			  host_functions_add(&resolver->host_functions, resolved->call, ready_ns));
}

bool resolver_finds_wait(const struct resolver *resolver, const struct thread_span *span,
			 struct call *wait)
{
	return host_functions_find_wait(&resolver->host_functions, span, wait);
}

static void find_timed_ops(struct timed_ops *timed, const struct call *call)
{
	*timed =
		(struct timed_ops){ TIME_NEVER, .leaves_some_out = call->flags & CALL_OPS_MISSING };
	for (uint32_t i = 0; i < call->op_count; i++) {
		const struct op *op = &call->ops[i];

		if (op->flags & OP_UNTIMED) {
			timed->leaves_some_out = true;
			continue;
		}
		timed->start_ns = MIN(timed->start_ns, op->start_ns);
		if (!timed->last || op->end_ns > timed->end_ns) {
			timed->end_ns = op->end_ns;
			timed->last = op;
		}
	}
}

static void resolve_made_call(struct resolver *resolver, struct resolved_call *resolved,
			      uint64_t trace_ns)
{
	const struct call *call = resolved->call;
	struct resolver_thread *thread = resolver->thread =
		map_obtain(&resolver->threads, &call->tid, struct resolver_thread);
	enum wait_cause cause;

	thread->feeds_gpu |= call_kind_runs_on_device(call->kind);
	resolved->feeds_gpu = thread->feeds_gpu;
	resolver->launches_graphs |= call->kind == CALL_GRAPH_LAUNCH;
	if (call->flags & CALL_AFTER_UNSEEN)
		follow_unseen_calls(resolver, call);
	resolved->stream_point = order_begin_call(&resolver->order, call);
	resolved->is_wait = blocking_examine(&resolver->blocking, resolved);
	resolved->may_load = resolver->blocking.may_load;
	if (call->kind == CALL_HOST_FUNCTION && resolver->order.enqueues)
		queue_host_function(resolver, resolved);
	else
		order_end_call(&resolver->order, call);
	if (!resolved->is_wait)
		return;
	blocking_add_own_work(&resolver->blocking, resolved->stream_point);
	cause = call_awaits_host_function(call) ? WAIT_HOST_FUNCTION : resolver->blocking.cause;
	resolved->origin =
		(struct wait_origin){ .process = call->process,
				      .tid = call->tid,
				      .stack = call->stack,
				      .api = call->api,
				      .cause = cause,
				      .direction = cause == WAIT_COPY ? direction_of(call) : 0 };
	pair_sync_with_copy(thread, resolved, trace_ns);
}

void resolver_resolve(struct resolver *resolver, struct resolved_call *resolved,
		      uint64_t process_ns, uint64_t trace_ns)
{
	work_advance(&resolver->pending.graph, process_ns);
	resolver->resolved = resolved;
	find_timed_ops(&resolved->timed, resolved->call);
	resolved->unsure_until_ns = resolver_unsure_until_ns(resolver);
	if (resolved->call->flags & CALL_IMPLIED) {
		resolved->stream_point = order_begin_call(&resolver->order, resolved->call);
		order_end_call(&resolver->order, resolved->call);
	} else {
		resolve_made_call(resolver, resolved, trace_ns);
	}
	resolved->edges = resolver->edges.items;
	resolved->edge_count = resolver->edges.count;
	resolved->awaited = resolver->order.awaited.items;
	resolved->awaited_count = resolver->order.awaited.count;
}

void resolver_adopt(struct resolver *resolver, struct resolved_call *resolved)
{
	struct activity activity = activity_of(resolved->call, 0, resolved->first_serial);

	resolver->resolved = NULL;
	find_timed_ops(&resolved->timed, resolved->call);
	resolved->stream_point = order_adopt(&resolver->order, activity.op.stream);
	if (resolved->stream_point)
		pending_adopt(&resolver->pending, resolved->stream_point, &activity);
	resolved->edges = resolver->edges.items;
	resolved->edge_count = resolver->edges.count;
}

struct awaited_work resolver_awaited_work(struct resolver *resolver,
					  const struct resolved_call *resolved)
{
	return (struct awaited_work){
		&resolver->pending.graph, &resolver->blocking.roots, resolver->blocking.opaque,
		latency_of_return(resolved->call, resolved->origin.cause, resolver->launches_graphs)
	};
}

bool resolver_conclude(struct resolver *resolver, const struct resolved_call *resolved,
		       struct wait_origin *kept)
{
	resolver->edges.count = 0;
	if (!(resolved->call->flags & CALL_IMPLIED)) {
		blocking_conclude(&resolver->blocking, resolved->call);
		remember_copy(resolver->thread, resolved->call, kept);
	}
	if (resolver->pending.graph.live < LIVE_WORK_MAX)
		return false;
	start_over(resolver);
	return true;
}

static uint64_t done_ns_of(struct order *order, uint32_t point)
{
	return pending_done_ns(&container_of(order, struct resolver, order)->pending, point);
}

size_t resolver_limit_events(struct resolver *resolver)
{
	return map_count(&resolver->order.events) < EVENTS_MAX ?
		       0 :
		       order_forget_events(&resolver->order, EVENTS_MAX / 2, done_ns_of);
}

void resolver_free(struct resolver *resolver)
{
	blocking_free(&resolver->blocking);
	pending_free(&resolver->pending);
	order_free(&resolver->order);
	map_free(&resolver->threads);
	array_free(&resolver->edges);
	free(resolver);
}
