// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/writer.h"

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

struct entry {
	struct tape_writer *writer;
	const struct call *call;
	const struct resolved_call *resolved;
	const struct wait_place *place; /* NULL unless it was a wait */
	struct turn_thread *thread;
	struct replay_stream *stream;
	double start_ns, end_ns;
	/* From the first of its operations to the last. */
	bool timed, untimed;
	double op_start_ns, op_end_ns;
};

static double relative(const struct tape_writer *writer, uint64_t time_ns)
{
	return (double)((int64_t)time_ns - (int64_t)writer->origin_ns);
}

void tape_writer_init(struct tape_writer *writer, const struct catalog *catalog, uint64_t origin_ns)
{
	*writer = (struct tape_writer){ .catalog = catalog,
					.origin_ns = origin_ns,
					.usual_gap_ns = FIRST_GAP_NS };
	tape_init(&writer->tape);
	writer->queues.tape = &writer->tape;
}

static void survey_ops(struct entry *entry)
{
	const struct call *call = entry->call;
	uint64_t start_ns = TIME_NEVER, end_ns = 0;

	entry->untimed = call->flags & CALL_OPS_MISSING;
	for (uint32_t i = 0; i < call->op_count; i++) {
		if (call->ops[i].flags & OP_UNTIMED) {
			entry->untimed = true;
			continue;
		}
		entry->timed = true;
		start_ns = MIN(start_ns, call->ops[i].start_ns);
		end_ns = MAX(end_ns, call->ops[i].end_ns);
	}
	if (entry->timed) {
		entry->op_start_ns = relative(entry->writer, start_ns);
		entry->op_end_ns = relative(entry->writer, end_ns);
	}
}

static struct step *add_step(struct entry *entry, enum step_action action, double start_ns,
			     double end_ns)
{
	struct step *step = turns_add_step(&entry->writer->turns, &entry->writer->tape,
					   entry->thread, start_ns, end_ns);

	step->action = action;
	return step;
}

/*
 * An operation starts after its launch and after the one before it. The recording shows the
 * latency of whichever came last; the other is given the usual one. A delay that is too long for
 * latency is left out, so that the replay with nothing removed shows the gap in what we know. That
 * holds beside other streams' work too: a full GPU and a missing rule look alike.
 */
static void set_latencies(struct entry *entry, struct step *step, double start_ns, double end_ns)
{
	struct tape_writer *writer = entry->writer;
	const struct mark *before = &writer->tape.marks.items[step->mark];
	double begin_ns = entry->op_start_ns, issued_ns = MIN(end_ns, MAX(begin_ns, start_ns));
	double free_ns = MAX(issued_ns, before->recorded_ns);

	step->length_ns = entry->op_end_ns - begin_ns;
	if (begin_ns - free_ns > LAUNCH_LATENCY_MAX_NS) {
		/* Unseen work or the staging of a blocking copy took that time, and would again. */
		if (before->unsure || begin_ns <= entry->end_ns ||
		    entry->call->kind == CALL_GRAPH_LAUNCH)
			step->length_ns += begin_ns - free_ns - LAUNCH_LATENCY_NS;
		begin_ns = free_ns + LAUNCH_LATENCY_NS;
	}
	if (begin_ns - issued_ns > PROMPT_NS && before->recorded_ns > issued_ns) {
		step->ready_ns = (float)(issued_ns - start_ns + LAUNCH_LATENCY_NS);
		step->gap_ns = (float)(begin_ns - before->recorded_ns);
		if (step->gap_ns > writer->usual_gap_ns)
			writer->usual_gap_ns += GAP_STEP_NS;
		else if (step->gap_ns < writer->usual_gap_ns && writer->usual_gap_ns > 0)
			writer->usual_gap_ns -= GAP_STEP_NS;
	} else {
		step->ready_ns = (float)(begin_ns - start_ns);
		step->gap_ns = (float)MIN(writer->usual_gap_ns, begin_ns - before->recorded_ns);
	}
}

