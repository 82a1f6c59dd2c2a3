// SPDX-License-Identifier: BSD-2-Clause
/* The front of the join: processes, threads and probe events become entries in the queue. */
#include "capture/join/state.h"

#define POLL_STALE_NS (POLL_GAP_MAX_NS + NS_PER_MS)

struct join *join_new(struct sink *sink, uint64_t start_ns, thread_reader *read_thread,
		      void *context)
{
	struct join *join = alloc_new(struct join);

	join->definer.sink = sink;
	join->read_thread = read_thread;
	join->reader_context = context;
	join->start_ns = join->latest_start_ns = start_ns;
	join->end_ns = TIME_NEVER;
	STAILQ_INIT(&join->queue);
	sink_put(sink, TRACE,
		 .trace = { start_ns, clock_read_ns(CLOCK_REALTIME) - (clock_now_ns() - start_ns),
			    SOURCE_LIVE });
	return join;
}

struct join_progress join_progress(const struct join *join)
{
	return join->progress;
}

static void enqueue(struct join *join, struct entry *entry)
{
	STAILQ_INSERT_TAIL(&join->queue, entry, link);
	join->queued++;
}

struct entry *entry_append(struct join *join, enum entry_type type, struct join_process *process)
{
	struct entry *entry = pool_take(&join->entries, sizeof(*entry));

	memset(entry, 0, sizeof(*entry));
	entry->type = type;
	entry->process = process;
	enqueue(join, entry);
	return entry;
}

struct join_process *join_add_process(struct join *join, uint32_t pid, uint64_t start_ns)
{
	struct join_process *process = alloc_new(struct join_process);

	process->join = join;
	process->definition =
		(struct process){ .pid = pid, .rank = RANK_NONE, .start_ns = start_ns };
	LIST_INSERT_HEAD(&join->processes, process, link);
	return process;
}

static void update_text(struct join_process *process, char **field, const char *text)
{
	if (!strcmp(*field ?: "", text ?: ""))
		return;
	free(*field);
	*field = text ? alloc_string(text) : NULL;
	process->changed = true;
}

void join_describe(struct join_process *process, const char *name, uint32_t rank)
{
	update_text(process, &process->name, name);
	process->changed |= process->definition.rank != rank;
	process->definition.rank = rank;
}

void join_set_host(struct join_process *process, const char *name, uint64_t boot_id,
		   uint64_t start_ticks)
{
	process->definition.flags |= PROCESS_HAS_HOST;
	process->definition.boot_id = boot_id;
	process->definition.start_ticks = start_ticks;
	update_text(process, &process->host, name);
}

void join_set_container(struct join_process *process, const char *id, const char *pod)
{
	update_text(process, &process->container, id);
	update_text(process, &process->pod, pod);
}

void join_set_caveat(struct join_process *process, const char *text)
{
	update_text(process, &process->caveat, text);
}

void join_set_call_cost(struct join_process *process, uint32_t ns)
{
	process->definition.call_cost_ns = ns;
}

void join_set_late(struct join_process *process, bool late)
{
	process->late = late;
}

void join_note_gap(struct join_process *process)
{
	process->gap = true;
	process->changed |= !(process->definition.flags & PROCESS_SAMPLED);
	process->definition.flags |= PROCESS_SAMPLED;
}

struct awaited_returns join_awaited_returns(const struct join_process *process)
{
	struct awaited_returns open = { 0 };
	const struct thread_slot *slot;

	map_each(slot, &process->threads) {
		const struct entry *entry = slot->thread->latest;

		if (!entry || !entry->queued.awaits_return)
			continue;
		open.at_level[cuda_call_watch_level(entry->queued.api)] = true;
		open.from_window |= !(entry->queued.call.flags & CALL_OUTSIDE_WINDOW);
	}
	return open;
}

void join_note_loss(struct join *join, enum loss_cause cause, uint64_t count, uint64_t time_ns)
{
	entry_append(join, ENTRY_LOSS, NULL)->loss = (struct loss){ time_ns, count, cause };
}

void join_note_untraced_process(struct join *join, uint64_t time_ns)
{
	sink_put(join->definer.sink, LOSS, .loss = { time_ns, 1, LOSS_PROCESS_UNTRACED });
}

