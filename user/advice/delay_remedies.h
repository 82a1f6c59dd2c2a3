// SPDX-License-Identifier: BSD-2-Clause
/* Which kind of finding a delay is, and what to do about it. */
#pragma once

#include "advice/plan.h"

/* A collection that scans all objects lasts longer, if there are enough of them to freeze. */
#define YOUNG_COLLECTION_MAX_NS (5 * NS_PER_MS)

/* All the topics of one origin. */
struct delay_total {
	struct delay_origin origin;
	struct finding finding;
	uint32_t stack; /* of its largest idle row; or 0 */
	bool is_amid_loop;
	uint64_t cause_ns[IDLE_CAUSE_COUNT];
	uint64_t loader_ns[LOADER_PLACE_COUNT];
};

/* It interrupts the loop, and is not a part of each step. */
static inline bool delay_is_pause(const struct assessment *assessment,
				  const struct finding *finding)
{
	return finding->delay.count_is_known && finding->tally.count * 2 < assessment->steady.steps;
}

/* Sets the finding's kind and remedy, and how urgent it is. */
void delay_classify(const struct assessment *assessment, const struct catalog *catalog,
		    const struct delay_total *total, struct candidate *candidate);
/* Of a finding about a loader: how many workers it has; 0 if that is not known. */
unsigned int advice_loader_workers(const struct finding *finding);
/* The idle time in which the host was ready to run, and had no CPU. */
uint64_t advice_without_cpu_ns(const struct assessment *assessment);
/* Whether its process was traced by the agent alone. */
bool advice_has_no_probes(const struct assessment *assessment, const struct catalog *catalog);
