// SPDX-License-Identifier: BSD-2-Clause
/* Follows a thread off its CPU and back, and writes that into its history. */
#pragma once

#include "base/map.h"
#include "capture/spans/running.h"

struct span_thread;

/* What a thread's events have said so far. */
struct change_state {
	uint64_t python_state;
	uint32_t last_stacks[BLOCK_REASONS];
	uint32_t last_gil_holder;
	uint64_t throttled_ns;
	struct probe_scheduler early_wake; /* one that overtook the thread's leaving its CPU */
};

/* `threads` has all that are profiled. */
void changes_take(const struct map *threads, struct stretch_kinds *kinds,
		  struct span_thread *thread, const struct probe_scheduler *event, uint32_t stack);
/* It has shown that it runs, whatever the scheduler's events said. */
void changes_see_running(struct span_thread *thread, uint64_t time_ns);
/* From this time on, nothing is known of it. */
void changes_lose_track(struct stretch_kinds *kinds, struct span_thread *thread, uint64_t time_ns);
