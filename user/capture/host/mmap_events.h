// SPDX-License-Identifier: BSD-2-Clause
/* Tells which processes map a CUDA library, from the records that perf keeps of mapped code. */
#pragma once

#include "base/procfs.h"

struct mmap_events;

/* NULL with errno set on failure. */
struct mmap_events *mmap_events_new(void);
/* Adds those that have mapped one since the last time. False if some may be missing. */
bool mmap_events_read(struct mmap_events *mmaps, struct pid_list *mappers);
/* Readable once any process has mapped any code. Whoever finds it so must then read. */
int mmap_events_fd(const struct mmap_events *mmaps);
/* Whether the last read found that any had. */
bool mmap_events_was_stirred(const struct mmap_events *mmaps);
void mmap_events_free(struct mmap_events *mmaps);
