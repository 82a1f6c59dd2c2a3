// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stands in for the probes under --no-bpf. Agents announce themselves on the job's beacon, and
 * their events are merged into the one order that the probes' ring would have had.
 */
#pragma once

#include "capture/probes/probes.h"
#include "capture/agents/agent_link.h"

struct stand_in;

struct stand_in *stand_in_new(probe_handler *handler, void *context);

/* Listens for connections under the name of the beacon, whose datagrams would be too few. */
void stand_in_listen(struct stand_in *stand_in, int beacon_fd);
/* Tells the handler of new agents, as a PROBE_FORK and a PROBE_AGENT. */
void stand_in_greet(struct stand_in *stand_in);

/* Takes an agent's events so far. False if a writer is still busy with one. */
bool stand_in_collect(struct stand_in *stand_in, uint32_t pid, struct agent_link *agent,
		      bool writers_gone);
/* Hands over those from before the horizon. Returns how many were lost since the last time. */
uint64_t stand_in_deliver(struct stand_in *stand_in, uint64_t horizon_ns);
/* No event is collected from here on. */
void stand_in_stop(struct stand_in *stand_in);
void stand_in_free(struct stand_in *stand_in);
