// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tells the variables that sudo and root's login set for root from those that the user chose, be it
 * before sudo, on its command line, or in the shell that it started.
 */
#pragma once

#include <stdbool.h>

/* Takes NAME=value from our environment. */
bool sudo_defaults_include(const char *assignment);
