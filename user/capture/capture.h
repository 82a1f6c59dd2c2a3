// SPDX-License-Identifier: BSD-2-Clause
/* A live trace of some processes and their descendants, as a source of records. */
#pragma once

#include "capture/host/scope.h"
#include "capture/join/join.h"
#include "capture/probes/probes.h"

struct capture_options {
	struct probe_options probes;
	const char *agent_path; /* NULL if it is not installed */
	bool started_with_agent;
	bool no_finalize;
	bool probe_launches;	/* also where an agent could tell of them */
	bool name_nodes;	/* of autograd, which costs each backward launch a native stack */
	const char *cupti_path; /* NULL to offer our toolkit's, as a last resort */
};

struct capture_status {
	size_t processes;      /* still running */
	size_t cuda_processes; /* of those, with a CUDA library mapped */
	size_t drivers;	       /* of those, with probes on libcuda */
	size_t agents_absent;
	size_t agents_starting;
	size_t agents_active;
	size_t agents_refused;
	bool probes_failed;
	bool scope_lives; /* more processes may come */
	struct join_progress progress;
};

struct capture;
struct discovery;
struct target;

/* Loads the probes. Logs and returns NULL on failure. Nothing goes to a sink yet. */
struct capture *capture_new(const struct capture_options *options);
/* Before any process is added. Each then ends with an estimate of what tracing cost it. */
void capture_estimate_cost(struct capture *capture);
void capture_start(struct capture *capture, struct sink *sink);

/* A running process and its descendants. */
void capture_add_running(struct capture *capture, uint32_t pid);
/* Every CUDA process of a scope, now and later. For ATTACH_PER_LIBRARY and ATTACH_GATED. */
void capture_add_scope(struct capture *capture, struct scope *scope);
/* A child that has not yet exec'd. library_path is its LD_LIBRARY_PATH, or NULL. */
void capture_add_job(struct capture *capture, uint32_t pid, const char *library_path,
		     int beacon_fd);

/* For running processes with no probes: counts from now on those that use CUDA out of reach. */
void capture_count_left_out(struct capture *capture);

/* From now on, loads the agent into each process that uses CUDA and has none. */
void capture_allow_injection(struct capture *capture);
/* The job was asked to stop, so its processes may exit with any status from now on. */
void capture_note_job_stopping(struct capture *capture);

/* Call this every CAPTURE_TICK_MS, and whenever probes_wake_fd is readable. */
#define CAPTURE_TICK_MS 20
/* Less than that while calls come very fast. */
int capture_tick_ms(const struct capture *capture);
void capture_poll(struct capture *capture);
struct capture_status capture_status(const struct capture *capture);
/* Good from capture_start until capture_stop. */
struct join *capture_join(struct capture *capture);
/* Each in turn, from a cursor of 0, and then NULL. They hold until the next capture_poll. */
struct target *capture_next_target(const struct capture *capture, size_t *cursor);
/* NULL unless a scope is traced. */
const struct discovery *capture_discovery(const struct capture *capture);
/* NULL for ATTACH_AGENT_ONLY. */
struct probes *capture_probes(struct capture *capture);

/* Removes the probes, collects the agents' last records, and ends the stream of records. */
void capture_stop(struct capture *capture);
void capture_free(struct capture *capture);
