// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a thread's call comes after on the host. Threads also wait for each other, which leaves no
 * record: PyTorch's main thread sits in backward() while another one launches. So threads whose
 * calls do not overlap are taken to hand over to each other, and the rest to keep their own pace.
 */
#pragma once

#include "analysis/replay/tape.h"

#define TURN_THREADS_MAX 32

struct turn_thread {
	uint32_t tid;
	uint32_t mark;	      /* the return of its last call */
	uint32_t last_stream; /* that it queued an operation on */
	uint32_t last_point;  /* of that stream */
	bool minor;	      /* it does little, beside a thread that does much */
	bool found_busy;      /* since its last launch, its last poll found work unfinished */
	uint64_t polled;      /* the event or the stream of that poll */
	uint64_t launches;
	double device_ns;
	/* With each other thread: calls that began inside the other's, and just after. */
	uint64_t overlaps[TURN_THREADS_MAX], handovers[TURN_THREADS_MAX];
};

struct turns {
	struct turn_thread *threads[TURN_THREADS_MAX];
	unsigned int count;
	unsigned int latest; /* the thread of the last step */
	unsigned int lead;   /* the same, among those that are not minor */
};

/* NULL for a thread that has queued nothing. */
struct turn_thread *turns_find(struct turns *turns, uint32_t tid);
/* Beyond TURN_THREADS_MAX, the thread that has been silent longest is forgotten. */
struct turn_thread *turns_obtain(struct turns *turns, struct tape *tape, uint32_t tid);

/* Appends the step of a call that ran from start_ns to end_ns, for the caller to complete. */
struct step *turns_add_step(struct turns *turns, struct tape *tape, struct turn_thread *thread,
			    double start_ns, double end_ns);

void turns_free(struct turns *turns);
