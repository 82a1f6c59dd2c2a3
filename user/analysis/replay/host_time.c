// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/host_time.h"

/* Most calls follow one another too closely for anything to have come between them. */
#define BETWEEN_MIN_NS 50000.0
#define SENDERS_MAX 16
/* A shorter wait, or one with less of the time since the last, is only the cost of receiving. */
#define WAIT_MIN_NS NS_PER_MS
#define WAIT_MIN_SHARE 0.05
/*
 * A sender whose results were taken so many times with no wait had filled its queue, and waited for
 * us; unless the next wait has this share of all that time.
 */
#define TAKEN_MAX 16
#define LONG_WAIT_SHARE 0.25
/* So it had after a pause of ours, which makes the time between two waits this much longer. */
#define PAUSE_FACTOR 3
/* Samples blur where a delay begins, unless it is nearly all of the time between two calls. */
#define SAMPLED_MIN_SHARE 0.9

struct sender {
	struct delay_origin origin;
	uint32_t fence; /* its last arrival */
	double usual_ns;
	/* The call that followed it, and how often that has come round since. */
	uint32_t stack;
	uint32_t taken;
	bool in_that_call;
};

void host_time_begin_call(struct host_time *host, const struct resolved_call *resolved)
{
	host->process = resolved->call->process;
	host->scheduled.count = 0;
	delays_clear(&host->delays);
	delays_add_call(&host->delays, host->catalog, resolved);
}

static void count_taken(struct host_time *host, uint32_t stack)
{
	array_each(sender, &host->senders) {
		sender->taken += sender->stack == stack && !sender->in_that_call;
		sender->in_that_call = sender->stack == stack;
	}
}

static void drop_senders(struct host_time *host)
{
	array_each(sender, &host->senders)
		schedule_drop_fence(host->schedule, sender->fence);
	host->senders.count = 0;
}

void host_time_forget_senders(struct host_time *host)
{
	drop_senders(host);
	supply_limits_forget(&host->supply_limits, host->schedule);
}

static struct sender *add_sender(struct host_time *host, struct delay_origin origin)
{
	if (host->senders.count == SENDERS_MAX)
		drop_senders(host);
	array_push(&host->senders, (struct sender){ origin, schedule_new_fence(host->schedule) });
	return array_last(&host->senders);
}

/* NULL for one that is new. Requests owe nothing to us, so even the first keeps its time. */
static struct sender *sender_of(struct host_time *host, struct delay_origin origin)
{
	struct sender *sender;

	array_each(known, &host->senders) {
		if (delay_origins_equal(known->origin, origin))
			return known;
	}
	if (origin.kind != DELAY_NO_REQUEST)
		return NULL;
	sender = add_sender(host, origin);
	schedule_assign(host->schedule, sender->fence, host->threads->origin);
	return sender;
}

static bool kept_its_pace(const struct sender *sender, double waited_ns, double interval_ns)
{
	if (sender->origin.kind == DELAY_NO_REQUEST)
		return true;
	return (sender->taken <= TAKEN_MAX || waited_ns >= interval_ns * LONG_WAIT_SHARE) &&
	       (!sender->usual_ns || interval_ns - waited_ns <= sender->usual_ns * PAUSE_FACTOR);
}

/* Ties the last task, which is a delay's, to its sender's previous arrival; or begins anew. */
static void note_arrival(struct host_time *host, struct sender *sender, const struct delay *delay,
			 uint32_t stack)
{
	struct schedule *schedule = host->schedule;
	struct task *task = array_last(&schedule->tasks);
	uint32_t thread = task->thread;
	double end_ns = schedule_time(schedule, thread), waited_ns = (double)delay->outside_ns;
	double interval_ns = sender ? end_ns - schedule_time(schedule, sender->fence) : 0;

	if (delay->origin.kind != DELAY_NO_REQUEST && delay->outside_ns < WAIT_MIN_NS)
		return;
	if (sender && kept_its_pace(sender, waited_ns, interval_ns)) {
		if (delay->origin.kind != DELAY_NO_REQUEST &&
		    waited_ns < interval_ns * WAIT_MIN_SHARE)
			return;
		task->fence = sender->fence;
		task->length_ns = interval_ns;
		schedule_reach(schedule, sender->fence, end_ns);
	} else {
		sender = sender ?: add_sender(host, delay->origin);
		schedule_assign(schedule, sender->fence, thread);
	}
	/* A wait for the first batch says nothing of the time from one to the next. */
	if (sender->usual_ns)
		interval_ns = MIN(interval_ns, 2 * sender->usual_ns);
	else if (!sender->taken)
		interval_ns = 0;
	*sender = (struct sender){ sender->origin, sender->fence,
				   MAX(interval_ns, sender->usual_ns * 0.75), stack };
}

