// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/builder.h"

#include "model/cuda_call.h"
#include "resolve/latency.h"

/* What it costs a thread to queue an operation, and how soon after that an idle GPU starts it. */
#define ENQUEUE_NS 5000.0
#define LAUNCH_LATENCY_NS 4000.0
/* An operation that starts this soon after its launch did not wait for the one before. */
#define PROMPT_NS 20000.0
#define FIRST_GAP_NS 1500.0
/* The usual gap moves this far towards each one seen, and so finds their median. */
#define GAP_STEP_NS 20.0
#define CLOCK_ERROR_NS 20000.0
/* The driver stages an asynchronous upload of up to this size, and returns. */
#define STAGED_BYTES_MAX (64 << 10)
/* So many polls in a row are a loop that does nothing else. */
#define SPINNING_POLLS 10

struct entry {
	struct schedule_builder *builder;
	const struct call *call;
	const struct resolved_call *resolved;
	const struct wait_origin *origin; /* NULL unless it was a wait */
	struct host_thread *thread;
	struct replay_stream *stream;
	double start_ns, end_ns;
	/* From the first of its operations to the last. */
	bool timed, untimed;
	double op_start_ns, op_end_ns;
};

/* For times of the current period. */
static double relative(const struct schedule_builder *builder, uint64_t time_ns)
{
	return (double)((int64_t)time_ns - (int64_t)builder->zero_ns);
}

double schedule_builder_time(const struct schedule_builder *builder, uint64_t time_ns)
{
	uint64_t passed_ns = time_since(time_ns, builder->origin_ns);

	array_each(span, &builder->cut_out)
		passed_ns = time_since(
			passed_ns, span_length_ns(span_clip(*span, (struct span){ 0, time_ns })));
	return (double)passed_ns;
}

void schedule_builder_init(struct schedule_builder *builder, const struct catalog *catalog,
			   uint32_t process, uint64_t origin_ns)
{
	*builder = (struct schedule_builder){ .catalog = catalog,
					      .process = process,
					      .origin_ns = origin_ns,
					      .zero_ns = origin_ns,
					      .usual_gap_ns = FIRST_GAP_NS };
	schedule_init(&builder->schedule);
	builder->queues.schedule = &builder->schedule;
	builder->host = (struct host_time){ catalog, &builder->schedule, &builder->threads };
}

static void survey_ops(struct entry *entry)
{
	const struct timed_ops *timed = &entry->resolved->timed;

	entry->untimed = timed->leaves_some_out;
	entry->timed = timed->last;
	if (entry->timed) {
		entry->op_start_ns = relative(entry->builder, timed->start_ns);
		entry->op_end_ns = relative(entry->builder, timed->end_ns);
	}
}

static inline __attribute__((always_inline)) struct task *
add_task(struct entry *entry, enum task_kind kind, double start_ns, double end_ns)
{
	struct schedule_builder *builder = entry->builder;
	struct host_thread *thread = entry->thread;
	struct schedule *schedule = &builder->schedule;
	uint32_t after = host_threads_predecessor(&builder->threads, schedule, thread, start_ns);
	struct task *task;

	after = host_time_add(&builder->host, thread, after, start_ns, builder->zero_ns,
			      entry->call->stack);
	builder->threads.late.thread = NULL;
	task = host_thread_add_task(thread, schedule, after, start_ns, end_ns);
	task->kind = kind;
	thread->is_waiting = kind == TASK_WAIT;
	if (kind == TASK_WAIT)
		schedule_reach(schedule, thread->entered, start_ns);
	return task;
}

/*
 * An operation starts after its launch and after the one before it. The recording shows the
 * latency of whichever came last; the other is given the usual one. A delay that is too long for
 * latency is left out, so that the replay with nothing removed shows the gap in what we know. That
 * holds beside other streams' work too: a full GPU and a missing rule look alike.
 */