void join_note_drops(struct join *join, uint32_t all, uint64_t thread_table, uint64_t time_ns)
{
	/* Events read the total at different moments, so it can step back. */
	int32_t added = (int32_t)(all - join->drops_seen);
	uint64_t counts[2];

	if (added <= 0)
		return;
	counts[1] = MIN(thread_table - join->table_drops_seen, (uint64_t)added);
	counts[0] = added - counts[1];
	join->drops_seen = all;
	join->table_drops_seen += counts[1];
	join->last_drop_ns = time_ns;
	for (int i = 0; i < 2; i++) {
		if (counts[i])
			entry_append(join, ENTRY_LOSS, NULL)->loss =
				(struct loss){ time_ns, counts[i],
					       i ? LOSS_THREAD_TABLE_FULL : LOSS_PROBE_RING_FULL };
	}
}

void join_note_calls_lost(struct join *join, uint64_t count, uint64_t time_ns)
{
	join->last_drop_ns = time_ns;
	join_note_loss(join, LOSS_AGENT_CALLS, count, time_ns);
}

/* The call is over, or will never be seen to be. */
static void close_call(struct entry *entry, uint64_t over_by_ns)
{
	struct queued_call *queued = &entry->queued;

	queued->awaits_return = false;
	queued->over_by_ns = queued->over_by_ns ?: over_by_ns;
	if (queued->set_aside) {
		queued->set_aside = false;
		enqueue(entry->process->join, entry);
	}
}

static void set_end(struct call *call, uint64_t end_ns)
{
	call->end_ns = MAX(call->start_ns, end_ns);
	call->flags &= ~CALL_NO_END;
}

/* They are counted, and have no part in the wait. */
static void add_other_polls(const struct entry *run, const struct probe_return *event)
{
	struct entry *entry = entry_append(run->process->join, ENTRY_CALL, run->process);

	entry->thread = run->thread;
	entry->queued = (struct queued_call){
		.call = { .start_ns = run->queued.call.end_ns,
			  .end_ns = run->queued.call.end_ns,
			  .tid = run->thread->tid,
			  .count = event->other_count,
			  .flags = CALL_UNRESOLVED | CALL_NO_END,
			  .kind = cuda_call_spec(event->other_api)->kind },
		.probe_ns = run->queued.call.end_ns,
		.api = event->other_api,
		.shown_api = event->other_api,
	};
	run->process->join->progress.calls += event->other_count;
}

static void take_return(struct entry *entry, const struct probe_return *event)
{
	struct queued_call *queued = &entry->queued;
	struct call *call = &queued->call;

	set_end(call, event->header.time_ns);
	call->result = event->result;
	call->count = event->count;
	entry->process->join->progress.calls += event->count - 1;
	if (event->repeats >= POLL_LOOP_REPEATS)
		call->flags |= CALL_POLL_LOOP;
	if (call->kind == CALL_STREAM_POLL)
		queued->handles.stream = event->handle;
	if (call_kind_is_poll(call->kind) ||
	    (cuda_call_spec(queued->api)->layout == LAYOUT_NEW_HANDLE && !call->result))
		call->object = event->handle;
	close_call(entry, call->end_ns);
	if (event->other_count)
		add_other_polls(entry, event);
}

bool intake_peek_return(struct entry *entry, bool stopping)
{
	struct join *join = entry->process->join;
	uint32_t kernel_tid = entry->thread->kernel_tid;
	uint64_t now_ns = clock_now_ns();
	struct thread_state state, again;
	bool over;

	if (!join->read_thread(join->reader_context, kernel_tid, &state) ||
	    state.pending.call_ns != entry->queued.probe_ns)
		return false;
	if (state.phase == THREAD_IN_CALL)
		over = stopping && state.pending.count > 1;
	else
		over = stopping || state.phase == THREAD_OUTSIDE ||
		       now_ns > state.pending.header.time_ns + POLL_STALE_NS;
	/* The kernel copies the state without a lock. */
	if (!over || !join->read_thread(join->reader_context, kernel_tid, &again) ||
	    memcmp(&state, &again, sizeof(state)) != 0)
		return false;
	take_return(entry, &state.pending);
	return true;
}

