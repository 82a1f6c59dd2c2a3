// SPDX-License-Identifier: BSD-2-Clause
/*
 * Whether a stream is being captured into a graph, when CUPTI must not be finalized. Nothing can be
 * asked about that, so it is told from the calls. A capture that began before the session shows by
 * its launches, which leave no records.
 */
#pragma once

#include "agent/cupti_library.h"
#include "cuda_calls.h"

void captures_begin_session(bool from_init);
/* At each entry and exit. */
void captures_note_call(enum call_kind kind, const CUpti_CallbackData *call);
/* After the session's last flush. */
void captures_note_records(bool any, bool some_missing);

bool captures_under_way(void);
/* Not the opposite: a session that has seen neither work nor a wait can tell nothing. */
bool captures_ruled_out(void);
