// SPDX-License-Identifier: BSD-2-Clause
/* The back of the join: decides when the oldest entry has all that it will get, and emits it. */
#include "capture/join/state.h"
#include "model/loss.h"

/* In case CUPTI writes a record only once its work is done, and not at the launch. */
#define DELIVERY_GRACE_NS (50 * NS_PER_MS)

static void define_process(struct join_process *process, const char *fallback_name)
{
	struct definer *definer = &process->join->definer;
	struct process *definition = &process->definition;

	if (process->name || !definition->name)
		definition->name = definer_string(definer, process->name ?: fallback_name);
	definition->caveat = process->caveat ? definer_string(definer, process->caveat) : 0;
	definition->container =
		process->container ? definer_string(definer, process->container) : 0;
	definition->pod = process->pod ? definer_string(definer, process->pod) : 0;
	definition->host = process->host ? definer_string(definer, process->host) : 0;
	definition->flags |= process->late || process->missed_calls ? PROCESS_JOINED_LATE : 0;
	definer_process(definer, definition);
	process->changed = false;
}

static void introduce(const struct entry *entry)
{
	struct join_process *process = entry->process;
	struct definer *definer = &process->join->definer;
	struct join_thread *thread = entry->thread;

	process->definition.start_ns = process->definition.start_ns ?: entry->queued.call.start_ns;
	if (!process->definition.id || process->changed)
		define_process(process, thread->name);
	if (thread->defined)
		return;
	sink_put(definer->sink, THREAD,
		 .thread = { process->definition.id, thread->tid,
			     definer_string(definer, thread->name) });
	thread->defined = true;
}

static void emit_loss(struct join_process *process, enum loss_cause cause, uint64_t time_ns)
{
	sink_put(process->join->definer.sink, LOSS,
		 .loss = { time_ns, 1, cause, process->definition.id });
	if (loss_infos[cause].hides_calls)
		handles_lose_track(&process->handles);
}

static void complete_op(struct join_process *process, struct op *op)
{
	struct gpu *gpu = array_at(&process->gpus, op->gpu);

	if (!gpu->id) {
		gpu->process = process->definition.id;
		gpu->ordinal = op->gpu;
		gpu->id = definer_gpu(&process->join->definer, *gpu);
	}
	op->gpu = gpu->id;
	process->latest_op_end_ns = MAX(process->latest_op_end_ns, op->end_ns);
}

void emit_parked(struct parked_ops *parked)
{
	struct join_process *process = parked->process;
	struct join *join = process->join;

	if (!process->definition.id && process->missed_calls) {
		process->definition.start_ns = process->definition.start_ns ?: parked->start_ns;
		define_process(process, "");
	}
	for (uint32_t i = 0; i < parked->ops.count && process->definition.id; i++) {
		struct op *op = &parked->ops.items[i];

		/* The agent records for a moment longer than the probes do. */
		if (op->flags & OP_UNTIMED ? parked->ops.forced : op->start_ns >= join->end_ns)
			continue;
		complete_op(process, op);
		if (op->flags & OP_UNTIMED)
			emit_loss(process, LOSS_INVALID_DEVICE_TIMES, join->latest_start_ns);
		else
			sink_put(join->definer.sink, OP, .op = *op);
	}
	op_list_free(&parked->ops);
	map_delete(&process->parking, map_find(&process->parking, &parked->correlation));
	parked->process = NULL;
}

/* Whether the agent was at work when the call was made. */
static bool is_covered(const struct entry *entry)
{
	const struct agent_report *agent = &entry->process->agent;
	uint64_t time_ns = entry->queued.probe_ns;

	return agent->active_from_ns && time_ns >= agent->active_from_ns &&
	       (!agent->active_until_ns || time_ns < agent->active_until_ns) &&
	       agent->logged[entry->queued.api];
}

static bool log_may_come(const struct entry *entry)
{
	const struct join_process *process = entry->process;
	const struct queued_call *queued = &entry->queued;

	if (process->agent_expected_ns && ranges_may_come(&process->ranges, queued->probe_ns))
		return true;
	if (!process->agent_expected_ns || process->agent_gone)
		return false;
	/* Until a report from after the call, we do not even know if the agent had started. */
	if (process->agent.taken_ns < queued->probe_ns)
		return true;
	return queued->awaits_log && is_covered(entry) &&
	       (!queued->over_by_ns || process->agent.taken_ns < queued->over_by_ns);
}

