// SPDX-License-Identifier: BSD-2-Clause
#include "capture/spans/intervals.h"

#define INTERVALS_MAX (1 << 16)
/* A thread that runs for longer between two tries has done something else. */
#define BETWEEN_TRIES_MAX_NS NS_PER_MS

void intervals_add(struct intervals *history, struct interval interval)
{
	struct interval *last = intervals_last(history);

	interval.start_ns = MAX(interval.start_ns, last ? last->end_ns : 0);
	if (interval.end_ns <= interval.start_ns)
		return;
	if (last && last->end_ns == interval.start_ns && interval.reason == REASON_RUNNING &&
	    last->reason == REASON_RUNNING && last->stack == interval.stack &&
	    last->flags == interval.flags) {
		last->end_ns = interval.end_ns;
		return;
	}
	if (fifo_length(&history->row) == INTERVALS_MAX)
		fifo_drop(&history->row, 1);
	fifo_push(&history->row, interval);
}

static bool comes_between_tries(const struct interval *interval)
{
	return interval->reason == BLOCK_GIL || interval->reason == BLOCK_PREEMPTED ||
	       interval->reason == REASON_THROTTLED || interval->reason == REASON_RUNNING;
}

size_t intervals_first_try(const struct intervals *history, uint64_t ran_ns, uint64_t launched_ns)
{
	size_t length = fifo_length(&history->row), first = length;

	for (size_t i = length; i-- && ran_ns < BETWEEN_TRIES_MAX_NS;) {
		const struct interval *interval = fifo_at(&history->row, i);
		const struct interval *later = fifo_at(&history->row, MIN(first, length - 1));

		if (comes_between_tries(interval)) {
			ran_ns += interval->reason == REASON_RUNNING ?
					  interval->end_ns - interval->start_ns :
					  0;
			continue;
		}
		if (!interval_awaits_others(interval) || interval->waker ||
		    interval->start_ns < launched_ns ||
		    !(interval->end_ns == TIME_NEVER || (interval->flags & SCHEDULER_TIMED_OUT)) ||
		    (first < length &&
		     (interval->reason != later->reason || interval->stack != later->stack)))
			break;
		first = i;
		ran_ns = 0;
	}
	return first;
}

void intervals_absorb_last(struct intervals *history)
{
	struct interval *last = intervals_last(history);

	last[-1].end_ns = last->end_ns;
	history->row.count--;
}

void intervals_forget_before(struct intervals *history, uint64_t time_ns)
{
	fifo_drop(&history->row, intervals_from(history, time_ns));
}

void intervals_forget_after(struct intervals *history, uint64_t time_ns)
{
	struct interval *last;

	while ((last = intervals_last(history)) && last->start_ns >= time_ns)
		history->row.count--;
	if (last)
		last->end_ns = MIN(last->end_ns, time_ns);
}

void intervals_free(struct intervals *history)
{
	fifo_free(&history->row);
}
