// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns tracks and events into Perfetto's packets. Packets may come in any order of time, but
 * Perfetto keeps the file's order among equal timestamps, and the slices of a track must nest.
 *
 * Text is interned by its address, so it must stay in place for the life of the encoder.
 */
#pragma once

#include <perfetto_trace.pb-c.h>

#include "base/map.h"
#include "base/outfile.h"
#include "model/record.h"
#include "output/perfetto/spooled.h"

#define EVENT_ANNOTATIONS_MAX 32
#define EVENT_ITEMS_MAX 512

struct encoder {
	struct outfile *file;
	const struct trace *trace;
	bool started;
	struct map interned;
	ARRAY(uint8_t) packed;
	ARRAY(bool) admitted;	   /* by process id */
	struct spool parked;	   /* a section per process */
	uint64_t spool_from_bytes; /* of the file, past which processes' events are spooled; or 0 */
	struct spooled_events spooled;
	uint64_t spooled_from_ns; /* of the first such event */
};

struct track {
	uint64_t uuid;
	uint32_t process; /* 0 for a track of the whole trace */
};

/* The beginning of a slice, under construction. */
struct event {
	struct encoder *encoder;
	TrackEvent message;
	size_t item_count;
	Annotation annotations[EVENT_ANNOTATIONS_MAX], *annotation_list[EVENT_ANNOTATIONS_MAX];
	AnnotationItem items[EVENT_ITEMS_MAX], *item_list[EVENT_ITEMS_MAX];
};

/* Nothing of a process reaches the file until it is admitted, which it may never be. */
void encoder_admit(struct encoder *encoder, uint32_t process);
void encoder_describe(struct encoder *encoder, uint32_t process, TrackDescriptor *descriptor);
void encoder_count(struct encoder *encoder, struct track track, uint64_t time_ns, int64_t value);
void encoder_end_slice(struct encoder *encoder, struct track track, uint64_t time_ns);
void encoder_free(struct encoder *encoder);

void event_init(struct event *event, struct encoder *encoder, const char *category,
		const char *name);

/* Annotations. A false flag, a NULL text and whatever exceeds the limits above are left out. */
void event_flag(struct event *event, const char *key, bool value);
void event_number(struct event *event, const char *key, uint64_t value);
void event_text(struct event *event, const char *key, const char *text);
void event_numbers(struct event *event, const char *key, const uint32_t *values, size_t count);
void event_texts(struct event *event, const char *key, const char *const *texts, size_t count);

/* The ids must stay in place until the event is written. An arrow's start must come first. */
void event_start_arrows(struct event *event, uint64_t *ids, size_t count);
void event_end_arrow(struct event *event, uint64_t *id);

/* Writes the event as a slice that encoder_end_slice will close. */
void event_begin_slice(struct event *event, struct track track, uint64_t time_ns);
/* Writes the event as a whole slice, or as an instant if it has no length. */
void event_write(struct event *event, struct track track, uint64_t start_ns, uint64_t end_ns);
