// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/stuck_polls.h"

#include "base/clock.h"
#include "base/procfs.h"
#include "model/cuda_call.h"
#include "model/open_waits.h"
#include "resolve/order.h"

#define LOOPS_MAX 64
#define OTHER_STREAMS_MAX 8
/* A loop is over after a silence of so many of its pauses, and a second. */
#define SILENT_PAUSES 4
#define FIRST_PAUSE_NS (3 * NS_PER_S)
/* A hang must not grow young again when its thread is held up, so its age adds up to this much. */
#define HELD_UP_MAX_NS (15 * NS_PER_S)

/*
 * A poll of the legacy stream may wait for the blocking streams too, and we do not know which those
 * are. So it proves nothing while any other stream has work that came after its loop's start. Only
 * the thread that gave that work is sure to sync or poll after it.
 */
struct newer_work {
	uint64_t stream;
	uint64_t event; /* that was recorded after all of it, or 0 */
	uint32_t tid;
	bool is_asked_about; /* by that thread's sync or poll in progress */
};

/*
 * One thread's polls of one stream or event, none of which was seen to be ready. Once that thread
 * has ended, the next one to poll the same goes on with the loop.
 */
struct poll_loop {
	uint64_t handle;
	uint32_t tid; /* of its latest poll */
	uint64_t count, first_ns, pause_ns;
	uint64_t asked_ns; /* by the poll in progress, or 0 */
	bool is_in_doubt;  /* that poll may wait for newer work */
	/* It starts once the checks on work are on for it, and lasts until its latest poll. */
	struct found_wait wait;
	bool needs_syncs; /* it has had newer work */
	size_t newer_count;
	struct newer_work newer[OTHER_STREAMS_MAX];
};

static enum call_kind kind_of(const struct checked_call *call)
{
	return cuda_call_spec(call->header.api)->kind;
}

static uint64_t stream_of(const struct checked_call *call)
{
	return stream_handle_meant(call->stream, API_IS_PER_THREAD(call->header.api));
}

static uint64_t polled_by(const struct checked_call *poll)
{
	return kind_of(poll) == CALL_STREAM_POLL ? stream_of(poll) : poll->object;
}

static bool polls_event(const struct poll_loop *loop)
{
	return cuda_call_spec(loop->wait.api)->kind == CALL_EVENT_POLL;
}

size_t stuck_polls_end_period(struct stuck_polls *polls)
{
	size_t count = map_count(&polls->polled);

	map_free(&polls->polled);
	return count;
}

static bool is_repeated_by(const struct poll_loop *loop, const struct checked_call *poll)
{
	return loop->handle == polled_by(poll) && loop->wait.api == poll->header.api;
}

static struct poll_loop *take_over_loop(struct stuck_polls *polls, int proc_fd,
					const struct checked_call *poll)
{
	array_each(loop, &polls->loops) {
		if (!is_repeated_by(loop, poll) || loop->handle == STREAM_HANDLE_PER_THREAD ||
		    procfs_has_thread(proc_fd, loop->tid))
			continue;
		loop->tid = poll->header.tid;
		/* The wait keeps its first thread, which the join forgets once it has ended. */
		loop->wait.thread.kernel_tid = loop->wait.thread.header.tid;
		return loop;
	}
	return NULL;
}

static void take_poll(struct stuck_polls *polls, int proc_fd, const struct checked_call *poll)
{
	struct poll_loop *found = NULL;

	map_obtain(&polls->polled, &poll->object, uint64_t);
	array_each(loop, &polls->loops) {
		if (loop->tid == poll->header.tid && is_repeated_by(loop, poll))
			found = loop;
	}
	found = found ?: take_over_loop(polls, proc_fd, poll);
	if (!found && polls->loops.count == LOOPS_MAX)
		return;
	if (!found) {
		array_push(&polls->loops,
			   (struct poll_loop){
				   polled_by(poll), poll->header.tid,
				   .first_ns = poll->header.time_ns, .pause_ns = FIRST_PAUSE_NS,
				   .wait = { { poll->header }, .api = poll->header.api } });
		found = array_last(&polls->loops);
	}
	found->asked_ns = poll->header.time_ns;
	found->is_in_doubt = found->newer_count;
	found->wait.stack = poll->stack ?: found->wait.stack;
}

static void ask_about_newer_work(struct poll_loop *loop, const struct checked_call *call)
{
	enum call_kind kind = kind_of(call);
	bool of_stream = kind == CALL_STREAM_SYNC || kind == CALL_STREAM_POLL;
	bool of_event = kind == CALL_EVENT_SYNC || kind == CALL_EVENT_POLL;

	for (struct newer_work *work = loop->newer; work < loop->newer + loop->newer_count;
	     work++) {
		if (work->tid == call->header.tid)
			work->is_asked_about =
				(of_stream && work->stream == stream_of(call)) ||
				(of_event && work->event && work->event == call->object);
	}
}

static void forget_finished_work(struct poll_loop *loop, uint32_t tid)
{
	for (size_t i = 0; i < loop->newer_count; i++) {
		if (loop->newer[i].tid == tid && loop->newer[i].is_asked_about)
			loop->newer[i--] = loop->newer[--loop->newer_count];
	}
}

/* Returns false if there is no room for it. */
static bool add_newer_work(struct poll_loop *loop, const struct checked_call *call)
{
	struct newer_work work = { stream_of(call),
				   kind_of(call) == CALL_EVENT_RECORD ? call->object : 0,
				   call->header.tid };
	size_t place = loop->newer_count;

	for (size_t i = 0; i < loop->newer_count; i++) {
		if (loop->newer[i].event == work.event)
			loop->newer[i].event = 0;
		if (loop->newer[i].stream == work.stream && loop->newer[i].tid == work.tid)
			place = i;
	}
	if (place == OTHER_STREAMS_MAX)
		return false;
	loop->newer[place] = work;
	loop->newer_count += place == loop->newer_count;
	loop->is_in_doubt = loop->needs_syncs = true;
	return true;
}

