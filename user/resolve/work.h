// SPDX-License-Identifier: BSD-2-Clause
/*
 * A process's unfinished work, as a graph of "comes after" edges. A stream or an event is a
 * reference to one node. Once a node has finished it lets go of its predecessors, so the graph
 * stays as small as the queues, however long the trace.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"
#include "resolve/resolved_call.h"

/* How far a device's clock may be from the host's. */
#define CLOCK_SKEW_NS (10 * NS_PER_US)

enum work_kind {
	WORK_TIMED,
	WORK_UNTIMED, /* launched, but with no device times */
	WORK_UNSEEN,  /* stands for whatever was queued out of our sight, if anything */
	WORK_JOIN,    /* done when both predecessors are */
};

struct work {
	uint64_t position; /* above that of every predecessor */
	uint64_t done_ns;  /* finished by then at the latest; TIME_NEVER until we know */
	struct work *after[2];
	uint32_t references;
	uint8_t kind;
	bool inferred;	     /* its edges are deduced */
	bool graph_node;     /* the edge to a node of the same launch may not be a real one */
	bool on_device;	     /* untimed, and known to occupy a GPU */
	bool painted;	     /* during a split: all of it is in the top layer */
	uint64_t queued_ns;  /* timed: it was in its stream by then, when its launch returned */
	uint64_t line_ns;    /* its done_ns when it got in line */
	struct work *next;   /* in the line of finishing nodes, or among the spare ones */
	uint64_t visit;	     /* the last walk that reached it */
	struct work *latest; /* during a walk: the timed predecessor that finished last */
	struct activity activity;
};

struct work_list {
	ARRAY(struct work *) nodes;
};

struct work_graph {
	uint64_t now_ns;
	uint64_t positions;
	uint64_t visits;
	size_t live;
	size_t untimed_open;	   /* on_device nodes with no known end */
	uint64_t untimed_until_ns; /* the latest known end of the others */
	/* Nodes with a known end. Those that come in order wait in line, and cost no sorting. */
	struct work *first_in_line, *last_in_line;
	struct heap out_of_line;
	struct work *spare;
	struct work_list stack;
};

static inline bool work_is_pending(const struct work_graph *graph, const struct work *work)
{
	return work && work->done_ns > graph->now_ns;
}

/* Puts a new node after *tail, which then refers to it. activity is NULL for WORK_UNSEEN. */
struct work *work_append(struct work_graph *graph, struct work **tail, enum work_kind kind,
			 const struct activity *activity);
/* Makes *tail come after other too. Either may be NULL. */
void work_join(struct work_graph *graph, struct work **tail, struct work *other, bool inferred);
/* Something that we cannot name may hold *tail up, but not beyond until_ns. */
void work_add_doubt(struct work_graph *graph, struct work **tail, uint64_t until_ns);
/* For a node that has lost its last reference. */
void work_recycle(struct work_graph *graph, struct work *work);

/* Makes *reference refer to work, or to nothing. */
static inline void work_assign(struct work_graph *graph, struct work **reference, struct work *work)
{
	struct work *before = *reference;

	if (work)
		work->references++;
	*reference = work;
	if (before && !--before->references)
		work_recycle(graph, before);
}

/* Notes that work and all before it had finished by time_ns. */
void work_finished_by(struct work_graph *graph, struct work *work, uint64_t time_ns);

/* Lists the pending nodes that roots come after, roots included, predecessors first. */
void work_collect(struct work_graph *graph, const struct work_list *roots,
		  struct work_list *pending);

/* The latest end among the timed nodes that work comes after, itself included; or 0. */
uint64_t work_known_end(struct work_graph *graph, struct work *work);
/* The same, but it does not look behind untimed nodes, of which there may be any number. */
uint64_t work_nearest_end(struct work_graph *graph, struct work *work);

void work_advance(struct work_graph *graph, uint64_t now_ns);
/* Every reference must have been dropped. */
void work_graph_free(struct work_graph *graph);
