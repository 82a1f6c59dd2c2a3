// SPDX-License-Identifier: BSD-2-Clause
#include "capture/checked_calls.h"

void checked_calls_note_stack(struct checked_calls *calls, const struct probe_stack *event,
			      uint32_t frame)
{
	calls->last_stack = *event;
	calls->last_stack_frame = frame;
}

static uint32_t stack_of(const struct checked_calls *calls, struct stacks *stacks,
			 const struct probe_call *call)
{
	const struct probe_stack *last = &calls->last_stack;

	if (call->stack_key)
		return stacks_recall(stacks, call->stack_key).frame;
	if (last->header.tid == call->header.tid && !last->header.flags &&
	    last->serial == call->stack)
		return calls->last_stack_frame;
	return 0;
}

void checked_calls_take(struct checked_calls *calls, struct stacks *stacks,
			const struct probe_header *event)
{
	const struct probe_call *call = (const void *)event;
	struct checked_call checked = { *event };

	if (event->type == PROBE_CHECKED_CALL)
		checked = (struct checked_call){ *event, call->stream, call->object,
						 stack_of(calls, stacks, call) };
	array_push(&calls->list, checked);
}

void checked_calls_clear(struct checked_calls *calls)
{
	array_free(&calls->list);
}
