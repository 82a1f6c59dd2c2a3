// SPDX-License-Identifier: BSD-2-Clause
/* Measures how long the legacy stream's ordering, which no call asked for, holds work back. */
#pragma once

#include "resolve/finish_times.h"
#include "resolve/resolved_call.h"

/*
 * Takes each of a process's calls in turn. Returns how long its one operation waited for that
 * ordering alone; 0 if it did not, or if the call has none or several.
 */
uint64_t legacy_stream_delay_ns(struct finish_times *times, const struct resolved_call *resolved);
