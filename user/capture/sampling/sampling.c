// SPDX-License-Identifier: BSD-2-Clause
#include "capture/sampling/sampling.h"

#include "capture/sampling/proc_sampler.h"
#include "capture/spans/coalesce.h"
#include "capture/spans/running.h"

/* A sample says nothing of a time further from it, as when we had no CPU ourselves. */
#define REACH_NS (20 * NS_PER_MS)
/* A thread that has made no call for so long gives its place to another that needs one. */
#define QUIET_NS (100 * NS_PER_MS)
#define GAP_KINDS 4096
/* More than a ring of the agent's holds. */
#define UNSETTLED_CALLS_MAX (1 << 18)

struct known_sample {
	uint64_t time_ns;
	uint32_t stack, holder, waker_tid;
	uint16_t status, flags;
};

struct known_call {
	uint64_t enter_ns, exit_ns; /* TIME_NEVER until it returns */
	uint32_t stack;
	bool is_over; /* a run of polls, which until then may grow */
};

struct thread_history {
	uint32_t tid;
	FIFO(struct known_call) calls; /* the first is the last that began before settled_ns */
	FIFO(struct known_sample) samples;
	uint64_t called_ns, settled_ns, short_spans_spent_ns;
	uint64_t ready_ns, unplaced_ready_ns;
};

/* The time between two calls. */
struct call_gap {
	uint64_t start_ns, end_ns;
	struct gap_kind *kind; /* NULL while it has no end */
	uint64_t key;
};

/* Gaps between the same two lines, of about one length. */
struct gap_kind {
	uint64_t key;
	struct known_sample last;
};

struct sampling {
	struct join_process *joined;
	int proc_fd;
	struct stacks *stacks;
	struct proc_sampler *sampler;
	bool refused;
	struct python_process python; /* all zero if it has none */
	struct map threads;	      /* of struct thread_history */
	struct sample_batch batch;
	struct thread_spans spans;
	struct gap_kind *kinds;
};

struct sampling *sampling_new(struct join_process *joined, int proc_fd, struct stacks *stacks)
{
	struct sampling *sampling = alloc_new(struct sampling);

	*sampling = (struct sampling){ joined, proc_fd, stacks };
	return sampling;
}

void sampling_set_python(struct sampling *sampling, const struct python_process *description,
			 const struct stacks *found_in)
{
	if (!sampling || sampling->python.code_type || !description->code_type)
		return;
	sampling->python = *description;
	stacks_share_python(sampling->stacks, found_in, sampling->proc_fd);
	if (sampling->sampler)
		proc_sampler_set_python(sampling->sampler, description);
}

/* The agent's ids are those of its own pid namespace, and /proc's are those of ours. */
static struct thread_history *find_thread(struct sampling *sampling, uint32_t inner_tid)
{
	return map_find(&sampling->threads,
			&(uint32_t){ join_thread_id(sampling->joined, inner_tid) });
}

static void forget_thread(struct sampling *sampling, struct thread_history *thread)
{
	fifo_free(&thread->calls);
	fifo_free(&thread->samples);
	map_delete(&sampling->threads, thread);
}

/* Returns whether there is room now. A pool's idle threads must not keep the loop's out. */
static bool make_room(struct sampling *sampling, uint64_t now_ns)
{
	struct thread_history *thread, *quietest = NULL;

	if (map_count(&sampling->threads) < SAMPLED_THREADS_MAX)
		return true;
	map_each(thread, &sampling->threads) {
		if (!quietest || thread->called_ns < quietest->called_ns)
			quietest = thread;
	}
	if (!quietest || time_since(now_ns, quietest->called_ns) < QUIET_NS)
		return false;
	proc_sampler_remove_thread(sampling->sampler, quietest->tid);
	forget_thread(sampling, quietest);
	return true;
}

static void meet_thread(struct sampling *sampling, const struct agent_stack *stack)
{
	uint32_t tid = join_thread_id(sampling->joined, stack->tid);

	if (!sampling->sampler && !sampling->refused) {
		sampling->sampler = proc_sampler_new(sampling->proc_fd);
		sampling->refused = !sampling->sampler;
		sampling->kinds = alloc_zeroed(GAP_KINDS * sizeof(*sampling->kinds));
		if (sampling->sampler && sampling->python.code_type)
			proc_sampler_set_python(sampling->sampler, &sampling->python);
	}
	if (sampling->sampler && make_room(sampling, stack->time_ns) &&
	    proc_sampler_add_thread(sampling->sampler, tid, stack->thread_pointer))
		map_obtain(&sampling->threads, &tid, struct thread_history)->called_ns =
			stack->time_ns;
}

