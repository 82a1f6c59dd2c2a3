// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/calls.h"

#include "capture/join/tap.h"
#include "model/cuda_call.h"
#include "model/open_waits.h"

#define POLL_STALE_NS (POLL_GAP_MAX_NS + NS_PER_MS)
_Static_assert(POLL_STALE_NS > POLL_GAP_MAX_NS + AGENT_POLLS_PERIOD_NS,
	       "the agent ends runs first");

PER_CALL void count_calls(struct calls *calls, uint64_t count)
{
	calls->count += count;
	calls->intake->progress.calls += count;
}

PER_CALL struct entry *new_call(struct calls *calls, struct join_thread *thread, unsigned int api,
				uint64_t time_ns)
{
	struct entry *entry = queue_new_entry(&calls->intake->queue, ENTRY_CALL, calls->process);
	const struct call_spec *spec = cuda_call_spec(api);
	struct join_progress *progress = &calls->intake->progress;
	struct pending_call *pending = &entry->pending;
	struct call *call = &pending->call;

	calls->any = true;
	thread->references++;
	pending->thread = thread;
	pending->entered_ns = call->start_ns = call->end_ns = time_ns;
	pending->api = pending->shown_api = api;
	pending->handles.per_thread = API_IS_PER_THREAD(api);
	pending->handles.makes_green_context =
		spec->kind == CALL_ALLOC && spec->layout == LAYOUT_NEW_HANDLE;
	call->tid = thread->tid;
	call->count = 1;
	call->flags = CALL_NO_END | (spec->traits & TRAIT_ASYNC ? CALL_ASYNC : 0);
	call->kind = spec->kind;
	call->direction = spec->direction;
	count_calls(calls, !call_kind_switches_context(call->kind));
	if (!progress->first_launch_ns &&
	    (call->kind == CALL_LAUNCH || call->kind == CALL_GRAPH_LAUNCH))
		progress->first_launch_ns = time_ns;
	return entry;
}

/* From a probe's event or the agent's, which name them alike. */
#define TAKE_ARGUMENTS(pending, event)                                      \
	do {                                                                \
		(pending)->handles.stream = (event)->stream;                \
		(pending)->call.object = (event)->object;                   \
		(pending)->call.bytes = (event)->size;                      \
		for (int axis = 0; axis < 3; axis++) {                      \
			(pending)->call.grid[axis] = (event)->grid[axis];   \
			(pending)->call.block[axis] = (event)->block[axis]; \
		}                                                           \
	} while (0)

/* The call is over, or will never be seen to be. */
static void close_call(struct calls *calls, struct entry *entry, uint64_t over_by_ns)
{
	struct pending_call *pending = &entry->pending;

	pending->awaits_return = false;
	pending->over_by_ns = pending->over_by_ns ?: over_by_ns;
	if (pending->set_aside) {
		pending->set_aside = false;
		queue_append(&calls->intake->queue, entry, 0);
	}
}

static void become_latest(struct calls *calls, struct entry *entry)
{
	struct join_thread *thread = entry->pending.thread;

	if (thread->latest)
		close_call(calls, thread->latest, entry->pending.entered_ns);
	thread->latest = entry;
}

static void set_end(struct call *call, uint64_t end_ns)
{
	call->end_ns = MAX(call->start_ns, end_ns);
	call->flags &= ~CALL_NO_END;
}

/* They are counted, and have no part in the wait. */
static void add_other_polls(struct calls *calls, struct join_thread *thread, unsigned int api,
			    uint32_t count, uint64_t time_ns)
{
	struct entry *entry;

	if (!count)
		return;
	entry = new_call(calls, thread, api, time_ns);
	entry->pending.call.count = count;
	entry->pending.call.flags |= CALL_UNRESOLVED;
	count_calls(calls, count - 1);
	queue_append(&calls->intake->queue, entry, 0);
}

