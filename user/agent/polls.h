// SPDX-License-Identifier: BSD-2-Clause
/* Where there are no probes, folds each thread's polls into runs as they would. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/cupti_library.h"

/* Sends a call's stack and arguments, and returns its time. */
typedef uint64_t entry_teller(unsigned int api, const CUpti_CallbackData *call, uint32_t tid);

/* Before the first callback on a poll. */
void polls_prepare(void);
/* For both callbacks of a poll. Only the first of each run has its entry told. */
void polls_take(unsigned int api, const CUpti_CallbackData *call, entry_teller *tell_of_entry,
		uint32_t tid);
/* Before the entry of any other call, and at exit. */
void polls_end(void);

void polls_forget_in_child(void);
