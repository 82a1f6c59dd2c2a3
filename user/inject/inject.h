// SPDX-License-Identifier: BSD-2-Clause
/* Loads the agent into a running process. Each attempt has a thread of its own, and time limits. */
#pragma once

#include <stdbool.h>

struct injection;

/* With a NULL agent_path it only finds out whether it could, and changes nothing. */
struct injection *injection_start(int proc_fd, const char *agent_path);
bool injection_is_over(const struct injection *injection);
/* Waits for it and frees it. Returns NULL, or a new string that says why it failed. */
char *injection_finish(struct injection *injection);
/* Has it give up at the next point where that is safe. */
void injection_cancel(struct injection *injection);
