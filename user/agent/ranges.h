// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps each thread's open NVTX ranges, traced or not, and tells a tracer of every change. A thread
 * repeats all that it has open whenever the tracer starts a new generation, as it does on arriving
 * and after a lost record.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each domain has its own nesting. Both return the range's level from 0, or -1. */
int ranges_push(uint32_t domain, const char *name);
int ranges_pop(uint32_t domain);

/* A range that any thread may end. It belongs to the one that started it. */
uint64_t ranges_start(const char *name);
void ranges_end(uint64_t id);

/* Repeats the calling thread's ranges if the tracer waits for that. Two loads if it does not. */
void ranges_catch_up(void);

/* Before any of the above but ranges_catch_up. Returns 0 or an errno. */
int ranges_init(void);
/* Whether the program has made any call to NVTX. */
bool ranges_are_used(void);
