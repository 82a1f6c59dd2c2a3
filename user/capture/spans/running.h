// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gives stacks to the time that a thread runs. That time is cut into stretches: at each block, at
 * each CUDA call that took long, at the first launch after either, and around each long pause
 * between calls. Within a stretch each moment takes the nearest sample. A stretch that has none
 * takes the last sample of one like it: as long, and between the same two stacks; or failing that,
 * after the same call or block.
 */
#pragma once

#include "capture/spans/intervals.h"
#include "probe_events.h"

#define STRETCH_KINDS 4096

struct sample {
	uint64_t time_ns;
	uint32_t stack;
	uint8_t flags;
};

/* The time since a thread's last interval, while it runs. Only these functions look inside. */
struct stretch {
	uint64_t start_ns; /* 0 unless it is running */
	uint32_t start_stack;
	uint32_t origin; /* the stack of its last call or block */
	ARRAY(struct sample) samples;
	struct sample interrupted;
	uint64_t call_ns; /* its last CUDA call */
	uint32_t call_stack;
	bool in_call;
	bool after_wait; /* and it has queued no work since */
};

struct stretch_kinds {
	struct stretch_kind {
		uint64_t key;
		struct sample sample;
	} slots[STRETCH_KINDS];
};

/* The thread has a CPU, at this stack. Nothing happens if it had one. */
void running_begin(struct stretch *stretch, uint64_t time_ns, uint32_t stack);
/* It may not be running. */
void running_end(struct stretch_kinds *kinds, struct stretch *stretch, struct intervals *history,
		 uint64_t time_ns, uint32_t stack, bool preempted);
/* Puts what it has done so far into its history. */
void running_cut(struct stretch_kinds *kinds, struct stretch *stretch, struct intervals *history,
		 uint64_t time_ns);

/* For these three it must be running. */
void running_take_sample(struct stretch *stretch, struct sample sample);
void running_take_call(struct stretch_kinds *kinds, struct stretch *stretch,
		       struct intervals *history, const struct probe_header *call, uint32_t stack);
void running_take_return(struct stretch_kinds *kinds, struct stretch *stretch,
			 struct intervals *history, uint64_t time_ns);

static inline bool running_is_on_cpu(const struct stretch *stretch)
{
	return stretch->start_ns;
}

/* The start of what its history does not have yet; 0 unless it is running. */
static inline uint64_t running_since_ns(const struct stretch *stretch)
{
	return stretch->start_ns;
}

/* When its last CUDA call began, and from where. */
static inline uint64_t running_call_ns(const struct stretch *stretch)
{
	return stretch->call_ns;
}

static inline uint32_t running_call_stack(const struct stretch *stretch)
{
	return stretch->call_stack;
}

/* It is no longer known to be inside that call, though no return was seen. */
static inline void running_leave_call(struct stretch *stretch)
{
	stretch->in_call = false;
}

static inline void running_free(struct stretch *stretch)
{
	array_free(&stretch->samples);
}

static inline uint64_t stretch_kind_key(uint32_t first_stack, uint32_t second_stack,
					uint64_t magnitude)
{
	return (((uint64_t)first_stack << 32 | second_stack) * 64 + magnitude) *
	       0x9e3779b97f4a7c15ULL;
}
