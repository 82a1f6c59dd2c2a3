// SPDX-License-Identifier: BSD-2-Clause
/* cmocka, with the headers that it wants first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

/* Compares a new string, and frees it. */
#define assert_new_string(actual, expected)             \
	do {                                            \
		char *actual_ = (actual);               \
		assert_string_equal(actual_, expected); \
		free(actual_);                          \
	} while (0)