static void count_launch(struct entry *entry)
{
	struct tape_writer *writer = entry->writer;

	if (entry->untimed && call_kind_runs_on_device(entry->call->kind)) {
		writer->untimed_lately++;
	} else if (entry->timed) {
		writer->untimed_launches += writer->timed_launches++ ? writer->untimed_lately : 0;
		writer->untimed_lately = 0;
	}
	entry->thread->found_busy = false;
	entry->thread->launches++;
	entry->thread->device_ns += entry->op_end_ns - entry->op_start_ns;
	entry->thread->last_stream = entry->stream->id;
	entry->thread->last_point = entry->stream->point;
}

static void add_launch(struct entry *entry, double start_ns, double end_ns)
{
	struct replay_queues *queues = &entry->writer->queues;
	struct tape *tape = &entry->writer->tape;
	const struct call *call = entry->call;
	uint32_t mark = entry->stream->mark, cover = replay_cover(queues, entry->stream);
	uint32_t room = replay_room(queues, entry->stream, start_ns);
	struct step *step;

	if (room) {
		step = add_step(entry, STEP_WAIT, start_ns, start_ns);
		step->mark = room;
	}
	if (entry->timed) {
		step = add_step(entry, STEP_LAUNCH, start_ns, end_ns);
		step->mark = mark;
		step->other = cover;
		set_latencies(entry, step, start_ns, end_ns);
		tape_reach(tape, mark, entry->op_end_ns);
		tape_reach(tape, cover, tape_time(tape, mark));
		tape->marks.items[mark].unsure = false;
	}
	/* Some of a graph's nodes leave no record, and they may come first or last. */
	if (entry->untimed || !call_kind_runs_on_device(call->kind) ||
	    call->kind == CALL_GRAPH_LAUNCH)
		tape->marks.items[mark].unsure = tape->marks.items[cover].unsure = true;
	replay_count_ops(queues, entry->stream, MAX(call->op_count, 1));
	count_launch(entry);
}

/* The last end of awaited work that the attribution found, which knows nothing of this model. */
static double work_end_of(const struct entry *entry)
{
	uint64_t end_ns = entry->resolved->ending.work_end_ns;

	return end_ns ? MAX(relative(entry->writer, end_ns), entry->start_ns) : entry->start_ns;
}

static uint32_t awaited_by(struct entry *entry)
{
	if (entry->call->result || (entry->call->flags & CALL_UNFINISHED))
		return MARK_ORIGIN;
	return replay_awaited(&entry->writer->queues, entry->resolved,
			      MAX(entry->end_ns, work_end_of(entry)) + CLOCK_ERROR_NS);
}

/* The stream in which work with no record would have held a wait for this mark; or NULL. */
static struct replay_stream *stream_behind(struct entry *entry, uint32_t mark)
{
	struct replay_queues *queues = &entry->writer->queues;
	const struct tape *tape = &entry->writer->tape;
	struct replay_stream *stream;

	if (entry->resolved->stream_point)
		return replay_stream(queues, entry->resolved);
	map_each(stream, &queues->streams) {
		if (tape_time(tape, stream->mark) == tape_time(tape, mark))
			return stream;
	}
	return NULL;
}

/*
 * A wait outlasted its work, for more work that left no record or because its thread had no CPU.
 * Removing the wait would spare neither, so that time stays in the stream and in the thread.
 */
static void keep_late_time_in_stream(struct entry *entry, uint32_t mark)
{
	struct replay_stream *stream = stream_behind(entry, mark);
	struct tape *tape = &entry->writer->tape;
	struct step *step;
	uint32_t cover;

	if (!stream || tape_time(tape, stream->mark) > work_end_of(entry) + CLOCK_ERROR_NS)
		return;
	cover = replay_cover(&entry->writer->queues, stream);
	step = add_step(entry, STEP_LAUNCH, entry->start_ns, entry->start_ns);
	step->mark = stream->mark;
	step->other = cover;
	step->length_ns = entry->end_ns - MAX(entry->start_ns, tape_time(tape, stream->mark));
	tape_reach(tape, stream->mark, entry->end_ns);
	tape_reach(tape, cover, entry->end_ns);
}

