// SPDX-License-Identifier: BSD-2-Clause
/* Tells which processes map a CUDA library, from the records that perf keeps of mapped code. */
#pragma once

#include "capture/procfs.h"

struct mapping_watch;

/* NULL with errno set on failure. */
struct mapping_watch *mapping_watch_new(void);
/* Adds those that have mapped one since the last time. False if some may be missing. */
bool mapping_watch_read(struct mapping_watch *watch, struct pid_list *mappers);
void mapping_watch_free(struct mapping_watch *watch);
