// SPDX-License-Identifier: BSD-2-Clause
/*
 * The probes on one process's CUDA libraries, in whichever way the trace attaches. An attacher is
 * the trace's side of that, and an attachment one process's.
 *
 * Each call of a process runs exactly one probe that acts. A library has links of the process's
 * own, or shared ones, or gated ones. A process that goes from shared links to its own gets those
 * first, and the probes tell the two apart until the shared ones are gone.
 */
#pragma once

#include "capture/host/program.h"
#include "capture/probes/gated_links.h"

/* How the ways of attaching differ, for the rest of the tracer. */
struct attach_traits {
	bool has_probes;      /* else the agent is the only source */
	bool keeps_own_links; /* a process has links by its pid, set once for the whole trace */
	bool has_gates;	      /* a process's probes act only while it has a gate, up to its level */
	/* Most calls are seen only in windows, and it is the daemon that starts the agent for each.
	 */
	bool traces_in_windows;
	/* It looks and drains seldom, gives way to other tracers, and goes on after a stop. */
	bool is_background;
};

struct attach_traits attach_traits_of(enum attach_mode mode);

struct attacher;
struct attachment;

/* The probes are NULL for ATTACH_AGENT_ONLY. The last is whether those on launches may come off. */
struct attacher *attacher_new(enum attach_mode mode, struct probes *probes, bool for_agents);
/* One more process has initialised CUDA. */
void attacher_count_process(struct attacher *attacher);
/* Shares links or stops sharing them, and removes those that nobody uses. */
void attacher_poll(struct attacher *attacher);
/* Every attachment must have been detached. */
void attacher_remove_shared(struct attacher *attacher);
/* No attachment may be left. Accepts NULL. */
void attacher_free(struct attacher *attacher);

struct attachment_status {
	bool has_driver;
	bool no_return_probes;	   /* in some library */
	bool failed;		   /* which was logged */
	uint64_t driver_linked_ns; /* the last time that a driver got its probes, or 0 */
};

/* proc_fd is its open /proc/PID, which must outlast it. */
struct attachment *attachment_new(struct attacher *attacher, uint32_t pid, int proc_fd);
struct attachment_status attachment_status(const struct attachment *attachment);
struct link_owner attachment_owner(const struct attachment *attachment);
/* Empty unless the mode is ATTACH_GATED, where it is for the daemon to set the probes. */
struct gated_links *attachment_gated_links(struct attachment *attachment);

/* Links the libraries that a program with this LD_LIBRARY_PATH is likely to load. */
void attachment_add_likely(struct attachment *attachment, const char *library_path);
/*
 * Links those that are new, and with `names` the probes that name kernels too. `filtered` is by
 * seccomp. Returns whether the process may have called a driver before that had its probes.
 */
bool attachment_add_mapped(struct attachment *attachment, const struct mapped_libraries *mapped,
			   bool filtered, bool names);
/* Logs the first failure, unless the process has only ended under our hands. */
void attachment_fail(struct attachment *attachment, int error);
void attachment_remove_names(struct attachment *attachment);

/* Whether the probes on launches can come off, as they can where they are the process's own. */
bool attachment_may_remove_launches(const struct attachment *attachment);
/* Comes before that. The marker is the agent's. Returns whether it has its probe. */
bool attachment_probe_agent(struct attachment *attachment, uint64_t thread_marker);
void attachment_remove_launches(struct attachment *attachment);
void attachment_restore_launches(struct attachment *attachment);

void attachment_detach(struct attachment *attachment);

/* Returns whether any links outlive the exec. */
bool attachment_exec(struct attachment *attachment, bool new_leader);
void attachment_free(struct attachment *attachment);
