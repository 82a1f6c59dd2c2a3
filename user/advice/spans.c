// SPDX-License-Identifier: BSD-2-Clause
#include "advice/spans.h"

#include "base/clock.h"

/* 1 MB, for a process that waits and waits, and runs nothing. Its oldest spans then go. */
#define SPANS_MAX (1 << 16)

void spans_add(struct spans *spans, uint64_t start_ns, uint64_t end_ns)
{
	size_t at;

	if (spans->sorted.count - spans->passed >= SPANS_MAX)
		spans->passed += SPANS_MAX / 2;
	if (spans->passed > spans->sorted.count / 2) {
		array_remove(&spans->sorted, 0, spans->passed);
		spans->passed = 0;
	}
	array_extend(&spans->sorted);
	for (at = spans->sorted.count - 1;
	     at > spans->passed && spans->sorted.items[at - 1].start_ns > start_ns; at--)
		spans->sorted.items[at] = spans->sorted.items[at - 1];
	spans->sorted.items[at] = (struct span){ start_ns, end_ns };
}

uint64_t spans_take(struct spans *spans, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t covered_ns = 0;

	for (; spans->passed < spans->sorted.count; spans->passed++) {
		const struct span *span = &spans->sorted.items[spans->passed];

		covered_ns += time_since(MIN(span->end_ns, to_ns), MAX(span->start_ns, from_ns));
		if (span->end_ns > to_ns)
			break;
		from_ns = MAX(from_ns, span->end_ns);
	}
	return covered_ns;
}

void spans_free(struct spans *spans)
{
	array_free(&spans->sorted);
}
