// SPDX-License-Identifier: BSD-2-Clause
/* Whether the job, or a process of it, ended badly. A char * is a new string. */
#pragma once

#include "model/catalog.h"

/* Whether it is a fault of the program. Pools and launchers end their workers with the others. */
bool signal_is_crash(uint32_t signal);

/* Whether it failed, was stopped, or lost a process to a crash. */
bool job_ended_early(const struct catalog *catalog);
/* The same, unless it was only asked to end, as a server is after its benchmark. */
bool job_has_failed(const struct catalog *catalog);

/* "The job crashed: ..."; NULL unless it ended early. */
char *warning_of_failure(const struct catalog *catalog);
/* Of the processes that SIGKILL ended, which may or may not be a fault; or NULL. */
char *warning_of_killed_processes(const struct catalog *catalog);
