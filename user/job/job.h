// SPDX-License-Identifier: BSD-2-Clause
/* The program that follows "--". Nothing that happens to the tracer may end it. */
#pragma once

#include <signal.h>

#include "injection_variable.h"
#include "job/identity.h"

struct job {
	pid_t pid;
	int gate_fd;
	int failure_fd;
	int beacon_fd;
	bool exited;
	int exit_status; /* as a shell gives it */
	int exit_signal; /* or 0 */
	struct identity identity;
};

/*
 * Forks the job's process and holds it before its exec, which will be with this signal mask.
 * agent_path may be NULL. Logs and returns a negative errno on failure.
 */
int job_prepare(struct job *job, char **argv, const char *agent_path, const sigset_t *mask);

/* Lets it exec. If it cannot, logs why, and the job has exited as a shell would have it. */
void job_release(struct job *job, char **argv);

/* From here on no agent holds cuInit for us. */
void job_stop_holding(struct job *job);

bool job_has_exited(struct job *job);

/* A job that was never released exits without running. */
void job_free(struct job *job);
