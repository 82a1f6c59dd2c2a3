// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <stdbool.h>

/* Whether fd is a terminal that understands escape sequences and is not in use by another job. */
bool terminal_is_foreground(int fd);
bool terminal_wants_colour(int fd);

/* The terminal's columns; elsewhere $COLUMNS, or a width that suits logs. */
int terminal_width(int fd);
