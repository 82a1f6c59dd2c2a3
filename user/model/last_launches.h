// SPDX-License-Identifier: BSD-2-Clause
/* A process's last launches, however old they are: the evidence for what a hung wait awaits. */
#pragma once

#include "base/array.h"
#include "model/record.h"

#define LAST_LAUNCHES 8

/* Kept by thread, so that one that goes on does not push out those of one that hangs. */
struct last_launches {
	ARRAY(struct thread_launches) threads;
};

void last_launches_add(struct last_launches *launches, const struct call *call);
/* Fills in the last ones of any thread by that time, latest first, and returns their number. */
size_t last_launches_before(const struct last_launches *launches, uint64_t time_ns,
			    struct evidence found[LAST_LAUNCHES]);
void last_launches_free(struct last_launches *launches);
