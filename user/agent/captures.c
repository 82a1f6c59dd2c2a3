// SPDX-License-Identifier: BSD-2-Clause
#include "agent/captures.h"

#include "agent_channel.h"
#include "model/cuda_call.h"

static int seen_open;
static bool earlier_may_be_open; /* one from before the session */
static bool earlier_is_open;
static bool saw_uncaptured_call;

void captures_begin_session(bool from_init)
{
	STORE(seen_open, 0);
	STORE(earlier_may_be_open, !from_init);
	STORE(earlier_is_open, false);
	STORE(saw_uncaptured_call, false);
}

static void end_one(void)
{
	int open = LOAD(seen_open);

	while (open && !__atomic_compare_exchange_n(&seen_open, &open, open - 1, true,
						    __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE))
		;
	if (!open)
		STORE(earlier_may_be_open, false);
}

static bool has_ended_capture(CUresult result)
{
	return result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
	       result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

void captures_note_call(enum call_kind kind, const CUpti_CallbackData *call)
{
	const CUresult *result = call->functionReturnValue;

	if (call->callbackSite == CUPTI_API_ENTER) {
		if (kind == CALL_CAPTURE_BEGIN)
			__atomic_fetch_add(&seen_open, 1, __ATOMIC_SEQ_CST);
	} else if (!result) {
		return;
	} else if (kind == CALL_CAPTURE_BEGIN ?
			   *result != CUDA_SUCCESS :
			   kind == CALL_CAPTURE_END && has_ended_capture(*result)) {
		end_one();
	} else if (call_kind_is_sync(kind) && !*result && !LOAD(saw_uncaptured_call)) {
		STORE(saw_uncaptured_call, true);
	}
}

void captures_note_records(bool any, bool some_missing)
{
	STORE(earlier_is_open, some_missing);
	if (any)
		STORE(saw_uncaptured_call, true);
}

bool captures_under_way(void)
{
	return LOAD(seen_open) || (LOAD(earlier_may_be_open) && LOAD(earlier_is_open));
}

bool captures_ruled_out(void)
{
	return !captures_under_way() && (!LOAD(earlier_may_be_open) || LOAD(saw_uncaptured_call));
}