static void set_latencies(struct entry *entry, struct task *task, double start_ns, double end_ns)
{
	struct schedule_builder *builder = entry->builder;
	const struct fence *before = &builder->schedule.fences.items[task->fence];
	double begin_ns = entry->op_start_ns, issued_ns = MIN(end_ns, MAX(begin_ns, start_ns));
	double free_ns = MAX(issued_ns, before->recorded_ns);

	task->length_ns = entry->op_end_ns - begin_ns;
	if (begin_ns - free_ns > LAUNCH_LATENCY_MAX_NS) {
		/* Unseen work or the staging of a blocking copy took that time, and would again. */
		if (before->unsure || begin_ns <= entry->end_ns ||
		    entry->call->kind == CALL_GRAPH_LAUNCH)
			task->length_ns += begin_ns - free_ns - LAUNCH_LATENCY_NS;
		begin_ns = free_ns + LAUNCH_LATENCY_NS;
	}
	if (begin_ns - issued_ns > PROMPT_NS && before->recorded_ns > issued_ns) {
		task->ready_ns = (float)(issued_ns - start_ns + LAUNCH_LATENCY_NS);
		task->gap_ns = (float)(begin_ns - before->recorded_ns);
		if (task->gap_ns > builder->usual_gap_ns)
			builder->usual_gap_ns += GAP_STEP_NS;
		else if (task->gap_ns < builder->usual_gap_ns && builder->usual_gap_ns > 0)
			builder->usual_gap_ns -= GAP_STEP_NS;
	} else {
		task->ready_ns = (float)(begin_ns - start_ns);
		task->gap_ns = (float)MIN(builder->usual_gap_ns, begin_ns - before->recorded_ns);
	}
}

static void count_launch(struct entry *entry)
{
	struct schedule_builder *builder = entry->builder;

	if (entry->untimed && call_kind_runs_on_device(entry->call->kind)) {
		builder->untimed_lately++;
	} else if (entry->timed) {
		builder->untimed_launches +=
			builder->timed_launches++ ? builder->untimed_lately : 0;
		builder->untimed_lately = 0;
		builder->period_has_times = true;
	}
	entry->thread->busy_since_ns = 0;
	entry->thread->spinning_at = 0;
	entry->thread->launches++;
	entry->thread->device_ns += entry->op_end_ns - entry->op_start_ns;
	entry->thread->last_stream = entry->stream->id;
	entry->thread->last_point = entry->stream->point;
}

static void add_launch(struct entry *entry, double start_ns, double end_ns)
{
	struct replay_queues *queues = &entry->builder->queues;
	struct schedule *schedule = &entry->builder->schedule;
	const struct call *call = entry->call;
	uint32_t fence = entry->stream->fence, cover = replay_cover(queues, entry->stream);
	uint32_t room = replay_room(queues, entry->stream, start_ns);
	struct task *task;

	if (room) {
		task = add_task(entry, TASK_WAIT, start_ns, start_ns);
		task->fence = room;
	}
	if (entry->timed) {
		task = add_task(entry, TASK_LAUNCH, start_ns, end_ns);
		task->fence = fence;
		task->other = cover;
		entry->builder->last_launch = schedule->tasks.count;
		set_latencies(entry, task, start_ns, end_ns);
		schedule_reach(schedule, fence, entry->op_end_ns);
		schedule_reach(schedule, cover, schedule_time(schedule, fence));
		schedule->fences.items[fence].unsure = false;
	}
	/* Some of a graph's nodes leave no record, and they may come first or last. */
	if (entry->untimed || !call_kind_runs_on_device(call->kind) ||
	    call->kind == CALL_GRAPH_LAUNCH)
		schedule->fences.items[fence].unsure = schedule->fences.items[cover].unsure = true;
	replay_count_ops(queues, entry->stream, MAX(call->op_count, 1));
	count_launch(entry);
}

/* The last end of awaited work that the attribution found, which knows nothing of this model. */
static double work_end_of(const struct entry *entry)
{
	uint64_t end_ns = entry->resolved->ending.work_end_ns;

	return end_ns ? MAX(relative(entry->builder, end_ns), entry->start_ns) : entry->start_ns;
}

static uint32_t awaited_by(struct entry *entry)
{
	if (entry->call->result || (entry->call->flags & CALL_UNFINISHED))
		return FENCE_NONE;
	return replay_awaited(&entry->builder->queues, entry->resolved,
			      MAX(entry->end_ns, work_end_of(entry)) + CLOCK_ERROR_NS);
}

