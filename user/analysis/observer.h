// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the analysis tells the outputs: calls and operations as they are read, then each wait, split
 * into pieces that cover it exactly, and each GPU's busy and idle spans, which follow one another
 * with no gap. Pointers hold only until the callback returns.
 */
#pragma once

#include <stddef.h>

#include "analysis/idle_cause.h"
#include "analysis/process_timeline.h"
#include "base/clock.h"
#include "base/macros.h"
#include "resolve/resolved_call.h"

/* Each nanosecond of a wait goes to the first of these that applies. */
enum part {
	PART_DEVICE_WORK, /* awaited work is running */
	PART_UNEXPLAINED, /* no record covers it, and it is too long for the last two */
	PART_OTHER_WORK,  /* awaited work is pending, and its GPU runs something else */
	PART_QUEUED,	  /* awaited work is pending, for no longer than a launch takes */
	PART_DRIVER,	  /* no awaited work is left, and the call takes its usual time to return */
	PART_COUNT,
};

/* A stretch of a wait. A wait's pieces follow one another and cover it exactly. */
struct piece {
	uint64_t start_ns;
	uint64_t end_ns;
	enum part part;
	struct activity activity; /* for PART_DEVICE_WORK; else at most op.gpu is set */
};

struct absorbed {
	const struct activity *activity;
	uint64_t ns;
};

/* A stretch of a wait in which another process had work on the GPU of its awaited work. */
struct shared_span {
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t process;
	bool overlaps_awaited; /* which was running, as far as its times tell; else it was pending
				*/
	bool uncertain;	       /* under MPS, processes do not take turns */
};

/* Such stretches, added up for one process. Those of two processes can coincide. */
struct neighbour {
	uint32_t process;
	bool uncertain;
	uint64_t overlap_ns; /* within the device work */
	uint64_t other_work_ns;
};

struct wait {
	struct wait_origin origin;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t late_from_ns; /* unexplained from then on, though no known work was left; or 0 */
	uint32_t correlation;
	uint32_t calls;	     /* 1, or the polls of a loop */
	uint16_t call_flags; /* enum call_flag */
	bool feeds_gpu;	     /* as in its resolved call */
	bool inferred;	     /* it rests on a deduced stream or event */
	uint64_t part_ns[PART_COUNT];
	const struct piece *pieces;
	size_t piece_count;
	const struct absorbed *absorbed; /* device work by operation, in launch order */
	size_t absorbed_count;
	const struct activity *outstanding; /* awaited launches that have no device times */
	size_t outstanding_count;
	struct activity last; /* the awaited operation that finished last; serial 0 if none */
	const struct shared_span *shared; /* by their starts, and not clipped to a selection */
	size_t shared_count;
	const struct neighbour *neighbours;
	size_t neighbour_count;
	uint64_t overlap_ns; /* of the device work, with that of any neighbour */
};

static inline uint64_t wait_late_ns(const struct wait *wait)
{
	return wait->late_from_ns ?
		       time_since(wait->end_ns, MAX(wait->start_ns, wait->late_from_ns)) :
		       0;
}

enum gpu_state {
	GPU_BUSY,
	GPU_IDLE,
	GPU_UNKNOWN, /* nothing was seen to run, but work with no device times may have */
};

/* A GPU's spans follow one another from its first operation to its last. */
struct gpu_span {
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t gpu;
	enum gpu_state state;
	/* Of an idle span that a wait drained the GPU into: that wait, and the part after it. */
	const struct wait_origin *after;
	uint64_t after_ns;
};

/*
 * Any callback may be NULL. Calls and operations are told in launch order, as they are read;
 * a wait is told some time after it ended, and waits come in the order of their ends.
 */
struct observer {
	/* The serials of call->ops count up from first_serial. Each is then told to op(). */
	void (*call)(struct observer *observer, const struct call *call, uint64_t first_serial);
	/* launch is NULL if op() or call() was not told of one. Untimed operations are left out. */
	void (*op)(struct observer *observer, const struct activity *activity,
		   const struct call *launch);
	void (*wait)(struct observer *observer, const struct wait *wait);
	/* At least one, and all of one GPU. */
	void (*gpu_spans)(struct observer *observer, const struct gpu_span *spans, size_t count);
	void (*loss)(struct observer *observer, const struct loss *loss);
	/* Every call and wait that began before this time has been told. */
	void (*settled)(struct observer *observer, uint64_t time_ns);
	void (*migration)(struct observer *observer, const struct migration *migration);
	void (*range)(struct observer *observer, const struct range *range);
	/* Comes before call(). Calls that are implied, or before a selection, come here too. */
	void (*resolved)(struct observer *observer, const struct resolved_call *resolved);
	/* As they are read, among the calls. */
	void (*thread_span)(struct observer *observer, const struct thread_span *span);
	/* In order for each process, but only once their gap has ended: settled() does not wait. */
	void (*idle)(struct observer *observer, const struct idle_piece *piece);
	/*
	 * What op() was told of, again in the order of the starts, each after the idle pieces that
	 * it ends. The waits that it may have held are told later.
	 */
	void (*op_started)(struct observer *observer, const struct timeline_op *op);
	void (*supply)(struct observer *observer, const struct supply *supply);
};

/* The JSON keys less "_ns", and what people read. */
extern const char *const part_keys[PART_COUNT];
extern const char *const part_labels[PART_COUNT];
extern const char *const wait_cause_keys[WAIT_CAUSE_COUNT];