static void take_return(struct calls *calls, struct entry *entry, const struct probe_return *event)
{
	struct pending_call *pending = &entry->pending;
	struct call *call = &pending->call;

	set_end(call, event->header.time_ns);
	call->result = event->result;
	call->count = event->count;
	count_calls(calls, event->count - 1);
	if (event->repeats >= POLL_LOOP_REPEATS)
		call->flags |= CALL_POLL_LOOP;
	if (call->kind == CALL_STREAM_POLL && pending->handles.stream != event->handle) {
		pending->handles.stream = event->handle;
		call->stream = 0;
	}
	if (call_kind_is_poll(call->kind) ||
	    (cuda_call_spec(pending->api)->layout == LAYOUT_NEW_HANDLE && !call->result))
		call->object = event->handle;
	close_call(calls, entry, call->end_ns);
	add_other_polls(calls, pending->thread, event->other_api, event->other_count, call->end_ns);
}

/* Whether it is a run of polls that the agent has told of, and that may go on. */
static bool is_told_run(const struct entry *entry)
{
	const struct pending_call *pending = &entry->pending;

	return pending->awaits_return && pending->thread->polls.count &&
	       pending->thread->polls.call_ns == pending->entered_ns;
}

static bool read_thread(const struct calls *calls, const struct entry *entry,
			struct thread_state *state)
{
	const struct intake *intake = calls->intake;

	if (is_told_run(entry)) {
		memset(state, 0, sizeof(*state));
		state->pending = entry->pending.thread->polls;
		state->phase = THREAD_BETWEEN_POLLS;
		return true;
	}
	if (entry->pending.source != FROM_PROBE ||
	    !intake->read_thread(intake->reader_context, entry->pending.thread->kernel_tid, state))
		return false;
	tap_note(TAP_THREAD_STATE, 0, state, NULL);
	return true;
}

static bool peek_return(struct calls *calls, struct entry *entry, bool stopping)
{
	uint64_t now_ns = is_told_run(entry) ? calls->agent->report.taken_ns : clock_now_ns();
	struct thread_state state, again;
	bool over;

	if (!read_thread(calls, entry, &state) ||
	    state.pending.call_ns != entry->pending.entered_ns)
		return false;
	if (state.phase == THREAD_IN_CALL)
		over = stopping && state.pending.count > 1;
	else
		over = stopping || state.phase == THREAD_OUTSIDE ||
		       now_ns > state.pending.header.time_ns + POLL_STALE_NS;
	/* The kernel copies the state without a lock. */
	if (!over || !read_thread(calls, entry, &again) ||
	    memcmp(&state, &again, sizeof(state)) != 0)
		return false;
	take_return(calls, entry, &state.pending);
	return true;
}

bool calls_peek_return(struct calls *calls, struct entry *entry)
{
	return peek_return(calls, entry, false);
}

/* After a drop, a call with no return may have returned long ago. */
static bool return_may_be_lost(const struct calls *calls, const struct entry *entry)
{
	return MAX(calls->intake->last_drop_ns, calls->agent->calls_lost_until_ns) >=
	       entry->pending.entered_ns;
}

/* The kernel knows whether a call is still open even if its return was dropped. */
static bool is_still_waiting(struct calls *calls, struct entry *entry)
{
	const struct pending_call *pending = &entry->pending;
	bool polls = call_kind_is_poll(pending->call.kind);
	struct thread_state state;

	if (time_since(calls->intake->horizon_ns, pending->entered_ns) < JOIN_PATIENCE_NS)
		return !polls;
	if (peek_return(calls, entry, false))
		return false;
	if (!read_thread(calls, entry, &state))
		return !polls && !return_may_be_lost(calls, entry);
	return state.pending.call_ns == pending->entered_ns &&
	       (!polls || state.pending.repeats >= POLL_LOOP_REPEATS);
}

/* A launch has no return probe, but the agent would have logged its exit. */
static bool is_still_launching(const struct calls *calls, const struct pending_call *pending)
{
	const struct agent_status *agent = calls->agent;

	return !pending->over_by_ns && agent_status_may_log(agent, pending) &&
	       agent->report.taken_ns > pending->entered_ns + JOIN_PATIENCE_NS / 2 &&
	       agent->last_drop_ns < pending->entered_ns;
}

struct entry *calls_open_wait(struct calls *calls, struct join_thread *thread, bool of_any_kind)
{
	struct entry *entry = thread->latest;
	struct pending_call *pending;
	enum call_kind kind;

