// SPDX-License-Identifier: BSD-2-Clause
/* The one question that comes before an injection which was not asked for by --inject. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns false, and prints nothing, unless there is a person at a terminal to answer. */
bool consent_ask(size_t processes, bool no_finalize);
bool consent_is_answered(void);
/* Reads the answer. Anything but a yes is a no. */
bool consent_is_given(void);
