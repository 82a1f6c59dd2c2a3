// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/hold.h"

#include "analysis/latency.h"
#include "model/cuda_call.h"

/* A launch takes about 8 us; below this there is no room for a wait inside it. */
#define HELD_MIN_NS (30 * NS_PER_US)
/* With no device times only a call's length can show that it blocked. */
#define HELD_UNTIMED_MIN_NS (200 * NS_PER_US)
/* Launching a graph takes the host up to 3 us for each node, however empty the queue. */
#define GRAPH_NODE_NS (4 * NS_PER_US)
/* Releasing memory is slow work of its own, so the device need explain only this share of a free.
 */
#define FREE_SHARE 10
/* A tiny kernel can finish inside its launch by chance, but hardly this often in a row. */
#define BLOCKING_LAUNCH_RUN 8
/* Where launches block, only the clocks' error makes one seem to return early: not one in so many.
 */
#define EARLY_RETURN_RARITY 10

struct examination {
	struct hold *hold;
	struct hold_history *history;
	struct order *order;
	const struct call *call;
	uint64_t first_serial;
	uint64_t duration_ns;
};

/* Generous, since mistaking clock error for proof would drop work that was awaited. */
static uint64_t latest_plausible_end(const struct examination *exam)
{
	return exam->call->end_ns + MAX(2 * CLOCK_SKEW_NS, exam->duration_ns / 50);
}

static void add_root(struct examination *exam, struct work *work)
{
	/* Applying the call may drop the order's own reference. */
	array_push(&exam->hold->roots.nodes, NULL);
	work_assign(&exam->order->graph, array_last(&exam->hold->roots.nodes), work);
}

static void drop_roots(struct hold *hold, struct order *order)
{
	array_each(root, &hold->roots.nodes)
		work_assign(&order->graph, root, NULL);
	hold->roots.nodes.count = 0;
	hold->drained = 0;
}

/* Takes the candidates that CUDA's rules say the call waits for. */
static void take_all(struct examination *exam)
{
	array_each(candidate, &exam->hold->candidates.nodes)
		add_root(exam, *candidate);
	exam->hold->candidates.nodes.count = 0;
	exam->hold->drained = exam->hold->roots.nodes.count;
}

/* Takes the candidates that did not outlast the call. Returns the last of their known ends. */
static uint64_t take_plausible(struct examination *exam)
{
	uint64_t last_ns = 0;

	array_each(candidate, &exam->hold->candidates.nodes) {
		uint64_t end_ns = work_known_end(&exam->order->graph, *candidate);

		if (end_ns <= latest_plausible_end(exam) || (exam->call->flags & CALL_UNFINISHED)) {
			add_root(exam, *candidate);
			last_ns = MAX(last_ns, end_ns);
		}
	}
	exam->hold->candidates.nodes.count = 0;
	return last_ns;
}

static void apply(struct examination *exam)
{
	order_apply(exam->order, exam->call, exam->first_serial);
}

static void await_object(struct examination *exam)
{
	struct work_list *candidates = &exam->hold->candidates;
	const struct call *call = exam->call;

	if (call->kind == CALL_CONTEXT_SYNC)
		order_context_work(exam->order, call->context, candidates);
	else if (call->kind == CALL_EVENT_SYNC || call->kind == CALL_EVENT_POLL)
		order_event_work(exam->order, call->object, candidates);
	else
		order_stream_work(exam->order, call->stream, candidates);
	take_all(exam);
	/* NVIDIA does not promise that a sync of the legacy stream waits for the blocking ones. */
	if (order_is_legacy(exam->order, call->stream)) {
		order_legacy_work(exam->order, call->stream, candidates);
		if (call->result)
			take_all(exam);
		else
			take_plausible(exam);
	}
}

static void await_own_work(struct examination *exam)
{
	apply(exam);
	order_stream_work(exam->order, exam->call->stream, &exam->hold->candidates);
	take_all(exam);
}

static const struct op *last_timed_op(const struct call *call)
{
	const struct op *last = NULL;

	for (uint32_t i = 0; i < call->op_count; i++) {
		if (!(call->ops[i].flags & OP_UNTIMED) &&
		    (!last || call->ops[i].end_ns > last->end_ns))
			last = &call->ops[i];
	}
	return last;
}

