// SPDX-License-Identifier: BSD-2-Clause
/* What one program's probes with COOKIE_CHECKS saw. These calls are no part of the trace. */
#pragma once

#include "base/array.h"
#include "probe_events.h"
#include "symbols/stacks.h"

/* A return has only its header. */
struct checked_call {
	struct probe_header header;
	uint64_t stream, object;
	uint32_t stack;
};

/* All zero is none. */
struct checked_calls {
	ARRAY(struct checked_call) list;
	/* A new stack is an event of its own, just before its call. */
	struct probe_stack last_stack;
	uint32_t last_stack_frame;
};

void checked_calls_note_stack(struct checked_calls *calls, const struct probe_stack *event,
			      uint32_t frame);
/* A PROBE_CHECKED_CALL or a PROBE_CHECKED_RETURN. */
void checked_calls_take(struct checked_calls *calls, struct stacks *stacks,
			const struct probe_header *event);
/* Empties the list. */
void checked_calls_clear(struct checked_calls *calls);
