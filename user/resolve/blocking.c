// SPDX-License-Identifier: BSD-2-Clause
#include "resolve/blocking.h"

#include "model/cuda_call.h"
#include "resolve/latency.h"

/* A launch takes about 8 us; below this there is no room for a wait inside it. */
#define BLOCKED_MIN_NS (30 * NS_PER_US)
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
	struct blocking *blocking;
	const struct call *call;
	const struct timed_ops *timed;
	uint32_t stream_point;
	uint64_t duration_ns;
};

/* Generous, since mistaking clock error for proof would drop work that was awaited. */
static uint64_t latest_plausible_end(const struct examination *exam)
{
	return exam->call->end_ns + MAX(2 * CLOCK_SKEW_NS, exam->duration_ns / 50);
}

/* It takes a reference, since the call's own edges may drop the last other one. */
static void add_root(struct blocking *blocking, struct work *work)
{
	array_push(&blocking->roots.nodes, NULL);
	work_assign(&blocking->pending->graph, array_last(&blocking->roots.nodes), work);
}

static inline void drop_roots(struct blocking *blocking)
{
	array_each(root, &blocking->roots.nodes)
		work_assign(&blocking->pending->graph, root, NULL);
	blocking->roots.nodes.count = 0;
	blocking->drained = 0;
}

static void take_all(struct blocking *blocking, uint32_t point)
{
	pending_list(blocking->pending, point, &blocking->candidates);
	array_each(candidate, &blocking->candidates.nodes)
		add_root(blocking, *candidate);
	blocking->candidates.nodes.count = 0;
}

/* Another thread's launch that was still in progress may have come after this call. */
static bool was_queued_too_late(const struct examination *exam, const struct work *work)
{
	const struct call *call = exam->call;

	return work && work->queued_ns > call->start_ns && work->activity.tid != call->tid &&
	       work->activity.op.end_ns > latest_plausible_end(exam) &&
	       !(call->flags & CALL_UNFINISHED);
}

static void take_all_before(const struct examination *exam, uint32_t point)
{
	struct blocking *blocking = exam->blocking;

	pending_list(blocking->pending, point, &blocking->candidates);
	array_each(candidate, &blocking->candidates.nodes) {
		struct work *work = *candidate;

		while (was_queued_too_late(exam, work))
			work = work->after[0];
		if (work_is_pending(&blocking->pending->graph, work))
			add_root(blocking, work);
	}
	blocking->candidates.nodes.count = 0;
}

/* Takes the candidates that did not outlast the call. Returns the last of their known ends. */
static uint64_t take_plausible(struct examination *exam)
{
	struct blocking *blocking = exam->blocking;
	uint64_t last_ns = 0;

	array_each(candidate, &blocking->candidates.nodes) {
		uint64_t end_ns = work_known_end(&blocking->pending->graph, *candidate);

		if (end_ns <= latest_plausible_end(exam) || (exam->call->flags & CALL_UNFINISHED)) {
			add_root(blocking, *candidate);
			last_ns = MAX(last_ns, end_ns);
		}
	}
	blocking->candidates.nodes.count = 0;
	return last_ns;
}

/* Such work must not be blamed, but the time in which it may have run is unexplained. */
static void take_as_doubt(struct blocking *blocking, uint32_t point)
{
	pending_list(blocking->pending, point, &blocking->candidates);
	array_each(candidate, &blocking->candidates.nodes) {
		add_root(blocking, NULL);
		work_add_doubt(&blocking->pending->graph, array_last(&blocking->roots.nodes),
			       (*candidate)->done_ns);
	}
	blocking->candidates.nodes.count = 0;
}

static void await_object(struct examination *exam)
{
	struct blocking *blocking = exam->blocking;

	order_await_object(blocking->order, exam->call);
	array_each(awaited, &blocking->order->awaited) {
		if (awaited->kind == AWAIT_IF_BLOCKING) {
			take_as_doubt(blocking, awaited->point);
		} else if (awaited->kind == AWAIT_ALWAYS || exam->call->result) {
			take_all_before(exam, awaited->point);
			blocking->drained = blocking->roots.nodes.count;
		} else {
			pending_list(blocking->pending, awaited->point, &blocking->candidates);
			take_plausible(exam);
		}
	}
}

