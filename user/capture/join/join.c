// SPDX-License-Identifier: BSD-2-Clause
/* The order in which entries leave the queue, and what is done while its front cannot. */
#include "capture/join/join.h"

#include "capture/join/process.h"
#include "capture/join/tap.h"
#include "model/cuda_call.h"

#define PROGRESS_PERIOD_NS (250 * NS_PER_MS)
/* How long a call may keep another thread of its process waiting for its device records. */
#define RECORDS_PATIENCE_NS (10 * NS_PER_S)

/* A key of the two maps. */
struct member {
	struct join_process *process;
};

/* The entries of a process that has fallen behind, from the queue's front to its own. */
struct backlog {
	struct member member;
	struct queue queue;
	size_t count;
	/* The last of its calls that did more than poll. */
	uint32_t working_tid;
	uint64_t working_ns;
};

struct join {
	struct definer definer;
	struct intake intake;
	struct map members;
	struct map backlogs;
	bool keeps_current;
	uint64_t table_drops_seen;
	uint64_t progress_ns;
	uint64_t held_from_ns; /* a span may yet come that began then */
	uint64_t set_aside_ns; /* when a call last was */
	uint64_t next_write_ahead_ns;
	uint64_t written_ahead_until_ns;
	size_t open_waits_written; /* the last time */
};

struct join *join_new(struct sink *sink, uint64_t start_ns, thread_reader *read_thread,
		      void *context)
{
	struct join *join = alloc_new(struct join);

	tap_start(start_ns);
	join->definer.sink = sink;
	join->held_from_ns = TIME_NEVER;
	join->intake = (struct intake){ .read_thread = read_thread,
					.reader_context = context,
					.start_ns = start_ns,
					.stopping_ns = TIME_NEVER,
					.end_ns = TIME_NEVER,
					.latest_start_ns = start_ns };
	queue_init(&join->intake.queue);
	sink_put(sink, TRACE,
		 .trace = { start_ns, clock_read_ns(CLOCK_REALTIME) - (clock_now_ns() - start_ns),
			    SOURCE_LIVE });
	return join;
}

void join_keep_current(struct join *join)
{
	join->keeps_current = true;
}

bool join_keeps_current(const struct join *join)
{
	return join->keeps_current;
}

void join_hold_from(struct join *join, uint64_t time_ns)
{
	join->held_from_ns = time_ns;
}

bool join_is_crowded(const struct join *join)
{
	return join->intake.queue.allocated >
	       (join->keeps_current ? JOIN_CURRENT_QUEUE_MAX / 2 : JOIN_QUEUE_MAX / 4);
}

struct join_process *join_add_process(struct join *join, uint32_t pid, uint64_t start_ns)
{
	struct join_process *process = process_new(&join->intake, &join->definer, pid, start_ns);

	map_obtain(&join->members, &(struct member){ process }, struct member);
	return process;
}

struct definer *join_definer(struct join *join)
{
	return &join->definer;
}

struct join_progress join_progress(const struct join *join)
{
	return join->intake.progress;
}

uint64_t join_horizon_ns(const struct join *join)
{
	return join->intake.horizon_ns;
}

void join_note_loss(struct join *join, enum loss_cause cause, uint64_t count, uint64_t time_ns)
{
	struct entry *entry;

	if (!count)
		return;
	entry = queue_new_entry(&join->intake.queue, ENTRY_LOSS, NULL);
	entry->loss = (struct loss){ time_ns, count, cause };
	queue_append(&join->intake.queue, entry, time_ns);
}

void join_note_drops(struct join *join, uint32_t all, uint64_t thread_table, uint64_t time_ns)
{
	/* Events read the total at different moments, so it can step back. */
	int32_t added = (int32_t)(all - join->intake.drops_seen);
	uint64_t from_table;

	if (added <= 0)
		return;
	tap_numbers(TAP_DROPS, 0, all, thread_table, time_ns);
	from_table = MIN(thread_table - join->table_drops_seen, (uint64_t)added);
	join->table_drops_seen += from_table;
	join->intake.drops_seen = all;
	join->intake.last_drop_ns = time_ns;
	join_note_loss(join, LOSS_PROBE_RING_FULL, added - from_table, time_ns);
	join_note_loss(join, LOSS_THREAD_TABLE_FULL, from_table, time_ns);
}

