// SPDX-License-Identifier: BSD-2-Clause
/* What each kind of slice is called and what it carries. docs/reference/perfetto.md lists them. */
#pragma once

#include "analysis/observer.h"
#include "model/catalog.h"
#include "output/perfetto/encoder.h"

struct slices {
	struct encoder *encoder;
	struct catalog *catalog;
	struct map phrases; /* composed texts, which must outlive the encoder's use of them */
	struct map joined;
};

struct arrow_list {
	ARRAY(uint64_t) ids;
};

/* Here and below, an arrow's id is 0 where there is no arrow. */
struct wait_slice {
	struct wait wait; /* without its absorbed and shared lists */
	uint64_t wake_arrow;
	bool wakes_at_end; /* that arrow lands on a closing instant, not on the last piece */
};

struct call_slice {
	struct track track;
	struct call call;	 /* without its ops */
	const char *launched;	 /* the label of its only operation, or NULL */
	struct wait_slice *wait; /* or NULL */
};

struct op_slice {
	struct track track;
	struct activity activity;
	uint64_t shift_ns;
	uint64_t launch_arrow;
	struct arrow_list wake_arrows;
};

void slices_write_call(struct slices *slices, struct call_slice *slice,
		       struct arrow_list *launch_arrows);
void slices_write_op(struct slices *slices, struct op_slice *slice);
/* cause is the longest piece of its main cause, or NULL. */
void slices_write_gap(struct slices *slices, struct track track, const struct gpu_span *gap,
		      const struct idle_piece *cause);
void slices_write_idle_cause(struct slices *slices, struct track track,
			     const struct idle_piece *piece);
#define FRAMES_LEFT_OUT 0 /* in the place of a frame */
void slices_begin_frame(struct slices *slices, struct track track, uint32_t frame,
			uint64_t time_ns);
/* Writes nothing for a thread that only ran. */
void slices_write_state(struct slices *slices, struct track track, const struct thread_span *span,
			uint64_t start_ns);
void slices_write_range(struct slices *slices, struct track track, const struct range *range);
void slices_write_loss(struct slices *slices, struct track track, const struct loss *loss,
		       uint64_t time_ns);
/* An open wait among the catalog's evidence, by its index. */
void slices_write_open_wait(struct slices *slices, struct track track, uint32_t index,
			    uint64_t start_ns, uint64_t end_ns);
void slices_write_caveat(struct slices *slices, struct track track, const struct process *process,
			 uint64_t start_ns, uint64_t end_ns);
void slices_free(struct slices *slices);