static bool is_prompt(const struct examination *exam, uint64_t work_end_ns)
{
	return work_end_ns > exam->call->start_ns &&
	       work_end_ns + WAKE_UP_MAX_NS >= exam->call->end_ns;
}

/* Whether work that ended then explains the call, rather than merely ending during it. */
static bool explains_call(const struct examination *exam, uint64_t work_end_ns)
{
	return is_prompt(exam, work_end_ns) ||
	       work_end_ns >= exam->call->start_ns + exam->duration_ns / 2;
}

static bool has_outstanding_launch(const struct work_list *roots)
{
	array_each(root, &roots->nodes) {
		if ((*root)->kind != WORK_UNSEEN && (*root)->done_ns == TIME_NEVER)
			return true;
	}
	return false;
}

static bool explains_free(const struct examination *exam, uint64_t work_end_ns)
{
	if (is_prompt(exam, work_end_ns) ||
	    work_end_ns >= exam->call->start_ns + exam->duration_ns / FREE_SHARE)
		return true;
	/* cudaFree(0) frees nothing, and takes seconds where it starts a library. */
	return exam->call->object && exam->duration_ns >= HELD_UNTIMED_MIN_NS &&
	       has_outstanding_launch(&exam->hold->roots);
}

/* A free, an allocation or a load may wait for the whole context. It did if all of that ended. */
static bool is_held_by_context(struct examination *exam)
{
	struct hold *hold = exam->hold;
	size_t pending;
	uint64_t end_ns;

	order_context_work(exam->order, order_context_of(exam->order, exam->call),
			   &hold->candidates);
	pending = hold->candidates.nodes.count;
	end_ns = take_plausible(exam);
	hold->cause = WAIT_IMPLICIT;
	if (hold->roots.nodes.count == pending &&
	    (exam->call->kind == CALL_FREE ? explains_free(exam, end_ns) :
					     explains_call(exam, end_ns)))
		return true;
	drop_roots(hold, exam->order);
	return false;
}

static bool is_held_by_full_queue(struct examination *exam)
{
	const struct call *call = exam->call;
	struct launch_queue *queue = &exam->history->queue;
	struct slow_launch launch = { order_stream_depth(exam->order, call->stream) };
	uint64_t room_ns;

	if (exam->duration_ns <
	    HELD_MIN_NS + (call->kind == CALL_GRAPH_LAUNCH ? call->op_count * GRAPH_NODE_NS : 0)) {
		/* Other calls may need no room, and a graph's nodes take less than launches do. */
		if (call->kind == CALL_LAUNCH && call->start_ns >= exam->history->graphs_until_ns)
			launch_queue_note_quick(queue, launch.depth);
		return false;
	}
	launch.ended = order_queue_head(exam->order, call->stream, call->end_ns + CLOCK_SKEW_NS,
					&exam->hold->candidates);
	room_ns = take_plausible(exam);
	launch.prompt = room_ns + SLEEPER_WAKE_UP_MAX_NS >= call->end_ns;
	exam->hold->cause = WAIT_QUEUE_FULL;
	if (explains_call(exam, room_ns) && launch_queue_was_full(queue, launch))
		return true;
	drop_roots(exam->hold, exam->order);
	return false;
}

/* Only a kernel's first launch loads it. Any later one that is slow has another cause. */
static bool may_load_kernel(struct examination *exam)
{
	struct map *kernels = &exam->history->kernels;
	size_t known = map_count(kernels);

	if (exam->call->kind != CALL_LAUNCH || !exam->call->op_count)
		return false;
	map_obtain(kernels, &exam->call->ops[0].name, uint32_t);
	return map_count(kernels) > known;
}

static bool only_enqueues(const struct call *call, const struct op *own)
{
	if (call->kind == CALL_COPY)
		return own->direction == COPY_ON_DEVICE && (call->flags & CALL_ASYNC);
	return call->kind != CALL_MEMSET || (call->flags & CALL_ASYNC);
}

