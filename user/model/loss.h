// SPDX-License-Identifier: BSD-2-Clause
/* What each cause of loss is called, and what it means for the analysis. */
#pragma once

#include "model/record.h"

struct loss_info {
	const char *key; /* in the JSON report */
	const char *description;
	const char *remedy; /* or NULL */
	bool hides_calls;   /* so nothing is known of the queues until they are seen drained */
};

extern const struct loss_info loss_infos[LOSS_CAUSE_COUNT];

/* Of counts by cause, the processes of which nothing was traced. */
static inline uint64_t loss_count_processes(const uint64_t *lost)
{
	return lost[LOSS_PROCESS_UNTRACED] + lost[LOSS_PROCESS_LEFT_OUT];
}

/* The two caveats of a process that tell of nothing amiss. sudo is no help to root. */
#define CAVEAT_AGENT_ALONE_AS_ROOT \
	"Traced by the agent alone. With the probes, more causes of idle time are seen; `gputrace-bpf doctor` says what they need."
#define CAVEAT_AGENT_ALONE \
	"Traced by the agent alone. With sudo, on Linux 5.15 or later, more causes of idle time are seen."
