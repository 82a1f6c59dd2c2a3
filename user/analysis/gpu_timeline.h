// SPDX-License-Identifier: BSD-2-Clause
/* When one GPU was busy, kept for as long as an unfinished wait may ask. */
#pragma once

#include "analysis/split.h"

struct gpu_timeline {
	uint32_t gpu;
	ARRAY(struct busy_span) busy; /* sorted and disjoint */
	size_t told;		      /* spans that the observer has been told of */
	size_t resolved;	      /* where the last search ended; only a hint */
	uint64_t told_until_ns;
	uint64_t forgotten_until_ns;
	ARRAY(struct drain) drains; /* sorted by time */
};

/* launched_ns is when its launch returned, or TIME_NEVER if that was not seen. */
void gpu_timeline_add(struct gpu_timeline *timeline, uint64_t start_ns, uint64_t end_ns,
		      uint64_t launched_ns);

/* Appends a pending piece to list, as other work wherever the GPU was busy. */
void gpu_timeline_resolve(struct gpu_timeline *timeline, const struct piece *pending,
			  struct piece_list *list);

/* A wait for this GPU's work returned at time_ns, and is to blame if the GPU was then idle. */
void gpu_timeline_note_drain(struct gpu_timeline *timeline, const struct wait_place *place,
			     uint64_t time_ns);

/*
 * Tells of the spans that ended before final_ns. Gaps that begin before unsure_until_ns are not
 * called idle. What ended before needed_from_ns is then forgotten.
 */
void gpu_timeline_sweep(struct gpu_timeline *timeline, struct observer *observer, uint64_t final_ns,
			uint64_t unsure_until_ns, uint64_t needed_from_ns);

/* Follows the last sweep. Work with no times may have gone on after the last that has them. */
void gpu_timeline_finish(struct gpu_timeline *timeline, struct observer *observer,
			 uint64_t unsure_until_ns);

void gpu_timeline_free(struct gpu_timeline *timeline);