static size_t excess(const struct join *join)
{
	return time_since(join->intake.queue.allocated,
			  join->keeps_current ? JOIN_CURRENT_QUEUE_MAX : JOIN_QUEUE_MAX);
}

static uint64_t age_ns(const struct join *join, uint64_t time_ns)
{
	return time_since(join->intake.horizon_ns, time_ns);
}

PER_CALL void remove_front(struct join *join, struct queue *queue, struct entry *entry)
{
	queue_remove_front(queue, entry);
	if (entry->type == ENTRY_PROCESS_END) {
		map_delete(&join->members,
			   map_find(&join->members, &(struct member){ entry->process }));
		process_free(entry->process);
	}
	if (entry->type != ENTRY_CALL || !entry->pending.set_aside)
		queue_free_entry(&join->intake.queue, entry);
}

static struct backlog *backlog_of(const struct join *join, struct join_process *process)
{
	return map_find(&join->backlogs, &(struct member){ process });
}

static void fall_behind(struct join *join, struct join_process *process, const struct entry *oldest)
{
	queue_init(
		&map_obtain(&join->backlogs, &(struct member){ process }, struct backlog)->queue);
	process_set_behind(process, oldest);
}

static void add_to_backlog(struct backlog *backlog, struct entry *entry)
{
	const struct call *call = &entry->pending.call;

	backlog->count++;
	if (entry->type == ENTRY_ORPHAN_OPS)
		queue_insert(&backlog->queue, entry, entry->time_ns);
	else
		queue_append(&backlog->queue, entry, entry->time_ns);
	if (entry->type != ENTRY_CALL || !call_kind_is_logged(call->kind))
		return;
	backlog->working_tid = call->tid;
	backlog->working_ns = call->start_ns;
}

/* A watchdog's polls can wait, so that a long wait beside one keeps its attribution. */
static bool holds_up_other_threads(const struct join *join, const struct backlog *backlog,
				   const struct entry *entry)
{
	const struct pending_call *pending = &entry->pending;

	return entry->type == ENTRY_CALL && backlog->working_tid != pending->call.tid &&
	       backlog->working_ns >= pending->call.start_ns &&
	       age_ns(join, pending->call.start_ns) >
		       (pending->awaits_return ? JOIN_PATIENCE_NS : RECORDS_PATIENCE_NS);
}

static void drain_backlog(struct join *join, struct backlog *backlog, size_t keep_at_most)
{
	struct entry *entry;

	queue_sort_in(&backlog->queue, TIME_NEVER);
	while ((entry = queue_front(&backlog->queue))) {
		bool forced = backlog->count > keep_at_most ||
			      holds_up_other_threads(join, backlog, entry);

		if (entry->type == ENTRY_LOSS_AGAIN && !forced &&
		    process_may_deliver(entry->process, entry->loss.time_ns) &&
		    age_ns(join, entry->loss.time_ns) <= RECORDS_PATIENCE_NS)
			return;
		if (!process_advance(entry, forced ? ADVANCE_NOW : ADVANCE_IF_COMPLETE))
			return;
		remove_front(join, &backlog->queue, entry);
		backlog->count--;
	}
	process_set_behind(backlog->member.process, NULL);
	queue_free(&backlog->queue);
	map_delete(&join->backlogs, backlog);
}

/* At the cap it is the longest backlog that gives way. */
static void drain_backlogs(struct join *join)
{
	struct backlog *backlog;

	map_each(backlog, &join->backlogs)
		drain_backlog(join, backlog, SIZE_MAX);
	while (excess(join)) {
		struct backlog *longest = NULL;

		map_each(backlog, &join->backlogs) {
			if (!longest || backlog->count > longest->count)
				longest = backlog;
		}
		if (!longest)
			return;
		drain_backlog(join, longest, time_since(longest->count, excess(join)));
	}
}

static bool is_overdue(const struct join *join, uint64_t time_ns)
{
	return join->keeps_current && (excess(join) || age_ns(join, time_ns) > JOIN_PATIENCE_NS);
}