static void take_answer(struct stuck_polls *polls, const struct probe_header *answer,
			uint64_t listening_ns)
{
	array_each(loop, &polls->loops) {
		if (!(answer->flags & PROBE_NOT_READY))
			forget_finished_work(loop, answer->tid);
	}
	array_each(loop, &polls->loops) {
		if (loop->tid != answer->tid || !loop->asked_ns)
			continue;
		if (!(answer->flags & PROBE_NOT_READY)) {
			array_remove(&polls->loops, loop - polls->loops.items, 1);
			return;
		}
		if (!loop->is_in_doubt) {
			if (loop->wait.until_ns > listening_ns)
				loop->pause_ns = time_since(loop->asked_ns, loop->wait.until_ns);
			loop->wait.until_ns = loop->asked_ns;
			loop->count++;
		}
		loop->asked_ns = 0;
	}
}

/* Returns false once what the loop polls may stand for newer work. */
static bool outlasts(struct poll_loop *loop, const struct checked_call *call)
{
	enum call_kind kind = kind_of(call);

	if (polls_event(loop))
		return kind != CALL_GRAPH_LAUNCH &&
		       (cuda_call_check_kind(call->header.api) != CHECK_RECORDS ||
			call->object != loop->handle);
	ask_about_newer_work(loop, call);
	if (!call_kind_enqueues(kind))
		return true;
	if (call->header.flags & PROBE_STREAM_UNREADABLE)
		return false;
	if (stream_of(call) == loop->handle)
		return loop->handle == STREAM_HANDLE_PER_THREAD && call->header.tid != loop->tid;
	return !order_may_await_other_streams(stream_kind_of_handle(loop->handle)) ||
	       !loop->wait.start_ns || add_newer_work(loop, call);
}

static void take_call(struct stuck_polls *polls, int proc_fd, const struct checked_call *call)
{
	for (size_t i = 0; i < polls->loops.count; i++) {
		struct poll_loop *loop = &polls->loops.items[i];

		if (loop->tid == call->header.tid)
			loop->asked_ns = 0;
		if (!outlasts(loop, call))
			array_remove(&polls->loops, i--, 1);
	}
	if (call_kind_is_poll(kind_of(call)))
		take_poll(polls, proc_fd, call);
}

void stuck_polls_take(struct stuck_polls *polls, const struct checks *checks, int proc_fd,
		      const struct checked_calls *calls)
{
	array_each(call, &calls->list) {
		if (call->header.type == PROBE_CHECKED_RETURN)
			take_answer(polls, &call->header, checks->sets[CHECK_POLLS].changed_ns);
		else
			take_call(polls, proc_fd, call);
	}
}

static bool is_silent(const struct poll_loop *loop, const struct checks *checks)
{
	uint64_t listening_ns = checks->sets[CHECK_POLLS].changed_ns;
	uint64_t heard_ns = MAX(loop->first_ns, loop->wait.until_ns);
	uint64_t age_ns = time_since(loop->wait.until_ns, loop->wait.start_ns ?: TIME_NEVER);

	return checks->sets[CHECK_POLLS].on &&
	       ((checks_are_spent(checks, CHECK_POLLS) && heard_ns < listening_ns) ||
		time_since(clock_now_ns(), MAX(heard_ns, listening_ns)) >
			SILENT_PAUSES * loop->pause_ns + NS_PER_S + MIN(age_ns, HELD_UP_MAX_NS));
}

/* Returns since when no call that could end the loop has gone unseen, or TIME_NEVER. */
static uint64_t check_work(const struct poll_loop *loop, struct checks *checks)
{
	uint64_t records_ns = checks_need(checks, CHECK_RECORDS);
	uint64_t work_ns = polls_event(loop) ? 0 : checks_need(checks, CHECK_WORK);

	/* A sync that goes unseen only leaves a poll in doubt. */
	if (loop->needs_syncs)
		checks_need(checks, CHECK_OTHERS);
	return MAX(records_ns, work_ns);
}

/* Returns false if it is over, or can no longer be proved. */
static bool follow(struct poll_loop *loop, struct checks *checks)
{
	struct found_wait *wait = &loop->wait;

	if (is_silent(loop, checks))
		return false;
	if (wait->start_ns)
		return check_work(loop, checks) <= wait->start_ns;
	if (loop->count >= POLL_LOOP_REPEATS &&
	    wait->until_ns >= loop->first_ns + checks->pace->least_ns &&
	    check_work(loop, checks) != TIME_NEVER)
		wait->start_ns = clock_now_ns();
	return true;
}

void stuck_polls_list(struct stuck_polls *polls, struct checks *checks, struct found_waits *waits)
{
	for (size_t i = 0; i < polls->loops.count; i++) {
		const struct found_wait *wait = &polls->loops.items[i].wait;

		if (!follow(&polls->loops.items[i], checks))
			array_remove(&polls->loops, i--, 1);
		else if (wait->start_ns &&
			 wait->until_ns >= wait->start_ns + checks->pace->least_ns)
			found_waits_add(waits, *wait);
	}
}

void stuck_polls_free(struct stuck_polls *polls)
{
	array_free(&polls->loops);
	map_free(&polls->polled);
	*polls = (struct stuck_polls){ 0 };
}
