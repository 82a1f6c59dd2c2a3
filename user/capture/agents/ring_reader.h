// SPDX-License-Identifier: BSD-2-Clause
/* Reads one ring of an agent's channel. The traced program can write anything there. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent_channel.h"
#include "base/fifo.h"
#include "capture/probes/spill.h"

struct ring_reader {
	struct spillable spillable;
	struct agent_ring *ring;
	/* Our own copy of the position: the shared one could be moved under us. */
	uint64_t tail;
	uint64_t mark;			   /* reading stops here */
	FIFO(struct agent_record) spilled; /* the oldest is the one at the tail */
};

typedef void agent_record_handler(void *context, const struct agent_record *record);

/* Passes over all that the ring holds now. */
void ring_reader_start(struct ring_reader *reader, struct agent_ring *ring);
/* Moves the mark to what the ring holds now. */
void ring_reader_mark(struct ring_reader *reader);
/* Whether so much lies before the mark that the ring should be read more often. */
bool ring_reader_is_busy(const struct ring_reader *reader);
/*
 * Hands over copies of the records up to the mark. Returns false if a writer is still busy with
 * one. With the writers gone, such records are skipped and counted in *damaged.
 */
bool ring_reader_read(struct ring_reader *reader, bool writers_gone, agent_record_handler *handler,
		      void *context, uint64_t *damaged);
/* Hands over records, past the mark too, until one is from this time or later, or is not whole. */
void ring_reader_read_before(struct ring_reader *reader, uint64_t time_ns,
			     agent_record_handler *handler, void *context);
/* Accepts one that was never started. */
void ring_reader_stop(struct ring_reader *reader);
