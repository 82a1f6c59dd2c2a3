// SPDX-License-Identifier: BSD-2-Clause
/* Where there are no probes, folds each thread's polls into runs as they would. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/cupti_library.h"

/* At a poll's entry. Returns whether it joined a run; if not, tell of it and call polls_begin. */
bool polls_extend(unsigned int api, const CUpti_CallbackData *call);
void polls_begin(unsigned int api, const CUpti_CallbackData *call, uint32_t tid, uint64_t time_ns);
void polls_take_exit(const CUpti_CallbackData *call);
/* Before the entry of any other call. */
void polls_end(void);

void polls_forget_in_child(void);
