// SPDX-License-Identifier: BSD-2-Clause
#include "resolve/latency.h"

#include "base/macros.h"

/* The driver copies pageable memory through a buffer of its own; with page faults, this slowly. */
#define STAGING_NS_PER_BYTE 2

static uint64_t staging_ns(const struct call *call)
{
	const struct op *op = call->op_count ? &call->ops[0] : NULL;

	if (call->kind != CALL_COPY || (op && !(op->flags & OP_PAGEABLE)))
		return 0;
	return MIN(op && op->bytes ? op->bytes : call->bytes, TIME_MAX_NS) * STAGING_NS_PER_BYTE;
}

uint64_t latency_of_return(const struct call *call, enum wait_cause cause, bool launches_graphs)
{
	uint64_t wake_up_ns = launches_graphs ? 2 * WAKE_UP_MAX_NS : SLEEPER_WAKE_UP_MAX_NS;

	/* A free, an allocation or a load then does its own work, which has no known limit. */
	if (cause == WAIT_IMPLICIT && !launches_graphs)
		return TIME_NEVER;
	/* A loop learns of the end only at its next poll. */
	if (cause == WAIT_POLLING)
		return wake_up_ns + 2 * (call->end_ns - call->start_ns) / MAX(call->count, 1);
	return wake_up_ns + staging_ns(call);
}

uint64_t latency_of_start(const struct call *call)
{
	bool downloads = call->op_count && call->ops[0].direction == COPY_TO_HOST;

	return LAUNCH_LATENCY_MAX_NS + (downloads ? 0 : staging_ns(call));
}
