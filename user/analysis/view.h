// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stands between the engine and the outputs. The engine reads the whole trace, so that a wait at
 * the edge of a selection is still explained; the view passes on only what is selected, clips
 * waits and GPU spans to it, and adds up each wait's pieces.
 */
#pragma once

#include "analysis/neighbours.h"
#include "analysis/timeline.h"
#include "model/catalog.h"
#include "model/cut.h"

struct output_list {
	ARRAY(struct observer *) outputs;
};

struct view {
	struct observer observer; /* for the engine */
	const struct catalog *catalog;
	struct selection selection;
	bool shows_all;
	bool outputs_changed; /* since takers was made */
	struct output_list all;
	struct {
		struct output_list call, op, wait, gpu_spans, loss, settled, range, resolved;
		struct output_list thread_span, idle, op_started, migration, supply;
	} takers;	     /* of each callback */
	struct view *uncut;  /* or NULL */
	ARRAY(bool) callers; /* by process id, unless it shows all: it calls CUDA at some time */
	struct piece_list clipped;
	struct neighbour_list neighbours;
	ARRAY(struct absorbed) absorbed;
};

void view_init(struct view *view, const struct catalog *catalog, const struct selection *selection);
/* Outputs are told in the order in which they were added. */
void view_add_output(struct view *view, struct observer *output);
void view_remove_outputs(struct view *view);
/*
 * The same processes over the whole trace; itself if it cuts no time. Its outputs may rely only on
 * op, resolved, idle and range.
 */
struct view *view_uncut(struct view *view);

/* The selected span on the trace's clock. */
static inline uint64_t view_from_ns(const struct view *view)
{
	/* Device clocks can put an operation just before the trace's start. */
	return view->selection.from_ns ? view->catalog->trace.start_ns + view->selection.from_ns :
					 0;
}

static inline uint64_t view_to_ns(const struct view *view)
{
	return view->selection.to_ns == TIME_NEVER ?
		       TIME_NEVER :
		       view->catalog->trace.start_ns + view->selection.to_ns;
}

static inline struct span view_span(const struct view *view)
{
	return (struct span){ view_from_ns(view), view_to_ns(view) };
}

static inline struct span view_clip(const struct view *view, uint64_t start_ns, uint64_t end_ns)
{
	return span_clip((struct span){ start_ns, end_ns }, view_span(view));
}

/* How much of an operation lies in that span. */
static inline uint64_t view_length_ns(const struct view *view, const struct op *op)
{
	return span_length_ns(view_clip(view, op->start_ns, op->end_ns));
}

/* How much of a GPU's span lies between its process's periods. */
static inline uint64_t view_unrecorded_ns(const struct view *view, const struct gpu_span *span)
{
	return catalog_unrecorded_ns(view->catalog, catalog_gpu(view->catalog, span->gpu)->process,
				     span->start_ns, span->end_ns);
}

bool view_selects_call(const struct view *view, const struct call *call);

/* Whether the program made it, within the selection. Not all that resolved() is told of are. */
static inline bool view_shows_call(const struct view *view, const struct call *call)
{
	return !(call->flags & CALL_IMPLIED) && (view->shows_all || view_selects_call(view, call));
}

/* What is selected of a process's time in the trace. Both are for after the last record. */
struct span view_life_of(const struct view *view, uint32_t process);
/* Whether the selected span has recorded time of a process that calls CUDA, there or elsewhere. */
bool view_cuts_into_process(const struct view *view, uint32_t process);

void view_free(struct view *view);
