// SPDX-License-Identifier: BSD-2-Clause
/* Adds up what the analysis tells, per process, into the tables that the reports print. */
#pragma once

#include "analysis/view.h"
#include "base/text.h"

/* Device work that one group of waits absorbed, or that was outstanding with no times. */
struct work_total {
	struct work_key {
		const char *label; /* from the catalog, so equal labels are equal pointers */
		uint32_t site;
		uint32_t before_trace;
	} key;
	uint64_t ns;
	uint64_t count;
};

struct work_totals {
	struct map by_key;
};

/* The waits of one origin: its key holds a site id for a stack, and see summary_finish. */
struct origin_total {
	struct wait_origin key;
	uint64_t count;
	uint64_t calls;
	uint64_t inferred;
	uint64_t blocked_ns;
	uint64_t idle_after_ns;
	uint64_t part_ns[PART_COUNT];
	struct work_totals absorbed;
	struct work_totals outstanding;
};

struct thread_total {
	uint32_t tid;
	bool feeds_gpu;
	uint64_t blocked_ns;
	uint64_t part_ns[PART_COUNT];
	/* The operation that its last wait ended in, and that wait's origin. */
	uint64_t last_serial;
	const struct origin_total *last_origin;
};

struct api_total {
	uint32_t api; /* string */
	uint64_t count;
};

struct gpu_total {
	uint32_t ordinal;
	bool seen;
	uint32_t uuid; /* string, or 0 */
	uint64_t busy_ns;
	uint64_t unknown_ns;
};

struct migration_total {
	uint64_t to_device_bytes, to_host_bytes, prefetched_bytes, busy_ns;
};

struct process_total {
	uint32_t id;
	uint64_t start_ns, end_ns;
	uint64_t duration_ns; /* without the gaps between its periods */
	uint64_t first_call_ns;
	uint64_t calls, failed_calls, ops, ops_without_launch;
	uint64_t replays_without_capture; /* launches of graphs whose nodes have no lines */
	uint64_t gpu_ns; /* its operations' lengths added up, even where they overlap */
	uint64_t blocked_ns;
	uint64_t part_ns[PART_COUNT];
	uint64_t overlap_ns;	       /* of the device work, with a neighbour's on the same GPU */
	uint64_t communication_ns;     /* of the device work, in collectives' kernels */
	bool is_waited_for;	       /* by the other ranks of its job; the advice sets it */
	uint64_t step_ns, step_gpu_ns; /* of its main loop's mean step, or 0; the same */
	uint64_t collectives; /* those kernels, awaited or not, and their lengths added up */
	uint64_t collective_ns;
	uint64_t module_loading_ns; /* in calls that loaded one, and were no waits */
	uint64_t lost;		    /* records known to be its own */
	struct migration_total migrations;
	struct map apis;
	struct map threads;
	struct map origins;
	struct map gpus;
	struct map neighbours;
};

struct summary {
	struct observer observer;
	struct catalog *catalog;
	const struct view *view;
	ARRAY(struct process_total *) processes; /* by id; NULL for one with no CUDA calls */
	uint64_t lost[LOSS_CAUSE_COUNT];
	uint64_t lost_by_any;		       /* records that may have been any process's */
	uint64_t worst_start_ns, worst_end_ns; /* the longest wait of a thread that feeds the GPU */
	bool worst_feeds_gpu;
};

void summary_init(struct summary *summary, struct catalog *catalog, const struct view *view);

/*
 * Call after the END record. Sets each process's span, and leaves a tid in an origin's key only for
 * threads that never fed the GPU.
 */
void summary_finish(struct summary *summary);

uint64_t summary_lost_total(const struct summary *summary);
/* The tracer's estimate for these calls, or 0. */
uint64_t summary_probe_cost_ns(const struct summary *summary, const struct process_total *process);

struct work_key summary_work_key(struct catalog *catalog, const struct activity *activity);

/* Adds one total to another. */
void origin_total_merge(struct origin_total *into, const struct origin_total *from);
void origin_totals_free(struct map *origins);

/* A map's objects as a new array of pointers, sorted by a comparison of such pointers. */
void *summary_sorted(const struct map *map, int (*compare)(const void *, const void *));

/* The most waiting first; GPUs by number. */
int origin_total_compare(const void *a, const void *b);
int thread_total_compare(const void *a, const void *b);
int gpu_total_compare(const void *a, const void *b);

void summary_free(struct summary *summary);
