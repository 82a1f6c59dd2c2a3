// SPDX-License-Identifier: BSD-2-Clause
#include "agent/polls.h"

#include "agent/arguments.h"
#include "agent/channel.h"
#include "base/clock.h"
#include "model/cuda_call.h"
#include "poll_runs.h"

struct poll_run {
	struct thread_state state;
	CUcontext context;
	uint64_t told_ns; /* the end of the last poll that was told of; 0 before the first */
};

static __thread struct poll_run own_run;

static void tell(struct poll_run *run)
{
	const struct probe_return *polls = &run->state.pending;

	run->told_ns = polls->header.time_ns;
	ring_put(&channel->calls,
		 &(struct agent_record){ .type = AGENT_RECORD_POLLS,
					 .polls = { polls->call_ns, polls->header.time_ns,
						    polls->handle, (uintptr_t)run->context,
						    polls->header.tid, polls->count, polls->repeats,
						    polls->other_count, polls->other_api,
						    polls->result } });
}

void polls_end(void)
{
	struct poll_run *run = &own_run;

	if (run->state.phase == THREAD_BETWEEN_POLLS &&
	    run->told_ns != run->state.pending.header.time_ns)
		tell(run);
	run->state.phase = THREAD_OUTSIDE;
}

bool polls_extend(unsigned int api, const CUpti_CallbackData *call)
{
	struct thread_state *state = &own_run.state;

	if (!poll_run_has_room(state, api, api) || !poll_run_is_recent(state, clock_now_ns()))
		return false;
	state->phase = THREAD_IN_CALL;
	poll_run_add(state, api, api, arguments_object(cuda_call_spec(api), call));
	return true;
}

void polls_begin(unsigned int api, const CUpti_CallbackData *call, uint32_t tid, uint64_t time_ns)
{
	struct poll_run *run = &own_run;

	expect_return(&run->state, &(struct probe_header){ time_ns, .tid = tid, .api = api },
		      arguments_object(cuda_call_spec(api), call));
	run->context = call->context;
	run->told_ns = 0;
}

void polls_take_exit(const CUpti_CallbackData *call)
{
	struct poll_run *run = &own_run;
	uint64_t told_ns = run->told_ns, now_ns;
	bool goes_on;

	if (run->state.phase != THREAD_IN_CALL || !call->functionReturnValue)
		return;
	now_ns = run->state.pending.header.time_ns = clock_now_ns();
	goes_on = poll_run_take_result(&run->state, *(const CUresult *)call->functionReturnValue);
	if (!goes_on || now_ns - told_ns >= AGENT_POLLS_PERIOD_NS) {
		tell(run);
		/* If the thread has been off its core, the tracer may have ended the run. */
		goes_on &= !told_ns ||
			   clock_now_ns() - told_ns <= POLL_GAP_MAX_NS + AGENT_POLLS_PERIOD_NS;
	}
	run->state.phase = goes_on ? THREAD_BETWEEN_POLLS : THREAD_OUTSIDE;
}

void polls_forget_in_child(void)
{
	own_run = (struct poll_run){ 0 };
}
