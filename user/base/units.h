// SPDX-License-Identifier: BSD-2-Clause
/* Numbers as people write and read them. Parsers return 0 or -EINVAL. */
#pragma once

#include <stdint.h>

/* Returned by value, so that one printf can hold several. */
struct unit_text {
	char text[32];
};

/* Three significant digits: "6.90 s", "410 us". */
struct unit_text units_duration(uint64_t ns);
/* "4 bytes", "1.05 MB". */
struct unit_text units_bytes(double bytes);
/* A point in time, "1.204s", rounded down by less than a hundredth of a length. */
struct unit_text units_instant(uint64_t ns, uint64_t length_ns);
/* A whole percentage; "<1%" and ">99%" where rounding would mislead. */
struct unit_text units_percent(uint64_t part, uint64_t whole);
/* Rounded down, to follow "at least". */
struct unit_text units_least_percent(uint64_t part, uint64_t whole);

/* "10s", "1.5m", "250ms" or "250 ms"; a bare number is seconds. */
int units_parse_duration(const char *text, uint64_t *ns);
/* "512K", "64M" or "2G", in powers of two; "64MiB" and "64MB" mean the same. */
int units_parse_size(const char *text, uint64_t *bytes);
int units_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count);

/* The ending of a noun that follows a count. */
static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static inline const char *plural_es(uint64_t count)
{
	return count == 1 ? "" : "es";
}
