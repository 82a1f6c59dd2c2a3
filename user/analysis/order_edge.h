// SPDX-License-Identifier: BSD-2-Clause
/*
 * What CUDA's ordering rules make of a call. order.c alone knows the rules, and tells of every
 * edge, even one to work that has finished: those are the edges that bind once a sync is gone.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum point_kind {
	POINT_UNSEEN,  /* work that another process or a graph queues */
	POINT_STREAM,  /* all that a stream holds so far */
	POINT_EVENT,   /* an event's latest record, or an executable graph's latest launch */
	POINT_CONTEXT, /* all that a context holds so far */
	POINT_BARRIER, /* what cuCtxWaitEvent has put ahead of a context's streams, later ones too
			*/
	POINT_RETIRED, /* the work of a context's blocking streams that were destroyed */
};

struct order_point {
	enum point_kind kind;
	uint64_t id; /* of the stream or the context, or the event's handle */
};

enum edge_kind {
	EDGE_FOLLOWS, /* point comes after other too */
	EDGE_BECOMES, /* point stands for other from now on */
	EDGE_ENDS,    /* point is destroyed */
};

struct order_edge {
	enum edge_kind kind;
	struct order_point point, other;
	bool after_own_work; /* it applies once the call's own operations are queued */
};
