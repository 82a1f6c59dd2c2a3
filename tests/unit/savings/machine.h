// SPDX-License-Identifier: BSD-2-Clause
/* A made-up host and device that run a program in exact time, by their own copy of CUDA's order. */
#pragma once

#include "base/array.h"
#include "model/record.h"

#define US 1000ULL
#define MS 1000000ULL
#define START_NS (1000 * MS)
#define CALL_NS (5 * US)
#define LATENCY_NS (4 * US)
#define GAP_NS 1500
#define WAKE_NS (6 * US)
#define DEPTH 1024
#define EVENTS 3

enum {
	LEGACY = 1,
	BLOCKING,
	FREE_1,
	FREE_2,
	STREAMS
};
enum verb {
	LAUNCH,
	HOST,
	RECORD,
	FOLLOW,
	HOLD_CONTEXT,
	SYNC,
	SYNC_EVENT,
	SYNC_DEVICE,
	READ,
	RELEASE
};

struct line {
	enum verb verb;
	uint32_t stream, event, site;
	uint64_t ns;
};

struct program {
	ARRAY(struct line) lines;
};

/* All zero is an idle one that records nothing. */
struct machine {
	struct sink *sink; /* takes its streams and calls, as those of process 1 */
	uint64_t now_ns, done_ns[STREAMS], event_ns[EVENTS], launches[STREAMS];
	uint64_t queue_ns[STREAMS][DEPTH];
	bool created[STREAMS];
};

#define add(program, ...) array_push(&(program)->lines, (struct line){ __VA_ARGS__ })

/* Returns by when its last call and all its work are done. */
uint64_t machine_run(struct machine *machine, const struct program *program, uint32_t removed_site);
/* How much sooner it ends without the wait at that site. */
uint64_t program_gain_ns(const struct program *program, uint32_t site);
