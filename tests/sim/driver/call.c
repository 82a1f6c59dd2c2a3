// SPDX-License-Identifier: BSD-2-Clause
/* What every driver call does on the way in and out: ids, tool callbacks, the lock, the checks. */
#include "driver/driver.h"

/* Real ids have gaps, left by calls that no tool asked to see. */
#define GAP_EVERY 11

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic uint32_t next_correlation_id;

static __thread struct {
	pid_t tid;
	unsigned int runtime_depth;
	uint32_t runtime_correlation_id;
	bool forbidden;
} thread;

__attribute__((constructor)) static void seed_correlation_ids(void)
{
	next_correlation_id = knob_range("GPUSIM_FIRST_CORRELATION", 1, 1, UINT32_MAX);
}

static uint32_t new_correlation_id(void)
{
	uint32_t id;

	do
		id = next_correlation_id++;
	while (id % GAP_EVERY == 0);
	return id;
}

void runtime_call_enter(void)
{
	if (thread.runtime_depth++ == 0)
		thread.runtime_correlation_id = new_correlation_id();
}

void runtime_call_exit(void)
{
	thread.runtime_depth--;
}

/* Host functions may not call CUDA. */
void call_forbid_on_this_thread(void)
{
	thread.forbidden = true;
}

void call_forget_thread(void)
{
	thread.tid = 0;
}

static void show_context(struct call *call)
{
	struct context *context = context_current();

	call->seen.context = context ? context->handle : NULL;
	call->seen.context_id = context ? context->id : 0;
}

static CUresult check_needs(struct call *call)
{
	struct context *context = context_current();

	if (context && context->active)
		call->context = context;
	if (call->api->needs == NEEDS_NOTHING)
		return CUDA_SUCCESS;
	if (!driver_initialized)
		return CUDA_ERROR_NOT_INITIALIZED;
	if (thread.forbidden)
		return CUDA_ERROR_NOT_PERMITTED;
	if (call->api->needs == NEEDS_CONTEXT && !call->context)
		return context ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_ERROR_INVALID_CONTEXT;
	return CUDA_SUCCESS;
}

/* Takes the lock even when it refuses the call: call_end() always follows. */
CUresult call_begin(struct call *call, struct api *api, CUfunction kernel)
{
	if (!thread.tid)
		thread.tid = gettid();
	*call = (struct call){ .api = api, .tid = thread.tid, .tool = attached_tool };
	call->seen.correlation_id =
		thread.runtime_depth ? thread.runtime_correlation_id : new_correlation_id();
	if (call->tool) {
		struct function *function = handle_object(kernel, HANDLE_FUNCTION);

		call->seen.symbol = api->symbol;
		call->seen.cached_id = &api->tool_id;
		call->seen.kernel_name = function ? function->name : NULL;
		show_context(call);
		call->tool->enter(&call->seen);
	}
	call_relock(call);
	call->start_ns = call->now_ns;
	api->calls++;
	return check_needs(call);
}

CUresult call_end(struct call *call, CUresult result)
{
	if (call->waited)
		truth_wait(call);
	call_unlock(call);
	if (call->tool) {
		call->seen.result = result;
		show_context(call);
		call->tool->exit(&call->seen);
	}
	return result;
}

/* The tool gets the activity when the call next drops the lock. */
void call_announce(struct call *call, struct activity *activity)
{
	activity->correlation_id = call->seen.correlation_id;
	if (call->tool)
		list_add(&call->unpublished, activity_get(activity));
}

void call_unlock(struct call *call)
{
	struct activity *activity;

	pthread_mutex_unlock(&driver_lock);
	list_for_each(activity, &call->unpublished) {
		call->tool->record(activity);
		activity_put(activity);
	}
	list_free(&call->unpublished);
}

void call_relock(struct call *call)
{
	pthread_mutex_lock(&driver_lock);
	call->now_ns = now_ns();
}
