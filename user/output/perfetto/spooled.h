// SPDX-License-Identifier: BSD-2-Clause
/*
 * The events of a long export, which wait in a temporary file until the trace has ended. Only then
 * is it known whether they fit, and which steps are worth their detail if they do not.
 */
#pragma once

#include <perfetto_trace.pb-c.h>

#include "analysis/timeline.h"
#include "output/spool.h"

struct spooled_header {
	uint64_t time_ns, track;
	uint32_t size; /* of the packet that follows */
	uint32_t type; /* TrackEvent__Type */
};

/* All zero is none. */
struct spooled_events {
	struct spool spool;
	uint64_t bytes;
	ARRAY(uint64_t) samples; /* the time of one event in each sample_bytes */
	uint64_t sample_bytes;
};

/* In order, and apart. */
struct windows {
	ARRAY(struct span) spans;
};

void spooled_add(struct spooled_events *spooled, struct spooled_header header, const void *packet);
/* About how many of the bytes lie in the windows. */
uint64_t spooled_bytes_within(const struct spooled_events *spooled, const struct windows *windows);
/* Writes the slices that touch a window, whole, and the other events that lie in one. */
void spooled_release(struct spooled_events *spooled, const struct windows *windows,
		     struct outfile *file);
void spooled_free(struct spooled_events *spooled);
