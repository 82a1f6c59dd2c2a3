// SPDX-License-Identifier: BSD-2-Clause
/*
 * A run of polls holds its thread only if it asks about one thing until that is done. PyTorch's
 * allocator and NCCL's watchdog also poll in bursts, but walk a list, and wait for nothing.
 */
#include "import/polls.h"

#define LOOP_POLLS_MIN 3
/* Where the file does not say what was asked about, a short run proves too little. */
#define BLIND_LOOP_POLLS_MIN 8

struct run {
	struct table_call *first, *before_last, *last;
	uint32_t count;
	uint32_t blind; /* polls that name no object */
	bool thread_has_launched;
};

/* What a poll asked about, and when that was done. False if the file does not tell. */
static bool find_object(struct queues *queues, const struct table_call *poll,
			struct position *position)
{
	const struct position *event = queues_find_event(queues, poll->event);

	if (poll->kind == CALL_STREAM_POLL && poll->stream)
		*position = (struct position){ queues_done_ns(queues, poll->stream) };
	else if (poll->kind == CALL_EVENT_POLL && event)
		*position = *event;
	else
		return false;
	return true;
}

/* The PyTorch profiler keeps no results, but the device's times can stand in for one. */
static bool is_known_ready(struct queues *queues, const struct table_call *poll)
{
	struct position position;

	if (poll->import_flags & IMPORT_RESULT_KNOWN)
		return poll->result != CUDA_RESULT_NOT_READY;
	return find_object(queues, poll, &position) &&
	       position.done_ns + EVIDENCE_SKEW_NS <= poll->start_ns;
}

static bool names_object(const struct table_call *poll)
{
	return poll->kind == CALL_STREAM_POLL ? poll->stream : poll->event;
}

static struct run find_run(struct queues *queues, struct table_call *first)
{
	struct run run = { first, first, first, 1, !names_object(first) };

	while (run.last->next && !is_known_ready(queues, run.last)) {
		struct table_call *next = table_call(queues->table, run.last->next);

		if (next->api != first->api || next->kind != first->kind ||
		    next->start_ns - run.last->end_ns > (int64_t)POLL_GAP_MAX_NS)
			break;
		run.before_last = run.last;
		run.last = next;
		run.count++;
		run.blind += !names_object(next);
	}
	return run;
}

#define run_each(poll, table, run)                              \
	for (struct table_call * (poll) = (run)->first; (poll); \
	     (poll) = (poll) == (run)->last ? NULL : table_call(table, (poll)->next))

static uint32_t count_repeats(const struct table *table, const struct run *run)
{
	uint32_t repeats = 0;

	run_each(poll, table, run) repeats += names_object(poll) &&
					      poll->event == run->last->event &&
					      poll->stream == run->last->stream;
	return repeats;
}

/* Whether the polls' own objects and results, or the times that stand for them, show a loop. */
static bool is_evident_loop(struct queues *queues, const struct run *run)
{
	struct position position;

	if (count_repeats(queues->table, run) < LOOP_POLLS_MIN)
		return false;
	return (run->last->import_flags & IMPORT_RESULT_KNOWN) ||
	       (find_object(queues, run->last, &position) && position.done_ns > run->first->end_ns);
}

/* Else the run must be the program's own, and stop at the first poll after some work ended. */
static bool may_be_blind_loop(const struct run *run)
{
	if (run->blind + 1 < run->count || !run->thread_has_launched)
		return false;
	if (run->last->import_flags & IMPORT_RESULT_KNOWN)
		return run->count >= LOOP_POLLS_MIN && !run->last->result;
	return run->count >= BLIND_LOOP_POLLS_MIN &&
	       !(run->first->import_flags & IMPORT_IN_OPERATOR);
}

/* Sets the first poll's stream or awaited call to what ended between the last two polls. */
static bool find_cause_of_end(struct queues *queues, const struct run *run)
{
	int64_t from_ns = MAX(run->before_last->start_ns - EVIDENCE_SKEW_NS,
			      run->first->start_ns + EVIDENCE_SKEW_NS);
	int64_t to_ns = run->last->end_ns + EVIDENCE_SKEW_NS;
	struct table_call *first = run->first;
	struct position position;

	if (find_object(queues, run->last, &position)) {
		if (position.done_ns <= from_ns || position.done_ns > to_ns)
			return false;
		first->stream = run->last->stream;
	} else if (first->kind == CALL_STREAM_POLL) {
		first->stream = queues_find_drained(queues, from_ns, to_ns);
		return first->stream;
	} else {
		if (!queues->has_records)
			queues_allow_event(queues);
		position = queues_find_position(queues, from_ns, to_ns);
	}
	if (position.call)
		queues_set_awaited(queues, first, position.call);
	return position.call || first->stream;
}

static void judge(struct queues *queues, const struct run *run)
{
	struct table_call *first = run->first;
	struct position position;

	if (is_evident_loop(queues, run)) {
		first->flags |= CALL_POLL_LOOP;
		first->stream = run->last->stream;
		if (!find_object(queues, run->last, &position))
			first->flags |=
				find_cause_of_end(queues, run) ? CALL_INFERRED : CALL_UNRESOLVED;
		else if (position.call)
			queues_set_awaited(queues, first, position.call);
	} else if (may_be_blind_loop(run) && find_cause_of_end(queues, run)) {
		first->flags |= CALL_POLL_LOOP | CALL_INFERRED;
	} else {
		first->flags |= CALL_UNRESOLVED;
	}
}

void polls_fold(struct queues *queues, struct table_call *first, bool thread_has_launched)
{
	struct run run = find_run(queues, first);
	bool results_known = first->import_flags & IMPORT_RESULT_KNOWN, folds;
	struct position position;

	run.thread_has_launched = thread_has_launched;
	judge(queues, &run);
	folds = results_known || (first->flags & CALL_POLL_LOOP);
	run_each(poll, queues->table, &run)
	{
		poll->import_flags |= IMPORT_POLL_JUDGED;
		if (poll != first) {
			poll->flags |= CALL_UNRESOLVED;
			poll->import_flags |= folds ? IMPORT_DROPPED : 0;
		}
	}
	if (!folds)
		return;
	first->count = run.count;
	first->end_ns = MAX(first->end_ns, run.last->end_ns);
	first->result = run.last->result;
	/* A loop that gave up proves nothing done. */
	if (!results_known && find_object(queues, run.last, &position) &&
	    position.done_ns > first->end_ns + EVIDENCE_SKEW_NS)
		first->result = CUDA_RESULT_NOT_READY;
}
