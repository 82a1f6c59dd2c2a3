// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A process's rank in its whole job, if its environment tells. That is as in /proc/PID/environ. */
bool rank_from_environment(const char *environment, size_t size, uint32_t *rank);
