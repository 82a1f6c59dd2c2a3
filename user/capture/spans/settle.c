// SPDX-License-Identifier: BSD-2-Clause
#include "capture/spans/settle.h"

#include "capture/spans/coalesce.h"
#include "capture/spans/thread.h"

/* The time in a call is the call's, unless the thread had no CPU. */
static bool is_told(const struct interval *interval)
{
	if (interval->reason == BLOCK_OTHER)
		return false;
	return !(interval->flags & SCHEDULER_IN_CALL) || interval->reason == BLOCK_PREEMPTED ||
	       interval->reason == REASON_THROTTLED;
}

void settle_until(struct settling *settling, struct span_thread *thread, uint64_t until_ns)
{
	size_t first_try = span_thread_first_try(thread, settling->now_ns);
	struct thread_spans *list = &settling->scratch;

	if (until_ns <= thread->settled.until_ns)
		return;
	list->spans.count = 0;
	for (size_t i = intervals_from(&thread->history, thread->settled.until_ns);
	     i < intervals_count(&thread->history); i++) {
		const struct interval *interval = intervals_at(&thread->history, i);

		if (interval->start_ns >= until_ns)
			break;
		if (thread->is_profiled && is_told(interval))
			holders_describe(settling->threads, thread, interval,
					 MAX(interval->start_ns, thread->settled.until_ns),
					 MIN(interval->end_ns, until_ns),
					 i >= first_try && interval_awaits_others(interval), list);
	}
	coalesce_spans(list, &thread->settled.short_spans_spent_ns);
	array_each(span, &list->spans)
		join_add_span(thread->process->joined, span);
	thread->settled.until_ns = until_ns;
}

/* The start of what only the end of a wait can explain, or TIME_NEVER. */
static uint64_t unexplained_from_ns(const struct span_thread *thread, uint64_t now_ns)
{
	size_t first_try = span_thread_first_try(thread, now_ns);
	const struct interval *open = intervals_open(&thread->history);

	if (open && !is_told(open))
		return TIME_NEVER;
	if (first_try < intervals_count(&thread->history))
		return intervals_at(&thread->history, first_try)->start_ns;
	return open && open->reason == BLOCK_PREEMPTED ? open->start_ns : TIME_NEVER;
}

/* While a process launches, its GPU is not waiting for these threads, and they are not waited for.
 */
void settle_old(struct settling *settling, struct span_thread *thread)
{
	uint64_t until_ns = time_since(settling->now_ns, SETTLE_DELAY_NS);
	uint64_t launched_ns = thread->process->launched_ns;
	size_t index;

	if (thread->launched_ns && settling->now_ns < launched_ns + settling->patience_ns)
		until_ns = MIN(until_ns,
			       MAX(launched_ns, unexplained_from_ns(thread, settling->now_ns)));
	index = intervals_from(&thread->history, until_ns);
	if (index < intervals_count(&thread->history)) {
		uint64_t start_ns = MAX(intervals_at(&thread->history, index)->start_ns,
					thread->settled.until_ns);

		if (until_ns < start_ns + SETTLE_DELAY_NS)
			until_ns = MIN(until_ns, start_ns);
	}
	settle_until(settling, thread, until_ns);
}

/* With nothing to settle, its next span begins after the horizon. */
uint64_t settle_pending_from_ns(const struct span_thread *thread)
{
	bool has_more = running_is_on_cpu(&thread->stretch) ||
			intervals_from(&thread->history, thread->settled.until_ns) <
				intervals_count(&thread->history);

	return has_more ? thread->settled.until_ns : TIME_NEVER;
}
