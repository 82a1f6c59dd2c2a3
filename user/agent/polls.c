// SPDX-License-Identifier: BSD-2-Clause
#include "agent/polls.h"

#include <pthread.h>

#include "agent/arguments.h"
#include "agent/channel.h"
#include "base/clock.h"
#include "model/cuda_call.h"
#include "poll_runs.h"

/* A loop that finds everything ready would flood the ring. After so many, its polls are counted. */
#define READY_TOLD_MAX 16

struct poll_run {
	struct thread_state state;
	CUcontext context;
	uint64_t told_ns;	 /* the end of the last poll that was told of; 0 before the first */
	uint32_t ready_in_a_row; /* runs that came close together, and waited for nothing */
	bool only_counts;	 /* the poll in progress */
	bool ends_with_thread;
};

static __thread struct poll_run own_run;
static pthread_key_t thread_key;
static bool has_key;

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

static void end_run(struct poll_run *run)
{
	if (run->told_ns && run->told_ns != run->state.pending.header.time_ns)
		tell(run);
	run->state.phase = THREAD_OUTSIDE;
}

void polls_end(void)
{
	end_run(&own_run);
	own_run.ready_in_a_row = 0;
}

static void end_thread(void *unused)
{
	if (channel)
		polls_end();
}

void polls_prepare(void)
{
	has_key = has_key || !pthread_key_create(&thread_key, end_thread);
}

static void begin_run(struct poll_run *run, unsigned int api, const CUpti_CallbackData *call,
		      entry_teller *tell_of_entry, uint32_t tid)
{
	end_run(run);
	if (has_key && !run->ends_with_thread)
		run->ends_with_thread = !pthread_setspecific(thread_key, run);
	expect_return(
		&run->state,
		&(struct probe_header){ tell_of_entry(api, call, tid), .tid = tid, .api = api },
		arguments_object(cuda_call_spec(api), call));
	run->context = call->context;
	run->told_ns = 0;
}

static void take_entry(struct poll_run *run, unsigned int api, const CUpti_CallbackData *call,
		       entry_teller *tell_of_entry, uint32_t tid)
{
	struct thread_state *state = &run->state;
	uint64_t now_ns = clock_now_ns();

	if (now_ns - state->pending.header.time_ns > AGENT_POLLS_PERIOD_NS)
		run->ready_in_a_row = 0;
	run->only_counts =
		run->ready_in_a_row >= READY_TOLD_MAX && poll_run_can_count(state, api, api);
	if (run->only_counts)
		return;
	if (!poll_run_has_room(state, api, api) || !poll_run_is_recent(state, now_ns)) {
		begin_run(run, api, call, tell_of_entry, tid);
		return;
	}
	state->phase = THREAD_IN_CALL;
	poll_run_add(state, api, api, arguments_object(cuda_call_spec(api), call));
}

static void count_ready_poll(struct poll_run *run, unsigned int api)
{
	poll_run_add(&run->state, api, api, 0);
	run->state.pending.header.time_ns = clock_now_ns();
	if (run->state.pending.header.time_ns - run->told_ns >= AGENT_POLLS_PERIOD_NS)
		tell(run);
}

static void take_result(struct poll_run *run, CUresult result)
{
	uint64_t told_ns = run->told_ns;
	uint64_t now_ns = run->state.pending.header.time_ns = clock_now_ns();
	bool goes_on = poll_run_take_result(&run->state, result);

	run->ready_in_a_row = goes_on || told_ns ? 0 : run->ready_in_a_row + 1;
	if (!goes_on || now_ns - told_ns >= AGENT_POLLS_PERIOD_NS) {
		tell(run);
		/* If the thread has been off its core, the tracer may have ended the run. */
		goes_on &= !told_ns ||
			   clock_now_ns() - told_ns <= POLL_GAP_MAX_NS + AGENT_POLLS_PERIOD_NS;
	}
	run->state.phase = goes_on ? THREAD_BETWEEN_POLLS : THREAD_OUTSIDE;
}

void polls_take(unsigned int api, const CUpti_CallbackData *call, entry_teller *tell_of_entry,
		uint32_t tid)
{
	const CUresult *result = call->functionReturnValue;
	struct poll_run *run = &own_run;

	if (call->callbackSite == CUPTI_API_ENTER) {
		take_entry(run, api, call, tell_of_entry, tid);
		return;
	}
	if (result && run->only_counts && *result == run->state.pending.result)
		count_ready_poll(run, api);
	else if (result && run->only_counts)
		begin_run(run, api, call, tell_of_entry, tid);
	run->only_counts = false;
	if (result && run->state.phase == THREAD_IN_CALL)
		take_result(run, *result);
}

void polls_forget_in_child(void)
{
	own_run = (struct poll_run){ 0 };
}
