// SPDX-License-Identifier: BSD-2-Clause
/* Turns one process's calls into steps on a tape. */
#pragma once

#include "analysis/replay/queues.h"
#include "analysis/replay/turns.h"
#include "model/catalog.h"

struct tape_writer {
	struct tape tape;
	struct replay_queues queues;
	struct turns turns;
	const struct catalog *catalog;
	uint64_t origin_ns;
	double usual_gap_ns; /* between two queued operations */
	uint64_t timed_launches;
	uint64_t untimed_launches; /* between the first timed one and the last */
	uint64_t untimed_lately;   /* since the last */
	size_t last_wait;	   /* one more than the index of the last call's wait; or 0 */
};

void tape_writer_init(struct tape_writer *writer, const struct catalog *catalog,
		      uint64_t origin_ns);
void tape_write_call(struct tape_writer *writer, const struct resolved_call *resolved);
void tape_writer_free(struct tape_writer *writer);