/* The stream in which work with no record would have held a wait for this fence; or NULL. */
static struct replay_stream *stream_behind(struct entry *entry, uint32_t fence)
{
	struct replay_queues *queues = &entry->builder->queues;
	const struct schedule *schedule = &entry->builder->schedule;
	struct replay_stream *stream;

	if (entry->resolved->stream_point)
		return replay_stream(queues, entry->resolved);
	map_each(stream, &queues->streams) {
		if (schedule_time(schedule, stream->fence) == schedule_time(schedule, fence))
			return stream;
	}
	return NULL;
}

/*
 * A wait outlasted its work, for more work that left no record or because its thread had no CPU.
 * Removing the wait would spare neither, so that time stays in the stream and in the thread.
 * Returns one more than the index of the task that holds it there, or 0.
 */
static size_t keep_late_time_in_stream(struct entry *entry, uint32_t fence)
{
	struct replay_stream *stream = stream_behind(entry, fence);
	struct schedule *schedule = &entry->builder->schedule;
	struct task *task;
	uint32_t cover;

	if (!stream || schedule_time(schedule, stream->fence) > work_end_of(entry) + CLOCK_ERROR_NS)
		return 0;
	cover = replay_cover(&entry->builder->queues, stream);
	task = add_task(entry, TASK_LAUNCH, entry->start_ns, entry->start_ns);
	task->fence = stream->fence;
	task->other = cover;
	task->length_ns =
		entry->end_ns - MAX(entry->start_ns, schedule_time(schedule, stream->fence));
	schedule_reach(schedule, stream->fence, entry->end_ns);
	schedule_reach(schedule, cover, entry->end_ns);
	return schedule->tasks.count;
}

/* A narrowed device sync awaits the stream that its thread last used, if that is still there. */
static uint32_t narrowed(const struct entry *entry, uint32_t fence)
{
	const struct schedule_builder *builder = entry->builder;
	const struct replay_stream *last;

	if (entry->call->kind != CALL_CONTEXT_SYNC)
		return fence;
	last = map_find(&builder->queues.streams, &entry->thread->last_point);
	if (!last || last->id != entry->thread->last_stream ||
	    catalog_stream(builder->catalog, last->id)->context != entry->call->context)
		return fence;
	return last->fence;
}

static void add_wait(struct entry *entry, uint32_t fence)
{
	struct schedule_builder *builder = entry->builder;
	double duration_ns = entry->end_ns - entry->start_ns;
	double work_end_ns = work_end_of(entry);
	size_t late_launch = 0;
	struct task *task;

	if (!entry->origin)
		work_end_ns = MAX(work_end_ns, schedule_time(&builder->schedule, fence));
	/* Where that time has gone into the awaited fence, the wait must not add it again. */
	if (entry->resolved->ending.late_ns) {
		late_launch = keep_late_time_in_stream(entry, fence);
		work_end_ns = MAX(work_end_ns,
				  MIN(schedule_time(&builder->schedule, fence), entry->end_ns));
	}
	task = add_task(entry, TASK_WAIT, entry->start_ns, entry->end_ns);
	task->fence = fence;
	task->other = narrowed(entry, fence);
	task->ready_ns = call_kind_enqueues(entry->call->kind) ? MIN(duration_ns, ENQUEUE_NS) : 0;
	task->ready_ns = MAX(task->ready_ns, (float)entry->resolved->ending.late_ns);
	if (fence) {
		task->length_ns = entry->end_ns - work_end_ns;
		task->own_ns = MAX(task->length_ns, task->ready_ns);
	}
	builder->last_wait = builder->schedule.tasks.count;
	if (entry->resolved->ending.late_ns && fence)
		builder->threads.late =
			(struct late_wait){ entry->thread, builder->last_wait, late_launch,
					    MIN((double)entry->resolved->ending.late_ns,
						duration_ns) };
}

static void add_full_queue(struct entry *entry)
{
	uint32_t fence = replay_note_full(&entry->builder->queues, entry->stream, entry->end_ns);
	struct task *task = add_task(entry, TASK_WAIT, entry->start_ns, entry->end_ns);

	if (!fence)
		return;
	task->fence = fence;
	task->own_ns = MIN(task->own_ns, ENQUEUE_NS);
	task->length_ns = entry->end_ns - schedule_time(&entry->builder->schedule, fence);
}