/* A narrowed device sync awaits the stream that its thread last used, if that is still there. */
static uint32_t narrowed(const struct entry *entry, uint32_t mark)
{
	const struct tape_writer *writer = entry->writer;
	const struct replay_stream *last;

	if (entry->call->kind != CALL_CONTEXT_SYNC)
		return mark;
	last = map_find(&writer->queues.streams, &entry->thread->last_point);
	if (!last || last->id != entry->thread->last_stream ||
	    catalog_stream(writer->catalog, last->id)->context != entry->call->context)
		return mark;
	return last->mark;
}

static void add_wait(struct entry *entry, uint32_t mark)
{
	struct tape_writer *writer = entry->writer;
	double duration_ns = entry->end_ns - entry->start_ns;
	double work_end_ns = work_end_of(entry);
	struct step *step;

	if (!entry->place)
		work_end_ns = MAX(work_end_ns, tape_time(&writer->tape, mark));
	/* Where that time has gone into the awaited mark, the wait must not add it again. */
	if (entry->resolved->ending.late_ns) {
		keep_late_time_in_stream(entry, mark);
		work_end_ns = MAX(work_end_ns, MIN(tape_time(&writer->tape, mark), entry->end_ns));
	}
	step = add_step(entry, STEP_WAIT, entry->start_ns, entry->end_ns);
	step->mark = mark;
	step->other = narrowed(entry, mark);
	step->ready_ns = call_kind_enqueues(entry->call->kind) ? MIN(duration_ns, ENQUEUE_NS) : 0;
	step->ready_ns = MAX(step->ready_ns, (float)entry->resolved->ending.late_ns);
	if (mark) {
		step->length_ns = entry->end_ns - work_end_ns;
		step->own_ns = MAX(step->length_ns, step->ready_ns);
	}
	writer->last_wait = writer->tape.steps.count;
}

static void add_full_queue(struct entry *entry)
{
	uint32_t mark = replay_note_full(&entry->writer->queues, entry->stream, entry->end_ns);
	struct step *step = add_step(entry, STEP_WAIT, entry->start_ns, entry->end_ns);

	if (!mark)
		return;
	step->mark = mark;
	step->own_ns = MIN(step->own_ns, ENQUEUE_NS);
	step->length_ns = entry->end_ns - tape_time(&entry->writer->tape, mark);
}

static bool is_staged_upload(const struct entry *entry)
{
	const struct call *call = entry->call;

	return entry->place->direction == COPY_TO_DEVICE && (call->flags & CALL_ASYNC) &&
	       call->op_count && call->ops[0].bytes <= STAGED_BYTES_MAX &&
	       tape_time(&entry->writer->tape, entry->stream->mark) <= entry->start_ns;
}

static void add_enqueue(struct entry *entry)
{
	const struct wait_place *place = entry->place;
	bool staged = place && is_staged_upload(entry);

	if (!place) {
		add_launch(entry, entry->start_ns, entry->end_ns);
	} else if (place->cause == WAIT_QUEUE_FULL) {
		add_full_queue(entry);
		add_launch(entry, entry->end_ns, entry->end_ns);
	} else if (place->cause != WAIT_IMPLICIT && entry->timed &&
		   entry->op_start_ns < entry->end_ns) {
		add_launch(entry, entry->start_ns, entry->start_ns);
		add_wait(entry, staged ? MARK_ORIGIN : awaited_by(entry));
	} else {
		add_wait(entry, staged ? MARK_ORIGIN : awaited_by(entry));
		add_launch(entry, entry->end_ns, entry->end_ns);
	}
}

static void add_backlog(struct entry *entry)
{
	struct tape_writer *writer = entry->writer;

	tape_pin(&writer->tape, entry->stream->mark, entry->op_end_ns);
	tape_pin(&writer->tape, replay_cover(&writer->queues, entry->stream), entry->op_end_ns);
}

