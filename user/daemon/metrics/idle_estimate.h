// SPDX-License-Identifier: BSD-2-Clause
/*
 * Idle time as far as the probes and the scheduler show it, with no CUPTI. Once a wait has ended
 * all the work that a window saw launched, the GPU has nothing to do until the next launch. Gaps
 * that no wait precedes are not found, so this is an estimate, and a low one. They come from
 * calls alone: the timeline has gaps only between operations with device times.
 */
#pragma once

#include "analysis/idle_site.h"
#include "analysis/observer.h"

struct idle_estimate {
	struct observer observer;
	struct catalog *catalog;
	struct observer *outputs[2]; /* each is told the pieces through its idle() */
	struct idle_sites sites;
	struct map processes;
};

void idle_estimate_begin(struct idle_estimate *estimate, struct catalog *catalog,
			 struct observer *first, struct observer *second);
/* Forgets the processes that have ended. */
void idle_estimate_tick(struct idle_estimate *estimate);
void idle_estimate_end(struct idle_estimate *estimate);