	if (!entry)
		return NULL;
	pending = &entry->pending;
	kind = pending->call.kind;
	if (!of_any_kind && !call_kind_is_sync(kind) && !call_kind_is_poll(kind) &&
	    kind != CALL_COPY)
		return NULL;
	pending->seen_open = pending->awaits_return ?
				     is_still_waiting(calls, entry) :
				     of_any_kind && is_still_launching(calls, pending);
	return pending->seen_open ? entry : NULL;
}

static bool is_unfinished(struct calls *calls, struct entry *entry)
{
	const struct pending_call *pending = &entry->pending;

	if (!pending->awaits_return)
		return pending->seen_open && pending->awaits_log && !pending->over_by_ns;
	return !peek_return(calls, entry, true) && (pending->call.flags & CALL_NO_END) &&
	       (pending->seen_open || !return_may_be_lost(calls, entry));
}

static void cut_off_call(struct calls *calls, struct join_thread *thread, uint64_t end_ns)
{
	struct entry *entry = thread->latest;

	if (!entry)
		return;
	if (is_unfinished(calls, entry)) {
		set_end(&entry->pending.call, end_ns);
		entry->pending.call.flags |= CALL_UNFINISHED;
	}
	close_call(calls, entry, end_ns);
}

static void end_thread(struct calls *calls, struct join_thread *thread, uint64_t end_ns)
{
	cut_off_call(calls, thread, end_ns);
	threads_end(&calls->threads, thread);
}

static void note_unlogged(const struct pending_call *pending)
{
	struct join_thread *thread = pending->thread;

	thread->unlogged_entry_ns = MAX(thread->unlogged_entry_ns, pending->entered_ns);
}

PER_CALL void await_log(struct calls *calls, struct entry *entry)
{
	struct pending_call *pending = &entry->pending;

	if (!call_kind_is_logged(pending->call.kind))
		return;
	if (!calls->agent->expected_ns || (pending->source == FROM_PROBE &&
					   cuda_call_spec(pending->api)->traits & TRAIT_RUNTIME)) {
		note_unlogged(pending);
		return;
	}
	pending->awaits_log = true;
	pending->drops_before = calls->intake->drops_seen;
	fifo_push(&pending->thread->unlogged, entry);
}

/* How many of the calls that await their logs were entered by this time. */
static size_t count_unlogged_by(const struct join_thread *thread, uint64_t time_ns)
{
	return bisect(index, 0, fifo_length(&thread->unlogged),
		      (*fifo_at(&thread->unlogged, index))->pending.entered_ns <= time_ns);
}

static struct entry *pop_unlogged(struct join_thread *thread)
{
	struct entry *entry = fifo_pop(&thread->unlogged);

	entry->pending.awaits_log = false;
	thread->busy_until_ns = entry->pending.call.end_ns;
	return entry;
}

void calls_give_up_log(struct entry *entry)
{
	while (entry->pending.awaits_log)
		note_unlogged(&pop_unlogged(entry->pending.thread)->pending);
}

static void mark_window(struct calls *calls, struct call *call, bool outside)
{
	if (outside)
		call->flags |= CALL_OUTSIDE_WINDOW | CALL_AFTER_UNSEEN;
	else if (calls->window_due)
		call->flags |= CALL_AFTER_UNSEEN;
	/* A switch of context is not emitted. */
	calls->window_due &= outside || call_kind_switches_context(call->kind);
}

/* Gives the call that stack, if it is its own. Returns the kernel that the stack names, or 0. */
static uint32_t take_stack(struct pending_call *pending, const struct last_stack *last,
			   uint32_t serial)
{
	if (serial != last->serial)
		return 0;
	pending->call.stack = last->resolved.frame;
	pending->waiter = pending->call.stack ? last->resolved.waiter : 0;
	return last->resolved.kernel;
}

static void take_stack_and_kernel(struct calls *calls, struct pending_call *pending,
				  const struct probe_call *event)
{
	struct join_thread *thread = pending->thread;
	uint32_t kernel = take_stack(pending, &thread->probed_stack, event->stack);

	if (pending->call.kind == CALL_LAUNCH)
		pending->call.kernel = kernel_names_find(&calls->kernel_names, &thread->runtime_launch, event, calls->intake->drops_seen) ?:
					       kernel;
}

