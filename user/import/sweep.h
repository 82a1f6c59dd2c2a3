// SPDX-License-Identifier: BSD-2-Clause
/* Goes through one thread's spans in the order of time. Only those asked about become frames. */
#pragma once

#include "import/table.h"
#include "model/definer.h"

struct open_span {
	const struct table_span *span;
	int64_t first_end_ns; /* of this span and all around it, as ranges need not nest */
	uint32_t frame;
	bool in_operator;
	bool in_collection;
};

/* The table's spans must be in the order of table_span_compare. */
struct sweep {
	uint32_t tid;
	size_t next_span;
	size_t framed; /* how many of the open spans have their frame */
	ARRAY(struct open_span) open;
};

/* An autograd node that is within no other. */
struct linked_node {
	uint32_t position; /* of its span */
	uint32_t caller;   /* the stack of the thread that is in backward(), if that is another */
	uint32_t forward;  /* the stack of its forward operator */
};

/* What the sweeps of one table share. */
struct span_frames {
	const struct profile *profile;
	struct definer *definer;
	ARRAY(struct known_label) labels[2]; /* by string id: Python's, and the rest */
	struct map nodes;		     /* of struct linked_node */
	struct map rooted;
};

/* The innermost span at a time, which is no earlier than the last; all zero if there is none. */
struct open_span sweep_to(struct span_frames *frames, const struct table *table,
			  struct sweep *sweep, int64_t time_ns);
/* The frame of a span that lies directly in another. */
uint32_t span_frames_define(struct span_frames *frames, const struct open_span *outer,
			    const struct table_span *span);
void span_frames_free(struct span_frames *frames);
