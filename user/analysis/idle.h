// SPDX-License-Identifier: BSD-2-Clause
/*
 * Cuts the time in which none of a process's GPUs is busy into pieces, by what the thread that
 * launched the next operation was doing. They cover the process from its start to its end, but
 * for the gaps that run from one of its periods into another.
 */
#pragma once

#include "analysis/idle_site.h"
#include "analysis/observer.h"
#include "analysis/thread_history.h"

/* What all processes share. */
struct idle_analysis {
	const struct catalog *catalog;
	struct observer *observer;
	struct idle_sites sites;
};

/* All zero but for the id is a process that has done nothing yet. */
struct idle_process {
	uint32_t id;
	uint32_t last_launcher;
	uint32_t prefetcher; /* the thread that last waited for room in the loop's queue */
	struct thread_histories threads;
	uint64_t told_until_ns;
	size_t kept; /* the histories' length when they were last cut back */
};

/*
 * Tells of the gap that the next operation to start ends. Of a gap that begins before
 * unsure_until_ns nothing is known.
 */
void idle_tell_gap(struct idle_analysis *idle, struct idle_process *process,
		   const struct timeline_op *next, uint64_t unsure_until_ns);
/* No other operation starts by final_ns, so what the threads did until then can go. */
void idle_sweep(struct idle_analysis *idle, struct idle_process *process, uint64_t final_ns,
		uint64_t unsure_until_ns);
/* Follows its last sweep: tells of the time after its last operation, and frees it. */
void idle_end(struct idle_analysis *idle, struct idle_process *process, uint64_t end_ns,
	      uint64_t unsure_until_ns);
