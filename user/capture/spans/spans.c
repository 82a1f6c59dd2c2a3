// SPDX-License-Identifier: BSD-2-Clause
#include "capture/spans/spans.h"

#include "capture/probes/probes.h"
#include "capture/spans/thread.h"
#include "model/cuda_call.h"

#define PATIENCE_NS (15 * NS_PER_S)
/* With SETTLE_DELAY_NS, it stays below the join's own. */
#define LIVE_PATIENCE_NS (350 * NS_PER_MS)

struct spans {
	struct join *join;
	const struct probes *probes;
	const struct probe_gate *gates;
	struct map threads; /* of struct span_thread */
	struct stretch_kinds kinds;
	struct settling settling;
	uint32_t drops_seen;
	uint64_t heard_ns; /* no event before this was dropped since the last drop was noted */
	bool stopped;
};

struct spans *spans_new(struct join *join, const struct probes *probes,
			const struct probe_gate *gates)
{
	struct spans *spans = alloc_new(struct spans);

	spans->join = join;
	spans->probes = probes;
	spans->gates = gates;
	spans->settling.threads = &spans->threads;
	return spans;
}

struct span_process *spans_add_process(struct spans *spans, struct join_process *joined,
				       uint32_t pid)
{
	struct span_process *process = spans ? alloc_new(struct span_process) : NULL;

	if (process)
		*process = (struct span_process){ spans, joined, 1, pid };
	return process;
}

void spans_note_birth(struct span_process *process, uint64_t time_ns)
{
	if (process)
		process->born_ns = time_ns;
}

static void release(struct span_process *process)
{
	if (!--process->references)
		free(process);
}

static void forget(struct spans *spans, struct span_thread *thread)
{
	release(thread->process);
	intervals_free(&thread->history);
	running_free(&thread->stretch);
	map_delete(&spans->threads, thread);
}

void spans_free(struct spans *spans)
{
	struct span_thread *thread;

	if (!spans)
		return;
	map_each(thread, &spans->threads)
		forget(spans, thread);
	map_free(&spans->threads);
	array_free(&spans->settling.scratch.spans);
	free(spans);
}

static bool has_records(const struct span_thread *thread)
{
	return thread->calls_cuda && thread->process->joined;
}

/* The one that had the tid before has ended. Across an exec, it is the same child of its parent. */
static struct span_thread *add_thread(struct span_process *process, uint32_t tid,
				      struct span_thread *former)
{
	struct spans *spans = process->spans;
	uint32_t parent = former ? former->parent : 0;
	uint64_t parent_launched_ns = former ? former->parent_launched_ns : 0;
	struct span_thread *thread;

	if (former && has_records(former))
		settle_until(&spans->settling, former, former->ended_ns);
	if (former)
		forget(spans, former);
	thread = map_obtain(&spans->threads, &tid, struct span_thread);
	thread->parent = parent;
	thread->parent_launched_ns = parent_launched_ns;
	thread->process = process;
	process->references++;
	return thread;
}

static struct span_thread *thread_of(struct span_process *process, uint32_t tid)
{
	struct span_thread *thread = span_thread_find(&process->spans->threads, tid);

	return likely(thread && thread->process == process && !thread->ended_ns) ?
		       thread :
		       add_thread(process, tid, thread);
}

/* Every history is brought up to this time first, as any may be a holder's. */
static void settle_all(struct spans *spans, const struct span_process *only, uint64_t time_ns)
{
	struct span_thread *thread;

	map_each(thread, &spans->threads)
		running_cut(&spans->kinds, &thread->stretch, &thread->history, time_ns);
	map_each(thread, &spans->threads) {
		if (has_records(thread) && (!only || thread->process == only))
			settle_until(&spans->settling, thread, time_ns);
	}
}

static void take_back_unheard(struct spans *spans, const struct span_process *only)
{
	struct span_thread *thread;

	map_each(thread, &spans->threads) {
		if (only && thread->process != only)
			continue;
		changes_lose_track(&spans->kinds, thread, spans->heard_ns);
		intervals_forget_after(&thread->history, spans->heard_ns);
	}
}