static void add_probed_call(struct calls *calls, struct join_thread *thread,
			    const struct probe_call *event)
{
	struct entry *entry = new_call(calls, thread, event->header.api, event->header.time_ns);
	struct pending_call *pending = &entry->pending;
	struct intake *intake = calls->intake;
	struct call *call = &pending->call;
	uint8_t flags = event->header.flags;
	bool amid_polls = call_kind_switches_context(call->kind) &&
			  !(flags & PROBE_RETURN_FOLLOWS) && thread->latest &&
			  call_kind_is_poll(thread->latest->pending.call.kind);

	if (!amid_polls)
		become_latest(calls, entry);
	TAKE_ARGUMENTS(pending, event);
	take_stack_and_kernel(calls, pending, event);
	mark_window(calls, call, flags & PROBE_OUTSIDE_WINDOW);
	call->flags |= flags & (PROBE_RUNTIME_ONLY | PROBE_STREAM_UNREADABLE) ? CALL_UNRESOLVED : 0;
	if (event->runtime_api != API_NONE)
		pending->shown_api = event->runtime_api;
	pending->awaits_return = flags & PROBE_RETURN_FOLLOWS;
	pending->stream_unreadable = flags & PROBE_STREAM_UNREADABLE;
	/* A probe that was overtaken between its clock and the ring had not let its call begin. */
	if (!(flags & PROBE_RUNTIME_ONLY))
		intake->latest_start_ns = call->start_ns = call->end_ns =
			MAX(call->start_ns, intake->latest_start_ns);
	await_log(calls, entry);
	queue_append(&intake->queue, entry, call->start_ns);
}

/* libcudart's call is told at its return, and so perhaps after the log of the driver's under it. */
static bool is_told_by_agent(const struct join_thread *thread, const struct probe_header *call)
{
	return (call->flags & PROBE_RUNTIME_ONLY) && call->time_ns <= thread->agent_only_ns;
}

void calls_take_probe_event(struct calls *calls, const struct probe_header *event)
{
	struct join_thread *thread = threads_find(&calls->threads, event->tid);
	const struct probe_return *returned = (const void *)event;
	struct entry *latest = thread ? thread->latest : NULL;

	if (thread && event->type == PROBE_CALL && !is_told_by_agent(thread, event))
		add_probed_call(calls, thread, (const void *)event);
	else if (latest && event->type == PROBE_RETURN && latest->pending.awaits_return &&
		 latest->pending.entered_ns == returned->call_ns)
		take_return(calls, latest, returned);
	else if (event->type == PROBE_LOOKUP && !calls->names_unprobed)
		kernel_names_take_lookup(&calls->kernel_names, calls->definer, (const void *)event,
					 calls->intake->drops_seen);
	else if (thread && (event->type == PROBE_THREAD_EXIT || event->type == PROBE_THREAD))
		end_thread(calls, thread, event->time_ns);
	if (event->type == PROBE_THREAD)
		threads_add(&calls->threads, (const void *)event);
}

static struct join_thread *agent_thread(struct calls *calls, uint32_t inner_tid)
{
	return threads_find_inner(&calls->threads, inner_tid) ?:
		       threads_add_inner(&calls->threads, calls->proc_fd, inner_tid);
}

void calls_take_stack(struct calls *calls, const struct probe_stack *event,
		      struct resolved_stack stack)
{
	bool by_agent = calls->agent->only_source || (event->header.flags & PROBE_BY_AGENT);
	struct join_thread *thread = by_agent ? agent_thread(calls, event->header.tid) :
						threads_find(&calls->threads, event->header.tid);

	if (thread)
		*(by_agent ? &thread->agent_stack : &thread->probed_stack) =
			(struct last_stack){ event->serial, stack };
}

void calls_take_runtime_launch(struct calls *calls, const struct probe_call *event, uint32_t kernel)
{
	struct join_thread *thread = threads_find(&calls->threads, event->header.tid);

	if (thread)
		thread->runtime_launch =
			(struct runtime_launch){ kernel,
						 calls->intake->drops_seen,
						 { event->grid[0], event->grid[1], event->grid[2] },
						 { event->block[0], event->block[1],
						   event->block[2] } };
}

