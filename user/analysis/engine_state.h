// SPDX-License-Identifier: BSD-2-Clause
/* Shared by engine.c and engine_settle.c, and by nothing else. */
#pragma once

#include "analysis/engine.h"
#include "analysis/gpu_timeline.h"
#include "analysis/hold.h"
#include "analysis/latency.h"
#include "analysis/neighbours.h"

/*
 * A wait is told this long after its end: time for every operation that could overlap it to have
 * been launched, whatever the clocks' error, and for the sync that may follow a copy.
 */
#define SETTLE_NS NS_PER_MS

/* Split as far as its own work goes, and waiting to learn what else the GPU ran. */
struct open_wait {
	struct wait wait;
	struct split split;
	uint64_t own_start_ns, own_latency_ns; /* of the call's own operation */
	bool feeds_gpu;
};

struct engine_thread {
	uint32_t tid;
	bool feeds_gpu;
	struct recent_copy copy;     /* its previous call, if that was one */
	struct open_wait *copy_wait; /* good for SETTLE_NS after the copy */
};

struct engine_process {
	struct order order;
	struct hold_history history;
	struct map threads;
	bool device_times;
	bool launches_graphs;
	bool behind;
	uint64_t now_ns; /* the engine's, unless it is behind */
	ARRAY(uint32_t) gpus;
};

struct engine {
	struct sink sink;
	struct catalog *catalog;
	struct observer *observer;
	uint64_t now_ns;
	uint64_t next_sweep_ns;
	uint64_t serials;
	ARRAY(struct engine_process *) processes; /* by id; NULL once ended */
	ARRAY(uint32_t) running;
	ARRAY(struct gpu_timeline) gpus; /* by id */
	struct heap open_waits;
	struct hold hold;
	struct splitter splitter;
	struct piece_list resolved, spare;
	struct shared_span_list shared;
};

static inline struct engine_process *process_of(struct engine *engine, uint32_t id)
{
	return array_get(&engine->processes, id);
}

/* Nothing more will come from before final_ns. TIME_NEVER also releases every process. */
void engine_settle(struct engine *engine, uint64_t final_ns);