static bool expects_ops(const struct call *call)
{
	return call_kind_runs_on_device(call->kind) && !call->result &&
	       !(call->flags & (CALL_CAPTURED | CALL_UNRESOLVED));
}

/* A graph, a batch or a copy staged between two GPUs can leave any number of records. */
static bool has_one_op(const struct queued_call *queued)
{
	const struct call_spec *spec = cuda_call_spec(queued->api);

	return spec->kind == CALL_LAUNCH || spec->kind == CALL_MEMSET ||
	       (spec->kind == CALL_COPY && spec->direction != COPY_PEER && spec->size_arg);
}

/* The record kinds went off during such a call, so it may have only some records, or none. */
static bool ran_as_agent_gave_way(const struct entry *entry)
{
	const struct agent_report *agent = &entry->process->agent;
	const struct call *call = &entry->queued.call;

	return agent->trouble == TROUBLE_GAVE_WAY &&
	       ((call->flags & CALL_NO_END) || call->end_ns >= agent->active_until_ns);
}

/* Whether CUPTI has handed back every buffer that could hold a record of this call. */
static bool is_delivered(const struct entry *entry)
{
	const struct join_process *process = entry->process;
	const struct queued_call *queued = &entry->queued;
	uint64_t end_ns = MAX(queued->call.end_ns, process->latest_op_end_ns);

	if (!(queued->call.flags & CALL_NO_END) &&
	    queued->call.end_ns < process->agent.forced_flush_ns)
		return true;
	if (process->agent.state == AGENT_STOPPED)
		return !process->agent.trouble || (process->agent.trouble == TROUBLE_GAVE_WAY &&
						   !ran_as_agent_gave_way(entry));
	for (uint32_t i = 0; i < queued->ops.count; i++)
		end_ns = MAX(end_ns, queued->ops.items[i].end_ns);
	return process->agent.delivered_until_ns > end_ns + DELIVERY_GRACE_NS;
}

enum records_status {
	RECORDS_COMPLETE,
	RECORDS_AWAITED,
	RECORDS_MISSING,
};

static enum records_status records_status(const struct entry *entry)
{
	const struct queued_call *queued = &entry->queued;
	const struct call *call = &queued->call;
	bool must_have_one = call->kind == CALL_LAUNCH || call->kind == CALL_GRAPH_LAUNCH;

	/* It has no place in a queue, but its records show that the GPU was busy. */
	if ((call->flags & CALL_UNRESOLVED) && queued->stream_unreadable && is_covered(entry) &&
	    !is_delivered(entry) && !entry->process->agent_gone)
		return RECORDS_AWAITED;
	if (!expects_ops(call) || (queued->ops.count && has_one_op(queued)))
		return RECORDS_COMPLETE;
	if (!is_covered(entry))
		return RECORDS_MISSING;
	/* With no log it cannot claim its records, but they still show that the GPU was busy. */
	if (is_delivered(entry)) {
		if (!(call->flags & CALL_CORRELATED) ||
		    entry->process->last_drop_ns >= queued->probe_ns)
			return RECORDS_MISSING;
		if (queued->ops.count || !must_have_one)
			return RECORDS_COMPLETE;
	}
	return entry->process->agent_gone ? RECORDS_MISSING : RECORDS_AWAITED;
}

/* A record that was reported as dropped is not counted again for the call that lacks it. */
static void count_missing(const struct entry *entry)
{
	struct join_process *process = entry->process;
	const struct call *call = &entry->queued.call;

	if (!is_covered(entry) || (call->flags & CALL_UNFINISHED) || ran_as_agent_gave_way(entry))
		return;
	if (process->drops_unmatched)
		process->drops_unmatched -= !entry->queued.ops.count;
	else if (!entry->queued.ops.count || process->last_drop_ns < entry->queued.probe_ns)
		emit_loss(process,
			  process->join->is_snapshot ? LOSS_UNFINISHED_AT_END :
						       LOSS_DEVICE_RECORD_MISSING,
			  call->start_ns);
}