static void cut_off_call(struct join_thread *thread, uint64_t end_ns)
{
	struct entry *entry = thread->latest;
	struct call *call = entry ? &entry->queued.call : NULL;

	if (!entry)
		return;
	/* After a drop, a call with no return may have returned long ago. */
	if (entry->queued.awaits_return && !intake_peek_return(entry, true) &&
	    (call->flags & CALL_NO_END) &&
	    (entry->process->join->last_drop_ns < entry->queued.probe_ns ||
	     entry->queued.seen_open)) {
		set_end(call, end_ns);
		call->flags |= CALL_UNFINISHED;
	}
	close_call(entry, end_ns);
}

static void end_thread(struct join_process *process, struct thread_slot *slot, uint64_t end_ns)
{
	struct join_thread *thread = slot->thread;

	cut_off_call(thread, end_ns);
	map_delete(&process->threads, slot);
	entry_append(process->join, ENTRY_THREAD_END, process)->thread = thread;
}

static void add_thread(struct join_process *process, const struct probe_thread *event)
{
	struct thread_slot *slot = map_find(&process->threads, &event->header.tid);
	struct join_thread *thread = alloc_new(struct join_thread);

	if (slot)
		end_thread(process, slot, event->header.time_ns);
	thread->tid = event->header.tid;
	thread->kernel_tid = event->kernel_tid;
	thread->inner_tid = event->inner_tid;
	memcpy(thread->name, event->name, THREAD_NAME_SIZE);
	map_obtain(&process->threads, &thread->tid, struct thread_slot)->thread = thread;
	map_obtain(&process->threads_by_inner_tid, &thread->inner_tid, struct thread_slot)->thread =
		thread;
}

static void fill_call(struct queued_call *queued, const struct probe_call *event)
{
	const struct call_spec *spec = cuda_call_spec(event->header.api);
	uint8_t flags = event->header.flags;
	struct call *call = &queued->call;

	call->start_ns = event->header.time_ns;
	call->object = event->object;
	call->bytes = event->size;
	call->tid = event->header.tid;
	call->count = 1;
	for (int axis = 0; axis < 3; axis++) {
		call->grid[axis] = event->grid[axis];
		call->block[axis] = event->block[axis];
	}
	call->flags =
		CALL_NO_END | (spec->traits & TRAIT_ASYNC ? CALL_ASYNC : 0) |
		(flags & (PROBE_RUNTIME_ONLY | PROBE_STREAM_UNREADABLE) ? CALL_UNRESOLVED : 0);
	call->kind = spec->kind;
	call->direction = spec->direction;
	queued->handles.stream = event->stream;
	queued->handles.per_thread = API_IS_PER_THREAD(event->header.api);
	queued->probe_ns = event->header.time_ns;
	queued->api = event->header.api;
	queued->shown_api = event->runtime_api == API_NONE ? queued->api : event->runtime_api;
	queued->awaits_return = flags & PROBE_RETURN_FOLLOWS;
	queued->stream_unreadable = flags & PROBE_STREAM_UNREADABLE;
}

static void mark_gap(struct join_process *process, struct call *call, bool outside_window)
{
	if (outside_window)
		call->flags |= CALL_OUTSIDE_WINDOW | CALL_AFTER_UNSEEN;
	else if (process->gap)
		call->flags |= CALL_AFTER_UNSEEN;
	/* A switch of context is not emitted. */
	process->gap &= outside_window || call_kind_switches_context(call->kind);
}

