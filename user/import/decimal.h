// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Reads a number in JSON's notation, times ten to the scale, rounded to a whole. It goes through
 * no double, which cannot hold an epoch time in nanoseconds. False if it is none, or too large.
 */
bool decimal_parse(const char *text, size_t length, int scale, int64_t *value);