uint32_t emit_api_name(struct join *join, unsigned int api)
{
	uint32_t *id = &join->api_names[API_ROW(api)];

	if (!*id) {
		const char *symbol = cuda_calls[API_ROW(api)].symbol;
		char *plain = alloc_printf("%.*s", (int)cuda_call_plain_length(symbol), symbol);

		*id = definer_string(&join->definer, plain);
		free(plain);
	}
	return *id;
}

static void complete_stack(struct entry *entry)
{
	struct join_process *process = entry->process;
	const struct op_list *ops = &entry->queued.ops;
	struct call *call = &entry->queued.call;

	if (call->kind == CALL_LAUNCH)
		call->stack = kernel_names_skip_stub(&process->kernel_names,
						     &process->join->definer, call->stack,
						     ops->count ? ops->items->name : call->kernel);
	call->stack = ranges_enclose(process, entry->thread, entry->queued.waiter, call);
}

static void emit_call(struct entry *entry, bool ops_missing)
{
	struct join_process *process = entry->process;
	struct definer *definer = &process->join->definer;
	struct queued_call *queued = &entry->queued;
	struct call *call = &queued->call;

	introduce(entry);
	if (ops_missing) {
		call->flags |= CALL_OPS_MISSING;
		count_missing(entry);
	}
	for (uint32_t i = 0; i < queued->ops.count; i++) {
		complete_op(process, &queued->ops.items[i]);
		if (queued->ops.items[i].flags & OP_UNTIMED)
			emit_loss(process,
				  queued->ops.forced ? LOSS_UNFINISHED_AT_END :
						       LOSS_INVALID_DEVICE_TIMES,
				  call->start_ns);
	}
	if (queued->ops.count && call->kind != CALL_GRAPH_LAUNCH)
		handles_learn_stream(&process->handles, definer, queued->handles.stream,
				     queued->ops.context_id, queued->ops.items[0].device_stream);
	if (call_kind_is_sync(call->kind) && (call->flags & CALL_NO_END))
		emit_loss(process, LOSS_WAIT_WITHOUT_END, call->start_ns);
	if (queued->stream_unreadable && !call->result)
		emit_loss(process, LOSS_STREAM_UNREADABLE, call->start_ns);
	call->api = emit_api_name(process->join, queued->shown_api);
	complete_stack(entry);
	call->kernel = ops_missing ? call->kernel : 0;
	call->ops = queued->ops.items;
	call->op_count = queued->ops.count;
	sink_put(definer->sink, CALL, .call = *call);
}

static void note_device_times(struct join_process *process)
{
	if (process->definition.flags & PROCESS_DEVICE_TIMES)
		return;
	process->definition.flags |= PROCESS_DEVICE_TIMES;
	process->changed = true;
	/* Until now contexts were guesses. The engine starts over too. */
	if (process->definition.flags & PROCESS_JOINED_LATE)
		handles_lose_track(&process->handles);
}

static void resolve(struct entry *entry)
{
	struct join_process *process = entry->process;
	struct queued_call *queued = &entry->queued;
	uint64_t until_ns = process->agent.active_until_ns ?: TIME_NEVER;
	bool logged = queued->call.flags & CALL_CORRELATED;
	enum resolution resolution;

	queued->resolved = true;
	match_give_up_log(entry);
	if (queued->call.flags & CALL_AFTER_UNSEEN)
		handles_lose_track(&process->handles);
	if (call_kind_switches_context(queued->call.kind)) {
		handles_switch_context(&process->handles, &entry->thread->contexts, &queued->call);
		return;
	}
	if (logged || is_covered(entry))
		note_device_times(process);
	introduce(entry);
	queued->call.process = process->definition.id;
	if (queued->call.flags & CALL_UNRESOLVED)
		return;
	queued->handles.log_missing = !logged && queued->probe_ns < until_ns &&
				      !(queued->call.flags & CALL_OUTSIDE_WINDOW) &&
				      (process->definition.flags & PROCESS_DEVICE_TIMES);
	resolution = handles_resolve(&process->handles, &process->join->definer,
				     &entry->thread->contexts, &queued->handles, &queued->call);
	queued->stream_unreadable |= resolution == RESOLUTION_NO_CONTEXT;
	if (resolution == RESOLUTION_CAPTURE_UNSEEN)
		emit_loss(process, LOSS_CAPTURE_UNSEEN, queued->call.start_ns);
}