static void add_call(struct join_process *process, struct join_thread *thread,
		     const struct probe_call *event)
{
	bool amid_polls = thread->latest && call_kind_is_poll(thread->latest->queued.call.kind) &&
			  call_kind_switches_context(cuda_call_spec(event->header.api)->kind) &&
			  !(event->header.flags & PROBE_RETURN_FOLLOWS);
	struct join *join = process->join;
	struct entry *entry;
	struct call *call;

	if (thread->latest && !amid_polls)
		close_call(thread->latest, event->header.time_ns);
	entry = entry_append(join, ENTRY_CALL, process);
	if (!amid_polls)
		thread->latest = entry;
	entry->thread = thread;
	fill_call(&entry->queued, event);
	call = &entry->queued.call;
	mark_gap(process, call, event->header.flags & PROBE_OUTSIDE_WINDOW);
	call->stack = event->stack == thread->stack_serial ? thread->stack.frame : 0;
	entry->queued.waiter = call->stack ? thread->stack.waiter : 0;
	if (call->kind == CALL_LAUNCH)
		call->kernel =
			kernel_names_find(&process->kernel_names, &thread->runtime_launch, event, join->drops_seen) ?:
				(event->stack == thread->stack_serial ? thread->stack.kernel : 0);
	if (!(event->header.flags & PROBE_RUNTIME_ONLY)) {
		/* A probe that was overtaken between its clock and the ring had not yet let its
		 * call begin. */
		join->latest_start_ns = call->start_ns = MAX(call->start_ns, join->latest_start_ns);
		if (!call_kind_is_poll(call->kind) && !call_kind_switches_context(call->kind))
			match_await_log(entry);
	}
	call->end_ns = call->start_ns;
	join->progress.calls += !call_kind_switches_context(call->kind);
	if (!join->progress.first_launch_ns &&
	    (call->kind == CALL_LAUNCH || call->kind == CALL_GRAPH_LAUNCH))
		join->progress.first_launch_ns = call->start_ns;
}

void join_probe_event(struct join_process *process, const struct probe_header *event)
{
	struct thread_slot *slot = map_find(&process->threads, &event->tid);
	const struct probe_return *returned = (const void *)event;
	struct entry *latest = slot ? slot->thread->latest : NULL;

	if (event->type == PROBE_THREAD)
		add_thread(process, (const void *)event);
	else if (slot && event->type == PROBE_CALL)
		add_call(process, slot->thread, (const void *)event);
	else if (event->type == PROBE_LOOKUP && !process->names_unwatched)
		kernel_names_take_lookup(&process->kernel_names, &process->join->definer,
					 (const void *)event, process->join->drops_seen);
	else if (slot && event->type == PROBE_THREAD_EXIT)
		end_thread(process, slot, event->time_ns);
	else if (latest && event->type == PROBE_RETURN && latest->queued.awaits_return &&
		 latest->queued.probe_ns == returned->call_ns)
		take_return(latest, returned);
}

void join_stack(struct join_process *process, const struct probe_stack *event,
		struct resolved_stack stack)
{
	struct thread_slot *slot = map_find(&process->threads, &event->header.tid);

	if (!slot)
		return;
	slot->thread->stack_serial = event->serial;
	slot->thread->stack = stack;
}

void join_runtime_launch(struct join_process *process, const struct probe_call *event,
			 uint32_t kernel)
{
	struct thread_slot *slot = map_find(&process->threads, &event->header.tid);

	if (slot)
		slot->thread->runtime_launch =
			(struct runtime_launch){ kernel,
						 process->join->drops_seen,
						 { event->grid[0], event->grid[1], event->grid[2] },
						 { event->block[0], event->block[1],
						   event->block[2] } };
}

void join_forget_kernel_names(struct join_process *process)
{
	kernel_names_free(&process->kernel_names);
	process->names_unwatched = true;
}

struct definer *join_definer(struct join *join)
{
	return &join->definer;
}

void join_end_process(struct join_process *process, uint64_t end_ns)
{
	struct thread_slot *slot;

	end_ns = MIN(end_ns, process->join->end_ns);
	map_each(slot, &process->threads)
		end_thread(process, slot, end_ns);
	process->ended = process->agent_gone = true;
	ranges_end_process(process, end_ns);
	entry_append(process->join, ENTRY_PROCESS_END, process)->end_ns = end_ns;
}

void join_stop(struct join *join, uint64_t end_ns)
{
	struct join_process *process;
	struct thread_slot *slot;

	join->end_ns = end_ns;
	LIST_FOREACH(process, &join->processes, link)
	{
		map_each(slot, &process->threads)
			cut_off_call(slot->thread, end_ns);
	}
}
