// SPDX-License-Identifier: BSD-2-Clause
/* What a trace or a dump can still learn of a job that has stopped making calls. */
#pragma once

#include "capture/capture.h"

/*
 * Before the end of a trace of running processes, which have had their probes since `since_ns`.
 * Tells of the threads that were inside one call of CUDA all that time, and where each rank is
 * whose main thread made no call; and of each process's last calls of NCCL.
 */
void standstill_note_silent_threads(struct capture *capture, uint64_t since_ns);

/* Where the main thread of each rank is. All zero is none. */
struct main_thread_positions {
	ARRAY(struct main_thread_position) list;
};

/* It uses the probes, which a dump's child must not. The list holds until the next poll. */
void standstill_find_ranks(struct capture *capture, struct main_thread_positions *positions);
/* In that child: tells of those positions, and of each process's last calls of NCCL. */
void standstill_note_for_dump(struct capture *capture,
			      const struct main_thread_positions *positions);
void main_thread_positions_free(struct main_thread_positions *positions);
