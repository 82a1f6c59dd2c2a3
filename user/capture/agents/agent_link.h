// SPDX-License-Identifier: BSD-2-Clause
/* The tracer's side of the channel to one process's agent. */
#pragma once

#include "capture/agents/ring_reader.h"

/* The agent's answer to our request, copied out at one moment. */
struct agent_report {
	enum agent_state state;
	enum agent_trouble trouble;
	uint32_t cupti_result;
	uint32_t cupti_version;
	bool cannot_intercept;
	bool cannot_read_memory; /* its own, and so takes no stacks */
	bool walks_python;
	bool static_cupti; /* in the executable, where we look and the agent cannot */
	char other_cupti[AGENT_FILE_NAME_SIZE]; /* "" for none */
	bool started_in_init;
	bool launches_are_async;
	bool is_busy; /* its rings fill fast */
	uint64_t active_from_ns;
	uint64_t active_until_ns;
	uint64_t delivered_until_ns;
	uint64_t forced_flush_ns;
	uint64_t taken_ns;
	uint8_t logged[API_ROWS_MAX * 2];
	/* Since the report before. */
	uint64_t calls_dropped;
	uint64_t ring_dropped; /* from that of device records */
	uint64_t cupti_dropped;
	uint64_t ranges_dropped;
	uint64_t stacks_dropped;
	uint64_t callbacks_ns;
};

struct agent_link;

/*
 * Finds the agent's memfd and takes the lease. Fails with -ENOENT if the process has no agent,
 * -EBUSY if another tracer has it, and -EPROTO if it is from another release. A background tracer
 * takes no NVTX ranges, and gives the lease up to any other, which fails with -EAGAIN until then.
 */
int agent_link_open(int proc_fd, uint32_t inner_pid, bool background, struct agent_link **link);
/* What that would give a foreground tracer in the end. It takes no lease, and changes nothing. */
int agent_link_look(int proc_fd);
/* Whether its `ulimit -f` lets an agent make the memfd. In doubt it does. */
bool agent_link_fits_file_limit(int proc_fd);
/* Whether a background tracer is asked for its lease. */
bool agent_link_is_wanted(const struct agent_link *link);

/* Call these two before starting. Neither descriptor is taken; cupti_fd is negative to offer none.
 */
void agent_link_offer_cupti(struct agent_link *link, int proc_fd, int cupti_fd, bool preferred);
void agent_link_ask_for_raw_records(struct agent_link *link, bool wanted);
/* This too. Returns where to teach it rules for unwinding, until the link is closed. */
struct taught_rules *agent_link_ask_for_stacks(struct agent_link *link, bool wanted,
					       bool name_nodes);
void agent_link_describe_python(struct agent_link *link, const struct python_process *python);
/* Lets a cuInit go on that waits until we could unwind through CUPTI. */
void agent_link_note_maps_read(struct agent_link *link);
void agent_link_start(struct agent_link *link, bool no_finalize, bool no_probes);
void agent_link_ask_for_api_records(struct agent_link *link, bool wanted);
/* Has it stop, finalize CUPTI if it may, and start again. False if it was told to stop already. */
bool agent_link_restart(struct agent_link *link);
void agent_link_stop(struct agent_link *link);

/* Also marks how far the rings are filled: agent_link_read goes no further. */
void agent_link_report(struct agent_link *link, struct agent_report *report);

/* As ring_reader_read for each ring, calls first, and with times on our clock. */
bool agent_link_read(struct agent_link *link, bool writers_gone, agent_record_handler *handler,
		     void *context, uint64_t *damaged);

/* Reads what the ring of calls holds from before this time, marked or not. */
void agent_link_read_calls_before(struct agent_link *link, uint64_t time_ns,
				  agent_record_handler *handler, void *context);

enum launch_probes agent_link_launch_probes(const struct agent_link *link);
/* False if the agent has changed it meanwhile. */
bool agent_link_change_launch_probes(struct agent_link *link, enum launch_probes from,
				     enum launch_probes to);
/* An address in the process, which may be any. */
uint64_t agent_link_thread_marker(const struct agent_link *link);

/* Ends the lease. Accepts NULL. */
void agent_link_close(struct agent_link *link);