static bool may_queue_timed_work(const struct entry *entry)
{
	return call_kind_enqueues(entry->queued.call.kind) && is_covered(entry);
}

/* What it may have queued is missing from here on, and not only from when it returns. */
static void set_aside(struct entry *entry)
{
	struct queued_call *queued = &entry->queued;

	match_give_up_log(entry);
	introduce(entry);
	if (!entry->process->join->keeps_current || may_queue_timed_work(entry))
		emit_loss(entry->process, LOSS_CALL_SET_ASIDE, queued->call.start_ns);
	queued->set_aside = true;
	queued->call.flags |= CALL_UNRESOLVED;
}

/* Returns whether the call has left the queue's front. forced takes it as it is. */
static bool advance_call(struct entry *entry, bool forced)
{
	struct queued_call *queued = &entry->queued;
	enum records_status status;

	if (queued->awaits_return && !intake_peek_return(entry, false)) {
		if (!forced)
			return false;
		set_aside(entry);
		return true;
	}
	if (!queued->resolved && !forced && log_may_come(entry))
		return false;
	if (!queued->resolved)
		resolve(entry);
	status = records_status(entry);
	if (status == RECORDS_AWAITED && !forced)
		return false;
	if (!call_kind_switches_context(queued->call.kind))
		emit_call(entry, status != RECORDS_COMPLETE);
	match_forget_call(entry);
	if (entry->thread->latest == entry)
		entry->thread->latest = NULL;
	return true;
}

static void end_thread(struct join_process *process, struct join_thread *thread)
{
	struct thread_slot *slot = map_find(&process->threads_by_inner_tid, &thread->inner_tid);

	if (slot && slot->thread == thread)
		map_delete(&process->threads_by_inner_tid, slot);
	array_free(&thread->contexts.stack);
	free(thread);
}

static void end_process(struct join_process *process, uint64_t end_ns)
{
	match_forget_process(process);
	if (process->agent.active_from_ns)
		note_device_times(process);
	if (process->definition.id) {
		process->definition.end_ns = MAX(end_ns, process->definition.start_ns);
		define_process(process, "");
	}
	LIST_REMOVE(process, link);
	handles_free(&process->handles);
	ranges_free(process);
	kernel_names_free(&process->kernel_names);
	map_free(&process->threads);
	map_free(&process->threads_by_inner_tid);
	free(process->name);
	free(process->caveat);
	free(process->host);
	free(process->container);
	free(process->pod);
	free(process);
}

void emit_behind(struct join_process *process, const struct entry *oldest)
{
	struct process *definition = &process->definition;

	definition->flags &= ~PROCESS_BEHIND;
	definition->flags |= oldest ? PROCESS_BEHIND : 0;
	process->changed = true;
	if (oldest && oldest->type == ENTRY_CALL)
		introduce(oldest);
	else if (definition->id)
		define_process(process, "");
}

bool emit_entry(struct entry *entry, bool forced)
{
	switch (entry->type) {
	case ENTRY_CALL:
		return advance_call(entry, forced);
	case ENTRY_LOSS:
		entry->loss.process = entry->process->definition.id;
		sink_put(entry->process->join->definer.sink, LOSS, .loss = entry->loss);
		break;
	case ENTRY_GAP:
		handles_lose_track(&entry->process->handles);
		entry->loss.process = entry->process->definition.id;
		if (entry->loss.process)
			sink_put(entry->process->join->definer.sink, LOSS, .loss = entry->loss);
		break;
	case ENTRY_RANGE:
		ranges_emit(entry->process, entry->range);
		break;
	case ENTRY_THREAD_END:
		end_thread(entry->process, entry->thread);
		break;
	case ENTRY_PROCESS_END:
		end_process(entry->process, entry->end_ns);
		break;
	}
	return true;
}