/* At the start of an epoch the workers set to work, however early that is. */
static void note_restart(struct host_time *host, const struct delay *delay, uint32_t thread,
			 uint32_t stack)
{
	struct delay_origin origin = { DELAY_LOADER, delay->origin.site };
	struct sender *sender = sender_of(host, origin) ?: add_sender(host, origin);

	*sender = (struct sender){ origin, sender->fence, .stack = stack };
	schedule_assign(host->schedule, sender->fence, thread);
}

static struct task *add_delay(struct host_time *host, const struct host_thread *thread,
			      uint32_t after, const struct delay *delay, double end_ns)
{
	struct task *task = host_thread_add_task(thread, host->schedule, after,
						 end_ns - (double)delay->ns, end_ns);

	task->kind = TASK_DELAY;
	if (delay->origin.kind != DELAY_NO_REQUEST)
		array_push(&host->scheduled,
			   (struct scheduled_delay){ delay->origin, host->schedule->tasks.count - 1,
						     task->own_ns });
	return task;
}

/*
 * What a thread did within a wait is told only after it. If it outlasted its work because it had
 * no CPU, that time was not the stream's, and goes away with the wait or with the shortage.
 */
static void take_stall_out_of_wait(struct host_time *host, const struct host_thread *thread,
				   uint64_t zero_ns)
{
	struct schedule *schedule = host->schedule;
	struct late_wait late = host->threads->late;
	double end_ns = schedule_time(schedule, thread->fence), stall_ns;
	struct span within = { zero_ns + (uint64_t)MAX(end_ns - late.ns, 0),
			       zero_ns + (uint64_t)end_ns };
	struct task *wait = &schedule->tasks.items[late.wait - 1];

	stall_ns = (double)delays_find_stall(&host->delays, host->catalog, thread->tid, within);
	if (!stall_ns)
		return;
	if (late.launch)
		schedule->tasks.items[late.launch - 1].length_ns -= stall_ns;
	/* The wait has that time too, unless what it awaits is that stream. */
	wait->length_ns = MAX(wait->length_ns - stall_ns, MIN(wait->length_ns, 0));
	wait->ready_ns = (float)MAX(wait->ready_ns - stall_ns, 0);
	wait->own_ns = MAX(wait->own_ns - stall_ns, 0);
	schedule->fences.items[thread->fence].recorded_ns -= stall_ns;
	add_delay(host, thread, thread->fence, &host->delays.found.items[0], end_ns);
	array_last(&schedule->tasks)->goes_with = -(int32_t)(schedule->tasks.count - late.wait);
}

/* An origin's pieces may be scattered. Each is laid out whole, as late as its end allows. */
static void lay_out(struct delays *delays)
{
	for (size_t i = delays->found.count; i-- > 1;) {
		struct delay *delay = &delays->found.items[i];

		delay[-1].end_ns = MIN(delay[-1].end_ns, delay->end_ns - delay->ns);
	}
}

static void tie_interruptions(struct host_time *host)
{
	array_each(delay, &host->delays.found) {
		array_each(other, &host->delays.found) {
			if (delay->origin.kind == DELAY_CPU && other->origin.kind != DELAY_CPU &&
			    delay_origins_equal(delay->interrupts, other->origin))
				host->schedule->tasks.items[delay->task].goes_with =
					(int32_t)other->task - (int32_t)delay->task;
		}
	}
}

static void note_possible_deadline(struct host_time *host, const struct delay *delay,
				   double between_ns, uint32_t stack)
{
	bool is_timed = delay->asleep_ns * 2 > delay->ns &&
			!(catalog_process(host->catalog, host->process)->flags & PROCESS_NO_PROBES);

	if (delay->ns >= WAIT_MIN_NS &&
	    (is_timed || (double)delay->ns >= between_ns * SAMPLED_MIN_SHARE))
		deadlines_note_delay(&host->deadlines, host->schedule, delay->origin, stack,
				     is_timed ? (double)delay->asleep_ns : between_ns);
}

