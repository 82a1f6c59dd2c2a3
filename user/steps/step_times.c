// SPDX-License-Identifier: BSD-2-Clause
#include "steps/step_times.h"

#include "base/numbers.h"

#define SAMPLE_MAX (1 << 14)

uint64_t percentile_of_sorted(const uint64_t *values, size_t count, unsigned int percent)
{
	return count ? values[(count * percent + 99) / 100 - 1] : 0;
}

uint64_t percentile_of(uint64_t *values, size_t count, unsigned int percent)
{
	array_sort_items(values, count, sizeof(*values), compare_u64);
	return percentile_of_sorted(values, count, percent);
}

/* By a hash, since every other step would miss all of a pause that comes in every tenth. */
static bool is_sampled(const struct step_times *times, struct span step)
{
	uint64_t hash = step.start_ns * 0x9e3779b97f4a7c15ULL;

	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL;
	return !times->halvings || !(hash >> (64 - times->halvings));
}

void step_times_add(struct step_times *times, struct span step)
{
	size_t kept = 0;

	times->count++;
	times->total_ns += span_length_ns(step);
	if (is_sampled(times, step))
		array_push(&times->sample, step);
	if (times->sample.count < SAMPLE_MAX)
		return;
	times->halvings++;
	array_each(sampled, &times->sample) {
		if (is_sampled(times, *sampled))
			times->sample.items[kept++] = *sampled;
	}
	times->sample.count = kept;
}

struct step_times step_times_within(const struct step_times *times, struct span span)
{
	size_t at = array_bisect(step, &times->sample, step->start_ns < span.start_ns);
	struct step_times part = { 0 };
	ARRAY(uint64_t) lengths = { 0 };

	for (; at < times->sample.count && times->sample.items[at].start_ns < span.end_ns; at++)
		array_push(&lengths, span_length_ns(times->sample.items[at]));
	part.count = lengths.count;
	part.median_ns = percentile_of(lengths.items, lengths.count, 50);
	part.p99_ns = percentile_of(lengths.items, lengths.count, 99);
	array_each(ns, &lengths) {
		part.total_ns += *ns;
		*ns = DISTANCE_OF(*ns, part.median_ns);
	}
	part.spread_ns = percentile_of(lengths.items, lengths.count, 50);
	array_free(&lengths);
	return part;
}

void step_times_finish(struct step_times *times)
{
	struct step_times all = step_times_within(times, (struct span){ 0, TIME_NEVER });

	times->median_ns = all.median_ns;
	times->p99_ns = all.p99_ns;
	times->spread_ns = all.spread_ns;
}
