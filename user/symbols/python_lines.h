// SPDX-License-Identifier: BSD-2-Clause
/* CPython's three formats of line table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "symbols/python_version.h"

struct python_line_table {
	enum python_line_format format;
	int32_t first_line;
	const uint8_t *bytes; /* untrusted */
	size_t size;
	bool cut; /* these are only its first bytes */
};

/* The line of the instruction this many bytes into the code, or 0 if it has none. */
uint32_t python_line(const struct python_line_table *table, uint64_t offset);
