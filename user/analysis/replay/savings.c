// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/savings.h"

#include "analysis/replay/outcome.h"
#include "model/loss.h"

/* 4 MB. A schedule is cut at the next wait, where the host has the least lead to lose. */
#define SCHEDULE_TASKS (1 << 16)
#define SCHEDULE_TASKS_MAX (SCHEDULE_TASKS - 64)
#define SCHEDULE_TASKS_USUAL (SCHEDULE_TASKS / 4 * 3)
/* There are no savings if more than one in so many: */
#define UNTIMED_RARITY 100 /* launches has no device times, or */
#define MISFIT_RARITY 20   /* nanoseconds is missing from the unchanged replay, or too much. */
/* So many launches may still be queued, and so have no times, when a trace ends. */
#define BACKLOG_MAX 4096
/* How far back, among the waits of all threads, a sync looks for its copy. */
#define COPY_SEARCH_MAX 64
/* 128 MB of schedules are kept for the plans of all processes that have ended. */
#define KEPT_TASKS_MAX (1 << 21)
/* The ranks that run at one time share 32 MB for their latest tasks, but each has this many. */
#define RANKS_TASKS_MAX (1 << 19)
#define RANK_TASKS_MIN 2048

struct scheduled_wait {
	struct row *row;
	size_t task; /* one more than its index; 0 if it has none */
	uint64_t ns;
	uint32_t tid;
	bool blocked, doubtful;
};

struct process_savings {
	struct schedule_builder builder;
	ARRAY(struct scheduled_wait) waits;
	struct scenarios scenarios;
	struct kept_schedules kept;
	struct rank_tasks rank;
	struct outcome outcome;
	struct replay_check check;
	uint64_t lost_calls;
	bool awaits_first_call, finished;
};

struct savings {
	struct observer observer;
	struct catalog *catalog;
	const struct view *view;
	ARRAY(struct process_savings *) processes; /* by id */
	ARRAY(uint32_t) running;
	uint64_t lost_calls; /* of no known process */
	struct delay_listener listener;
	size_t kept_tasks, kept_rank_tasks; /* of the processes that have ended */
	size_t running_ranks;
	ARRAY(struct job_replay *) jobs;
};

static struct savings *savings_of(struct observer *observer)
{
	return container_of(observer, struct savings, observer);
}

/* Times count from the first call; or, if call_ns is 0, from the process's start. */
static inline struct process_savings *obtain_process(struct savings *savings, uint32_t id,
						     uint64_t call_ns)
{
	struct process_savings **process = array_at(&savings->processes, id);

	if (!*process) {
		*process = alloc_new(struct process_savings);
		schedule_builder_init(&(*process)->builder, savings->catalog, id,
				      call_ns ?: catalog_process(savings->catalog, id)->start_ns);
		array_push(&savings->running, id);
	}
	return (*process)->finished ? NULL : *process;
}

static void play_schedule(const struct savings *savings, struct process_savings *process,
			  bool is_last)
{
	struct schedule *schedule = &process->builder.schedule;

	deadlines_settle(&process->builder.host.deadlines, schedule);
	array_each(wait, &process->waits) {
		struct row *row = wait->row;

		row->calls++;
		row->doubtful_calls += wait->doubtful;
		if (!wait->task || wait->doubtful)
			continue;
		row->schedule_ns += MAX(wait->ns, 1);
		row->blocked_ns += wait->blocked ? wait->ns : 0;
		schedule->tasks.items[wait->task - 1].row = row->index;
	}
	rank_tasks_add_schedule(
		&process->rank, schedule, &process->scenarios.evaluator,
		MAX(RANKS_TASKS_MAX / MAX(savings->running_ranks, 2), RANK_TASKS_MIN));
	kept_schedules_add(&process->kept, schedule, &process->scenarios.evaluator, is_last);
	scenarios_play(&process->scenarios, schedule);
	process->builder.threads.late.thread = NULL;
	if (is_last)
		kept_schedules_take_last(&process->kept, schedule);
	schedule->tasks.count = process->waits.count = 0;
}

/* Ending a context or setting its limits counts as a free or an allocation, but is no fault. */
static bool handles_memory(const struct catalog *catalog, const struct call *call)
{
	const char *api;

	if (call->kind != CALL_ALLOC && call->kind != CALL_FREE)
		return false;
	api = catalog_text(catalog, call->api);
	return !strstr(api, "Ctx") && !strstr(api, "Device");
}

