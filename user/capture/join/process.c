// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/process.h"

#include "capture/join/emit.h"
#include "capture/join/join.h"
#include "capture/join/tap.h"
#include "model/cuda_call.h"

struct join_process {
	struct intake *intake;
	struct agent_status agent;
	struct calls calls;
	struct device_ops ops;
	struct ranges ranges;
	struct emitter emitter;
	struct found_waits found_waits;
	bool ended;
};

static uint32_t pid_of(const struct join_process *process)
{
	return process->emitter.definition.pid;
}

struct join_process *process_new(struct intake *intake, struct definer *definer, uint32_t pid,
				 uint64_t start_ns)
{
	struct join_process *process = alloc_new(struct join_process);
	struct agent_status *agent = &process->agent;

	tap_numbers(TAP_PROCESS, pid, start_ns);
	process->intake = intake;
	process->calls = (struct calls){ intake, process, definer, agent, -1 };
	device_ops_init(&process->ops, &intake->queue, process, definer, agent);
	process->ranges =
		(struct ranges){ intake, process, definer, agent, &process->calls.threads };
	process->emitter =
		(struct emitter){ definer,
				  &process->calls,
				  agent,
				  &process->ops,
				  &process->ranges,
				  { .pid = pid, .rank = RANK_NONE, .start_ns = start_ns } };
	return process;
}

void process_free(struct join_process *process)
{
	emit_free(&process->emitter);
	ranges_free(&process->ranges);
	device_ops_free(&process->ops);
	calls_free(&process->calls);
	array_free(&process->found_waits.list);
	free(process);
}

void join_describe(struct join_process *process, const char *name, uint32_t rank)
{
	struct emitter *emitter = &process->emitter;

	emit_set_text(emitter, &emitter->name, name);
	emitter->changed |= emitter->definition.rank != rank;
	emitter->definition.rank = rank;
}

void join_set_host(struct join_process *process, const char *name, uint64_t boot_id,
		   uint64_t start_ticks)
{
	struct emitter *emitter = &process->emitter;

	emitter->definition.flags |= PROCESS_HAS_HOST;
	emitter->definition.boot_id = boot_id;
	emitter->definition.start_ticks = start_ticks;
	emit_set_text(emitter, &emitter->host, name);
}

void join_set_job(struct join_process *process, const char *id, uint32_t world_size)
{
	struct emitter *emitter = &process->emitter;

	emitter->changed |= emitter->definition.world_size != world_size;
	emitter->definition.world_size = world_size;
	emitter->definition.flags |= id || world_size ? PROCESS_HAS_JOB : 0;
	emit_set_text(emitter, &emitter->job, id);
}

void join_set_container(struct join_process *process, const char *id, const char *name,
			const char *pod)
{
	process->emitter.definition.flags |= name ? PROCESS_HAS_CONTAINER_NAME : 0;
	emit_set_text(&process->emitter, &process->emitter.container_name, name);
	emit_set_text(&process->emitter, &process->emitter.container, id);
	emit_set_text(&process->emitter, &process->emitter.pod, pod);
}

void join_set_caveat(struct join_process *process, const char *text)
{
	emit_set_text(&process->emitter, &process->emitter.caveat, text);
}

void join_set_cost(struct join_process *process, uint64_t ns)
{
	uint64_t count = process->calls.count;

	process->emitter.definition.call_cost_ns = count ? MIN(ns / count, UINT32_MAX) : 0;
}

void join_set_late(struct join_process *process, bool late)
{
	tap_numbers(TAP_LATE, pid_of(process), late);
	process->calls.late = late;
}

void join_set_sources(struct join_process *process, int proc_fd, bool has_probes)
{
	tap_numbers(TAP_SOURCES, pid_of(process), has_probes);
	process->calls.proc_fd = proc_fd;
	process->agent.only_source = !has_probes;
	process->emitter.definition.flags |= has_probes ? 0 : PROCESS_NO_PROBES;
}

