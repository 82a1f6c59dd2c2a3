// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a PyTorch profiler trace that is cut short still holds whole. The profiler writes all the
 * operators first, and then CUPTI's buffers in no order of time. Each buffer holds one stretch of
 * time, of all threads or of one. So a cut leaves holes anywhere, and they would pass for idle
 * time.
 */
#pragma once

#include "import/table.h"

/* For the reader, with each call in the order of the file. */
void whole_span_note_call(struct table *table);

/* Keeps only the longest run of calls with no sign of a hole. They must be sorted and joined. */
void whole_span_keep(struct table *table);