/* A process that is behind learns of it again where its own calls reach it. */
static void spread_loss(struct join *join, const struct loss *loss)
{
	struct member *member;

	map_each(member, &join->members) {
		struct backlog *backlog = backlog_of(join, member->process);
		struct entry *again;

		if (!backlog) {
			process_lose_track(member->process);
			continue;
		}
		again = queue_new_entry(&join->intake.queue, ENTRY_LOSS_AGAIN, member->process);
		again->time_ns = loss->time_ns;
		again->loss = (struct loss){ loss->time_ns, 0, loss->cause };
		add_to_backlog(backlog, again);
	}
}

static bool advance_shared_loss(struct join *join, const struct entry *entry, bool forced)
{
	const struct loss *loss = &entry->loss;
	struct member *member;

	map_each(member, &join->members) {
		if (forced || backlog_of(join, member->process) ||
		    !process_may_deliver(member->process, loss->time_ns))
			continue;
		if (!is_overdue(join, loss->time_ns))
			return false;
		fall_behind(join, member->process, entry);
	}
	if (entry->provisional == COPY_NOT_WRITTEN)
		spread_loss(join, loss);
	sink_put(join->definer.sink, LOSS, .loss = *loss);
	return true;
}

static bool advance(struct join *join, struct entry *entry, bool finishing)
{
	bool forced = finishing || (!join->keeps_current && excess(join));

	if (!entry->process)
		return advance_shared_loss(join, entry, forced);
	return process_advance(entry, forced ? ADVANCE_FOR_MEMORY : ADVANCE_IF_COMPLETE);
}

static void note_passed(struct join *join, const struct entry *entry)
{
	struct intake *intake = &join->intake;

	if (entry->type == ENTRY_SPAN) {
		intake->passed_ns = MAX(intake->passed_ns, entry->span.start_ns);
		intake->latest_start_ns = MAX(intake->latest_start_ns, entry->span.start_ns);
	}
	if (entry->type != ENTRY_CALL)
		return;
	if (entry->pending.set_aside)
		join->set_aside_ns = intake->horizon_ns;
	else if (!(entry->pending.call.flags & CALL_UNRESOLVED))
		intake->passed_ns = MAX(intake->passed_ns, entry->pending.call.start_ns);
}

static uint64_t held_from_ns(const struct join *join)
{
	const struct intake *intake = &join->intake;

	return MIN(join->held_from_ns, intake->has_two_sources ? intake->horizon_ns : TIME_NEVER);
}

/* Returns the entry that holds the rest up, if any. */
static const struct entry *drain_queue(struct join *join, bool finishing)
{
	struct intake *intake = &join->intake;
	struct entry *entry;

	while ((entry = queue_front(&intake->queue)) &&
	       (finishing || entry->time_ns <= held_from_ns(join) || excess(join))) {
		struct backlog *backlog = backlog_of(join, entry->process);

		entry_prefetch_ahead(entry);
		if (backlog && entry->type == ENTRY_PROCESS_END) {
			drain_backlog(join, backlog, 0);
		} else if (backlog) {
			queue_remove_front(&intake->queue, entry);
			add_to_backlog(backlog, entry);
		} else if (advance(join, entry, finishing)) {
			note_passed(join, entry);
			remove_front(join, &intake->queue, entry);
		} else if (entry->process && is_overdue(join, entry->pending.call.start_ns)) {
			fall_behind(join, entry->process, entry);
		} else {
			break;
		}
	}
	return entry;
}

/* Returns the time up to which every entry has a provisional copy. */
static uint64_t write_entries_ahead(struct join *join)
{
	struct entry *entry;

	TAILQ_FOREACH(entry, &join->intake.queue.entries, link)
	{
		entry_prefetch_ahead(entry);
		if (entry->provisional == COPY_WRITTEN_WHOLE)
			continue;
		if (entry->process && !process_write_ahead(entry))
			return entry->time_ns;
		if (entry->process)
			continue;
		spread_loss(join, &entry->loss);
		sink_put(join->definer.sink, LOSS, .loss = entry->loss);
		entry->provisional = COPY_WRITTEN_WHOLE;
	}
	return join->intake.horizon_ns;
}

