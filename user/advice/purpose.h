// SPDX-License-Identifier: BSD-2-Clause
/* What a call on the host is for, by the names in it. It only chooses among remedies. */
#pragma once

#include "model/catalog.h"

enum purpose {
	PURPOSE_SAVE,
	PURPOSE_TOKENIZE,
	PURPOSE_NETWORK,
	PURPOSE_CHILD_PROCESS,
	PURPOSE_POOL,
	PURPOSE_QUEUE,
	PURPOSE_PUT,
	PURPOSE_JOIN,
	PURPOSE_MUTEX,
	PURPOSE_SIGNAL, /* a condition, an event or a semaphore */
	PURPOSE_PACING,
	PURPOSE_COLLECT,
	PURPOSE_EVENT_LOOP,
	PURPOSE_COUNT,
};

struct host_call {
	uint32_t site;	/* the line that makes it; or 0 */
	uint32_t stack; /* of a moment within it; or 0 */
};

bool host_call_is_for(const struct catalog *catalog, struct host_call call, enum purpose purpose);