/* Whether most of the call went by with nothing ahead of its work, and that work not begun. */
static bool was_slow_to_launch(struct examination *exam, uint64_t own_start_ns)
{
	struct work_list *ahead = &exam->hold->candidates;
	uint64_t ready_ns = exam->call->start_ns, idle_ns;

	order_stream_work(exam->order, exam->call->stream, ahead);
	order_legacy_work(exam->order, exam->call->stream, ahead);
	array_each(work, &ahead->nodes)
		ready_ns = MAX(ready_ns, work_known_end(&exam->order->graph, *work));
	ahead->nodes.count = 0;
	idle_ns = time_since(own_start_ns, ready_ns);
	return idle_ns > latency_of_start(exam->call) && idle_ns > exam->duration_ns / 2;
}

static uint64_t first_start_of(const struct call *call)
{
	uint64_t start_ns = TIME_NEVER;

	for (uint32_t i = 0; i < call->op_count; i++) {
		if (!(call->ops[i].flags & OP_UNTIMED))
			start_ns = MIN(start_ns, call->ops[i].start_ns);
	}
	return start_ns;
}

static bool outlasted_own_work(struct examination *exam)
{
	const struct op *own = last_timed_op(exam->call);
	struct hold_history *history = exam->history;
	bool outlasted;

	if (!own)
		return false;
	outlasted = own->end_ns <= exam->call->end_ns + CLOCK_SKEW_NS / 2 &&
		    own->start_ns < exam->call->end_ns;
	if (exam->call->kind == CALL_LAUNCH) {
		history->launches++;
		history->early_returns += own->end_ns > latest_plausible_end(exam);
		history->blocking_launches = outlasted ? history->blocking_launches + 1 : 0;
	}
	if (!outlasted || was_slow_to_launch(exam, first_start_of(exam->call)))
		return false;
	if (exam->call->kind == CALL_LAUNCH && history->blocking_launches >= BLOCKING_LAUNCH_RUN &&
	    history->early_returns * EARLY_RETURN_RARITY < history->launches)
		return true;
	/* A thread that loses its core inside a launch outlasts the kernel too. */
	if (history->early_returns && only_enqueues(exam->call, own))
		return false;
	/* Else a slow launch of a tiny kernel, on an idle GPU, would pass for a wait. */
	return own->end_ns - own->start_ns >= HELD_MIN_NS && explains_call(exam, own->end_ns);
}

static bool examine_enqueue(struct examination *exam)
{
	bool loads = may_load_kernel(exam) || (exam->call->flags & CALL_LOADED_MODULE), held;

	if (outlasted_own_work(exam)) {
		exam->hold->cause = WAIT_BLOCKING_LAUNCH;
		await_own_work(exam);
		return true;
	}
	if (exam->call->kind == CALL_GRAPH_LAUNCH && last_timed_op(exam->call))
		exam->history->graphs_until_ns =
			MAX(exam->history->graphs_until_ns, last_timed_op(exam->call)->end_ns);
	held = is_held_by_full_queue(exam);
	if (!held && loads && exam->duration_ns >= HELD_UNTIMED_MIN_NS)
		held = is_held_by_context(exam);
	apply(exam);
	return held;
}

/* An upload from pageable memory returns once it is staged, and may or may not drain first. */
static void await_upload(struct examination *exam, const struct op *own)
{
	struct hold *hold = exam->hold;
	bool began_inside =
		!own || own->start_ns < exam->call->end_ns || (exam->call->flags & CALL_UNFINISHED);

	order_stream_work(exam->order, exam->call->stream, &hold->candidates);
	order_legacy_work(exam->order, exam->call->stream, &hold->candidates);
	if (exam->call->flags & CALL_ASYNC)
		take_plausible(exam);
	else
		take_all(exam);
	apply(exam);
	if (began_inside) {
		order_stream_work(exam->order, exam->call->stream, &hold->candidates);
		array_each(tail, &hold->candidates.nodes)
			add_root(exam, *tail);
	}
}

