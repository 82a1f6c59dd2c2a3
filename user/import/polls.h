// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include "import/queues.h"

/* Judges the run of polls that begins with this call, and folds it if it is one. */
void polls_fold(struct queues *queues, struct table_call *first, bool thread_has_launched);
