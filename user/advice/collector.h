// SPDX-License-Identifier: BSD-2-Clause
/* Observes the analysis, and keeps for each process what the advice will rest on. */
#pragma once

#include "advice/idle_rows.h"
#include "analysis/span_set.h"
#include "analysis/summary.h"
#include "ranks/collectives.h"
#include "resolve/finish_times.h"

struct process_facts {
	uint32_t id;
	struct journal journal;
	struct journal idle_journal;	   /* apart, since its many pieces would fill the other */
	struct journal collective_journal; /* of those that were matched */
	FIFO(struct timeline_op) started;  /* until the waits around them have been told */
	struct finish_times finish_times;
	uint64_t not_copying_until_ns, computing_until_ns;
	/* Of its waits, until the gaps before those operations have been explained. */
	struct span_set unexplained, behind_neighbour;
	struct span_list
		across_gaps; /* from a period's last work to just before the next's first */
	uint64_t last_op_end_ns, last_launch_ns;
	/* Without device times: its last wait, and the last that was long enough to find work. */
	struct topic *last_wait, *last_long_wait;
	uint64_t last_wait_end_ns;
	uint64_t set_up_ns; /* the end of a slow call of the kind that start-up is made of */
	/* The first kernel after the last such call; with no kernels, the first operation. */
	uint64_t active_from_ns;
	bool has_kernels;
	uint64_t busiest_stream_ns, all_streams_ns;
};

struct collector {
	struct observer observer;
	struct catalog *catalog;
	const struct summary *summary;
	struct collectives *collectives; /* which is an observer too */
	struct split_listener split_listener;
	ARRAY(struct process_facts *) processes; /* by id */
	ARRAY(struct process_facts *) running;
	ARRAY(struct process_facts *) unsettled; /* those with pending operations */
	ARRAY(struct stream_facts) streams;
	ARRAY(struct gpu_facts) gpus;
};

void collector_init(struct collector *collector, struct catalog *catalog,
		    const struct summary *summary);
struct process_facts *collector_add_process(struct collector *collector, uint32_t id);
/* No operation ends the idle time after the last, so a topic with a count of 0 has it. */
void collector_add_last_gap(struct process_facts *process, uint64_t from_ns, uint64_t end_ns);
void collector_free(struct collector *collector);

static inline struct process_facts *collector_facts(struct collector *collector, uint32_t id)
{
	return array_get(&collector->processes, id) ?: collector_add_process(collector, id);
}

/* What catalog_op_label says of a topic's work; for launches with no record, what is known. */
const char *collector_label(struct catalog *catalog, const struct topic *topic);