static void enter_call(struct thread_history *thread, uint64_t time_ns, uint32_t stack)
{
	if (fifo_length(&thread->calls)) {
		struct known_call *last = array_last(&thread->calls);

		if (time_ns < last->enter_ns || fifo_length(&thread->calls) >= UNSETTLED_CALLS_MAX)
			return;
		last->exit_ns = MIN(last->exit_ns, time_ns);
	}
	thread->called_ns = time_ns;
	fifo_push(&thread->calls, (struct known_call){ time_ns, TIME_NEVER, stack });
}

/* One that is told of only if it was slow has had no entry. */
static void leave_call(struct thread_history *thread, const struct agent_call *log)
{
	if (!fifo_length(&thread->calls) || array_last(&thread->calls)->exit_ns <= log->enter_ns)
		enter_call(thread, log->enter_ns, 0);
	if (array_last(&thread->calls)->enter_ns == log->enter_ns)
		array_last(&thread->calls)->exit_ns = MAX(log->enter_ns, log->exit_ns);
}

static void extend_polls(struct thread_history *thread, const struct agent_polls *polls)
{
	struct known_call *run = fifo_length(&thread->calls) ? array_last(&thread->calls) : NULL;

	if (!run || run->enter_ns != polls->call_ns || run->is_over)
		return;
	run->exit_ns = MAX(polls->call_ns, polls->time_ns);
	run->is_over = polls->result != CUDA_RESULT_NOT_READY;
}

void sampling_take_record(struct sampling *sampling, const struct agent_record *record,
			  uint32_t frame)
{
	struct thread_history *thread;

	if (!sampling)
		return;
	if (record->type == AGENT_RECORD_STACK && !find_thread(sampling, record->stack.tid))
		meet_thread(sampling, &record->stack);
	if (record->type == AGENT_RECORD_ENTRY &&
	    (thread = find_thread(sampling, record->entry.tid)))
		enter_call(thread, record->entry.time_ns, frame);
	if (record->type == AGENT_RECORD_CALL && (thread = find_thread(sampling, record->call.tid)))
		leave_call(thread, &record->call);
	if (record->type == AGENT_RECORD_POLLS &&
	    (thread = find_thread(sampling, record->polls.tid)))
		extend_polls(thread, &record->polls);
}

/* /proc calls a thread running while it waits for a CPU, so the last such samples are put right. */
static void place_ready_time(struct thread_history *thread, const struct thread_sample *next)
{
	uint64_t until_ns = next->time_ns;

	if (thread->ready_ns)
		thread->unplaced_ready_ns += time_since(next->ready_ns, thread->ready_ns);
	thread->ready_ns = next->ready_ns;
	for (size_t i = fifo_length(&thread->samples); i--;) {
		struct known_sample *sample = fifo_at(&thread->samples, i);
		uint64_t length_ns = time_since(until_ns, sample->time_ns);

		if (sample->status != THREAD_RUNNING && sample->status != THREAD_COLLECTING)
			break;
		if (2 * thread->unplaced_ready_ns <= length_ns)
			return;
		sample->status = THREAD_RUNNABLE;
		thread->unplaced_ready_ns = time_since(thread->unplaced_ready_ns, length_ns);
		until_ns = sample->time_ns;
	}
	thread->unplaced_ready_ns = 0;
}

static uint32_t frame_of(struct sampling *sampling, uint64_t key)
{
	return key ? stacks_recall(sampling->stacks, key).frame : 0;
}

static void collect(struct sampling *sampling)
{
	struct sample_batch *batch = &sampling->batch;

	proc_sampler_collect(sampling->sampler, batch);
	for (size_t at = 0; at < batch->stacks.words.count;) {
		const struct probe_stack *event = (const void *)&batch->stacks.words.items[at];

		stacks_resolve(sampling->stacks, event);
		at += stack_event_words(event);
	}
	array_each(sample, &batch->samples) {
		struct thread_history *thread = map_find(&sampling->threads, &sample->tid);

		if (!thread)
			continue;
		place_ready_time(thread, sample);
		fifo_push(&thread->samples,
			  (struct known_sample){ sample->time_ns, frame_of(sampling, sample->key),
						 frame_of(sampling, sample->holder_key),
						 sample->waker_tid, sample->status,
						 sample->flags });
	}
	batch->stacks.words.count = batch->samples.count = 0;
}

void sampling_lose_track(struct sampling *sampling)
{
	struct thread_history *thread;

	if (!sampling || !sampling->sampler)
		return;
	collect(sampling);
	map_each(thread, &sampling->threads) {
		fifo_drop(&thread->calls, fifo_length(&thread->calls));
		fifo_drop(&thread->samples, fifo_length(&thread->samples));
	}
}