static bool can_be_removed(const struct catalog *catalog, const struct resolved_call *resolved)
{
	if (!resolved->is_wait || resolved->origin.cause == WAIT_IMPLICIT)
		return handles_memory(catalog, resolved->call);
	return resolved->origin.cause != WAIT_QUEUE_FULL;
}

/* Moves the copy's wait, which is its thread's last, to the row that it shares with its sync. */
static void move_copy_to_row(struct process_savings *process, struct row *row, uint32_t tid)
{
	for (size_t back = 1; back <= MIN(process->waits.count, COPY_SEARCH_MAX); back++) {
		struct scheduled_wait *copy = &process->waits.items[process->waits.count - back];
		struct wait_origin key = row->origin;

		if (copy->tid != tid)
			continue;
		/* The copy may lie outside a selection. */
		if (copy->row->kind != CALL_COPY || copy->row->origin.api != key.copy_api)
			return;
		key.stack = copy->row->origin.stack;
		if (key.stack != row->origin.stack)
			scenarios_row(&process->scenarios, &key, CALL_COPY)->leads_to = row->index;
		copy->row = row;
		return;
	}
}

static bool follows_copy_wait(const struct resolved_call *resolved)
{
	return resolved->copy && resolved->copy->was_wait;
}

static void note_wait(struct savings *savings, struct process_savings *process,
		      const struct resolved_call *resolved)
{
	const struct call *call = resolved->call;
	struct wait_origin key = resolved->is_wait ? row_key_of(resolved->origin) :
						     (struct wait_origin){ .process = call->process,
									   .api = call->api,
									   .cause = WAIT_IMPLICIT };
	struct scheduled_wait wait = { .task = process->builder.last_wait,
				       .ns = call->end_ns - call->start_ns,
				       .tid = call->tid,
				       .blocked = resolved->is_wait };
	bool failed = call->result && call->result != CUDA_RESULT_NOT_READY;

	key.stack = catalog_site_of(savings->catalog, call->stack);
	wait.row = scenarios_row(&process->scenarios, &key, call->kind);
	if (wait.task)
		wait.doubtful =
			resolved->ending.unexplained || failed || (call->flags & CALL_UNRESOLVED);
	else /* A thread joins the replay at its first launch, which this wait may have held up. */
		wait.doubtful = !resolved->feeds_gpu && resolved->ending.work_end_ns &&
				process->builder.threads.count;
	if (follows_copy_wait(resolved))
		move_copy_to_row(process, wait.row, call->tid);
	array_push(&process->waits, wait);
}

/* The last polls of a loop that was interrupted can be too few to be a wait of their own. */
static void prolong_wait(struct process_savings *process, const struct call *call)
{
	for (size_t back = 1; back <= MIN(process->waits.count, COPY_SEARCH_MAX); back++) {
		struct scheduled_wait wait = process->waits.items[process->waits.count - back];

		if (wait.tid != call->tid)
			continue;
		wait.task = process->builder.last_wait;
		wait.ns = call->end_ns - call->start_ns;
		if (wait.row->origin.cause == WAIT_POLLING)
			array_push(&process->waits, wait);
		return;
	}
}

struct wait_origin savings_origin_of_delay(uint32_t process, struct delay_origin delay)
{
	return (struct wait_origin){ process, .stack = delay.site,
				     .cause = WAIT_CAUSE_COUNT + delay.kind };
}

static void note_delays(struct savings *savings, struct process_savings *process, uint32_t id)
{
	const struct host_time *host = &process->builder.host;

	array_each(delay, &host->scheduled) {
		struct wait_origin key = savings_origin_of_delay(id, delay->origin);
		struct row *row = scenarios_row(&process->scenarios, &key, CALL_OTHER);

		row->is_delay = true;
		array_push(&process->waits,
			   (struct scheduled_wait){ row, delay->task + 1, (uint64_t)delay->ns });
	}
	for (size_t i = 0; savings->listener.hear && i < host->delays.parts.count; i++)
		savings->listener.hear(savings->listener.context, id, &host->delays.parts.items[i]);
}

