// SPDX-License-Identifier: BSD-2-Clause
/* What each thread that calls CUDA did, from the spans that another profiler recorded. */
#pragma once

#include "import/sweep.h"

/* Fills table->doings, in the order of their starts. It thins table->spans out. */
void thread_spans_make(struct span_frames *frames, struct table *table);
