// SPDX-License-Identifier: BSD-2-Clause
/* One traced process: its probes, its agent, and its place in the join. */
#pragma once

#include "capture/agents/agent_entry.h"
#include "capture/identity.h"
#include "capture/probes/cost_meter.h"
#include "capture/probes/link_sharing.h"
#include "capture/probes/shared_links.h"
#include "capture/probes/interpreter.h"
#include "capture/join/join.h"
#include "capture/probes/probes.h"
#include "capture/source/source_lines.h"
#include "capture/probes/watch.h"
#include "symbols/stacks.h"

/* What all targets share. */
struct target_context {
	struct probes *probes; /* NULL under --no-bpf */
	struct join *join;
	struct source_lines *source_lines;
	struct binaries *binaries;
	struct shared_links *shared_links; /* NULL where each process has links of its own */
	struct link_sharing *sharing;	   /* NULL where a scope is traced */
	const char *agent_path;
	bool started_with_agent;
	bool no_finalize;
	bool inject;
	bool cupti_has_started; /* in some process */
	int cupti_fd;		/* to offer; negative if there is none */
	bool cupti_preferred;
	uint64_t trap_ns; /* the kernel's part of a probe's cost; 0 if it was not measured */
};

struct linked_library {
	uint64_t device, inode;
	bool runtime;
	bool named; /* it has had the probes that name kernels */
	struct probe_links links;
	uint64_t linked_ns; /* when the last of those was set */
	struct shared_library *shared;
};

struct target {
	uint32_t pid;
	uint32_t inner_pid;
	uint64_t program; /* differs after an exec, and from that of every other target */
	struct program_identity identity;
	int proc_fd; /* negative if it was gone before we could look */
	struct target_context *context;
	struct join_process *joined;
	struct stacks *stacks;
	struct interpreter interpreter;
	ARRAY(struct linked_library) libraries;
	struct probe_links name_links; /* closed once CUPTI names its kernels */
	struct watch watch_links;      /* the daemon's, in place of the libraries' own */
	bool filtered;		       /* by seccomp */
	bool linked_apart;	       /* it had links of its own when sharing began */
	bool maps_cuda;
	bool idle_fork; /* it is left alone until it initialises CUDA or runs exec */
	bool has_driver_thread;
	bool called;
	uint64_t cuda_began_ns; /* when it was seen to initialise CUDA, or 0 */
	bool newborn;		/* it began during the trace */
	bool late;
	bool no_return_probes;
	bool wants_agent;	 /* look for one at the next check */
	bool agent_was_expected; /* at the last check, which may have put off naming kernels */
	int link_error;		 /* the first failure to set its probes */
	uint64_t library_kib;
	uint64_t next_check_ns;

	struct agent_link *agent;
	int agent_error;
	uint64_t lease_due_ns; /* when to stop asking the daemon for it; 0 unless we are asking */
	struct agent_report report;
	struct agent_entry entry;
	bool warned_of_cupti;
	struct cost_meter cost;
};

/* start_ns is when tracing began for a process that was already running, and else 0. */
void target_init(struct target *target, struct target_context *context, uint32_t pid,
		 uint64_t start_ns);

/* For a new child. The parent may be NULL. */
void target_take_fork(struct target *target, const struct target *parent, uint64_t time_ns);
/* For a PROBE_AGENT or a PROBE_DRIVER_THREAD. */
void target_take_cuda_start(struct target *target, const struct probe_header *event);
/* Events were dropped, which may have told of its exit or of CUDA. */
void target_note_drops(struct target *target, uint64_t now_ns);

/* Links the CUDA libraries that a program with this LD_LIBRARY_PATH is likely to load. */
void target_link_likely(struct target *target, const char *library_path);

/* Links new libraries and finds a new agent, if it is time to look. False once the process is gone.
 */
bool target_check(struct target *target, uint64_t now_ns);

bool target_has_driver(const struct target *target);
bool target_lacks_agent(const struct target *target);

void target_take_stack(struct target *target, const struct probe_stack *event);
void target_take_call(struct target *target, const struct probe_call *event);
void target_take_host_stub(struct target *target, const struct probe_host_stub *event);

/* The probes' ring must be drained between these two. */
void target_mark_agent(struct target *target);
void target_read_agent(struct target *target, bool probes_complete);

bool target_agent_is(const struct target *target, enum agent_state state);

/*
 * With gated probes a target sets no probe and wakes no agent by itself. These do, and the first
 * returns 0 or a negative errno: -EOPNOTSUPP if return probes would kill the process.
 */
int target_begin_watching(struct target *target);
/* Removes the probes that give names to kernels and Python code, for good. */
void target_shed_names(struct target *target);
/* Removes every probe, for good. */
void target_stop_watching(struct target *target);
/* Returns whether the process has an agent that no other tracer is using. */
bool target_wake_agent(struct target *target);
/* Reads what it left, and gives up the lease. */
void target_release_agent(struct target *target);

void target_exec(struct target *target, uint64_t time_ns, bool new_leader);
/* Before links are first shared, and before the shared ones go. */
void target_keep_own_links(struct target *target);
void target_replace_shared_links(struct target *target);
void target_unlink(struct target *target);
/* Reads what its agent left, and releases everything. Its probe events must all have been read. */
void target_end(struct target *target, uint64_t time_ns, bool exited);
