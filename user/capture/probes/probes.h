// SPDX-License-Identifier: BSD-2-Clause
/* The BPF programs: loading them, linking them to a process's libraries, and reading their ring. */
#pragma once

#include "capture/probes/event_ring.h"
#include "capture/probes/probe_sites.h"
#include "native_unwind.h"
#include "probe_events.h"
#include "python_events.h"

struct probe_options {
	uint64_t ring_size;
	bool runtime_api; /* libcudart's calls that only enqueue, too */
	bool no_uprobe_multi;
	bool no_return_probes;
	bool no_stacks;
	bool host_wide; /* libraries are linked with COOKIE_ANY_PID */
	bool gated;	/* each process is watched up to a level, which the daemon sets */
};

/* One process's links; closing them removes the probes. */
struct probe_links {
	ARRAY(int) fds;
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

int probes_link(struct probes *probes, uint32_t pid, int library_fd,
		const struct probe_sites *found, bool returns, struct probe_links *links);
/* The same for a process with a gate, whose return probes must outlast its entry probes. */
int probes_link_apart(struct probes *probes, uint32_t pid, int library_fd,
		      const struct probe_sites *found, struct probe_links *entries,
		      struct probe_links *returns);
/* Those that only name kernels. A failure costs no more than the names. */
void probes_link_names(struct probes *probes, uint32_t pid, int library_fd, bool runtime,
		       bool returns, struct probe_links *links);
void probe_links_close(struct probe_links *links);

bool probes_are_gated(const struct probes *probes);
/* A closed gate for the process's later links, or NULL if none is left. */
struct probe_gate *probes_add_gate(struct probes *probes, uint32_t pid);
void probes_remove_gate(struct probes *probes, uint32_t pid);

bool probes_take_stacks(const struct probes *probes);
/* NULL if there are no probes. */
struct taught_rules *probes_taught_rules(const struct probes *probes);
/* Starts a process's Python stacks. The offset is that of the destructor of code objects. */
int probes_link_python(struct probes *probes, uint32_t pid, int binary_fd, uint64_t offset,
		       struct python_process process, struct probe_links *links);
void probes_unlink_python(struct probes *probes, uint32_t pid, struct probe_links *links);

/* As event_ring_wake_fd and event_ring_drain. */
int probes_wake_fd(const struct probes *probes);
bool probes_drain(struct probes *probes);

/* While they are stopped, no call becomes an event. */
void probes_set_stopped(struct probes *probes, bool stopped);

struct probe_drops {
	uint64_t all;
	uint64_t thread_table; /* of those */
	uint64_t extras;       /* besides: native stacks and kernels' names */
};

struct probe_drops probes_dropped(const struct probes *probes);
/* The BPF map of struct thread_state. */
int probes_threads_fd(const struct probes *probes);
bool probes_read_thread(const struct probes *probes, uint32_t kernel_tid,
			struct thread_state *state);

void probes_watch_signals(struct probes *probes, uint32_t job_pid);
/* When the watched job last got this signal from anyone but us, or 0. */
uint64_t probes_job_signalled_ns(const struct probes *probes, int number);

void probes_free(struct probes *probes);