/* Its end may be read before any event that tells of the drops that preceded it. */
static void settle_process(struct span_process *process, uint64_t end_ns)
{
	struct spans *spans = process->spans;

	if (probes_dropped(spans->probes).scheduler != spans->drops_seen)
		take_back_unheard(spans, process);
	settle_all(spans, process, end_ns);
}

void spans_end_process(struct span_process *process, uint64_t end_ns)
{
	struct span_thread *thread;

	if (!process)
		return;
	if (process->calls_cuda && !process->spans->stopped)
		settle_process(process, end_ns);
	if (process->references > 1) {
		map_each(thread, &process->spans->threads) {
			if (thread->process != process || thread->ended_ns)
				continue;
			changes_lose_track(&process->spans->kinds, thread, end_ns);
			thread->ended_ns = end_ns;
		}
	}
	process->joined = NULL;
	release(process);
}

void spans_take_stack(struct span_process *process, const struct probe_stack *event, uint32_t frame)
{
	struct span_thread *thread = process ? thread_of(process, event->header.tid) : NULL;

	if (thread)
		*(event->header.flags & PROBE_FOR_SCHEDULER ? &thread->scheduler_stack :
							      &thread->call_stack) =
			(struct known_stack_serial){ event->serial, frame };
}

static uint32_t frame_of(struct known_stack_serial known, uint32_t serial)
{
	return serial == known.serial ? known.frame : 0;
}

static void note_caller(struct span_thread *thread, const struct probe_header *call)
{
	struct span_process *process = thread->process;

	process->calls_cuda = true;
	if (!thread->calls_cuda)
		settle_begin(&thread->settled, call->time_ns);
	thread->calls_cuda = true;
	if (call_kind_runs_on_device(cuda_call_spec(call->api)->kind))
		thread->launched_ns = process->launched_ns = call->time_ns;
}

static void take_call(struct span_process *process, const struct probe_call *call)
{
	struct span_thread *thread = thread_of(process, call->header.tid);

	note_caller(thread, &call->header);
	changes_see_running(thread, call->header.time_ns);
	running_take_call(&process->spans->kinds, &thread->stretch, &thread->history, &call->header,
			  frame_of(thread->call_stack, call->stack));
}

void spans_take_launch(struct span_process *process, const struct told_launch *launch)
{
	const struct interval *last;
	struct span_thread *thread;
	uint64_t time_ns;

	if (!process || !launch || process->spans->stopped)
		return;
	time_ns = launch->header.time_ns;
	thread = thread_of(process, launch->header.tid);
	last = intervals_last(&thread->history);
	note_caller(thread, &launch->header);
	/* It comes late if it lay behind a record that another thread was slow to write. */
	if (time_ns < running_call_ns(&thread->stretch) || (last && time_ns < last->start_ns))
		return;
	changes_see_running(thread, time_ns);
	running_take_call(&process->spans->kinds, &thread->stretch, &thread->history,
			  &launch->header, launch->frame);
}

static void take_change(struct span_process *process, const struct probe_scheduler *event)
{
	struct spans *spans = process->spans;
	struct span_thread *thread = thread_of(process, event->header.tid);

	spans_note_drops(spans, event->header.dropped, event->header.time_ns);
	spans->heard_ns = MAX(spans->heard_ns, event->header.time_ns);
	process->gate = event->gate;
	if (event->change == CHANGE_WOKEN && event->other_tid)
		suppliers_take_wake(&spans->threads, join_definer(spans->join), thread, event);
	changes_take(&spans->threads, &spans->kinds, thread, event,
		     frame_of(thread->scheduler_stack, event->stack));
}