/* The agent goes on for longer than the probes, and also between the daemon's windows. */
static bool is_in_trace(const struct calls *calls, uint64_t time_ns)
{
	return !calls->sampled && time_ns >= calls->intake->start_ns &&
	       time_ns < calls->intake->stopping_ns;
}

static struct entry *add_agent_call(struct calls *calls, struct join_thread *thread,
				    enum call_source source, unsigned int api, uint64_t time_ns)
{
	struct entry *entry = new_call(calls, thread, api, time_ns);

	entry->pending.source = source;
	/* A coarse clock can give two calls one time, and they must keep their order. */
	thread->agent_only_ns = MAX(time_ns, thread->agent_only_ns + 1);
	queue_insert(&calls->intake->queue, entry, thread->agent_only_ns);
	return entry;
}

static bool makes_sense(const struct calls *calls, const struct agent_entry_event *event)
{
	return cuda_call_is_told(event->api, calls->agent->only_source) && event->time_ns &&
	       agent_status_is_on_our_clock(calls->agent, event->time_ns, event->time_ns);
}

static void take_agent_stack(struct pending_call *pending, uint64_t time_ns)
{
	uint32_t kernel =
		take_stack(pending, &pending->thread->agent_stack, agent_stack_serial(time_ns));

	if (pending->call.kind == CALL_LAUNCH && !pending->call.kernel)
		pending->call.kernel = kernel;
}

static struct entry *add_entered_call(struct calls *calls, struct join_thread *thread,
				      const struct agent_entry_event *event)
{
	struct entry *entry =
		add_agent_call(calls, thread, FROM_AGENT_ENTRY, event->api, event->time_ns);

	TAKE_ARGUMENTS(&entry->pending, event);
	take_agent_stack(&entry->pending, event->time_ns);
	entry->pending.awaits_return = !(cuda_call_spec(event->api)->traits & TRAIT_ONE_TRAP);
	await_log(calls, entry);
	return entry;
}

bool calls_take_agent_entry(struct calls *calls, const struct agent_entry_event *event)
{
	struct join_thread *thread;

	if (!makes_sense(calls, event))
		return false;
	thread = is_in_trace(calls, event->time_ns) ? agent_thread(calls, event->tid) : NULL;
	if (!thread)
		return true;
	thread->arguments = *event;
	if (!calls->agent->only_source)
		return true;
	if (thread->latest && is_told_run(thread->latest))
		take_return(calls, thread->latest, &thread->polls);
	thread->polls =
		(struct probe_return){ .header.api = event->api, .call_ns = event->time_ns };
	become_latest(calls, add_entered_call(calls, thread, event));
	return true;
}

bool calls_take_agent_polls(struct calls *calls, const struct agent_polls *told)
{
	struct join_thread *thread = threads_find_inner(&calls->threads, told->tid);
	struct probe_return before;
	struct entry *run;

	if (!calls->agent->only_source || !told->count ||
	    (told->other_count && !cuda_call_is_driver_poll(told->other_api)) ||
	    !agent_status_is_on_our_clock(calls->agent, told->call_ns, told->time_ns))
		return false;
	if (!thread || thread->polls.call_ns != told->call_ns ||
	    !cuda_call_is_driver_poll(thread->polls.header.api) ||
	    !is_in_trace(calls, told->time_ns))
		return true;
	before = thread->polls;
	thread->polls = (struct probe_return){ { told->time_ns, .api = before.header.api },
					       told->call_ns,
					       told->handle,
					       told->result,
					       told->count,
					       told->repeats,
					       told->other_count,
					       told->other_api };
	run = thread->latest;
	if (run && is_told_run(run)) {
		run->pending.handles.context = told->context;
		if (told->result != CUDA_RESULT_NOT_READY)
			take_return(calls, run, &thread->polls);
		return true;
	}
	/* It is over, or was taken to be. */
	add_other_polls(calls, thread, before.header.api, time_since(told->count, before.count),
			told->time_ns);
	add_other_polls(calls, thread, told->other_api,
			time_since(told->other_count, before.other_count), told->time_ns);
	return true;
}