void join_note_gap(struct join_process *process)
{
	process->emitter.changed |= !process->calls.sampled;
	process->emitter.definition.flags |= PROCESS_SAMPLED;
	process->calls.sampled = process->calls.window_due = true;
}

struct awaited_returns join_awaited_returns(const struct join_process *process)
{
	struct awaited_returns open = { 0 };
	const struct thread_slot *slot;

	map_each(slot, &process->calls.threads.living) {
		const struct entry *entry = slot->thread->latest;

		if (!entry || !entry->pending.awaits_return)
			continue;
		open.at_level[cuda_call_gate_level(entry->pending.api)] = true;
		open.from_window |= !(entry->pending.call.flags & CALL_OUTSIDE_WINDOW);
	}
	return open;
}

bool join_sees_wait(const struct join_process *process, uint32_t tid)
{
	const struct join_thread *thread = threads_find(&process->calls.threads, tid);
	const struct entry *entry = thread ? thread->latest : NULL;

	return entry && entry->pending.seen_open && entry->pending.awaits_return;
}

struct found_waits *join_found_waits(struct join_process *process)
{
	return &process->found_waits;
}

bool join_knows_thread(const struct join_process *process, uint32_t tid)
{
	return threads_find(&process->calls.threads, tid);
}

void join_put_evidence(struct join_process *process, enum evidence_kind kind,
		       const struct found_wait *at)
{
	found_wait_emit_evidence(at, kind, &process->calls.threads, &process->emitter);
}

void join_put_nccl_calls(struct join_process *process, bool saw_first, uint64_t now_ns)
{
	struct emitter *emitter = &process->emitter;
	const struct join_collectives *own = &emitter->collectives;

	if (emitter->definition.id)
		last_collectives_emit(
			&own->last, emitter->definer, emitter->definition.id,
			saw_first && own->ring_drops == process->calls.intake->drops_seen, now_ns);
}

bool join_has_calls(const struct join_process *process)
{
	return process->calls.any;
}

void join_probe_event(struct join_process *process, const struct probe_header *event)
{
	if (unlikely(tap_is_on))
		tap_probe_event(pid_of(process), event);
	if (unlikely(event->type == PROBE_COLLECTIVE))
		join_collectives_add(&process->emitter.collectives, (const void *)event);
	else
		calls_take_probe_event(&process->calls, event);
}

void join_stack(struct join_process *process, const struct probe_stack *event,
		struct resolved_stack stack)
{
	if (unlikely(tap_is_on))
		tap_stack(pid_of(process), process->emitter.definer, event, stack.frame);
	calls_take_stack(&process->calls, event, stack);
}

void join_runtime_launch(struct join_process *process, const struct probe_call *event,
			 uint32_t kernel)
{
	calls_take_runtime_launch(&process->calls, event, kernel);
}

void join_add_span(struct join_process *process, const struct thread_span *span)
{
	struct intake *intake = process->intake;
	uint64_t start_ns = MAX(span->start_ns, intake->passed_ns);
	struct entry *entry;

	if (span->end_ns <= start_ns)
		return;
	entry = queue_new_entry(&intake->queue, ENTRY_SPAN, process);
	entry->span = *span;
	entry->span.start_ns = start_ns;
	queue_insert(&intake->queue, entry, start_ns);
}

void join_add_supply(struct join_process *process, const struct supply *supply)
{
	struct entry *entry = queue_new_entry(&process->intake->queue, ENTRY_SUPPLY, process);

	entry->supply = *supply;
	queue_insert(&process->intake->queue, entry, supply->time_ns);
}

void join_forget_kernel_names(struct join_process *process)
{
	kernel_names_free(&process->calls.kernel_names);
	process->calls.names_unprobed = true;
}

static void expect_agent(struct join_process *process)
{
	process->agent.expected_ns = clock_now_ns();
	/* The daemon wakes one agent again and again. */
	process->agent.report = (struct agent_report){ 0 };
	process->agent.gone = false;
	device_ops_begin_session(&process->ops);
}

