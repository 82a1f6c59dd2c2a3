// SPDX-License-Identifier: BSD-2-Clause
#include "import/module_loads.h"
#include "import/stages.h"
#include "import/whole_span.h"
#include "model/cuda_call.h"

/* CUPTI has stamped records with another clock's time. No queue is an hour deep. */
#define OP_DISTANCE_MAX_NS ((int64_t)(3600 * NS_PER_S))

struct thread_calls {
	uint32_t tid;
	uint32_t last;
};

struct first_call {
	uint32_t correlation;
	uint32_t call;
};

/* The operations of one launch that the file lacks, and the calls that came before it. */
struct lone_launch {
	int64_t start_ns;
	uint32_t first_op, op_count;
	uint32_t stream;
	uint32_t position;
	bool has_call;
};

/* Correlation ids grow with time, and wrap around. */
static bool is_earlier_id(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* Times may be whole microseconds, so ties are common. Of two nested calls the outer is first. */
static int by_start(const void *a, const void *b)
{
	const struct table_call *left = a, *right = b;

	return ORDER_OF(left->start_ns, right->start_ns)	       ?:
		       ORDER_OF(left->correlation, right->correlation) ?:
		       ORDER_OF(right->end_ns, left->end_ns)	       ?:
		       ORDER_OF(left->api, right->api);
}

static int by_correlation(const void *a, const void *b)
{
	const struct table_op *left = a, *right = b;

	return ORDER_OF(left->correlation, right->correlation)	 ?:
		       ORDER_OF(left->start_ns, right->start_ns) ?:
		       ORDER_OF(left->stream, right->stream);
}

static void check_op_times(struct table *table)
{
	int64_t least_ns = table->start_ns - OP_DISTANCE_MAX_NS;
	int64_t most_ns = table->end_ns + OP_DISTANCE_MAX_NS;

	array_each(op, &table->ops) {
		if (op->start_ns < least_ns || op->end_ns > most_ns)
			op->flags |= OP_UNTIMED;
		if (op->flags & OP_UNTIMED) {
			op->start_ns = op->end_ns = INT64_MAX; /* last of its launch */
			table->lost[LOSS_INVALID_DEVICE_TIMES]++;
		} else {
			table_cover(table, op->start_ns, op->end_ns);
		}
	}
}

static size_t first_op_with(const struct table *table, uint32_t correlation)
{
	return array_bisect(op, &table->ops, op->correlation < correlation);
}

static uint32_t take_ops(struct table *table, size_t first, uint32_t correlation)
{
	uint32_t count = 0;

	for (size_t i = first; i < table->ops.count && count < CALL_OPS_MAX; i++, count++) {
		struct table_op *op = &table->ops.items[i];

		if (op->correlation != correlation || op->has_call)
			break;
		op->has_call = true;
	}
	return count;
}

/* A function that we do not know, or that the profiler calls INVALID, is what it did. */
static void take_kind_from_ops(const struct table *table, struct table_call *call)
{
	static const uint8_t kinds[OP_KIND_COUNT] = {
		[OP_KERNEL] = CALL_LAUNCH, [OP_COPY] = CALL_COPY, [OP_MEMSET] = CALL_MEMSET
	};

	call->kind = call->op_count > 1 ? CALL_GRAPH_LAUNCH :
					  kinds[table->ops.items[call->first_op].kind];
	if (call->kind == CALL_COPY || call->kind == CALL_MEMSET)
		call->flags |= CALL_ASYNC;
}

static void attach_ops(struct table *table, struct table_call *call)
{
	if (!call->correlation ||
	    (call->kind != CALL_OTHER && !call_kind_runs_on_device(call->kind)))
		return;
	call->first_op = first_op_with(table, call->correlation);
	call->op_count = take_ops(table, call->first_op, call->correlation);
	if (call->op_count && call->kind == CALL_OTHER)
		take_kind_from_ops(table, call);
}

static void attach_links(struct table *table)
{
	struct map calls = { 0 };

	if (!table->links.count)
		return;
	array_each(call, &table->calls) {
		if (call->kind != CALL_OTHER && !call->op_count &&
		    !map_find(&calls, &call->correlation))
			map_obtain(&calls, &call->correlation, struct first_call)->call =
				table_call_number(table, call);
	}
	array_each(link, &table->links) {
		const struct first_call *known = map_find(&calls, &link->correlation);
		struct table_call *call = known ? table_call(table, known->call) : NULL;

		if (!call)
			continue;
		call->event = call->event ?: link->event;
		if (call->kind == CALL_EVENT_SYNC || call->kind == CALL_EVENT_POLL)
			continue;
		if (call->kind == CALL_CONTEXT_SYNC) {
			/* A context that ran nothing has no number of its own. */
			if (link->ids.context != CUPTI_ID_UNKNOWN)
				call->context = table_find_context(table, link->ids) ?:
							table->ops.count	     ? UINT32_MAX :
										       0;
		} else if (link->ids.stream != CUPTI_ID_UNKNOWN) {
			call->stream = table_find_stream(table, link->ids) ?:
					       table_obtain_stream(table, link->ids);
			table_stream(table, call->stream)->direct = true;
		}
	}
	map_free(&calls);
	array_free(&table->links);
}

static bool is_runtime(const struct profile *profile, const struct table_call *call)
{
	return profile->apis.items[call->api].spec.traits & TRAIT_RUNTIME;
}

/* The program called the runtime, which called the driver: that is one call. */
static void merge_nested(const struct profile *profile, struct table_call *outer,
			 struct table_call *inner)
{
	bool same_id = inner->correlation && inner->correlation == outer->correlation;
	bool layered = is_runtime(profile, outer) && !is_runtime(profile, inner);

	if (!same_id && !layered)
		return;
	if ((same_id && inner->kind == CALL_OTHER) ||
	    (inner->kind == outer->kind && inner->kind != CALL_OTHER &&
	     !(inner->op_count && outer->op_count))) {
		if (inner->op_count) {
			outer->first_op = inner->first_op;
			outer->op_count = inner->op_count;
		}
		if (is_runtime(profile, inner) && !is_runtime(profile, outer))
			outer->api = inner->api;
		outer->stream = outer->stream ?: inner->stream;
		outer->context = outer->context ?: inner->context;
		outer->event = outer->event ?: inner->event;
		inner->import_flags |= IMPORT_DROPPED;
	} else if (outer->kind != CALL_OTHER && !call_kind_enqueues(inner->kind)) {
		/* Such as a lazy load inside a launch: the same time must not be two waits. */
		inner->kind = CALL_OTHER;
	}
}

static void merge_layers(const struct profile *profile, struct table *table)
{
	struct map threads = { 0 };
	size_t kept = 0;

	array_each(call, &table->calls) {
		struct thread_calls *thread = map_obtain(&threads, &call->tid, struct thread_calls);
		struct table_call *outer = thread->last ? table_call(table, thread->last) : NULL;
		bool nested =
			outer && call->end_ns <= outer->end_ns &&
			(call->start_ns < outer->end_ns || call->correlation == outer->correlation);

		if (nested)
			merge_nested(profile, outer, call);
		if (call->import_flags & IMPORT_DROPPED)
			continue;
		table->calls.items[kept++] = *call;
		if (!nested)
			thread->last = kept;
	}
	table->calls.count = kept;
	map_free(&threads);
}

/* How many calls came before this operation's launch, going by its id and by when it ran. */
static uint32_t position_of(const struct table *table, const struct table_op *op)
{
	return array_bisect(
		call, &table->calls,
		call->start_ns < op->start_ns &&
			(!call->correlation || is_earlier_id(call->correlation, op->correlation)));
}

static int by_stream(const void *a, const void *b)
{
	const struct lone_launch *left = a, *right = b;

	return ORDER_OF(left->stream, right->stream)		 ?:
		       ORDER_OF(left->start_ns, right->start_ns) ?:
		       ORDER_OF(left->position, right->position) ?:
		       ORDER_OF(left->first_op, right->first_op);
}

static int by_position(const void *a, const void *b)
{
	const struct lone_launch *left = a, *right = b;

	return ORDER_OF(left->position, right->position)	 ?:
		       ORDER_OF(left->start_ns, right->start_ns) ?:
		       ORDER_OF(left->first_op, right->first_op);
}

struct lone_list {
	ARRAY(struct lone_launch) launches;
};

static void find_lone_launches(struct table *table, struct lone_list *lone)
{
	array_each(op, &table->ops) {
		uint32_t first = op - table->ops.items;
		struct lone_launch launch = { op->start_ns, first, 1, op->stream };

		if (op->has_call || (op->flags & OP_UNTIMED))
			continue;
		if (op->correlation)
			launch.op_count = take_ops(table, first, op->correlation);
		launch.position = position_of(table, op);
		array_push(&lone->launches, launch);
	}
}

/* Whatever the ids say, a launch came after those whose work ran before its own in the stream. */
static void keep_stream_order(struct table *table, struct lone_list *lone)
{
	size_t kept = 0;
	struct lone_launch before = { 0 };

	array_each(call, &table->calls) {
		const struct table_op *op = call->op_count == 1 && call->kind != CALL_GRAPH_LAUNCH ?
						    &table->ops.items[call->first_op] :
						    NULL;

		if (op)
			array_push(&lone->launches,
				   (struct lone_launch){ op->start_ns, .stream = op->stream,
							 .position = table_call_number(table, call),
							 .has_call = true });
	}
	array_sort(&lone->launches, by_stream);
	array_each(launch, &lone->launches) {
		if (launch->stream == before.stream)
			launch->position = MAX(launch->position, before.position);
		before = *launch;
		if (!launch->has_call)
			lone->launches.items[kept++] = *launch;
	}
	lone->launches.count = kept;
	array_sort(&lone->launches, by_position);
}

static struct table_call imply_launch(struct table *table, const struct lone_launch *launch,
				      int64_t time_ns)
{
	struct table_op *ops = &table->ops.items[launch->first_op];
	struct table_call call = { time_ns,
				   time_ns,
				   .correlation = ops->correlation,
				   .count = 1,
				   .first_op = launch->first_op,
				   .op_count = launch->op_count,
				   .flags = CALL_IMPLIED };

	take_kind_from_ops(table, &call);
	/* With no id, as for a page migration, it need not have been queued at all. */
	if (!ops->correlation)
		call.flags |= CALL_UNRESOLVED;
	for (uint32_t i = 0; i < launch->op_count && ops->correlation && !launch->position; i++)
		ops[i].flags |= OP_BEFORE_TRACE;
	return call;
}

/* Merges from the back, in place. An implied call begins with the real one before it. */
static void insert_implied_launches(struct table *table)
{
	struct lone_list lone = { 0 };
	size_t real = table->calls.count;

	find_lone_launches(table, &lone);
	if (lone.launches.count)
		keep_stream_order(table, &lone);
	array_reserve(&table->calls, real + lone.launches.count);
	table->calls.count += lone.launches.count;
	for (size_t left = lone.launches.count; left; left--) {
		const struct lone_launch *launch = &lone.launches.items[left - 1];
		struct table_call *calls = table->calls.items;

		for (; real > launch->position; real--)
			calls[real + left - 1] = calls[real - 1];
		calls[real + left - 1] = imply_launch(
			table, launch, real ? calls[real - 1].start_ns : table->start_ns);
	}
	array_free(&lone.launches);
}

static void chain_threads(struct table *table)
{
	struct map threads = { 0 };

	array_each(call, &table->calls) {
		struct thread_calls *thread;

		if (call->kind == CALL_OTHER || (call->flags & CALL_IMPLIED))
			continue;
		thread = map_obtain(&threads, &call->tid, struct thread_calls);
		if (thread->last)
			table_call(table, thread->last)->next = table_call_number(table, call);
		thread->last = table_call_number(table, call);
	}
	map_free(&threads);
}

void join_table(const struct profile *profile, struct table *table)
{
	check_op_times(table);
	array_sort(&table->calls, by_start);
	array_sort(&table->ops, by_correlation);
	array_each(call, &table->calls)
		attach_ops(table, call);
	attach_links(table);
	merge_layers(profile, table);
	module_loads_assign(table);
	insert_implied_launches(table);
	if (table->cut.took_cuda_events)
		whole_span_keep(table);
	chain_threads(table);
	array_each(call, &table->calls) {
		if (!call->op_count || call->kind == CALL_GRAPH_LAUNCH ||
		    (call->flags & CALL_UNRESOLVED))
			continue;
		call->stream = table->ops.items[call->first_op].stream;
		table_stream(table, call->stream)->direct = true;
	}
}
