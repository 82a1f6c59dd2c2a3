// SPDX-License-Identifier: BSD-2-Clause
/* CUDA's ordering rules: turns one process's calls into its graph of unfinished work. */
#pragma once

#include "analysis/work.h"
#include "base/map.h"

struct order {
	struct work_graph graph;
	bool blind;	 /* work may have been queued out of our sight */
	bool overflowed; /* it had to start over to stay within its memory; the engine clears it */
	struct map contexts;
	struct map streams;
	struct map events; /* and executable graphs: both stand for a point in a stream */
	ARRAY(struct activity) graph_nodes;
	ARRAY(struct order_edge) edges; /* made since the engine last took them */
};

void order_define_stream(struct order *order, const struct stream *stream);

/* The serials of call->ops count up from first_serial. */
void order_apply(struct order *order, const struct call *call, uint64_t first_serial);

/* Queues an operation that was launched before the trace. */
void order_adopt(struct order *order, const struct activity *activity);

/* Calls went by unseen: from here, anything may be queued anywhere. */
void order_lose_track(struct order *order);
/* The same, and what was known of the queues is dropped. */
void order_start_over(struct order *order);

/*
 * Each of these adds to roots the nodes that something would wait for now. The list holds no
 * references: it is good until the order next changes.
 */
void order_stream_work(struct order *order, uint32_t stream, struct work_list *roots);
/* What the legacy stream orders against besides: the context's blocking streams, or the reverse. */
void order_legacy_work(struct order *order, uint32_t stream, struct work_list *roots);
void order_event_work(struct order *order, uint64_t event, struct work_list *roots);
void order_context_work(struct order *order, uint32_t context, struct work_list *roots);
/* The last of a stream's queued operations that finishes by time_ns. Returns how many do. */
size_t order_queue_head(struct order *order, uint32_t stream, uint64_t time_ns,
			struct work_list *roots);

size_t order_stream_depth(struct order *order, uint32_t stream);

bool order_is_legacy(const struct order *order, uint32_t stream);
uint32_t order_context_of(const struct order *order, const struct call *call);
/* The whole context was seen idle then, so nothing unseen is left in it. */
void order_context_drained(struct order *order, uint32_t context, uint64_t time_ns);

void order_free(struct order *order);
