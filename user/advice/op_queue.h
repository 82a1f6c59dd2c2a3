// SPDX-License-Identifier: BSD-2-Clause
/* Hands out operations in the order of their starts. Most come in that order, and cost little. */
#pragma once

#include "base/heap.h"

struct pending_op {
	struct topic *topic;
	uint64_t start_ns, end_ns;
	uint64_t launched_ns; /* 0 if its launch was not seen */
	bool follows_host_function;
};

/* All zero is an empty queue. */
struct op_queue {
	ARRAY(struct pending_op) in_order;
	size_t taken;
	struct heap others;
};

void op_queue_push(struct op_queue *queue, const struct pending_op *op);
/* Takes the earliest, if it began by until_ns. */
bool op_queue_pop_until(struct op_queue *queue, uint64_t until_ns, struct pending_op *op);
void op_queue_free(struct op_queue *queue);

static inline bool op_queue_is_empty(const struct op_queue *queue)
{
	return queue->taken == queue->in_order.count && !queue->others.entries.count;
}
