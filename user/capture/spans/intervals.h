// SPDX-License-Identifier: BSD-2-Clause
/* What one thread has done lately, as a row of intervals that do not overlap. */
#pragma once

#include "base/clock.h"
#include "base/fifo.h"
#include "scheduler_events.h"

/* Beside those of enum block_reason. */
#define REASON_RUNNING BLOCK_REASONS
#define REASON_THROTTLED (BLOCK_REASONS + 1)

struct interval {
	uint64_t start_ns;
	uint64_t end_ns; /* TIME_NEVER while the thread is in it */
	uint32_t stack;
	uint32_t waker; /* a tid, or 0 */
	uint8_t reason;
	uint8_t flags; /* enum scheduler_flag */
	uint8_t files;
};

/* In order. All zero has none. */
struct intervals {
	FIFO(struct interval) row;
};

static inline size_t intervals_count(const struct intervals *history)
{
	return fifo_length(&history->row);
}

static inline struct interval *intervals_at(const struct intervals *history, size_t index)
{
	return fifo_at(&history->row, index);
}

/* NULL if it has none. */
static inline struct interval *intervals_last(const struct intervals *history)
{
	return fifo_length(&history->row) ? array_last(&history->row) : NULL;
}

/* The one in which it is off its CPU now, or NULL. */
static inline struct interval *intervals_open(const struct intervals *history)
{
	struct interval *last = intervals_last(history);

	return last && last->end_ns == TIME_NEVER ? last : NULL;
}

/* The index of the first that ends after this time. */
static inline size_t intervals_from(const struct intervals *history, uint64_t time_ns)
{
	return bisect(index, 0, fifo_length(&history->row),
		      fifo_at(&history->row, index)->end_ns <= time_ns);
}

/* Whether another thread or process can end it. */
static inline bool interval_awaits_others(const struct interval *interval)
{
	return interval->reason == BLOCK_GIL || interval->reason == BLOCK_FUTEX ||
	       interval->reason == BLOCK_PROCESS || interval->reason == BLOCK_READ ||
	       interval->reason == BLOCK_WRITE;
}

/* None may be open. It is clipped to begin after the last, and joins that if they are alike. */
void intervals_add(struct intervals *history, struct interval interval);

/*
 * A wait with a timeout may be tried again and again. This is the index of the first try of the
 * thread's last wait, unless it has moved on since; then it is the length of its history. It has
 * run for ran_ns since its last interval, and last launched at launched_ns.
 */
size_t intervals_first_try(const struct intervals *history, uint64_t ran_ns, uint64_t launched_ns);

/* The last interval becomes part of the one before it, which it must follow directly. */
void intervals_absorb_last(struct intervals *history);
void intervals_forget_before(struct intervals *history, uint64_t time_ns);
/* None may be open. */
void intervals_forget_after(struct intervals *history, uint64_t time_ns);
void intervals_free(struct intervals *history);
