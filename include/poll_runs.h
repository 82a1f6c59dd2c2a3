// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Folds a thread's polls into one run, from its first not-ready poll until the handle that was last
 * not ready is ready. Real loops also ask about other things in between. The probes compile this,
 * and so does the agent for when there are none.
 */
#pragma once

#include "probe_events.h"

/* After this many polls in a row that found nothing to wait for, the loop is over. */
#define ASIDES_MAX 8

#define POLL_RUN_INLINE static inline __attribute__((always_inline))

/* Any call that returns begins so. Only a poll's run goes on from there. */
POLL_RUN_INLINE void expect_return(struct thread_state *thread, const struct probe_header *call,
				   __u64 handle)
{
	thread->pending = (struct probe_return){
		.header = *call, .call_ns = call->time_ns, .handle = handle, .count = 1
	};
	thread->pending.header.type = PROBE_RETURN;
	thread->called_api = call->api;
	thread->polled = thread->first_polled = handle;
	thread->first_polled_count = thread->same_handle_count = thread->asides = 0;
	thread->phase = THREAD_IN_CALL;
}

/* A poll that is made by one function may be shown under the name of another. */
POLL_RUN_INLINE bool poll_run_can_count(const struct thread_state *thread, __u16 api, __u16 shown)
{
	const struct probe_return *run = &thread->pending;

	return run->count != ~0U && run->other_count != ~0U &&
	       (api == run->header.api || !run->other_count || run->other_api == shown);
}

POLL_RUN_INLINE bool poll_run_has_room(const struct thread_state *thread, __u16 api, __u16 shown)
{
	return thread->phase == THREAD_BETWEEN_POLLS && thread->asides < ASIDES_MAX &&
	       poll_run_can_count(thread, api, shown);
}

POLL_RUN_INLINE bool poll_run_is_recent(const struct thread_state *thread, __u64 now_ns)
{
	return now_ns - thread->pending.header.time_ns <= POLL_GAP_MAX_NS;
}

POLL_RUN_INLINE void poll_run_add(struct thread_state *thread, __u16 api, __u16 shown, __u64 handle)
{
	struct probe_return *run = &thread->pending;

	thread->called_api = api;
	thread->polled = handle;
	if (api == run->header.api) {
		run->count++;
	} else {
		run->other_count++;
		run->other_api = shown;
	}
}

/* Counts the first handle and the current one, which finds a loop over several handles too. */
POLL_RUN_INLINE void note_awaited(struct thread_state *thread)
{
	struct probe_return *run = &thread->pending;

	thread->same_handle_count =
		thread->polled == run->handle ? thread->same_handle_count + 1 : 1;
	thread->first_polled_count += thread->polled == thread->first_polled;
	if (thread->same_handle_count > run->repeats)
		run->repeats = thread->same_handle_count;
	if (thread->first_polled_count > run->repeats)
		run->repeats = thread->first_polled_count;
	run->handle = thread->polled;
	thread->asides = 0;
}

/* Returns whether the run goes on. */
POLL_RUN_INLINE bool poll_run_take_result(struct thread_state *thread, __u32 result)
{
	struct probe_return *run = &thread->pending;

	if (thread->called_api != run->header.api ||
	    (result != CUDA_RESULT_NOT_READY && thread->polled != run->handle)) {
		thread->asides++;
		return true;
	}
	note_awaited(thread);
	run->result = result;
	return result == CUDA_RESULT_NOT_READY;
}