static bool is_staged_upload(const struct entry *entry)
{
	const struct call *call = entry->call;

	return entry->origin->direction == COPY_TO_DEVICE && (call->flags & CALL_ASYNC) &&
	       call->op_count && call->ops[0].bytes <= STAGED_BYTES_MAX &&
	       schedule_time(&entry->builder->schedule, entry->stream->fence) <= entry->start_ns;
}

static void add_enqueue(struct entry *entry)
{
	const struct wait_origin *origin = entry->origin;
	bool staged = origin && is_staged_upload(entry);

	if (!origin) {
		add_launch(entry, entry->start_ns, entry->end_ns);
	} else if (origin->cause == WAIT_QUEUE_FULL) {
		add_full_queue(entry);
		add_launch(entry, entry->end_ns, entry->end_ns);
	} else if (origin->cause != WAIT_IMPLICIT && entry->timed &&
		   entry->op_start_ns < entry->end_ns) {
		add_launch(entry, entry->start_ns, entry->start_ns);
		add_wait(entry, staged ? FENCE_NONE : awaited_by(entry));
	} else {
		add_wait(entry, staged ? FENCE_NONE : awaited_by(entry));
		add_launch(entry, entry->end_ns, entry->end_ns);
	}
}

/* It ends at a fixed time after its period's start. */
static void add_backlog(struct entry *entry)
{
	struct schedule_builder *builder = entry->builder;

	schedule_pin(&builder->schedule, entry->stream->fence, builder->threads.origin,
		     entry->op_end_ns);
	schedule_pin(&builder->schedule, replay_cover(&builder->queues, entry->stream),
		     builder->threads.origin, entry->op_end_ns);
}

/* A launch that the source lacks goes at the pace of the thread that leads. */
static void add_implied_launch(struct entry *entry)
{
	struct schedule_builder *builder = entry->builder;
	struct host_threads *threads = &builder->threads;

	if (!entry->timed)
		return;
	if (!threads->count || (entry->call->ops[0].flags & OP_BEFORE_TRACE)) {
		add_backlog(entry);
		return;
	}
	entry->thread = threads->all[threads->lead];
	entry->start_ns = entry->end_ns = MAX(
		builder->schedule.now_ns, schedule_time(&builder->schedule, entry->thread->fence));
	builder->schedule.fences.items[entry->stream->fence].unsure = true;
	add_launch(entry, entry->start_ns, entry->end_ns);
}

static uint64_t polled_by(const struct call *call)
{
	return call->kind == CALL_EVENT_POLL ? call->object : call->stream;
}

/* Polls too far apart to count as a wait still hold the thread until the work is done. */
static bool ends_slow_polling(struct delays *delays, struct host_thread *thread,
			      const struct call *call)
{
	uint64_t polled = polled_by(call);
	uint64_t since_ns = thread->polled == polled ? thread->busy_since_ns : 0;

	thread->busy_since_ns =
		call->result == CUDA_RESULT_NOT_READY ? since_ns ?: call->start_ns : 0;
	thread->polled = polled;
	delays->polling_since_ns = call->result ? 0 : since_ns;
	return delays->polling_since_ns;
}

/* A thread that loses its CPU in a tight loop of polls leaves several runs, which are one wait. */
static bool resumes_spinning(struct host_thread *thread, const struct call *call)
{
	bool resumes = thread->spinning_at == call->stack + 1 && thread->polled == polled_by(call);

	thread->spinning_at = call->result == CUDA_RESULT_NOT_READY &&
					      (resumes || call->count >= SPINNING_POLLS) ?
				      call->stack + 1 :
				      0;
	return resumes;
}

static inline void set_thread(struct entry *entry, struct host_thread *thread)
{
	const struct schedule_builder *builder = entry->builder;

	entry->thread = thread;
	/* Other calls can lie within a loop of polls. */
	entry->start_ns = MAX(relative(builder, entry->call->start_ns),
			      schedule_time(&builder->schedule, thread->fence));
	entry->end_ns = MAX(relative(builder, entry->call->end_ns), entry->start_ns);
}