static void await_own_work(struct examination *exam, enum own_work own_work)
{
	order_await_object(exam->blocking->order, exam->call);
	exam->blocking->own_work = own_work;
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
	return exam->call->object && exam->duration_ns >= BLOCKED_UNTIMED_MIN_NS &&
	       has_outstanding_launch(&exam->blocking->roots);
}

/* A free, an allocation or a load may wait for the whole context. It did if all of that ended. */
static bool is_blocked_by_context(struct examination *exam)
{
	struct blocking *blocking = exam->blocking;
	size_t pending;
	uint64_t end_ns;

	order_await_context(blocking->order, exam->call);
	array_each(awaited, &blocking->order->awaited)
		pending_list(blocking->pending, awaited->point, &blocking->candidates);
	pending = blocking->candidates.nodes.count;
	end_ns = take_plausible(exam);
	blocking->cause = WAIT_IMPLICIT;
	if (blocking->roots.nodes.count == pending &&
	    (exam->call->kind == CALL_FREE ? explains_free(exam, end_ns) :
					     explains_call(exam, end_ns)))
		return true;
	drop_roots(blocking);
	blocking->order->awaited.count = 0;
	return false;
}

static bool examine_memory_call(struct examination *exam)
{
	if (exam->duration_ns >= BLOCKED_MIN_NS && is_blocked_by_context(exam))
		return true;
	/* A free that found the GPU idle would wait, if the sync before it were gone. */
	if (exam->call->kind == CALL_FREE && exam->call->object)
		order_await_context(exam->blocking->order, exam->call);
	return false;
}

static bool is_blocked_by_full_queue(struct examination *exam)
{
	const struct call *call = exam->call;
	struct launch_queue *queue = &exam->blocking->queue;
	struct slow_launch launch = { pending_depth(exam->blocking->pending, exam->stream_point) };
	bool recorded = call->flags & CALL_MET_FULL_QUEUE;
	uint64_t room_ns;

	/* Only launches, copies and memsets can be given such a record. */
	queue->is_recorded |= recorded;
	if (queue->is_recorded && !recorded && call->op_count)
		return false;
	if (!recorded &&
	    exam->duration_ns < BLOCKED_MIN_NS + (call->kind == CALL_GRAPH_LAUNCH ?
							  call->op_count * GRAPH_NODE_NS :
							  0)) {
		/* Other calls may need no room, and a graph's nodes take less than launches do. */
		if (call->kind == CALL_LAUNCH && call->start_ns >= exam->blocking->graphs_until_ns)
			launch_queue_note_quick(queue, launch.depth);
		return false;
	}
	launch.ended = pending_list_head(exam->blocking->pending, exam->stream_point,
					 call->end_ns + CLOCK_SKEW_NS, &exam->blocking->candidates);
	room_ns = take_plausible(exam);
	launch.prompt = room_ns + SLEEPER_WAKE_UP_MAX_NS >= call->end_ns;
	exam->blocking->cause = WAIT_QUEUE_FULL;
	if ((explains_call(exam, room_ns) && launch_queue_was_full(queue, launch)) || recorded)
		return true;
	drop_roots(exam->blocking);
	return false;
}

/* Only a kernel's first launch loads it. Any later one that is slow has another cause. */
static bool may_load_kernel(struct examination *exam)
{
	struct map *kernels = &exam->blocking->kernels;
	size_t known = map_count(kernels);

	if (exam->call->kind != CALL_LAUNCH || !exam->call->op_count)
		return false;
	map_obtain(kernels, &exam->call->ops[0].name, uint32_t);
	return map_count(kernels) > known;
}

/* A copy of pageable memory does not come here. */
static bool only_enqueues(const struct call *call, const struct op *own)
{
	if (call->kind == CALL_COPY)
		return (call->flags & CALL_ASYNC) &&
		       (own->direction == COPY_ON_DEVICE || own->direction == COPY_TO_DEVICE ||
			own->direction == COPY_TO_HOST);
	return call->kind != CALL_MEMSET || (call->flags & CALL_ASYNC);
}

