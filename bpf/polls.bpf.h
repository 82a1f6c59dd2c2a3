// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The probes' part in folding polls into runs. A switch of context leaves a run open. */
#pragma once

#include "events.bpf.h"
#include "poll_runs.h"

static __always_inline bool is_poll(const struct call_spec *spec)
{
	return spec->kind == CALL_STREAM_POLL || spec->kind == CALL_EVENT_POLL;
}

static __always_inline bool leaves_poll_run_open(const struct call_spec *spec)
{
	return spec->kind == CALL_CONTEXT_SET || spec->kind == CALL_CONTEXT_PUSH ||
	       spec->kind == CALL_CONTEXT_POP;
}

static __always_inline bool may_extend_poll_run(const struct thread_state *thread)
{
	return poll_run_is_recent(thread, loader_time_ns());
}

/* A launch ends a run, and one that only the agent sees leaves a count behind. */
static __always_inline void end_poll_run_if_launched(struct thread_state *thread)
{
	__u32 count;

	if (!thread->launch_count_at ||
	    bpf_probe_read_user(&count, sizeof(count), (const void *)thread->launch_count_at) ||
	    count == thread->launch_count)
		return;
	thread->launch_count = count;
	end_poll_run(thread);
}

/* Takes a poll into the thread's run, if it belongs there. */
static __always_inline bool extend_poll_run(struct thread_state *thread,
					    const struct probe_call *call)
{
	__u16 shown = call->runtime_api == API_NONE ? call->header.api : call->runtime_api;

	if (!poll_run_has_room(thread, call->header.api, shown))
		return false;
	/* The phase is set before the clock is read, or the loader could close a live run. */
	*(volatile __u32 *)&thread->phase = THREAD_IN_CALL;
	if (!may_extend_poll_run(thread)) {
		thread->phase = THREAD_BETWEEN_POLLS;
		return false;
	}
	poll_run_add(thread, call->header.api, shown, call->object);
	return true;
}
