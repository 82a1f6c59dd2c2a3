// SPDX-License-Identifier: BSD-2-Clause
/* The BPF programs: loading them, their maps and counters, and their ring. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "capture/probes/event_ring.h"
#include "native_unwind.h"
#include "probe_events.h"
#include "python_events.h"
#include "thread_snapshot.h"

/* The four ways to see a process's calls. */
enum attach_mode {
	ATTACH_PER_PROCESS, /* -p and -- COMMAND */
	ATTACH_PER_LIBRARY, /* a whole scope: links with COOKIE_ANY_PID */
	ATTACH_GATED,	    /* for each process, up to a level that the daemon sets */
	ATTACH_AGENT_ONLY,  /* no probes */
};

struct probe_options {
	uint64_t ring_size;
	bool runtime_api; /* libcudart's calls that only enqueue, too */
	bool no_uprobe_multi;
	bool no_return_probes;
	bool no_stacks;
	enum attach_mode mode;
	bool no_idle_causes;  /* leave the scheduler alone */
	bool takes_snapshots; /* ATTACH_GATED always does */
};

enum probe_program {
	PROGRAM_ENTRY,
	PROGRAM_RETURN,
	PROGRAM_LOOKUP,
	PROGRAM_LOOKUP_RETURN,
	PROGRAM_RUNTIME_LAUNCH,
	PROGRAM_CODE_FREED,
	PROGRAM_COLLECTIVE,
	PROGRAM_AGENT_THREAD,
	PROGRAM_COUNT,
};

struct probes;

/* Logs and returns NULL on failure. */
struct probes *probes_new(const struct probe_options *options, probe_handler *handler,
			  void *context);

/* Reports the forks, execs and exit of a process and of its future descendants. */
int probes_follow(struct probes *probes, uint32_t pid);
bool probes_follows(const struct probes *probes, uint32_t pid);
/* Has shared links pass over a process, whose own would send each call a second time. */
void probes_keep_apart(struct probes *probes, uint32_t pid);

/* From now on any process that initialises CUDA is followed, after a PROBE_NEWCOMER. */
void probes_admit_newcomers(struct probes *probes);
/* Drops the calls of a PROBE_NEWCOMER in the kernel, until it execs. */
void probes_ignore(struct probes *probes, uint32_t pid);
/* A number for the inode that probes on this file go to, unique while the file is open. */
int probes_real_inode(struct probes *probes, int fd, uint64_t *inode);

/* Whether return probes may be set in a process, given whether it has a seccomp filter. */
bool probes_may_return(struct probes *probes, bool filtered);

/* With no_uprobe_multi and no_idle_causes set if the kernel lacks what they would turn off. */
const struct probe_options *probes_options(const struct probes *probes);
/* For uprobe_multi, or else for a perf event. A negative errno on failure. */
int probes_program_fd(struct probes *probes, enum probe_program program, bool multi);

/* The number of a closed gate, or 0 if none is left. */
uint32_t probes_add_gate(struct probes *probes);
struct probe_gate *probes_gate(const struct probes *probes, uint32_t number);
/* Once its probes have been given to the closer. */
void probes_remove_gate(struct probes *probes, uint32_t number);

/* NULL if there are no probes. */
struct taught_rules *probes_taught_rules(const struct probes *probes);
/* Starts and ends a process's Python stacks. */
int probes_add_python(struct probes *probes, uint32_t pid, struct python_process process);
void probes_remove_python(struct probes *probes, uint32_t pid);

/* As event_ring_wake_fd and event_ring_drain. */
int probes_wake_fd(const struct probes *probes);
bool probes_drain(struct probes *probes);

/* While they are stopped, no call becomes an event. */
void probes_set_stopped(struct probes *probes, bool stopped);

struct probe_drops {
	uint64_t all;
	uint64_t thread_table; /* of those */
	uint64_t extras;       /* besides: native stacks and kernels' names */
	uint32_t scheduler;    /* besides, too */
};

struct probe_drops probes_dropped(const struct probes *probes);
/* The BPF map of struct thread_state. */
int probes_threads_fd(const struct probes *probes);
bool probes_read_thread(const struct probes *probes, uint32_t kernel_tid,
			struct thread_state *state);

struct thread_snapshots {
	ARRAY(struct thread_snapshot) list;
};

/* Of each of a process's threads, none of which it stops. See takes_snapshots. */
int probes_take_snapshots(struct probes *probes, uint32_t pid, struct thread_snapshots *snapshots);

void probes_record_signals(struct probes *probes, uint32_t job_pid);
/* When that job last got this signal from anyone but us, or 0. */
uint64_t probes_job_signalled_ns(const struct probes *probes, int number);

void probes_free(struct probes *probes);