/* Ends a pair of PROVISIONAL records. */
static void write_open_waits(struct join *join, uint64_t until_ns)
{
	struct member *member;

	join->open_waits_written = 0;
	map_each(member, &join->members)
		join->open_waits_written +=
			process_write_open_waits(member->process, join->keeps_current, until_ns);
	sink_put(join->definer.sink, PROVISIONAL, .provisional = { false });
}

/* Nothing comes of these records unless the stream is cut short: see struct provisional. */
static void write_ahead(struct join *join, const struct entry *front)
{
	bool stalled = front && age_ns(join, front->time_ns) > JOIN_PATIENCE_NS;
	uint64_t until_ns = front ? front->time_ns : join->intake.horizon_ns;

	/* A wait that was set aside stays open while the queue goes on. */
	if (join->intake.horizon_ns < join->next_write_ahead_ns ||
	    (!stalled && !join->open_waits_written &&
	     age_ns(join, join->set_aside_ns) > 2 * JOIN_PATIENCE_NS))
		return;
	join->next_write_ahead_ns = join->intake.horizon_ns + PROGRESS_PERIOD_NS;
	sink_put(join->definer.sink, PROVISIONAL, .provisional = { true });
	if (stalled)
		until_ns = write_entries_ahead(join);
	join->written_ahead_until_ns =
		MAX(join->written_ahead_until_ns, MIN(until_ns, join->intake.horizon_ns));
	write_open_waits(join, join->written_ahead_until_ns);
}

void join_flush(struct join *join, uint64_t horizon_ns)
{
	struct intake *intake = &join->intake;
	const struct entry *front;

	tap_numbers(TAP_FLUSH, 0, horizon_ns);
	intake->horizon_ns = MAX(intake->horizon_ns, horizon_ns);
	queue_sort_in(&intake->queue, excess(join) ? TIME_NEVER : intake->horizon_ns);
	/* First too, so that a process whose wait is over has its later calls in order again. */
	drain_backlogs(join);
	front = drain_queue(join, false);
	drain_backlogs(join);
	if (join->keeps_current) {
		sink_put(join->definer.sink, PROVISIONAL, .provisional = { true });
		write_open_waits(join, intake->horizon_ns);
	} else {
		write_ahead(join, front);
	}
	if (front && front->type == ENTRY_CALL)
		horizon_ns = MIN(horizon_ns, front->pending.call.start_ns);
	else if (front && front->time_ns <= held_from_ns(join))
		horizon_ns = 0;
	horizon_ns = MIN(horizon_ns, MIN(intake->end_ns, join->held_from_ns));
	if (horizon_ns < join->progress_ns + PROGRESS_PERIOD_NS)
		return;
	join->progress_ns = horizon_ns;
	intake->passed_ns = MAX(intake->passed_ns, horizon_ns);
	intake->latest_start_ns = MAX(intake->latest_start_ns, horizon_ns);
	sink_put(join->definer.sink, PROGRESS, .time_ns = horizon_ns);
}

void join_begin_stop(struct join *join, uint64_t now_ns)
{
	tap_numbers(TAP_STOPPING, 0, now_ns);
	join->intake.stopping_ns = MIN(join->intake.stopping_ns, now_ns);
}

void join_stop(struct join *join, uint64_t end_ns)
{
	struct member *member;

	join_begin_stop(join, end_ns);
	tap_numbers(TAP_STOP, 0, end_ns);
	join->intake.end_ns = end_ns;
	map_each(member, &join->members)
		process_stop(member->process, end_ns);
}

void join_finish(struct join *join)
{
	struct intake *intake = &join->intake;

	queue_sort_in(&intake->queue, TIME_NEVER);
	drain_queue(join, true);
	sink_put(join->definer.sink, END,
		 .time_ns = MAX(intake->end_ns, MAX(intake->latest_start_ns, intake->passed_ns)));
	queue_free(&intake->queue);
	map_free(&join->members);
	map_free(&join->backlogs);
	definer_free(&join->definer);
	free(join);
}

void join_finish_snapshot(struct join *join, uint64_t end_ns)
{
	struct member *member;

	end_ns = MAX(end_ns, join->intake.latest_start_ns);
	join_stop(join, end_ns);
	map_each(member, &join->members)
		process_cut_off(member->process, end_ns);
	join_finish(join);
}
