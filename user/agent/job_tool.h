// SPDX-License-Identifier: BSD-2-Clause
/*
 * CUPTI serves one tool at a time, and the job's own, such as torch.profiler, comes before us. Its
 * calls that take CUPTI or set it up are intercepted, and go on once the session has given way.
 */
#pragma once

#include <stdbool.h>

/* Once CUPTI is loaded. redirect_bound_calls must follow. */
void job_tool_intercept(void);
bool job_tool_holds_cupti(void);
/* For a tool that has taken CUPTI's records by calls that were not intercepted. */
void job_tool_note_unseen(void);

/* Tells the tracer of a copy of CUPTI whose calls we cannot intercept. Keep forks out. */
void job_tool_find_other_cupti(void);
