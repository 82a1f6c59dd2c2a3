// SPDX-License-Identifier: BSD-2-Clause
/* An entry of Inductor's cache. */
#include "capture/source/inductor_entry.h"
#include "model/compiled_names.h"
#include "support/fuzz.h"

static void check_locations(const struct inductor_entry *entry, struct location_range range)
{
	require(range.first + range.count <= entry->listed.count);
	for (uint32_t i = 0; i < range.count; i++) {
		const struct source_location *location = entry->listed.items[range.first + i];
		const char *function = string_pool_text(&entry->strings, location->key.function);

		compiled_break_line(function);
		free(compiled_plain_function(function));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct inductor_entry entry = { 0 };

	inductor_entry_parse(&entry, (const char *)data, size);
	array_each(line, &entry.lines) {
		require(inductor_entry_line(&entry, line->line) ==
			(line->stack.count ? line : NULL));
		check_locations(&entry, line->stack);
		check_locations(&entry, line->fused);
	}
	inductor_entry_free(&entry);
	return 0;
}