/* Whether the probe on this entry's function saw it too, given the last call entered before it. */
static bool is_same_call(const struct calls *calls, const struct pending_call *probed,
			 const struct agent_entry_event *event)
{
	return probed->source == FROM_PROBE && probed->api == event->api && !probed->told_twice &&
	       probed->entered_ns >= calls->agent->report.active_from_ns;
}

/* The probes may have told of its thread's later calls already, or of polls that are still open. */
static void add_launch(struct calls *calls, struct join_thread *thread,
		       const struct agent_entry_event *event, size_t place)
{
	struct entry *entry = add_entered_call(calls, thread, event), *latest = thread->latest;

	if (entry->pending.awaits_log) {
		struct entry **later = fifo_at(&thread->unlogged, place);

		memmove(later + 1, later,
			(fifo_length(&thread->unlogged) - 1 - place) * sizeof(struct entry *));
		*later = entry;
	}
	if (latest && latest->pending.entered_ns > event->time_ns)
		close_call(calls, entry, latest->pending.entered_ns);
	else if (!latest || !latest->pending.awaits_return)
		become_latest(calls, entry);
}

bool calls_take_agent_launch(struct calls *calls, const struct agent_entry_event *event)
{
	struct pending_call *before;
	struct join_thread *thread;
	size_t place;

	calls->last_launch.header.time_ns = 0;
	if (!makes_sense(calls, event) || !cuda_call_is_left_to_agent(event->api))
		return false;
	calls->agent->tells_launches = calls->intake->has_two_sources = true;
	thread = is_in_trace(calls, event->time_ns) ? agent_thread(calls, event->tid) : NULL;
	if (!thread)
		return true;
	place = count_unlogged_by(thread, event->time_ns);
	before = place ? &(*fifo_at(&thread->unlogged, place - 1))->pending : NULL;
	if (before && is_same_call(calls, before, event)) {
		before->told_twice = true;
		take_agent_stack(before, event->time_ns);
		return true;
	}
	add_launch(calls, thread, event, place);
	calls->last_launch =
		(struct told_launch){ { event->time_ns, .tid = thread->tid, .api = event->api },
				      thread->agent_stack.serial ==
						      agent_stack_serial(event->time_ns) ?
					      thread->agent_stack.resolved.frame :
					      0 };
	return true;
}

/* A thread's first log does not say when the call before it ended, so that call could take it. */
static bool may_be_of_an_unseen_call(const struct calls *calls, const struct pending_call *pending,
				     const struct agent_call *log)
{
	struct entry *const *next;

	if (!calls->late || log->previous_exit_ns >= calls->agent->expected_ns)
		return false;
	next = fifo_oldest(&pending->thread->unlogged);
	return (next ? (*next)->pending.drops_before : calls->intake->drops_seen) !=
		       pending->drops_before ||
	       log->enter_ns >= calls->intake->end_ns;
}

/* CUPTI may make its callbacks around the export, and not inside it. */
static struct entry *find_entered_within(struct join_thread *thread, const struct agent_call *log)
{
	struct entry *const *next = fifo_oldest(&thread->unlogged);

	return next && (*next)->pending.api == log->api && (*next)->pending.source == FROM_PROBE &&
			       (*next)->pending.entered_ns < log->exit_ns ?
		       pop_unlogged(thread) :
		       NULL;
}

/* In that order the agent tells of a launch before its probe does. The probe's entry stays. */
static struct entry *prefer_probed(struct calls *calls, struct entry *told,
				   const struct agent_call *log)
{
	struct entry *probed = find_entered_within(told->pending.thread, log);

	if (likely(!probed))
		return told;
	probed->pending.call.stack = probed->pending.call.stack ?: told->pending.call.stack;
	told->pending.is_repeat = true;
	close_call(calls, told, log->exit_ns);
	calls->count--;
	return probed;
}