static void add_span(struct sampling *sampling, const struct thread_history *thread,
		     const struct known_sample *sample, uint64_t start_ns, uint64_t end_ns)
{
	start_ns = MAX(start_ns, thread->settled_ns);
	if (start_ns < end_ns && sample->status != THREAD_UNSEEN)
		array_push(&sampling->spans.spans,
			   (struct thread_span){ start_ns, end_ns, .tid = thread->tid,
						 .status = sample->status, .flags = sample->flags,
						 .stack = sample->stack, .holder = sample->holder,
						 .waker_tid = sample->waker_tid });
}

static size_t samples_from(const struct thread_history *thread, uint64_t time_ns)
{
	return bisect(index, 0, fifo_length(&thread->samples),
		      fifo_at(&thread->samples, index)->time_ns < time_ns);
}

/* Its samples share it, each to halfway to the next. With none, it takes the last of its kind. */
static void cover_gap(struct sampling *sampling, const struct thread_history *thread,
		      struct call_gap gap, uint64_t until_ns)
{
	size_t first = samples_from(thread, gap.start_ns), end = samples_from(thread, gap.end_ns);
	uint64_t from_ns = gap.start_ns;

	if (first == end && gap.kind && gap.kind->key == gap.key &&
	    gap.end_ns - gap.start_ns < REACH_NS)
		add_span(sampling, thread, &gap.kind->last, gap.start_ns,
			 MIN(gap.end_ns, until_ns));
	for (size_t i = first; i < end; i++) {
		const struct known_sample *sample = fifo_at(&thread->samples, i);
		uint64_t to_ns =
			i + 1 < end ? (sample->time_ns + sample[1].time_ns) / 2 : gap.end_ns;

		add_span(sampling, thread, sample,
			 MAX(from_ns, time_since(sample->time_ns, REACH_NS)),
			 MIN(MIN(to_ns, sample->time_ns + REACH_NS), until_ns));
		from_ns = to_ns;
		if (gap.kind)
			*gap.kind = (struct gap_kind){ gap.key, *sample };
	}
}

static struct call_gap gap_between(struct sampling *sampling, const struct known_call *call,
				   const struct known_call *next)
{
	struct call_gap gap = { call->exit_ns, next ? next->enter_ns : TIME_NEVER };

	if (next && gap.start_ns < gap.end_ns) {
		uint64_t magnitude = 1 + (64 - __builtin_clzll(gap.end_ns - gap.start_ns)) / 2;

		gap.key = stretch_kind_key(call->stack, next->stack, magnitude);
		gap.kind = &sampling->kinds[gap.key / (UINT64_MAX / GAP_KINDS + 1)];
	}
	return gap;
}

static void settle_thread(struct sampling *sampling, struct thread_history *thread,
			  uint64_t until_ns)
{
	sampling->spans.spans.count = 0;
	while (fifo_length(&thread->calls) && fifo_oldest(&thread->calls)->exit_ns < until_ns) {
		const struct known_call *call = fifo_at(&thread->calls, 0);
		struct call_gap gap = gap_between(
			sampling, call, fifo_length(&thread->calls) > 1 ? call + 1 : NULL);

		cover_gap(sampling, thread, gap, until_ns);
		if (gap.end_ns >= until_ns)
			break;
		fifo_drop(&thread->calls, 1);
	}
	coalesce_spans(&sampling->spans, &thread->short_spans_spent_ns);
	array_each(span, &sampling->spans.spans)
		join_add_span(sampling->joined, span);
	thread->settled_ns = MAX(thread->settled_ns, until_ns);
	fifo_drop(&thread->samples, samples_from(thread, time_since(until_ns, REACH_NS)));
}

void sampling_settle(struct sampling *sampling, uint64_t until_ns)
{
	struct thread_history *thread;

	if (!sampling || !sampling->sampler)
		return;
	collect(sampling);
	map_each(thread, &sampling->threads) {
		settle_thread(sampling, thread, until_ns);
		if (!fifo_length(&thread->samples) &&
		    !proc_sampler_has_thread(sampling->sampler, thread->tid))
			forget_thread(sampling, thread);
	}
}

void sampling_free(struct sampling *sampling)
{
	struct thread_history *thread;

	if (!sampling)
		return;
	proc_sampler_free(sampling->sampler);
	map_each(thread, &sampling->threads)
		forget_thread(sampling, thread);
	map_free(&sampling->threads);
	array_free(&sampling->batch.stacks.words);
	array_free(&sampling->batch.samples);
	array_free(&sampling->spans.spans);
	stacks_free(sampling->stacks);
	free(sampling->kinds);
	free(sampling);
}
