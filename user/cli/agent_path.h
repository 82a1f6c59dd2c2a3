// SPDX-License-Identifier: BSD-2-Clause
#pragma once

/* A new string: where our agent is installed. NULL if it is not. */
char *agent_path_find(void);