void join_expect_agent(struct join_process *process)
{
	tap_numbers(TAP_EXPECT_AGENT, pid_of(process), false);
	expect_agent(process);
}

static bool take_log(struct join_process *process, const struct agent_call *log)
{
	if (log->enter_ns > log->exit_ns || !cuda_call_is_logged(log->api))
		return false;
	device_ops_take_log(&process->ops, log, calls_take_log(&process->calls, log));
	return true;
}

/* They name no call and no stream, so they keep no order with calls. */
static bool take_migration(struct join_process *process, const struct agent_migration *moved)
{
	struct migration migration = { moved->start_ns,
				       moved->busy_ns,
				       moved->bytes,
				       moved->prefetched_bytes,
				       process->emitter.definition.id,
				       moved->direction };

	if (!migration_is_sound(&migration))
		return false;
	if (migration.process &&
	    agent_status_is_on_our_clock(&process->agent, migration.start_ns, migration.start_ns))
		sink_put(process->emitter.definer->sink, MIGRATION, .migration = migration);
	return true;
}

static bool take_agent_record(struct join_process *process, const struct agent_record *record)
{
	switch (record->type) {
	case AGENT_RECORD_ENTRY:
		return calls_take_agent_entry(&process->calls, &record->entry);
	case AGENT_RECORD_LAUNCH:
		return calls_take_agent_launch(&process->calls, &record->entry);
	case AGENT_RECORD_CALL:
		return take_log(process, &record->call);
	case AGENT_RECORD_POLLS:
		return calls_take_agent_polls(&process->calls, &record->polls);
	case AGENT_RECORD_OP:
		return device_ops_take_op(&process->ops, &record->op);
	case AGENT_RECORD_NAME:
		return device_ops_take_name(&process->ops, &record->name);
	case AGENT_RECORD_GPU:
		return device_ops_take_gpu(&process->ops, &record->gpu);
	case AGENT_RECORD_MIGRATION:
		return take_migration(process, &record->migration);
	case AGENT_RECORD_OVERHEAD:
		device_ops_take_overhead(&process->ops, &record->overhead);
		return true;
	case AGENT_RECORD_STREAM:
		handles_note_stream_kind(
			&process->emitter.handles,
			agent_stream_key(record->stream.context_id, record->stream.stream_id),
			record->stream.non_blocking);
		return true;
	case AGENT_RECORD_RANGE_NAME:
	case AGENT_RECORD_RANGE_OPEN:
	case AGENT_RECORD_RANGE_CLOSE:
		return ranges_take_record(&process->ranges, record);
	default:
		return record->type == AGENT_RECORD_RAW;
	}
}

void join_agent_record(void *context, const struct agent_record *record)
{
	struct join_process *process = context;

	if (unlikely(tap_is_on))
		tap_agent_record(pid_of(process), record);
	if (!take_agent_record(process, record))
		process->agent.damaged++;
}

const struct told_launch *join_last_launch(const struct join_process *process)
{
	return process->calls.last_launch.header.time_ns ? &process->calls.last_launch : NULL;
}

uint32_t join_thread_id(struct join_process *process, uint32_t inner_tid)
{
	struct calls *calls = &process->calls;
	const struct join_thread *thread =
		threads_find_inner(&calls->threads, inner_tid) ?:
			threads_add_inner(&calls->threads, calls->proc_fd, inner_tid);

	return thread ? thread->tid : 0;
}

static void note_loss(struct join_process *process, enum loss_cause cause, uint64_t count)
{
	struct queue *queue = &process->intake->queue;
	struct agent_status *agent = &process->agent;
	struct entry *entry;

	if (!count)
		return;
	agent->last_drop_ns = clock_now_ns();
	agent->drops_unmatched += count;
	entry = queue_new_entry(queue, ENTRY_LOSS, process);
	entry->loss = (struct loss){ agent->last_drop_ns, count, cause };
	queue_insert(queue, entry, agent->last_drop_ns);
}

