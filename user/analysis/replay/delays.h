// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sorts the time between two calls of a thread by the change that would take it away. Unlike idle
 * time, a delay counts whether or not the GPU was busy meanwhile: after another change it may not
 * be.
 */
#pragma once

#include "analysis/idle_site.h"
#include "analysis/thread_history.h"

enum delay_kind {
	DELAY_WORK,	  /* the thread's own code, with its I/O and its sleeps */
	DELAY_POLL_SLEEP, /* between polls of the GPU that are too far apart to be one wait */
	DELAY_LOADER,
	DELAY_RESPAWN,	   /* a loader stops its workers, and starts new ones */
	DELAY_FIRST_BATCH, /* of an epoch: one worker makes it, however many there are */
	DELAY_PEER,	   /* another thread or process */
	DELAY_GC,
	DELAY_GIL,
	DELAY_CPU,
	DELAY_COMPILE,
	DELAY_SUPPLY,	       /* it takes no time now: see supply_limits.h */
	DELAY_POSSIBLE_SUPPLY, /* the same, if the loop needs it, which is not known */
	DELAY_NO_REQUEST,      /* no change takes it away */
};

/* What one change takes away. It has no padding, to be a key. */
struct delay_origin {
	uint32_t kind;
	uint32_t site; /* the outermost line that launches nothing; 0 if it can strike anywhere */
};

static inline bool delay_origins_equal(struct delay_origin a, struct delay_origin b)
{
	return a.kind == b.kind && a.site == b.site;
}

static inline bool delay_is_epochs_start(enum delay_kind kind)
{
	return kind == DELAY_RESPAWN || kind == DELAY_FIRST_BATCH;
}

static inline bool delay_is_loaders(enum delay_kind kind)
{
	return kind == DELAY_LOADER || delay_is_epochs_start(kind);
}

/* Where a loader made its batches. */
enum loader_place {
	LOADER_UNKNOWN,
	LOADER_IN_THREAD,
	LOADER_IN_WORKERS,
	LOADER_PLACE_COUNT,
};

/* An origin's time between two calls, at one line and for one cause. */
struct delay_part {
	struct delay_origin origin;
	enum idle_cause cause;
	uint32_t site, holder;
	enum loader_place loader;
	uint32_t workers;   /* of that loader; 0 if unknown */
	bool counts;	    /* for its origin between those calls, or at an epoch's start */
	bool before_replay; /* it came before the process's first call */
	uint32_t sleeps;    /* that began in it */
	uint64_t start_ns, ns;
	uint64_t origin_ns;	   /* with its origin's other parts between those calls */
	uint64_t receiving_ns;	   /* a batch that a worker has made already */
	uint64_t after_request_ns; /* between a request's coming and the next call */
	uint64_t stalled_ns;	   /* more time, without a CPU, that interrupted its origin */
	uint64_t supplying_ns;	   /* the work of one supplier of its kind */
	bool at_full_queue;	   /* that supplier had to wait for the loop */
};

/* All of an origin's time between two calls. */
struct delay {
	struct delay_origin origin;
	/* Time without a CPU also goes away with what it interrupted. Any other has its own here.
	 */
	struct delay_origin interrupts;
	uint64_t end_ns, ns;
	uint64_t asleep_ns;
	uint64_t outside_ns; /* waiting for a sender that goes at its own pace */
	size_t task;	     /* for whoever schedules it */
};

/* What has been seen of an epoch's start since work was last enqueued. */
struct loader_epoch {
	bool has_begun, has_new_workers;
	bool workers_are_starting;
	bool counted_restart, counted_first_batch;
};

/* All zero knows of no thread. */
struct delays {
	struct thread_histories histories;
	struct idle_sites sites;
	struct map wake_ups; /* by thread: how its last wait for another ended */
	uint32_t workers;    /* of the loader that was last waited for */
	struct loader_epoch epoch;
	bool has_spans, last_call_enqueued;
	/* If the current call ends slow polling: when that began. It holds until delays_clear(). */
	uint64_t polling_since_ns;
	/* What delays_find() has found, until delays_clear(). */
	ARRAY(struct delay_part) parts;
	ARRAY(struct delay) found; /* by their ends */
};

struct host_threads;

void delays_add_span(struct delays *delays, const struct catalog *catalog,
		     const struct thread_span *span);
void delays_add_call(struct delays *delays, const struct catalog *catalog,
		     const struct resolved_call *resolved);

/* Replaces `found`, and adds to `parts`. Calls must come in the order of time. */
void delays_find(struct delays *delays, const struct catalog *catalog,
		 const struct host_threads *threads, uint32_t tid, struct span between);
/* The same for the time in which a thread had no CPU, within one of its calls. Returns that time.
 */
uint64_t delays_find_stall(struct delays *delays, const struct catalog *catalog, uint32_t tid,
			   struct span within);

static inline void delays_clear(struct delays *delays)
{
	delays->parts.count = delays->found.count = delays->polling_since_ns = 0;
}

void delays_free(struct delays *delays);