/* Returns the fence that the call then comes after. */
static uint32_t keep_deadlines(struct host_time *host, struct deadline_arrival arrival)
{
	const struct delay_origin *origin;

	while ((origin = deadlines_arrive(&host->deadlines, host->schedule, &arrival))) {
		array_push(&host->scheduled,
			   (struct scheduled_delay){ *origin, host->schedule->tasks.count - 2 });
		arrival.after = arrival.thread->fence;
	}
	return arrival.after;
}

static uint64_t awaited_ns(const struct delay *delay)
{
	if (delay->origin.kind == DELAY_PEER || delay_is_epochs_start(delay->origin.kind))
		return delay->ns;
	return delay->outside_ns < WAIT_MIN_NS ? 0 : delay->outside_ns;
}

static void apply_supply_limits(struct host_time *host, const struct host_thread *thread,
				uint32_t after, double start_ns)
{
	struct supply_point point = { host->catalog, host->schedule, host->threads, thread };
	struct delay_part part;

	host_thread_add_task(thread, host->schedule, after, start_ns, start_ns)->kind = TASK_DELAY;
	array_each(supply, &host->supply_limits.pending) {
		struct scheduled_delay scheduled;

		if (!supply_limits_apply(&host->supply_limits, supply, point, &part,
					 &scheduled.task))
			continue;
		array_push(&host->delays.parts, part);
		scheduled.origin = part.origin;
		scheduled.ns = (double)supply->work_ns;
		if (part.origin.kind == DELAY_SUPPLY)
			array_push(&host->scheduled, scheduled);
	}
	host->supply_limits.pending.count = 0;
}

/* The replay begins with the first call, but a profiled step can begin with loading its batch. */
static void find_earlier_delays(struct host_time *host, const struct host_thread *thread,
				uint64_t zero_ns)
{
	host->has_begun = true;
	delays_find(&host->delays, host->catalog, host->threads, thread->tid,
		    (struct span){ 0, zero_ns });
	array_each(part, &host->delays.parts)
		part->before_replay = true;
}

uint32_t host_time_add(struct host_time *host, struct host_thread *thread, uint32_t after,
		       double start_ns, uint64_t zero_ns, uint32_t stack)
{
	double from_ns = schedule_time(host->schedule, after);

	if (unlikely(!host->has_begun))
		find_earlier_delays(host, thread, zero_ns);
	if (!host->delays.has_spans || thread->minor)
		return after;
	if (host->threads->late.thread == thread && after == thread->fence)
		take_stall_out_of_wait(host, thread, zero_ns);
	host->delays.found.count = 0;
	if (start_ns - from_ns >= BETWEEN_MIN_NS)
		delays_find(
			&host->delays, host->catalog, host->threads, thread->tid,
			(struct span){ zero_ns + (uint64_t)from_ns, zero_ns + (uint64_t)start_ns });
	lay_out(&host->delays);
	array_each(delay, &host->delays.found) {
		struct sender *sender = delay->outside_ns ? sender_of(host, delay->origin) : NULL;

		add_delay(host, thread, after, delay, (double)(delay->end_ns - zero_ns));
		delay->task = host->schedule->tasks.count - 1;
		after = thread->fence;
		if (delay_is_epochs_start(delay->origin.kind))
			note_restart(host, delay, thread->fence, stack);
		else if (delay->outside_ns)
			note_arrival(host, sender, delay, stack);
		else if (delay->origin.kind == DELAY_WORK)
			note_possible_deadline(host, delay, start_ns - from_ns, stack);
		host->supply_limits.awaited_ns += (double)awaited_ns(delay);
	}
	tie_interruptions(host);
	count_taken(host, stack);
	if (host->deadlines.lines.count)
		after = keep_deadlines(host,
				       (struct deadline_arrival){ thread, after, stack, start_ns });
	if (likely(!host->supply_limits.pending.count))
		return after;
	apply_supply_limits(host, thread, after, start_ns);
	return thread->fence;
}

void host_time_free(struct host_time *host)
{
	delays_free(&host->delays);
	supply_limits_free(&host->supply_limits);
	array_free(&host->senders);
	array_free(&host->scheduled);
}