static struct entry *find_entered(struct calls *calls, struct join_thread *thread,
				  const struct agent_call *log)
{
	struct entry *entry = NULL;

	while (fifo_length(&thread->unlogged) &&
	       (*fifo_at(&thread->unlogged, 0))->pending.entered_ns <= log->enter_ns) {
		if (entry)
			note_unlogged(&entry->pending);
		entry = pop_unlogged(thread);
	}
	if (entry && entry->pending.api == log->api &&
	    entry->pending.entered_ns >= log->previous_exit_ns &&
	    !may_be_of_an_unseen_call(calls, &entry->pending, log))
		return entry->pending.source == FROM_AGENT_ENTRY ?
			       prefer_probed(calls, entry, log) :
			       entry;
	if (entry)
		note_unlogged(&entry->pending);
	return find_entered_within(thread, log);
}

/* Whether a call that we have could be this one, or one that the driver made this one for. */
static bool may_be_counted(const struct calls *calls, const struct join_thread *thread,
			   const struct agent_call *log)
{
	const struct entry *latest = thread->latest;

	return (thread->unlogged_entry_ns && thread->unlogged_entry_ns >= log->previous_exit_ns) ||
	       log->enter_ns < MAX(thread->busy_until_ns, thread->agent_only_ns) ||
	       (latest && latest->pending.awaits_return &&
		latest->pending.entered_ns <= log->enter_ns && !return_may_be_lost(calls, latest));
}

static struct entry *add_unseen_call(struct calls *calls, const struct agent_call *log)
{
	struct join_thread *thread;
	struct pending_call *pending;
	struct entry *entry;

	if (!is_in_trace(calls, log->enter_ns) || !cuda_call_is_logged(log->api) ||
	    !agent_status_is_on_our_clock(calls->agent, log->enter_ns, log->exit_ns))
		return NULL;
	thread = agent_thread(calls, log->tid);
	if (!thread || may_be_counted(calls, thread, log))
		return NULL;
	entry = add_agent_call(calls, thread, FROM_AGENT_EXIT, log->api, log->enter_ns);
	pending = &entry->pending;
	if (thread->arguments.time_ns == log->enter_ns) {
		TAKE_ARGUMENTS(pending, &thread->arguments);
	} else if (call_kind_needs_only_stream(pending->call.kind)) {
		pending->handles.stream = log->handle;
	} else if (!(cuda_call_spec(log->api)->traits & TRAIT_ONLY_IF_SLOW)) {
		pending->call.flags |= CALL_UNRESOLVED;
	}
	return entry;
}

struct entry *calls_take_log(struct calls *calls, const struct agent_call *log)
{
	struct join_thread *thread = threads_find_inner(&calls->threads, log->tid);
	struct entry *entry = thread ? find_entered(calls, thread, log) : NULL;
	struct pending_call *pending;
	struct call *call;

	entry = entry ?: add_unseen_call(calls, log);
	if (!entry)
		return NULL;
	pending = &entry->pending;
	call = &pending->call;
	call->flags |= CALL_CORRELATED;
	call->correlation = log->correlation;
	pending->handles.context = log->context;
	if (!(call->flags & CALL_NO_END) || agent_status_is_future(calls->agent, log->exit_ns))
		return entry;
	set_end(call, log->exit_ns);
	call->result = log->result;
	if (cuda_call_spec(pending->api)->layout == LAYOUT_NEW_HANDLE && !call->result)
		call->object = log->handle;
	if (pending->source != FROM_PROBE)
		close_call(calls, entry, call->end_ns);
	return entry;
}

void calls_forget(struct calls *calls, struct entry *entry)
{
	struct join_thread *thread = entry->pending.thread;

	if (thread->latest == entry)
		thread->latest = NULL;
	threads_release(&calls->threads, thread);
}

void calls_stop(struct calls *calls, uint64_t end_ns)
{
	struct thread_slot *slot;

	map_each(slot, &calls->threads.living)
		cut_off_call(calls, slot->thread, end_ns);
}

void calls_end(struct calls *calls, uint64_t end_ns)
{
	struct thread_slot *slot;

	map_each(slot, &calls->threads.living)
		end_thread(calls, slot->thread, end_ns);
}

void calls_free(struct calls *calls)
{
	threads_free(&calls->threads);
	kernel_names_free(&calls->kernel_names);
}
