// SPDX-License-Identifier: BSD-2-Clause
/* One tracer's use of CUPTI, from subscribing to finalizing. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Answers the request in the channel. Returns whether tracing is on. */
bool session_start(uint32_t request, bool inside_init);
/* Returns false once the session has ended by itself. */
bool session_flush(void);
/* Delivers the last records, then leaves CUPTI. `request` is the one that was last seen. */
void session_stop(uint32_t request);

/* Before any tracer has asked, so that a later one knows of the job's tool. Keep forks out. */
void session_intercept_job_tool(void);
/* Leaves CUPTI to the job's tool, within a limit. False if the caller is the session itself. */
bool session_give_way(void);
/* The job's tool has finalized CUPTI. */
void session_note_finalized(void);

/*
 * Starting and finalizing CUPTI take locks of libc's (dlopen, atexit) that a child forked meanwhile
 * would find held for good. So a fork waits for either, within a limit, and keeps the next one out.
 */
void session_before_fork(void);
/* The same for a thread that does not fork. False if one is still under way after that time. */
bool session_keep_forks_out(uint64_t wait_ns);
void session_after_fork(void);
void session_forget_in_child(void);
