// SPDX-License-Identifier: BSD-2-Clause
/* CPython describes the formats in Objects/lnotab_notes.txt and InternalDocs/code_objects.md. */
#include "symbols/python_lines.h"

#define INSTRUCTION_BYTES 2
#define RANGE_HAS_NO_LINE (-128)
#define ENTRY_START 0x80

enum location_form {
	LOCATION_SAME_LINE = 10, /* as are those below it */
	LOCATION_TWO_LINES_ON = 12,
	LOCATION_NO_COLUMNS,
	LOCATION_LONG,
	LOCATION_NONE,
};

/* Each pair says how far on the next line begins, and what it adds to the line. */
static int64_t line_in_lnotab(const struct python_line_table *table, uint64_t offset)
{
	int64_t line = table->first_line;
	uint64_t start = 0;

	for (size_t at = 0; at + 1 < table->size; at += 2) {
		start += table->bytes[at];
		if (start > offset)
			return line;
		line += (int8_t)table->bytes[at + 1];
	}
	return table->cut ? 0 : line;
}

/* Each pair is a range's length, and what it adds to the line. */
static int64_t line_in_ranges(const struct python_line_table *table, uint64_t offset)
{
	int64_t line = table->first_line;
	uint64_t end = 0;

	for (size_t at = 0; at + 1 < table->size; at += 2) {
		int8_t step = (int8_t)table->bytes[at + 1];

		end += table->bytes[at];
		line += step == RANGE_HAS_NO_LINE ? 0 : step;
		if (end > offset)
			return step == RANGE_HAS_NO_LINE ? 0 : line;
	}
	return 0;
}

/* Six bits to a byte, the lowest first, with the sign in the lowest bit. */
static int64_t signed_varint(const struct python_line_table *table, size_t at)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 36 && at < table->size; shift += 6) {
		value |= (uint64_t)(table->bytes[at] & 0x3f) << shift;
		if (!(table->bytes[at++] & 0x40))
			break;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* An entry's first byte holds its form and its number of instructions; no other has the top bit. */
static int64_t line_in_locations(const struct python_line_table *table, uint64_t offset)
{
	const size_t longest_start = 7;
	int64_t line = table->first_line;
	uint64_t end = 0;

	for (size_t at = 0; at + (table->cut ? longest_start : 0) < table->size; at++) {
		int form = table->bytes[at] >> 3 & 15;

		if (!(table->bytes[at] & ENTRY_START))
			continue;
		if (form == LOCATION_NO_COLUMNS || form == LOCATION_LONG)
			line += signed_varint(table, at + 1);
		else if (form > LOCATION_SAME_LINE && form <= LOCATION_TWO_LINES_ON)
			line += form - LOCATION_SAME_LINE;
		end += ((table->bytes[at] & 7) + 1) * INSTRUCTION_BYTES;
		if (end > offset)
			return form == LOCATION_NONE ? 0 : line;
	}
	return 0;
}

uint32_t python_line(const struct python_line_table *table, uint64_t offset)
{
	int64_t line = table->format == LINES_LNOTAB ? line_in_lnotab(table, offset) :
		       table->format == LINES_RANGES ? line_in_ranges(table, offset) :
						       line_in_locations(table, offset);

	return line > 0 && line <= INT32_MAX ? line : 0;
}
