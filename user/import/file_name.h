// SPDX-License-Identifier: BSD-2-Clause
/* What a profile's file name tells of it. */
#pragma once

#include <stdint.h>

/* As in rank3.json, rank-3.pt.trace.json or rank_3/trace.json; else RANK_NONE. */
uint32_t file_name_rank(const char *path);
/* As PyTorch's tensorboard_trace_handler names it, HOST_PID.TIME.pt.trace.json: new, or NULL. */
char *file_name_host(const char *path, uint32_t pid);