/* Whether most of the call went by with nothing ahead of its work, and that work not begun. */
static bool was_slow_to_launch(struct examination *exam)
{
	struct work_list *ahead = &exam->blocking->candidates;
	uint64_t ready_ns = exam->call->start_ns, idle_ns;

	pending_list(exam->blocking->pending, exam->stream_point, ahead);
	array_each(work, &ahead->nodes)
		ready_ns = MAX(ready_ns, work_known_end(&exam->blocking->pending->graph, *work));
	ahead->nodes.count = 0;
	idle_ns = time_since(exam->timed->start_ns, ready_ns);
	return idle_ns > latency_of_start(exam->call) && idle_ns > exam->duration_ns / 2;
}

static bool outlasted_own_work(struct examination *exam)
{
	const struct op *own = exam->timed->last;
	struct blocking *blocking = exam->blocking;
	bool outlasted;

	if (!own)
		return false;
	outlasted = own->end_ns <= exam->call->end_ns + CLOCK_SKEW_NS / 2 &&
		    own->start_ns < exam->call->end_ns;
	if (exam->call->kind == CALL_LAUNCH) {
		blocking->launches++;
		blocking->early_returns += own->end_ns > latest_plausible_end(exam);
		blocking->blocking_launches = outlasted ? blocking->blocking_launches + 1 : 0;
	}
	if (!outlasted || was_slow_to_launch(exam))
		return false;
	if (exam->call->kind == CALL_LAUNCH && blocking->blocking_launches >= BLOCKING_LAUNCH_RUN &&
	    blocking->early_returns * EARLY_RETURN_RARITY < blocking->launches)
		return true;
	/* Nothing promises that a copy between GPUs returns at once, however small it is. */
	if (own->direction == COPY_PEER && own->start_ns >= exam->call->start_ns + BLOCKED_MIN_NS &&
	    is_prompt(exam, own->end_ns))
		return true;
	/* A thread that loses its core inside a launch outlasts the kernel too. */
	if ((blocking->launches_are_async || blocking->early_returns) &&
	    only_enqueues(exam->call, own))
		return false;
	/* Else a slow launch of a tiny kernel, on an idle GPU, would pass for a wait. */
	return own->end_ns - own->start_ns >= BLOCKED_MIN_NS && explains_call(exam, own->end_ns);
}

static bool examine_enqueue(struct examination *exam)
{
	exam->blocking->may_load =
		may_load_kernel(exam) || (exam->call->flags & CALL_LOADED_MODULE);
	if (outlasted_own_work(exam)) {
		exam->blocking->cause = WAIT_BLOCKING_LAUNCH;
		await_own_work(exam, OWN_DONE);
		return true;
	}
	if (exam->call->kind == CALL_GRAPH_LAUNCH)
		exam->blocking->graphs_until_ns =
			MAX(exam->blocking->graphs_until_ns, exam->timed->end_ns);
	return is_blocked_by_full_queue(exam) ||
	       (exam->blocking->may_load && exam->duration_ns >= BLOCKED_UNTIMED_MIN_NS &&
		is_blocked_by_context(exam));
}