void join_agent_report(struct join_process *process, const struct agent_report *report,
		       bool complete, uint64_t damaged)
{
	struct agent_status *agent = &process->agent;
	bool tells_calls = agent->only_source || agent->tells_launches;
	uint64_t calls_lost = tells_calls ? report->calls_dropped : 0;

	if (tap_is_on)
		tap_agent_report(pid_of(process), report, complete, damaged);
	damaged += agent->damaged;
	agent->damaged = 0;
	ranges_take_report(&process->ranges, report, complete, damaged);
	note_loss(process, LOSS_AGENT_CALLS, calls_lost);
	note_loss(process, LOSS_AGENT_RING_FULL,
		  report->calls_dropped - calls_lost + report->ring_dropped);
	if (report->stacks_dropped)
		sink_put(process->emitter.definer->sink, LOSS,
			 .loss = { report->taken_ns, report->stacks_dropped, LOSS_STACK_OR_NAME });
	note_loss(process, LOSS_CUPTI_DROPPED, report->cupti_dropped);
	note_loss(process, LOSS_AGENT_RING_DAMAGED, damaged);
	note_loss(process, LOSS_DEVICE_RECORD_UNMATCHED, process->ops.unplaced);
	process->ops.unplaced = 0;
	if (calls_lost || (damaged && tells_calls)) {
		if (!agent->calls_lost_until_ns)
			agent->calls_lost_from_ns = agent->report.taken_ns;
		agent->calls_lost_until_ns = agent->last_drop_ns;
	}
	if (!complete)
		return;
	agent->report = *report;
	agent->gone |= report->state == AGENT_STOPPED;
	device_ops_review_ids(&process->ops);
}

struct agent_wishes join_agent_wishes(struct join_process *process)
{
	struct device_ops *ops = &process->ops;
	bool ids_failed = ops->check.of_streams.failed || ops->check.of_graphs.failed;

	return (struct agent_wishes){ cupti_repair_wants_api_records(&ops->repair, ids_failed),
				      cupti_repair_wants_restart(&ops->repair, clock_now_ns()) };
}

void join_note_restart(struct join_process *process)
{
	tap_numbers(TAP_EXPECT_AGENT, pid_of(process), true);
	note_loss(process, LOSS_CUPTI_RESTARTED, 1);
	cupti_repair_note_restart(&process->ops.repair, clock_now_ns());
	process->agent.drops_unmatched = 0;
	expect_agent(process);
}

void process_stop(struct join_process *process, uint64_t end_ns)
{
	calls_stop(&process->calls, end_ns);
}

void join_end_process(struct join_process *process, uint64_t end_ns)
{
	struct queue *queue = &process->intake->queue;
	struct entry *entry = queue_new_entry(queue, ENTRY_PROCESS_END, process);

	tap_numbers(TAP_END, pid_of(process), end_ns);
	entry->end_ns = MIN(end_ns, process->intake->end_ns);
	calls_end(&process->calls, entry->end_ns);
	ranges_end(&process->ranges, entry->end_ns);
	process->ended = process->agent.gone = true;
	queue_insert(queue, entry, queue->latest_ns + 1);
}

void process_cut_off(struct join_process *process, uint64_t end_ns)
{
	process->emitter.cut_off = true;
	if (!process->ended)
		join_end_process(process, end_ns);
}

static bool log_may_come(const struct join_process *process, const struct pending_call *pending)
{
	return (process->agent.expected_ns &&
		ranges_may_come(&process->ranges, pending->entered_ns)) ||
	       agent_status_may_log(&process->agent, pending);
}

static bool may_queue_timed_work(const struct entry *entry)
{
	return call_kind_enqueues(entry->pending.call.kind) &&
	       agent_status_covers(&entry->process->agent, &entry->pending);
}

