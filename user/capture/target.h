// SPDX-License-Identifier: BSD-2-Clause
/* One traced process: its probes, its agent, and its place in the join. */
#pragma once

#include "capture/agent_entry.h"
#include "capture/host/shared_links.h"
#include "capture/interpreter.h"
#include "capture/join/join.h"
#include "capture/probes.h"
#include "capture/record_watch.h"
#include "capture/source_lines.h"
#include "symbols/stacks.h"

/* What all targets share. */
struct target_context {
	struct probes *probes; /* NULL under --no-bpf */
	struct join *join;
	struct source_lines *source_lines;
	struct binaries *binaries;
	struct shared_links *shared_links; /* NULL where each process has links of its own */
	const char *agent_path;
	bool started_with_agent;
	bool no_finalize;
	bool inject;
	int cupti_fd; /* to offer; negative if there is none */
	bool cupti_preferred;
};

struct linked_library {
	uint64_t device, inode;
	bool runtime;
	struct probe_links links;
	struct shared_library *shared;
};

struct target {
	uint32_t pid;
	int proc_fd; /* negative if it was gone before we could look */
	const struct target_context *context;
	struct join_process *joined;
	struct stacks *stacks;
	struct interpreter interpreter;
	ARRAY(struct linked_library) libraries;
	struct probe_links name_links; /* closed once CUPTI names its kernels */
	bool maps_cuda;
	bool newborn; /* it began during the trace */
	bool late;
	bool no_return_probes;
	bool wants_agent; /* look for one at the next check */
	int link_error;	  /* the first failure to set its probes */
	uint64_t library_kib;
	uint64_t next_check_ns;

	struct agent_link *agent;
	int agent_error;
	struct agent_report report;
	struct agent_entry entry;
	struct record_watch watch;
};

/* start_ns is when tracing began for a process that was already running, and else 0. */
void target_init(struct target *target, const struct target_context *context, uint32_t pid,
		 uint64_t start_ns);

/* Links the CUDA libraries that a program with this LD_LIBRARY_PATH is likely to load. */
void target_link_likely(struct target *target, const char *library_path);

/* Links new libraries and finds a new agent, if it is time to look. False once the process is gone.
 */
bool target_check(struct target *target, uint64_t now_ns);

bool target_has_driver(const struct target *target);
bool target_lacks_agent(const struct target *target);
bool target_is_gone(const struct target *target);

void target_take_stack(struct target *target, const struct probe_stack *event);
void target_take_host_stub(struct target *target, const struct probe_host_stub *event);

/* The probes' ring must be drained between these two. */
void target_mark_agent(struct target *target);
void target_read_agent(struct target *target, bool probes_complete);

bool target_agent_is(const struct target *target, enum agent_state state);

void target_exec(struct target *target, uint64_t time_ns, bool new_leader);
void target_unlink(struct target *target);
/* Reads what its agent left, and releases everything. Its probe events must all have been read. */
void target_end(struct target *target, uint64_t time_ns, bool exited);
