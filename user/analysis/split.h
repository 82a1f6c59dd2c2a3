// SPDX-License-Identifier: BSD-2-Clause
/*
 * Splits a wait into pieces by what its awaited work was doing. What else the GPU ran is known
 * only later, so time in which awaited work was merely pending comes out as PART_QUEUED.
 */
#pragma once

#include "analysis/piece_list.h"
#include "resolve/work.h"

struct split {
	struct piece_list timeline;
	ARRAY(struct activity) outstanding;
	struct activity last;
	bool inferred;
};

/* Scratch space, kept between waits. */
struct splitter {
	struct work_list awaited;
	struct piece_list layer, merged;
	struct piece_list retired; /* the largest list that a split gave back */
};

/* graph->now_ns is the wait's start. */
void split_wait(struct splitter *splitter, struct work_graph *graph, const struct work_list *roots,
		uint64_t start_ns, uint64_t end_ns, bool opaque, struct split *split);

/* Frees a split, or keeps its memory for the next one. */
void split_retire(struct splitter *splitter, struct split *split);
void splitter_free(struct splitter *splitter);
