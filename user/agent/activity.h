// SPDX-License-Identifier: BSD-2-Clause
/* Lends CUPTI its buffers, and turns what comes back in them into records for the tracer. */
#pragma once

#include "agent/cupti_library.h"

/* Settings first, kinds last, as CUPTI demands. `fresh` is whether CUPTI is newly initialised. */
CUptiResult activity_start(bool fresh);
void activity_disable(void);

/* Takes what is complete. Returns whether CUPTI now holds no buffer. */
bool activity_flush(void);
/* Takes everything, finished or not. */
void activity_flush_forced(void);

void activity_forget_in_child(void);
