// SPDX-License-Identifier: BSD-2-Clause
/*
 * All that is worked out about one call, once, as it is read: what it follows, what it awaits,
 * whether it was a wait, which copy a sync belongs with, and whether its thread feeds the GPU. The
 * attribution, the replay, the findings and the outputs read it, and none works any of it out
 * again. It rests only on this call and on earlier ones.
 */
#pragma once

#include <stddef.h>

#include "model/record.h"
#include "resolve/order_edge.h"

enum wait_cause {
	WAIT_SYNC,
	WAIT_COPY,
	WAIT_POLLING,
	WAIT_QUEUE_FULL,
	WAIT_BLOCKING_LAUNCH, /* the call outlasted its own work, as under CUDA_LAUNCH_BLOCKING */
	WAIT_IMPLICIT,	      /* a free, allocation or load held up by running work */
	WAIT_HOST_FUNCTION,   /* outside CUDA, until a host function had it woken */
	WAIT_CAUSE_COUNT,
};

/* A device operation as the analysis knows it. */
struct activity {
	uint64_t serial; /* unique in the trace, from 1; 0 for a launch with no record */
	uint32_t stack;	 /* of its launch; a graph's node may have that of its capture within */
	uint32_t api;	 /* string: what launched it; 0 if no launch was seen */
	struct op op;
	uint32_t tid; /* of its launch */
};

static inline struct activity activity_of(const struct call *call, uint32_t op,
					  uint64_t first_serial)
{
	uint32_t stack = call->ops[op].flags & OP_OWN_STACK ? call->ops[op].stack : call->stack;

	return (struct activity){ first_serial + op, stack, call->api, call->ops[op], call->tid };
}

/* Otherwise only the API that launched it is known. */
static inline bool activity_has_name(const struct activity *activity)
{
	return activity->serial || activity->op.name;
}

/* Where a wait comes from, which is what waits are grouped by. It has no padding, to be a key. */
struct wait_origin {
	uint32_t process;
	uint32_t tid;
	uint32_t stack;
	uint32_t api; /* string */
	/* Where a copy is followed directly by a sync of its stream, both waits name both calls. */
	uint32_t copy_api;
	uint32_t sync_api;
	uint16_t cause;
	uint16_t direction; /* of that copy, or of a blocking one */
};

static inline bool wait_origin_is_paired(const struct wait_origin *origin)
{
	return origin->sync_api != 0;
}

/* A copy and the sync that follows it read as one origin. */
static inline struct wait_origin wait_origin_merged(struct wait_origin origin)
{
	if (wait_origin_is_paired(&origin)) {
		origin.api = 0;
		origin.cause = WAIT_COPY;
	}
	return origin;
}

/* A copy that a sync of its stream followed directly, on the same thread. */
struct recent_copy {
	uint32_t api; /* string */
	uint32_t stack;
	uint32_t stream;
	uint16_t direction;
	bool pageable;
	bool was_wait;
};

/* What the attribution found at the end of a wait. */
struct wait_ending {
	uint64_t work_end_ns; /* of the awaited operation that finished last; or 0 */
	uint64_t late_ns;     /* it outlasted all known work by this much, which is unexplained */
	bool unexplained;     /* work with no device times may have held it after work_end_ns */
};

/* Those of a call's operations that have device times. */
struct timed_ops {
	uint64_t start_ns;     /* of the first; TIME_NEVER if there is none */
	uint64_t end_ns;       /* of the last; or 0 */
	const struct op *last; /* or NULL */
	bool leaves_some_out;  /* it has others, with no times or no record */
};

struct resolved_call {
	const struct call *call;
	uint64_t first_serial; /* those of call->ops count up from it */
	struct timed_ops timed;
	uint32_t stream_point; /* POINT_NONE if it has no stream */
	bool feeds_gpu; /* its thread has launched, copied or set memory, in this call or before */
	bool is_wait;
	bool may_load; /* it is its kernel's first launch, or a profiler saw it load a module */
	/* Until when earlier work with no device times may have run; TIME_NEVER if it still may. */
	uint64_t unsure_until_ns;
	/* All since its process's previous call, in order. At most one is an EDGE_WORK. */
	const struct order_edge *edges;
	size_t edge_count;
	/* What it waited for; or would have, as a free or a poll does that finds the work done. */
	const struct awaited_point *awaited;
	size_t awaited_count;
	/* Only of a wait. */
	struct wait_origin origin;	/* a copy's is not yet paired */
	const struct recent_copy *copy; /* of a sync: the copy that it is paired with, or NULL */
	struct wait_ending ending;
};