/* What it may have queued is missing from here on, and not only from when it returns. */
static void set_aside(struct entry *entry, enum advance how)
{
	struct emitter *emitter = &entry->process->emitter;
	struct pending_call *pending = &entry->pending;

	calls_give_up_log(entry);
	emit_definitions(emitter, pending);
	if (how == ADVANCE_FOR_MEMORY || may_queue_timed_work(entry)) {
		emit_loss(emitter, (struct loss){ pending->call.start_ns, 1, LOSS_CALL_SET_ASIDE });
		handles_lose_track(&emitter->handles);
	}
	pending->set_aside = true;
	pending->call.flags |= CALL_UNRESOLVED;
	pending->call.stream = 0;
}

static void resolve(struct entry *entry, bool ahead)
{
	if (entry->pending.awaits_log)
		calls_give_up_log(entry);
	emit_resolve(&entry->process->emitter, entry, ahead);
}

static bool advance_call(struct entry *entry, enum advance how)
{
	struct join_process *process = entry->process;
	struct pending_call *pending = &entry->pending;
	enum ops_status status;

	if (unlikely(pending->is_repeat)) {
		calls_forget(&process->calls, entry);
		return true;
	}
	if (pending->awaits_return && !calls_peek_return(&process->calls, entry)) {
		if (how != ADVANCE_IF_COMPLETE)
			set_aside(entry, how);
		return pending->set_aside;
	}
	if (!pending->resolved) {
		if (how == ADVANCE_IF_COMPLETE && log_may_come(process, pending))
			return false;
		resolve(entry, false);
	}
	if (unlikely(process->ops.by_order.count) && !(pending->call.flags & CALL_UNRESOLVED))
		emit_unmatched(&process->emitter, pending->entered_ns);
	status = device_ops_settle(&process->ops, entry, how != ADVANCE_IF_COMPLETE);
	if (status == OPS_AWAITED)
		return false;
	emit_call(&process->emitter, entry, status != OPS_COMPLETE, false);
	device_ops_forget(&process->ops, entry);
	calls_forget(&process->calls, entry);
	return true;
}

bool process_advance(struct entry *entry, enum advance how)
{
	struct join_process *process = entry->process;
	struct emitter *emitter = &process->emitter;

	if (likely(entry->type == ENTRY_CALL))
		return advance_call(entry, how);
	if (entry->type == ENTRY_ORPHAN_OPS) {
		emit_orphans(emitter, entry, false);
		device_ops_forget(&process->ops, entry);
	} else if (entry->type == ENTRY_LOSS) {
		emit_loss(emitter, entry->loss);
	} else if (entry->type == ENTRY_LOSS_AGAIN) {
		process_lose_track(process);
		if (emitter->definition.id)
			emit_loss(emitter, entry->loss);
	} else if (entry->type == ENTRY_SPAN) {
		entry->span.process = emitter->definition.id;
		if (entry->span.process)
			sink_put(emitter->definer->sink, THREAD_SPAN, .thread_span = entry->span);
	} else if (entry->type == ENTRY_SUPPLY) {
		entry->supply.process = emitter->definition.id;
		if (entry->supply.process)
			sink_put(emitter->definer->sink, SUPPLY, .supply = entry->supply);
	} else if (entry->type == ENTRY_RANGE) {
		ranges_emit(&process->ranges, entry->range, emitter->definition.id);
	} else {
		emit_unmatched(emitter, TIME_NEVER);
		if (process->ranges.lost)
			emit_loss(emitter, (struct loss){ process->ranges.known_until_ns,
							  process->ranges.lost, LOSS_RANGE });
		emit_process_end(emitter, entry->end_ns, false);
	}
	return true;
}

static bool is_young(const struct join_process *process, uint64_t time_ns)
{
	return time_since(process->intake->horizon_ns, time_ns) <= JOIN_PATIENCE_NS;
}

