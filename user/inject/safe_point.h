// SPDX-License-Identifier: BSD-2-Clause
/* Where a thread can call pthread_create: where it can hold no lock of an allocator or the loader.
 */
#pragma once

#include <sys/user.h>

#include "inject/image.h"

/* What a system call leaves in rax for the kernel to restart it. Programs never see these. */
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define SYSTEM_CALL_ARGUMENTS 6

/* Whether no allocator makes this call, and a stop leaves it as it was, timeout included. */
bool safe_point_is_quiet_call(int64_t number, const uint64_t arguments[SYSTEM_CALL_ARGUMENTS]);

bool safe_point_will_restart(const struct user_regs_struct *registers);

/* For a thread in a ptrace stop. inner_tid is its id as it sees it. */
bool safe_point_reached(const struct process_image *image, pid_t tid, uint32_t inner_tid,
			const struct user_regs_struct *registers);
