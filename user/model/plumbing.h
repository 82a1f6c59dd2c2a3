// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <stdbool.h>

/* Whether a source file is the standard library's or a framework's, and so a poor call site. */
bool plumbing_file(const char *path);
