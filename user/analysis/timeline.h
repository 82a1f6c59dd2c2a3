// SPDX-License-Identifier: BSD-2-Clause
/*
 * Busy time, idle time and clipping, which nothing else works out. Spans are half open. Busy time
 * is the union of operations' spans, and each gap in it belongs to the operation that ends it.
 * gpu_timeline.h applies this to one GPU, and process_timeline.h to all of a process's together.
 */
#pragma once

#include "base/macros.h"
#include "resolve/latency.h"

struct span {
	uint64_t start_ns, end_ns;
};

/* 0 for one that ends before it starts, as a span that is clipped away does. */
static inline uint64_t span_length_ns(struct span span)
{
	return time_since(span.end_ns, span.start_ns);
}

static inline struct span span_clip(struct span span, struct span to)
{
	return (struct span){ MAX(span.start_ns, to.start_ns), MIN(span.end_ns, to.end_ns) };
}

/* How much a span adds to a union of spans that began no later, and that ends at *until_ns. */
static inline uint64_t span_extend_union(uint64_t *until_ns, struct span span)
{
	uint64_t added_ns = span_length_ns(span_clip(span, (struct span){ *until_ns, TIME_NEVER }));

	*until_ns = MAX(*until_ns, span.end_ns);
	return added_ns;
}

/*
 * A GPU is idle for want of work until the next operation starts; or, if that was then held up for
 * longer than a launch takes, only until it was ready. ready_ns is TIME_NEVER if it is not known.
 */
static inline uint64_t gap_starved_until_ns(uint64_t ready_ns, uint64_t start_ns)
{
	return time_since(start_ns, ready_ns) > LAUNCH_LATENCY_MAX_NS ? ready_ns : start_ns;
}