static bool examine_copy(struct examination *exam)
{
	const struct call *call = exam->call;
	const struct op *record = call->op_count ? &call->ops[0] : NULL;
	enum copy_direction direction = record ? record->direction : call->direction;
	bool pageable = record && (record->flags & OP_PAGEABLE);
	bool blocks = pageable || !(call->flags & CALL_ASYNC);
	bool to_host = direction == COPY_TO_HOST || direction == COPY_ON_HOST;

	exam->hold->cause = WAIT_COPY;
	if (blocks && (to_host || (direction == COPY_TO_DEVICE && record && !pageable))) {
		await_own_work(exam);
		return true;
	}
	if (blocks && direction == COPY_TO_DEVICE) {
		await_upload(exam, record ? last_timed_op(call) : NULL);
		return true;
	}
	/* Only the record tells pageable from pinned, and without it only the length can. */
	if (!record && direction != COPY_ON_DEVICE && direction != COPY_PEER &&
	    (call->flags & CALL_OPS_MISSING) && exam->duration_ns >= HELD_UNTIMED_MIN_NS) {
		await_upload(exam, NULL);
		exam->hold->drained = 0;
		return true;
	}
	if (!examine_enqueue(exam))
		return false;
	if (exam->hold->cause == WAIT_BLOCKING_LAUNCH)
		exam->hold->cause = WAIT_COPY;
	return true;
}

/* Such a sync drains nothing, so a run of them would each go through all the same work. */
static bool was_refused(const struct examination *exam)
{
	return exam->call->result && exam->duration_ns < HELD_MIN_NS;
}

static bool examine(struct examination *exam)
{
	const struct call *call = exam->call;
	struct hold *hold = exam->hold;
	bool loop = call->flags & CALL_POLL_LOOP;

	if (call_kind_is_sync(call->kind) || call_kind_is_poll(call->kind)) {
		hold->cause = call_kind_is_sync(call->kind) ? WAIT_SYNC : WAIT_POLLING;
		if (call->flags & CALL_UNRESOLVED)
			hold->opaque = !call->result;
		else if (loop || !call->result || (hold->cause == WAIT_SYNC && !was_refused(exam)))
			await_object(exam);
		return hold->cause == WAIT_SYNC || loop;
	}
	if (call->flags & CALL_UNRESOLVED) {
		hold->cause = WAIT_COPY;
		hold->opaque = true;
		return call->kind == CALL_COPY && !call->result &&
		       exam->duration_ns >= HELD_UNTIMED_MIN_NS;
	}
	if (call->result)
		return false;
	if (call->kind == CALL_COPY)
		return examine_copy(exam);
	if (call_kind_enqueues(call->kind))
		return examine_enqueue(exam);
	if (call->kind == CALL_FREE || call->kind == CALL_ALLOC || call->kind == CALL_LOAD)
		return exam->duration_ns >= HELD_MIN_NS && is_held_by_context(exam);
	apply(exam);
	return false;
}

bool hold_examine(struct hold *hold, struct hold_history *history, struct order *order,
		  const struct call *call, uint64_t first_serial, bool device_times)
{
	struct examination exam = { hold, history,	order,
				    call, first_serial, call->end_ns - call->start_ns };

	hold->candidates.nodes.count = 0;
	/* Without an agent a thread's context is a guess, and so is "nothing was pending". */
	hold->opaque = !device_times && exam.duration_ns >= HELD_UNTIMED_MIN_NS;
	if (call->flags & (CALL_NO_END | CALL_CAPTURED)) {
		apply(&exam);
		return false;
	}
	return examine(&exam);
}

void hold_conclude(struct hold *hold, struct order *order, const struct call *call)
{
	if (!call->result && !(call->flags & (CALL_UNFINISHED | CALL_NO_END | CALL_UNRESOLVED))) {
		for (size_t i = 0; i < hold->drained; i++)
			work_finished_by(&order->graph, hold->roots.nodes.items[i], call->end_ns);
		if (call->kind == CALL_CONTEXT_SYNC)
			order_context_drained(order, call->context, call->end_ns);
	}
	drop_roots(hold, order);
}

void hold_history_free(struct hold_history *history)
{
	map_free(&history->kernels);
}

void hold_free(struct hold *hold)
{
	array_free(&hold->roots.nodes);
	array_free(&hold->candidates.nodes);
}