/* A launch that the source lacks goes at the pace of the thread that leads. */
static void add_implied_launch(struct entry *entry)
{
	struct tape_writer *writer = entry->writer;
	struct turns *turns = &writer->turns;

	if (!entry->timed)
		return;
	if (!turns->count || (entry->call->ops[0].flags & OP_BEFORE_TRACE)) {
		add_backlog(entry);
		return;
	}
	entry->thread = turns->threads[turns->lead];
	entry->start_ns = entry->end_ns =
		MAX(writer->tape.now_ns, tape_time(&writer->tape, entry->thread->mark));
	writer->tape.marks.items[entry->stream->mark].unsure = true;
	add_launch(entry, entry->start_ns, entry->end_ns);
}

/* Polls too far apart to count as a wait still hold the thread until the work is done. */
static bool ends_slow_polling(struct turn_thread *thread, const struct call *call)
{
	uint64_t polled = call->kind == CALL_EVENT_POLL ? call->object : call->stream;
	bool ends = thread->found_busy && thread->polled == polled && !call->result;

	thread->found_busy = call->result == CUDA_RESULT_NOT_READY;
	thread->polled = polled;
	return ends;
}

static void set_thread(struct entry *entry, struct turn_thread *thread)
{
	const struct tape_writer *writer = entry->writer;

	entry->thread = thread;
	/* Other calls can lie within a loop of polls. */
	entry->start_ns = MAX(relative(writer, entry->call->start_ns),
			      tape_time(&writer->tape, thread->mark));
	entry->end_ns = MAX(relative(writer, entry->call->end_ns), entry->start_ns);
}

/* A thread that only waits holds nothing up, and calls that cannot wait are host work. */
static void add_other_call(struct entry *entry)
{
	struct tape_writer *writer = entry->writer;
	const struct wait_place *place = entry->place;
	const struct call *call = entry->call;
	bool waits = place || call->kind == CALL_ALLOC || call->kind == CALL_FREE;
	struct turn_thread *thread;

	if (!waits && !call_kind_is_poll(call->kind))
		return;
	thread = turns_find(&writer->turns, call->tid);
	if (thread && call_kind_is_poll(call->kind))
		waits |= ends_slow_polling(thread, call);
	if (!thread || !waits)
		return;
	set_thread(entry, thread);
	if (place && place->cause == WAIT_QUEUE_FULL && entry->resolved->stream_point) {
		entry->stream = replay_stream(&writer->queues, entry->resolved);
		add_full_queue(entry);
	} else {
		add_wait(entry, awaited_by(entry));
	}
}

static void add_work(struct entry *entry)
{
	struct tape_writer *writer = entry->writer;
	const struct call *call = entry->call;

	survey_ops(entry);
	entry->stream = replay_stream(&writer->queues, entry->resolved);
	if (call->flags & CALL_IMPLIED) {
		add_implied_launch(entry);
	} else {
		set_thread(entry, turns_obtain(&writer->turns, &writer->tape, call->tid));
		add_enqueue(entry);
	}
}

void tape_write_call(struct tape_writer *writer, const struct resolved_call *resolved)
{
	struct entry entry = { writer, resolved->call, resolved,
			       resolved->is_wait ? &resolved->place : NULL };

	writer->tape.now_ns = MAX(writer->tape.now_ns, relative(writer, entry.call->start_ns));
	writer->last_wait = 0;
	for (size_t i = 0; i < resolved->edge_count; i++) {
		if (resolved->edges[i].kind == EDGE_WORK)
			add_work(&entry);
		else
			replay_apply(&writer->queues, &resolved->edges[i]);
	}
	if (!entry.stream)
		add_other_call(&entry);
}

void tape_writer_free(struct tape_writer *writer)
{
	replay_queues_free(&writer->queues);
	turns_free(&writer->turns);
	tape_free(&writer->tape);
}
