// SPDX-License-Identifier: BSD-2-Clause
/* Why a GPU had nothing to do. docs/reference/idle.md gives the rules. */
#pragma once

#include "analysis/timeline.h"

struct catalog;

enum idle_cause {
	IDLE_PYTHON,
	IDLE_NATIVE,
	IDLE_CUDA_CALL,
	IDLE_GC,
	IDLE_GIL,
	IDLE_DATA_LOADER,
	IDLE_COMPILE,
	IDLE_IO,
	IDLE_SLEEP,
	IDLE_LOCK,
	IDLE_CPU_STARVED,
	IDLE_THROTTLED,
	IDLE_PAGE_FAULT,
	IDLE_NO_REQUEST,
	IDLE_UNKNOWN,
	IDLE_CAUSE_COUNT,
};

enum idle_flag {
	IDLE_BLOCKED = 1 << 0,	     /* the thread was seen to wait, and not to run */
	IDLE_RESTARTING = 1 << 1,    /* a loader was starting or stopping its workers */
	IDLE_TIMES_MISSING = 1 << 2, /* unknown, and work with no device times may have run */
};

/* A stretch in which none of a process's GPUs ran anything, and that has one cause. */
struct idle_piece {
	uint64_t start_ns, end_ns;
	struct span
		gap; /* its pieces follow one another and cover it; not clipped to a selection */
	uint32_t process;
	uint32_t tid; /* whose doing it was, after any hand-over; 0 if that is not known */
	enum idle_cause cause;
	uint32_t flags;
	uint32_t stack, site;	       /* or 0 */
	uint32_t holder_stack, holder; /* where the thread that it waited for was; or 0 */
};

enum idle_cause idle_cause_of(const struct catalog *catalog, const struct thread_span *span);
/* Of time inside a CUDA call. */
enum idle_cause idle_cause_of_call(const struct catalog *catalog, uint32_t stack);
uint32_t idle_flags_of(const struct catalog *catalog, const struct thread_span *span);

/* Whether it was off its CPU until something else happened. */
static inline bool thread_is_blocked(enum thread_status status)
{
	return status == THREAD_GIL || status == THREAD_LOCK || status == THREAD_IO ||
	       status == THREAD_SLEEP || status == THREAD_NO_REQUEST || status == THREAD_BLOCKED;
}

/* The JSON keys; a word or two for a table; and what follows "the host was". */
extern const char *const idle_cause_keys[IDLE_CAUSE_COUNT];
extern const char *const idle_cause_labels[IDLE_CAUSE_COUNT];
extern const char *const idle_cause_phrases[IDLE_CAUSE_COUNT];
