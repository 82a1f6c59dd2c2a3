// SPDX-License-Identifier: BSD-2-Clause
/* A profiler's "overhead" events for lazy loading name no thread and no call, only their times. */
#pragma once

#include "import/table.h"

bool module_load_is_named(const char *overhead);
/* Flags the call that each load lay in. The calls must be sorted by their starts. */
void module_loads_assign(struct table *table);
