// SPDX-License-Identifier: BSD-2-Clause
/* Each returns the program's exit status. */
#pragma once

#include "cli/options.h"

/* report and export. */
int command_read(const struct options *options);
int command_diff(int argc, char **argv);
int command_trace(const struct options *options);
struct pipeline;
/* The same, through a pipeline of the caller's, which it closes. */
int command_trace_into(const struct options *options, struct pipeline *pipeline);
int command_list(void);
int command_doctor(const struct options *options);
/* These parse their own arguments, of which the first is the command's name. */
int command_agent_path(int argc, char **argv);
int command_daemon(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_top(int argc, char **argv);

/* The pid of an id's process, since tools show thread ids too. Logs and gives 0 if there is none.
 */
uint32_t command_running_process(uint32_t id);
/* Whether this user may look into the process. */
bool command_may_read(uint32_t pid);
/* What goes before a command that we suggest: "sudo " for one who has used it, and else "". */
const char *command_sudo(void);