void spans_take_event(struct span_process *process, const struct probe_header *event)
{
	struct span_thread *thread;

	if (!process || process->spans->stopped)
		return;
	if (event->type == PROBE_SCHEDULER) {
		take_change(process, (const void *)event);
	} else if (event->type == PROBE_CALL) {
		/* One of libcudart's alone is told after the fact. */
		if (!(event->flags & (PROBE_OUTSIDE_WINDOW | PROBE_RUNTIME_ONLY)))
			take_call(process, (const void *)event);
	} else if (event->type == PROBE_RETURN) {
		thread = span_thread_find(&process->spans->threads, event->tid);
		if (thread && running_is_on_cpu(&thread->stretch))
			running_take_return(&process->spans->kinds, &thread->stretch,
					    &thread->history, event->time_ns);
	}
}

/* Any thread's may have been among them, so what came after the last event is taken back. */
void spans_note_drops(struct spans *spans, uint32_t dropped, uint64_t time_ns)
{
	int32_t added = spans ? (int32_t)(dropped - spans->drops_seen) : 0;

	if (added <= 0)
		return;
	spans->drops_seen = dropped;
	sink_put(join_definer(spans->join)->sink, LOSS,
		 .loss = { time_ns, added, LOSS_SCHEDULER_EVENT });
	take_back_unheard(spans, NULL);
}

static bool is_outside_window(const struct spans *spans, const struct span_process *process)
{
	return spans->gates && process->gate && spans->gates[process->gate].level < GATE_ALL;
}

static void catch_up(struct spans *spans, uint64_t horizon_ns)
{
	struct span_thread *thread;

	map_each(thread, &spans->threads) {
		/* The daemon closes a window just after a flush. */
		if (is_outside_window(spans, thread->process))
			changes_lose_track(&spans->kinds, thread, spans->settling.now_ns);
		else if (running_since_ns(&thread->stretch) + SETTLE_DELAY_NS < horizon_ns)
			running_cut(&spans->kinds, &thread->stretch, &thread->history, horizon_ns);
	}
	spans->settling.now_ns = horizon_ns;
	spans->heard_ns = MAX(spans->heard_ns, horizon_ns);
}

/* The end of a thread goes untold outside a window, or in a full ring. */
static bool is_spent(const struct span_thread *thread, uint64_t settled_ns)
{
	if (thread->ended_ns)
		return thread->ended_ns < settled_ns;
	return !running_is_on_cpu(&thread->stretch) && !intervals_last(&thread->history) &&
	       thread->born_ns < settled_ns && thread->tid != thread->process->pid;
}

void spans_flush(struct spans *spans, uint64_t horizon_ns)
{
	uint64_t settled_ns = TIME_NEVER;
	struct span_thread *thread;

	if (!spans || (!horizon_ns && !join_is_crowded(spans->join)))
		return;
	horizon_ns = horizon_ns ?: spans->heard_ns;
	catch_up(spans, horizon_ns);
	if (join_is_crowded(spans->join))
		settle_all(spans, NULL, horizon_ns);
	spans->settling.patience_ns =
		join_keeps_current(spans->join) ? LIVE_PATIENCE_NS : PATIENCE_NS;
	map_each(thread, &spans->threads) {
		if (!has_records(thread))
			continue;
		settle_old(&spans->settling, thread);
		settled_ns = MIN(settled_ns, settle_pending_from_ns(thread));
	}
	join_hold_from(spans->join, settled_ns);
	settled_ns = time_since(MIN(settled_ns, horizon_ns), 2 * SETTLE_DELAY_NS);
	map_each(thread, &spans->threads) {
		suppliers_flush(&spans->threads, join_definer(spans->join), thread, horizon_ns);
		intervals_forget_before(&thread->history, settled_ns);
		if (is_spent(thread, settled_ns))
			forget(spans, thread);
	}
}

void spans_stop(struct spans *spans, uint64_t end_ns)
{
	if (!spans)
		return;
	catch_up(spans, end_ns);
	settle_all(spans, NULL, end_ns);
	spans->stopped = true;
	join_hold_from(spans->join, TIME_NEVER);
}
