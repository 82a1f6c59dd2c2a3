// SPDX-License-Identifier: BSD-2-Clause
/*
 * CUDA's ordering rules, which no other file knows. They turn one process's calls into edges
 * (order_edge.h), and say which points a call awaits. The answers depend on the order of the calls
 * alone, never on device times, so they hold for a run with other timings too.
 */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/record.h"
#include "resolve/order_edge.h"

/* Its owner sets the first two fields, and zeroes the rest. */
struct order {
	void (*take_edge)(struct order *order, const struct order_edge *edge);
	bool blind; /* work may have been queued out of our sight */
	struct map contexts;
	struct map streams;
	struct map events; /* and executable graphs: both stand for a point in a stream */
	uint64_t event_uses;
	/* The work of every event that was forgotten is done by then; 0 if none was. */
	uint64_t forgotten_until_ns;
	uint32_t last_point;
	ARRAY(uint32_t) spare_points;
	/* Of the current call. */
	struct order_stream *stream;
	bool enqueues;
	ARRAY(struct awaited_point) awaited;
};

void order_define_stream(struct order *order, const struct stream *stream);

/* Tells what the call's work comes after. Returns the point of its stream, if it has one. */
uint32_t order_begin_call(struct order *order, const struct call *call);
/* Each sets order->awaited. The first is for a sync, a poll or a call that blocks on its stream. */
void order_await_object(struct order *order, const struct call *call);
/* Whether a sync or a poll of such a stream can be held by work that another stream got later. */
bool order_may_await_other_streams(enum stream_kind kind);
/* For a free, an allocation or a load, where it waits at all. */
void order_await_context(struct order *order, const struct call *call);
/* Tells of the call's own work, and of all else that it changes. */
void order_end_call(struct order *order, const struct call *call);
/* Follows that: makes an event of our own stand for the call's stream as it now is. */
void order_mark_stream(struct order *order, uint64_t handle);

/* Tells of work that the stream held before the trace, and returns the stream's point. */
uint32_t order_adopt(struct order *order, uint32_t stream);
/* Calls went by unseen: from here, anything may be queued anywhere. */
void order_lose_track(struct order *order);
/*
 * Forgets all events but those of the last so many uses, and returns how many. The function says by
 * when a point's work is done at the latest. From here an unknown event may be one of them.
 */
size_t order_forget_events(struct order *order, size_t uses_kept,
			   uint64_t (*done_ns)(struct order *order, uint32_t point));
/* The whole context was seen idle then, so nothing unseen is left in it. */
void order_context_drained(struct order *order, uint32_t context, uint64_t time_ns);

/* Each is POINT_NONE for one that the order has not met. */
uint32_t order_stream_point(const struct order *order, uint32_t stream);
uint32_t order_context_point(const struct order *order, uint32_t context);

void order_free(struct order *order);