static void note_exchanges(struct savings *savings, struct process_savings *process,
			   const struct resolved_call *resolved)
{
	bool was_rank = process->rank.communicates;

	rank_tasks_add_launch(&process->rank, savings->catalog, resolved,
			      process->builder.last_launch - 1, process->builder.zero_ns);
	savings->running_ranks += process->rank.communicates && !was_rank;
}

static void take_part(void *context, const struct meeting_part *part)
{
	struct savings *savings = context;
	struct process_savings *process = array_get(&savings->processes, part->process);

	if (process && process->rank.communicates)
		array_push(&process->rank.parts, *part);
}

static void take_call(struct observer *observer, const struct resolved_call *resolved)
{
	const struct call *call = resolved->call;
	struct savings *savings = savings_of(observer);
	struct process_savings *process = obtain_process(savings, call->process, call->start_ns);
	bool selected = call->start_ns >= view_from_ns(savings->view) &&
			call->end_ns <= view_to_ns(savings->view);
	size_t length;

	if (!process)
		return;
	if (unlikely(process->awaits_first_call)) {
		process->awaits_first_call = false;
		process->builder.origin_ns = process->builder.zero_ns = call->start_ns;
	}
	length = MAX(process->builder.schedule.tasks.count, process->waits.count);
	length = MAX(length, process->rank.new_exchanges);
	if (length >= (resolved->is_wait && !follows_copy_wait(resolved) ? SCHEDULE_TASKS_USUAL :
									   SCHEDULE_TASKS_MAX))
		play_schedule(savings, process, false);
	schedule_builder_add(&process->builder, resolved);
	note_delays(savings, process, call->process);
	if (process->builder.last_launch && savings->catalog->processes.count > 1)
		note_exchanges(savings, process, resolved);
	/* A wait at either edge of what was seen is left alone, and not held against its origin. */
	if (!selected || (call->flags & CALL_UNFINISHED) ||
	    (resolved->ending.unexplained && !process->builder.period_has_times))
		return;
	if (can_be_removed(savings->catalog, resolved))
		note_wait(savings, process, resolved);
	else if (process->builder.resumed_spinning)
		prolong_wait(process, call);
}

static void take_span(struct observer *observer, const struct thread_span *span)
{
	struct savings *savings = savings_of(observer);
	bool is_new = !array_get(&savings->processes, span->process);
	struct process_savings *process = obtain_process(savings, span->process, 0);

	if (!process)
		return;
	process->awaits_first_call |= is_new;
	delays_add_span(&process->builder.host.delays, savings->catalog, span);
}

static void take_supply(struct observer *observer, const struct supply *supply)
{
	struct process_savings *process =
		array_get(&savings_of(observer)->processes, supply->process);

	if (process && !process->finished)
		supply_limits_add(&process->builder.host.supply_limits, supply);
}

static void take_loss(struct observer *observer, const struct loss *loss)
{
	struct savings *savings = savings_of(observer);
	struct process_savings *process;

	if (!loss_infos[loss->cause].hides_calls)
		return;
	if (!loss->process)
		savings->lost_calls += loss->count;
	else if ((process = obtain_process(savings, loss->process, 0)))
		process->lost_calls += loss->count;
}

static const char *find_obstacle(const struct savings *savings, uint32_t id)
{
	const struct process_savings *process = savings->processes.items[id];
	const struct schedule_builder *builder = &process->builder;
	const struct replay_check *check = &process->check;
	uint64_t allowed_ns = check->recorded_ns / MISFIT_RARITY;
	uint32_t flags = catalog_process(savings->catalog, id)->flags;
	uint64_t untimed = builder->untimed_launches +
			   (builder->untimed_lately > BACKLOG_MAX ? builder->untimed_lately : 0);

	if (flags & PROCESS_SAMPLED)
		return "its launches were watched only in windows";
	if (!(flags & PROCESS_DEVICE_TIMES) ||
	    (!builder->timed_launches && builder->untimed_lately))
		return "there are no device times";
	if (savings->lost_calls || process->lost_calls)
		return "calls were lost";
	if (untimed * UNTIMED_RARITY > builder->timed_launches)
		return "too many device times are missing";
	if (check->replayed_ns > check->recorded_ns + allowed_ns ||
	    check->replayed_ns + allowed_ns < check->recorded_ns)
		return "what the trace shows does not account for the length of the run";
	return NULL;
}

