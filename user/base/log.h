// SPDX-License-Identifier: BSD-2-Clause
/* Messages on stderr, and the one-line status that they share a terminal with. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

void log_error(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_debug(const char *format, ...) PRINTF_LIKE(1);

void log_set_verbose(bool verbose);
bool log_is_verbose(void);

/* Replaces the status line. Does nothing unless stderr is a terminal that we may draw on. */
void log_status(const char *format, ...) PRINTF_LIKE(1);
void log_status_clear(void);
