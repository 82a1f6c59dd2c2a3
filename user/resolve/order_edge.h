// SPDX-License-Identifier: BSD-2-Clause
/*
 * The terms in which order.c states CUDA's rules. A point stands for a set of queued work: all that
 * a stream or a context holds so far, or what an event captured. An edge changes a point. Whoever
 * keeps one value for each point, and applies each edge in turn, follows all of the rules and needs
 * to know none of them.
 *
 * Points are small numbers within a process. A new one stands for no work, and the number of one
 * that has ended is used again. Edges are told even where the work at their other end has finished,
 * since those are the ones that bind once a sync is taken out.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define POINT_NONE 0

enum edge_kind {
	EDGE_WORK,	 /* the call's own work is queued at point */
	EDGE_FOLLOWS,	 /* point comes after what other stands for now */
	EDGE_MAY_FOLLOW, /* the same, if a stream of unknown kind is a blocking one */
	EDGE_BECOMES,	 /* point stands for what other does now, and for nothing else */
	EDGE_WITHIN,	 /* other, which is within no point, includes point from now on */
	EDGE_UNSEEN,	 /* point may come after work that we did not see, done by until_ns */
	EDGE_LOST,	 /* calls were lost: point may hold anything, and other, if any, its work */
	EDGE_ENDS,
};

struct order_edge {
	enum edge_kind kind;
	uint32_t point, other;
	bool inferred;	       /* an importer deduced the call's stream or event */
	bool by_legacy_stream; /* no call asked for it */
	uint64_t until_ns;
};

enum await_kind {
	AWAIT_ALWAYS,
	AWAIT_IF_DONE,	   /* NVIDIA does not promise it, so it must not outlast the call */
	AWAIT_IF_BLOCKING, /* the same, if a stream of unknown kind is a blocking one */
};

struct awaited_point {
	uint32_t point;
	enum await_kind kind;
};
