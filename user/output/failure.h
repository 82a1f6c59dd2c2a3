// SPDX-License-Identifier: BSD-2-Clause
/* Whether the job, or a process of it, ended badly. A char * is a new string. */
#pragma once

#include "model/catalog.h"

/* Whether it ended by a fault of its own. Pools and launchers also end their workers. */
bool process_has_failed(const struct catalog *catalog, uint32_t process);

/* Whether it failed, was stopped, or lost a process to a fault. */
bool job_ended_early(const struct catalog *catalog);
/* The same, unless it was only asked to end, as a server is after its benchmark. */
bool job_has_failed(const struct catalog *catalog);

/* "The job crashed: ..."; NULL unless it ended early. */
char *warning_of_failure(const struct catalog *catalog);
/* Of the processes whose end may or may not be a fault; or NULL. */
char *warning_of_doubtful_ends(const struct catalog *catalog);