static bool has_holes(const struct savings *savings, const struct process_savings *process)
{
	const struct schedule_builder *builder = &process->builder;

	return builder->untimed_launches + savings->lost_calls + process->lost_calls >
	       (builder->timed_launches ?: builder->untimed_lately) / UNTIMED_RARITY;
}

static void finish_process(struct savings *savings, uint32_t id)
{
	struct process_savings *process = savings->processes.items[id];

	play_schedule(savings, process, true);
	if (savings->kept_tasks + kept_schedules_tasks(&process->kept) > KEPT_TASKS_MAX)
		kept_schedules_free(&process->kept);
	savings->kept_tasks += kept_schedules_tasks(&process->kept);
	if (savings->kept_rank_tasks + process->rank.latest.tasks.count > KEPT_TASKS_MAX)
		rank_tasks_free(&process->rank);
	savings->kept_rank_tasks += process->rank.latest.tasks.count;
	process->finished = true;
	process->check.replayed = process->builder.timed_launches;
	process->check.recorded_ns = whole_ns(process->builder.schedule.end_ns);
	process->check.replayed_ns = whole_ns(process->scenarios.evaluator.start_end_ns);
	schedule_builder_finish(&process->builder);
	evaluator_free(&process->scenarios.evaluator);
	array_free(&process->waits);
}

/* A host may run any number of processes one after another, so each gives up its schedule. */
static void finish_ended(struct observer *observer, uint64_t time_ns)
{
	struct savings *savings = savings_of(observer);

	for (size_t i = savings->running.count; i--;) {
		uint32_t id = savings->running.items[i];

		if (time_ns != TIME_NEVER && !catalog_process(savings->catalog, id)->end_ns)
			continue;
		finish_process(savings, id);
		array_remove(&savings->running, i, 1);
	}
	if (!savings->running.count)
		savings->running_ranks = 0;
}

struct savings *savings_new(struct catalog *catalog, const struct view *view)
{
	struct savings *savings = alloc_new(struct savings);

	savings->observer = (struct observer){ .loss = take_loss,
					       .settled = finish_ended,
					       .resolved = take_call,
					       .thread_span = take_span,
					       .supply = take_supply };
	savings->catalog = catalog;
	savings->view = view;
	return savings;
}

void savings_set_listener(struct savings *savings, struct delay_listener listener)
{
	savings->listener = listener;
}

struct meeting_listener savings_meeting_listener(struct savings *savings)
{
	return (struct meeting_listener){ take_part, savings };
}

struct observer *savings_observer(struct savings *savings)
{
	return &savings->observer;
}

void savings_finish(struct savings *savings, const struct summary *summary)
{
	finish_ended(&savings->observer, TIME_NEVER);
	for (uint32_t id = 0; id < savings->processes.count; id++) {
		struct process_savings *process = savings->processes.items[id];

		if (!process)
			continue;
		process->check.obstacle = find_obstacle(savings, id);
		process->check.has_holes = has_holes(savings, process);
		process->outcome =
			(struct outcome){ &process->builder, &process->scenarios, &process->kept };
		process->outcome.ran_collectives = id < summary->processes.count &&
						   summary->processes.items[id] &&
						   summary->processes.items[id]->collectives;
	}
}

void savings_join(struct savings *savings, const uint32_t *processes, size_t count,
		  bool lacks_ranks)
{
	ARRAY(struct job_member) members = { 0 };
	uint64_t origin_ns = TIME_NEVER;
	struct job_replay *job;

	if (!savings || count < 2)
		return;
	for (size_t i = 0; i < count; i++) {
		const struct process_savings *rank = array_get(&savings->processes, processes[i]);

		if (!rank || rank->check.obstacle || !rank->rank.latest.tasks.count)
			return;
		origin_ns = MIN(origin_ns, rank->builder.origin_ns);
	}
	for (size_t i = 0; i < count; i++) {
		struct process_savings *rank = savings->processes.items[processes[i]];

		array_push(&members,
			   (struct job_member){ &rank->rank, &rank->scenarios,
						(double)(rank->builder.origin_ns - origin_ns) });
	}
	job = job_replay_new(members.items, count);
	for (size_t i = 0; i < count; i++) {
		struct outcome *outcome = &savings->processes.items[processes[i]]->outcome;

		outcome->job = job;
		outcome->job_offset_ns = members.items[i].offset_ns;
		outcome->job_ranks = count;
		outcome->job_is_estimate = lacks_ranks || !job_replay_is_whole(job);
	}
	array_push(&savings->jobs, job);
	array_free(&members);
}

