// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tells a process that has initialised CUDA from one that only has its libraries mapped, as a data
 * loader's forked workers do. The driver starts and names threads of its own before any work can
 * be launched, and a fork keeps none of them. Each function takes an open /proc/PID.
 */
#pragma once

#include <stdbool.h>

bool driver_threads_exist(int proc_fd);
/* Whether they exist, and the agent's does not. */
bool driver_threads_lack_agent(int proc_fd);
/* Whether it is a fork that has neither run exec nor initialised CUDA. In doubt it is not. */
bool driver_threads_show_idle_fork(int proc_fd);
