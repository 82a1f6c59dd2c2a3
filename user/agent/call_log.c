// SPDX-License-Identifier: BSD-2-Clause
#include "agent/call_log.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "agent/arguments.h"
#include "agent/captures.h"
#include "agent/channel.h"
#include "agent/launch_probes.h"
#include "agent/order_keys.h"
#include "agent/polls.h"
#include "agent/ranges.h"
#include "agent/stacks.h"
#include "agent/watchdog.h"
#include "base/clock.h"
#include "model/cuda_call.h"

/* Far above what a call takes that loads nothing. */
#define SLOW_CALL_NS (100 * NS_PER_US)

struct thread_log {
	uint64_t previous_exit_ns;
	uint64_t enter_ns;
	CUcontext context; /* on entry: the call may destroy it */
	uint32_t correlation;
	uint32_t tid;
	uint64_t unprobed_enter_ns;
	struct launch_count launches;
	struct order_keys order_keys;
};

static __thread struct thread_log thread_log;

static void expect_records(enum call_kind kind, uint64_t enter_ns, CUresult result)
{
	uint64_t from_ns = LOAD(channel->active_from_ns);

	if (!result && from_ns && enter_ns > from_ns && !captures_under_way())
		watchdog_note_call(kind);
}

/* It may be made inside another call, and leaves the log of that as it is. */
static void log_if_slow(unsigned int api, const CUpti_CallbackData *call, struct thread_log *log,
			uint64_t now_ns)
{
	uint64_t enter_ns = log->unprobed_enter_ns;

	log->unprobed_enter_ns = call->callbackSite == CUPTI_API_ENTER ? now_ns : 0;
	if (call->callbackSite == CUPTI_API_EXIT && enter_ns && !log->enter_ns &&
	    now_ns - enter_ns >= SLOW_CALL_NS && call->functionReturnValue)
		ring_put(&channel->calls,
			 &(struct agent_record){
				 .type = AGENT_RECORD_CALL,
				 .call = { enter_ns, enter_ns, now_ns, (uintptr_t)call->context,
					   log->tid, call->correlationId,
					   *(const CUresult *)call->functionReturnValue, api } });
}

static struct thread_log *own_log(void)
{
	struct thread_log *log = &thread_log;

	if (!log->tid)
		log->tid = syscall(SYS_gettid);
	return log;
}

static bool tells_of_launch(unsigned int api, const CUpti_CallbackData *call)
{
	return call->callbackSite == CUPTI_API_ENTER && launch_probes_may_be_off() &&
	       cuda_call_is_left_to_agent(api);
}

/* Returns the time of its entry. */
static uint64_t tell_of_launch(unsigned int api, const CUpti_CallbackData *call,
			       struct thread_log *log)
{
	uint64_t now_ns;

	launch_probes_begin_telling(&log->launches);
	now_ns = clock_now_ns();
	ranges_catch_up();
	stacks_take(cuda_call_spec(api), log->tid, now_ns);
	arguments_send(AGENT_RECORD_LAUNCH, api, call, log->tid, now_ns);
	launch_probes_end_telling(&log->launches);
	return now_ns;
}

/* The same for any other call. */
static uint64_t tell_of_entry(unsigned int api, const CUpti_CallbackData *call, uint32_t tid)
{
	const struct call_spec *spec = cuda_call_spec(api);
	uint64_t now_ns = clock_now_ns();

	ranges_catch_up();
	if (channel->no_probes)
		stacks_take(spec, tid, now_ns);
	if (channel->no_probes || !call_kind_needs_only_stream(spec->kind))
		arguments_send(AGENT_RECORD_ENTRY, api, call, tid, now_ns);
	return now_ns;
}

void call_log_take(unsigned int api, const CUpti_CallbackData *call, bool expects_records)
{
	const struct call_spec *spec = cuda_call_spec(api);
	struct thread_log *log = own_log();
	uint64_t now_ns;

	if (spec->traits & TRAIT_ONLY_IF_SLOW) {
		log_if_slow(api, call, log, clock_now_ns());
		return;
	}
	if (call_kind_is_poll(spec->kind)) {
		/* One that the driver makes inside another call is none of the program's. */
		if (!log->enter_ns)
			polls_take(api, call, tell_of_entry, log->tid);
		return;
	}
	if (call->callbackSite == CUPTI_API_ENTER) {
		if (channel->no_probes)
			polls_end();
		log->context = call->context;
		log->correlation = call->correlationId;
		log->enter_ns = tells_of_launch(api, call) ? tell_of_launch(api, call, log) :
							     tell_of_entry(api, call, log->tid);
		return;
	}
	now_ns = clock_now_ns();
	if (log->enter_ns && log->correlation == call->correlationId && call->functionReturnValue) {
		CUresult result = *(const CUresult *)call->functionReturnValue;
		uint64_t handle = arguments_handle(spec, call);
		uint32_t key = result ? 0 : order_keys_find(&log->order_keys, api, call, handle);

		/* First, since its atomic add would wait for the slot to reach the cache. */
		if (expects_records)
			expect_records(spec->kind, log->enter_ns, result);
		ring_put(&channel->calls,
			 &(struct agent_record){
				 .type = AGENT_RECORD_CALL,
				 .call = { log->previous_exit_ns, log->enter_ns, now_ns,
					   (uintptr_t)(log->context ?: call->context), log->tid,
					   call->correlationId, result, api, key, handle } });
	}
	log->enter_ns = 0;
	log->previous_exit_ns = now_ns;
}

void call_log_take_only_launch(unsigned int api, const CUpti_CallbackData *call)
{
	if (tells_of_launch(api, call))
		tell_of_launch(api, call, own_log());
}

void call_log_forget_in_child(void)
{
	thread_log = (struct thread_log){ 0 };
	polls_forget_in_child();
}