void savings_free(struct savings *savings)
{
	if (!savings)
		return;
	array_each(entry, &savings->processes) {
		struct process_savings *process = *entry;

		if (!process)
			continue;
		schedule_builder_free(&process->builder);
		scenarios_free(&process->scenarios);
		kept_schedules_free(&process->kept);
		rank_tasks_free(&process->rank);
		array_free(&process->waits);
		free(process);
	}
	array_each(job, &savings->jobs)
		job_replay_free(*job);
	array_free(&savings->jobs);
	array_free(&savings->processes);
	array_free(&savings->running);
	free(savings);
}

static const struct process_savings *find_process(const struct savings *savings, uint32_t id)
{
	return savings && id < savings->processes.count ? savings->processes.items[id] : NULL;
}

static const struct row *find_row(const struct savings *savings, const struct wait_origin *origin)
{
	const struct process_savings *process = find_process(savings, origin->process);

	return process ? scenarios_find_row(&process->scenarios, origin) : NULL;
}

static struct saving answer(const struct savings *savings, uint32_t id, struct scenario_key key,
			    uint64_t from_ns)
{
	const struct process_savings *process = find_process(savings, id);

	if (!process || process->check.obstacle)
		return (struct saving){ 0 };
	return outcome_of_scenario(&process->outcome, key, from_ns);
}

static struct saving answer_for_origin(const struct savings *savings,
				       const struct wait_origin *origin, enum scenario_kind kind,
				       uint64_t from_ns)
{
	const struct row *row = find_row(savings, origin);

	if (!row)
		return (struct saving){ 0 };
	return answer(savings, origin->process, (struct scenario_key){ kind, row->index }, from_ns);
}

struct saving savings_of_origin(const struct savings *savings, const struct wait_origin *origin,
				uint64_t from_ns)
{
	return answer_for_origin(savings, origin, SCENARIO_ORIGIN, from_ns);
}

struct saving savings_of_narrowing(const struct savings *savings, const struct wait_origin *origin,
				   uint64_t from_ns)
{
	return answer_for_origin(savings, origin, SCENARIO_NARROWED, from_ns);
}

struct saving savings_of_site(const struct savings *savings, uint32_t process, uint32_t site,
			      uint32_t api)
{
	return answer(savings, process, (struct scenario_key){ SCENARIO_SITE, site, api }, 0);
}

struct saving savings_of_what_if(const struct savings *savings, uint32_t process,
				 enum what_if what_if, uint64_t from_ns)
{
	return answer(savings, process, (struct scenario_key){ SCENARIO_WHAT_IF, what_if },
		      from_ns);
}

double savings_of_sets(const struct savings *savings, const struct set_question *question,
		       const change_set *sets, size_t count, uint64_t *gains_ns)
{
	const struct process_savings *process = find_process(savings, question->process);

	memset(gains_ns, 0, count * sizeof(*gains_ns));
	if (!process || process->check.obstacle)
		return 0;
	return outcome_of_sets(&process->outcome, question, sets, count, gains_ns);
}

uint64_t savings_deadline_period_ns(const struct savings *savings, uint32_t id,
				    struct delay_origin delay)
{
	const struct process_savings *process = find_process(savings, id);

	return process ? deadlines_period_ns(&process->builder.host.deadlines, delay) : 0;
}

size_t savings_ranks_joined(const struct savings *savings, uint32_t id)
{
	const struct process_savings *process = find_process(savings, id);

	return process && process->outcome.job ? process->outcome.job_ranks : 1;
}

bool savings_is_top(const struct savings *savings, const struct wait_origin *origin)
{
	const struct row *row = find_row(savings, origin);

	return row && row->is_top;
}

void savings_withhold(struct savings *savings, uint32_t id, const char *obstacle)
{
	struct process_savings *process = savings ? array_get(&savings->processes, id) : NULL;

	if (process)
		process->check.obstacle = obstacle;
}

struct replay_check savings_check(const struct savings *savings, uint32_t id)
{
	const struct process_savings *process = find_process(savings, id);

	return process ? process->check : (struct replay_check){ 0 };
}
