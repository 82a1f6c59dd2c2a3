// SPDX-License-Identifier: BSD-2-Clause
/* Shared by order.c, order_forget.c and order_query.c, and by nothing else. */
#pragma once

#include "analysis/order.h"

struct order_stream {
	uint32_t id;
	enum stream_kind kind;
	struct order_context *context;
	struct work *tail;
	struct work *adopted;	   /* the last operation from before the trace */
	bool ahead_of_legacy;	   /* has work that the legacy stream is not yet ordered after */
	uint64_t legacy_seen;	   /* the context's legacy_uses when it was last ordered after it */
	struct work_list launches; /* each operation takes a slot; the oldest is at first_launch */
	size_t first_launch;
};

struct order_context {
	uint32_t id;
	uint64_t blind_until_ns; /* streams that we have not met may hold work until then */
	struct order_stream *legacy;
	uint64_t legacy_uses;
	ARRAY(struct order_stream *) streams;
	ARRAY(struct order_stream *) ahead_of_legacy;
	struct work *barrier; /* from cuCtxWaitEvent: streams made later come after it too */
	struct work *hidden;  /* work in streams that are destroyed, or that we never saw */
	struct work *retired; /* the part of that which is ahead of the legacy stream */
	bool has_barrier, has_retired; /* even if that work has finished */
	struct work *guess;	       /* keeps the last guess of order_legacy_work alive */
};

struct order_event {
	uint64_t handle;
	struct work *snapshot;
	bool foreign; /* another process or a graph records it */
};

void order_add_doubt(struct order *order, struct work **tail, uint64_t until_ns);
void order_follow(struct order *order, struct work **tail, struct work *other, bool certain);
struct order_context *order_find_context(struct order *order, uint32_t id);
struct order_stream *order_find_stream(const struct order *order, uint32_t id);
bool order_may_block_legacy(const struct order_stream *stream);
void order_drop_finished_launches(struct order *order, struct order_stream *stream);
struct work *order_snapshot_of(struct order *order, uint64_t handle);
void order_clear_launches(struct order *order, struct order_stream *stream);
/* Accepts NULL. */
void order_forget_event(struct order *order, struct order_event *event);
