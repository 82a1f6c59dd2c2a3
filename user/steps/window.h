// SPDX-License-Identifier: BSD-2-Clause
/* The latest launches and syncs of one process, and its idle time, in which steps are sought. */
#pragma once

#include "steps/clues.h"
#include "steps/phase.h"

enum event_kind {
	EVENT_KERNEL,
	EVENT_UPLOAD,
	EVENT_READBACK,
	EVENT_SYNC,
	EVENT_OTHER,  /* work that says nothing of the loop, as from here on */
	EVENT_TUNING, /* a compiler's or an autotuner's */
	EVENT_ORPHAN, /* work whose launch was not seen */
};

/* What events have in common that come from one place in the program. It has no padding. */
struct event_type {
	uint32_t site;		/* if it has a file: a range's name may change with each step */
	uint32_t operator_name; /* string: otherwise */
	uint32_t name;		/* string: the kernel or the function */
	uint16_t kind;
	uint16_t clues;
};

struct event_types {
	ARRAY(struct event_type) all;
};

struct step_event {
	uint64_t called_ns;
	struct span work; /* on the GPU; without device times, where its call ended */
	uint32_t type;	  /* its index */
	uint32_t site;
};

struct idle_part {
	struct span span;
	uint32_t site;
	uint16_t cause;
	uint16_t clues;
};

struct step_ranges {
	ARRAY(struct span) spans; /* those that are not yet steps */
	uint64_t seen;
};

struct step_window {
	const struct event_types *types;
	ARRAY(struct step_event) events; /* in the order of their calls */
	ARRAY(struct idle_part) idle;
	size_t room; /* for events */
	struct step_ranges option_ranges, profiler_ranges;
	bool joined_late; /* the process had used the GPU before the trace began */
	bool is_whole;	  /* it is all of the trace */
	bool is_excerpt;  /* it is all of a trace that began in mid-run */
};

/* Events, by their indexes; half open. */
struct extent {
	uint32_t first, end;
};

struct positions {
	ARRAY(uint32_t) at;
};

static inline size_t window_idle_room(const struct step_window *window)
{
	return window->room * 2;
}

static inline const struct event_type *window_type_at(const struct step_window *window, size_t at)
{
	return &window->types->all.items[window->events.items[at].type];
}

static inline bool event_is_wait(const struct event_type *type)
{
	return type->kind == EVENT_SYNC || type->kind == EVENT_READBACK;
}

static inline uint32_t window_kernels_in(const struct step_window *window, struct extent extent)
{
	uint32_t count = 0;

	for (uint32_t at = extent.first; at < extent.end; at++)
		count += window_type_at(window, at)->kind == EVENT_KERNEL;
	return count;
}

static inline uint32_t window_clues_in(const struct step_window *window, struct extent extent)
{
	uint32_t clues = 0;

	for (uint32_t at = extent.first; at < extent.end; at++)
		clues |= window_type_at(window, at)->clues;
	return clues;
}
