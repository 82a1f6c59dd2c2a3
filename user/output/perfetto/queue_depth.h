// SPDX-License-Identifier: BSD-2-Clause
/* A counter per GPU: the operations that are launched and not yet finished. */
#pragma once

#include "base/heap.h"
#include "output/perfetto/tracks.h"

struct queue_depth {
	struct tracks *tracks;
	ARRAY(struct gpu_queue *) queues; /* by GPU id */
	struct heap steps;
};

/* Counts an operation from from_ns up to until_ns, which may be TIME_NEVER. */
void queue_depth_add(struct queue_depth *depth, uint32_t gpu, uint64_t from_ns, uint64_t until_ns);
/* Writes the counters up to a time. An operation added later counts only from there. */
void queue_depth_write(struct queue_depth *depth, uint64_t until_ns);
void queue_depth_free(struct queue_depth *depth);