/* An upload from pageable memory returns once it is staged, and may or may not drain first. */
static void await_upload(struct examination *exam, const struct op *own)
{
	struct blocking *blocking = exam->blocking;
	bool began_inside =
		!own || own->start_ns < exam->call->end_ns || (exam->call->flags & CALL_UNFINISHED);

	await_own_work(exam, began_inside ? OWN_BEGUN : OWN_NOT_AWAITED);
	if (exam->call->flags & CALL_ASYNC) {
		pending_list(blocking->pending, exam->stream_point, &blocking->candidates);
		take_plausible(exam);
	} else {
		take_all(blocking, exam->stream_point);
		blocking->drained = blocking->roots.nodes.count;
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

	exam->blocking->cause = WAIT_COPY;
	if (blocks && (to_host || (direction == COPY_TO_DEVICE && record && !pageable))) {
		await_own_work(exam, OWN_DONE);
		return true;
	}
	if (blocks && direction == COPY_TO_DEVICE) {
		await_upload(exam, exam->timed->last);
		return true;
	}
	/* Only the record tells pageable from pinned, and without it only the length can. */
	if (!record && direction != COPY_ON_DEVICE && direction != COPY_PEER &&
	    (call->flags & CALL_OPS_MISSING) && exam->duration_ns >= BLOCKED_UNTIMED_MIN_NS) {
		await_upload(exam, NULL);
		exam->blocking->drained = 0;
		return true;
	}
	if (!examine_enqueue(exam))
		return false;
	if (exam->blocking->cause == WAIT_BLOCKING_LAUNCH)
		exam->blocking->cause = WAIT_COPY;
	return true;
}

/* Such a sync drains nothing, so a run of them would each go through all the same work. */
static bool was_refused(const struct examination *exam)
{
	return exam->call->result && exam->duration_ns < BLOCKED_MIN_NS;
}

static bool examine(struct examination *exam)
{
	const struct call *call = exam->call;
	struct blocking *blocking = exam->blocking;
	bool loop = call->flags & CALL_POLL_LOOP;

	if (call_kind_is_sync(call->kind) || call_kind_is_poll(call->kind)) {
		blocking->cause = call_kind_is_sync(call->kind) ? WAIT_SYNC : WAIT_POLLING;
		if (call->flags & CALL_UNRESOLVED)
			blocking->opaque = !call->result;
		else if (loop || !call->result ||
			 (blocking->cause == WAIT_SYNC && !was_refused(exam)))
			await_object(exam);
		return blocking->cause == WAIT_SYNC || loop;
	}
	if (call->flags & CALL_UNRESOLVED) {
		blocking->cause = WAIT_COPY;
		blocking->opaque = true;
		return call->kind == CALL_COPY && !call->result &&
		       exam->duration_ns >= BLOCKED_UNTIMED_MIN_NS;
	}
	if (call->result)
		return false;
	if (call->kind == CALL_COPY)
		return examine_copy(exam);
	if (call_kind_enqueues(call->kind))
		return examine_enqueue(exam);
	if (call_kind_may_drain_context(call->kind))
		return examine_memory_call(exam);
	return false;
}

bool blocking_examine(struct blocking *blocking, const struct resolved_call *resolved)
{
	const struct call *call = resolved->call;
	struct examination exam = { blocking, call, &resolved->timed, resolved->stream_point,
				    call->end_ns - call->start_ns };

	blocking->own_work = OWN_NOT_AWAITED;
	blocking->may_load = false;
	/* Without an agent a thread's context is a guess, and so is "nothing was pending". */
	blocking->opaque = !blocking->device_times && exam.duration_ns >= BLOCKED_UNTIMED_MIN_NS;
	return !(call->flags & (CALL_NO_END | CALL_CAPTURED)) && examine(&exam);
}

void blocking_add_own_work(struct blocking *blocking, uint32_t stream_point)
{
	if (blocking->own_work != OWN_NOT_AWAITED)
		take_all(blocking, stream_point);
	if (blocking->own_work == OWN_DONE)
		blocking->drained = blocking->roots.nodes.count;
}

void blocking_conclude(struct blocking *blocking, const struct call *call)
{
	if (!blocking->roots.nodes.count && call->kind != CALL_CONTEXT_SYNC)
		return;
	if (!call->result && !(call->flags & (CALL_UNFINISHED | CALL_NO_END | CALL_UNRESOLVED))) {
		for (size_t i = 0; i < blocking->drained; i++)
			work_finished_by(&blocking->pending->graph, blocking->roots.nodes.items[i],
					 call->end_ns);
		if (call->kind == CALL_CONTEXT_SYNC)
			order_context_drained(blocking->order, call->context, call->end_ns);
	}
	drop_roots(blocking);
}

void blocking_free(struct blocking *blocking)
{
	map_free(&blocking->kernels);
	array_free(&blocking->roots.nodes);
	array_free(&blocking->candidates.nodes);
}