/* A thread that only waits holds nothing up, and calls that cannot wait are host work. */
static void add_other_call(struct entry *entry)
{
	struct schedule_builder *builder = entry->builder;
	const struct wait_origin *origin = entry->origin;
	const struct call *call = entry->call;
	bool waits = origin || call->kind == CALL_ALLOC || call->kind == CALL_FREE;
	struct host_thread *thread;

	if (!waits && !call_kind_is_poll(call->kind))
		return;
	thread = host_threads_find(&builder->threads, call->tid);
	if (thread && call_kind_is_poll(call->kind)) {
		builder->resumed_spinning = resumes_spinning(thread, call);
		waits |= ends_slow_polling(&builder->host.delays, thread, call) ||
			 builder->resumed_spinning;
	}
	if (!thread || !waits)
		return;
	set_thread(entry, thread);
	if (builder->resumed_spinning)
		entry->start_ns = schedule_time(&builder->schedule, thread->fence);
	if (origin && origin->cause == WAIT_QUEUE_FULL && entry->resolved->stream_point) {
		entry->stream = replay_stream(&builder->queues, entry->resolved);
		add_full_queue(entry);
	} else {
		add_wait(entry, awaited_by(entry));
	}
}

static void add_work(struct entry *entry)
{
	struct schedule_builder *builder = entry->builder;
	const struct call *call = entry->call;

	survey_ops(entry);
	entry->stream = replay_stream(&builder->queues, entry->resolved);
	if (call->flags & CALL_IMPLIED) {
		add_implied_launch(entry);
	} else {
		set_thread(entry,
			   host_threads_obtain(&builder->threads, &builder->schedule, call->tid));
		add_enqueue(entry);
	}
}

/* Each period is replayed as it would be alone: no lead and no thread carries over. */
static void pass_gap(struct schedule_builder *builder, const struct gap *gap)
{
	struct schedule *schedule = &builder->schedule;
	struct host_threads *threads = &builder->threads;
	uint32_t all = schedule_new_fence(schedule);
	struct span unused = { gap->start_ns, gap->end_ns };
	const struct replay_stream *stream;

	map_each(stream, &builder->queues.streams)
		schedule_join(schedule, all, stream->fence);
	for (unsigned int i = 0; i < threads->count; i++)
		schedule_join(schedule, all, threads->all[i]->fence);
	schedule_join(schedule, all, threads->origin);
	/* Work that was queued in the last period may run on into the gap. */
	unused.start_ns =
		MAX(unused.start_ns, builder->zero_ns + (uint64_t)MIN(schedule_time(schedule, all),
								      (double)TIME_MAX_NS));
	array_push(&builder->cut_out, unused);
	builder->zero_ns += span_length_ns(unused);
	host_threads_begin_period(threads, schedule, all);
	host_time_forget_senders(&builder->host);
	builder->period_has_times = false;
	schedule->now_ns = MAX(schedule->now_ns, relative(builder, gap->end_ns));
}

void schedule_builder_add(struct schedule_builder *builder, const struct resolved_call *resolved)
{
	struct entry entry = { builder, resolved->call, resolved,
			       resolved->is_wait ? &resolved->origin : NULL };
	const struct gap *gap;

	while (unlikely(builder->catalog->gaps.count) &&
	       (gap = catalog_gap(builder->catalog, builder->process, builder->cut_out.count)))
		pass_gap(builder, gap);
	builder->schedule.now_ns =
		MAX(builder->schedule.now_ns, relative(builder, entry.call->start_ns));
	builder->last_wait = builder->last_launch = 0;
	builder->resumed_spinning = false;
	host_time_begin_call(&builder->host, resolved);
	for (size_t i = 0; i < resolved->edge_count; i++) {
		if (resolved->edges[i].kind == EDGE_WORK)
			add_work(&entry);
		else
			replay_apply(&builder->queues, &resolved->edges[i]);
	}
	if (!entry.stream)
		add_other_call(&entry);
}

void schedule_builder_finish(struct schedule_builder *builder)
{
	replay_queues_free(&builder->queues);
	host_threads_free(&builder->threads);
	host_time_free(&builder->host);
	schedule_free(&builder->schedule);
}

void schedule_builder_free(struct schedule_builder *builder)
{
	schedule_builder_finish(builder);
	deadlines_free(&builder->host.deadlines);
	array_free(&builder->cut_out);
}