/* Until it returns, all that can be said of it is that work of its own may be missing. */
static void pass_over(struct entry *entry)
{
	struct emitter *emitter = &entry->process->emitter;

	if (entry->provisional != COPY_NOT_WRITTEN)
		return;
	if (!(entry->pending.call.flags & (CALL_UNRESOLVED | CALL_AFTER_UNSEEN)))
		handles_pin(&emitter->handles, &entry->pending.thread->contexts,
			    &entry->pending.handles, &entry->pending.call);
	if (may_queue_timed_work(entry)) {
		emit_definitions(emitter, &entry->pending);
		emit_loss(emitter,
			  (struct loss){ entry->pending.call.start_ns, 0, LOSS_CALL_SET_ASIDE });
	}
	entry->provisional = COPY_WRITTEN_WITHOUT_OPS;
}

static bool write_call_ahead(struct entry *entry)
{
	struct join_process *process = entry->process;
	struct pending_call *pending = &entry->pending;
	bool young = is_young(process, pending->call.start_ns), first = !pending->resolved;
	enum ops_status status;

	if (!pending->resolved && (pending->awaits_return || log_may_come(process, pending))) {
		/* Its thread's later calls, if it has made any, cannot be resolved before it. */
		if (young || pending->over_by_ns)
			return false;
		pass_over(entry);
		return true;
	}
	if (!pending->resolved)
		resolve(entry, true);
	status = agent_status_of_ops(&process->agent, entry);
	if (status == OPS_AWAITED && young)
		return false;
	if (status != OPS_AWAITED || first || entry->provisional == COPY_NOT_WRITTEN)
		emit_call(&process->emitter, entry, status != OPS_COMPLETE, true);
	entry->provisional = status == OPS_AWAITED ? COPY_WRITTEN_WITHOUT_OPS : COPY_WRITTEN_WHOLE;
	return true;
}

bool process_write_ahead(struct entry *entry)
{
	struct emitter *emitter = &entry->process->emitter;

	if (entry->type == ENTRY_CALL)
		return entry->pending.is_repeat || write_call_ahead(entry);
	if (entry->type == ENTRY_ORPHAN_OPS)
		emit_orphans(emitter, entry, true);
	else if (entry->type == ENTRY_LOSS)
		emit_loss(emitter, entry->loss);
	else if (entry->type == ENTRY_PROCESS_END)
		emit_process_end(emitter, entry->end_ns, true);
	entry->provisional = COPY_WRITTEN_WHOLE;
	return true;
}

size_t process_write_open_waits(struct join_process *process, bool keeps_current, uint64_t until_ns)
{
	struct thread_slot *slot;
	size_t count = 0;
	/* A process is best defined by a call that has returned, which most soon do. */
	bool young_too = keeps_current && process->emitter.definition.id;

	map_each(slot, &process->calls.threads.living) {
		const struct found_wait *found = found_waits_of(&process->found_waits, slot->tid);
		const struct entry *entry = slot->thread->latest;

		if (!entry || (!young_too && is_young(process, entry->pending.call.start_ns)) ||
		    !calls_open_wait(&process->calls, slot->thread, !keeps_current))
			continue;
		if (found && found->start_ns < entry->pending.call.start_ns) {
			slot->thread->latest->pending.seen_open = false;
			continue;
		}
		emit_open_wait(&process->emitter, entry, until_ns);
		count++;
	}
	array_each(found, &process->found_waits.list) {
		if (!process->ended && !join_sees_wait(process, found->thread.header.tid))
			found_wait_emit(found, &process->calls.threads, &process->emitter);
	}
	return count;
}

void process_lose_track(struct join_process *process)
{
	handles_lose_track(&process->emitter.handles);
	process->emitter.missed_calls |= !process->emitter.definition.id;
}

bool process_may_deliver(const struct join_process *process, uint64_t before_ns)
{
	return agent_status_may_deliver(&process->agent, before_ns);
}

void process_set_behind(struct join_process *process, const struct entry *oldest)
{
	emit_behind(&process->emitter, oldest);
}
