// SPDX-License-Identifier: BSD-2-Clause
#include "output/perfetto/detail.h"

/* The rest of the limit is for the steps and findings, and for the error of the estimate. */
#define DETAIL_PERCENT 80
#define SEARCH_ROUNDS 40
#define SLOWEST_KEPT 3
/* Of a run with no steps: the share of it that stands for one. */
#define STEPLESS_SHARE 1000

static int by_start(const void *a, const void *b)
{
	return ORDER_OF(((const struct span *)a)->start_ns, ((const struct span *)b)->start_ns);
}

static struct span around(uint64_t middle_ns, uint64_t length_ns)
{
	return (struct span){ time_since(middle_ns, length_ns / 2), middle_ns + length_ns / 2 + 1 };
}

static const struct assessment *busiest(const struct output_context *context)
{
	const struct process_total *most = NULL;

	array_each(process, &context->summary->processes) {
		if (*process && (!most || (*process)->calls > most->calls))
			most = *process;
	}
	return most ? advice_of(context->advice, most->id) : NULL;
}

/* A step from the middle of the main phase, each phase's slowest, and the longest wait. */
static struct windows steps_of_interest(const struct output_context *context, struct span spooled)
{
	const struct assessment *assessment = busiest(context);
	struct span loop = spooled;
	uint64_t step_ns = span_length_ns(spooled) / STEPLESS_SHARE;
	struct windows steps = { 0 };

	if (assessment && assessment->steady.steps) {
		loop = (struct span){ assessment->steady.from_ns, assessment->steady.to_ns };
		step_ns = steady_ns(&assessment->steady) / assessment->steady.steps;
	}
	array_push(&steps.spans, around(loop.start_ns + span_length_ns(loop) / 2, step_ns));
	array_push(&steps.spans, around(context->summary->worst_end_ns, step_ns));
	for (size_t i = 0; assessment && i < assessment->phases.phases.count; i++) {
		const struct phase *phase = &assessment->phases.phases.items[i];

		for (size_t slow = 0; slow < MIN(phase->slowest.count, SLOWEST_KEPT); slow++)
			array_push(&steps.spans, phase->slowest.items[slow].span);
	}
	array_sort(&steps.spans, by_start);
	return steps;
}

/* Each step, made so many times as long, with the same time added to both its sides. */
static void widen(struct windows *windows, const struct windows *steps, double scale)
{
	uint64_t shortest_ns = TIME_NEVER;

	windows->spans.count = 0;
	array_each(step, &steps->spans)
		shortest_ns = MIN(shortest_ns, MAX(span_length_ns(*step), 1));
	array_each(step, &steps->spans) {
		double length_ns = (double)span_length_ns(*step);
		double wanted_ns = scale < 1 ? length_ns * scale :
					       length_ns + (scale - 1) * (double)shortest_ns;

		array_push(&windows->spans, around(step->start_ns + span_length_ns(*step) / 2,
						   (uint64_t)MIN(wanted_ns, (double)TIME_MAX_NS)));
	}
	array_sort(&windows->spans, by_start);
	for (size_t i = 1; i < windows->spans.count; i++) {
		struct span *before = &windows->spans.items[i - 1];

		if (before[1].start_ns <= before->end_ns) {
			before->end_ns = MAX(before->end_ns, before[1].end_ns);
			array_remove(&windows->spans, i--, 1);
		}
	}
}

static struct windows widest_within(const struct spooled_events *spooled,
				    const struct windows *steps, uint64_t bytes)
{
	struct windows windows = { 0 };
	double fits = 0, too_wide = 1ULL << 30;

	for (int round = 0; round < SEARCH_ROUNDS; round++) {
		double scale = (fits + too_wide) / 2;

		widen(&windows, steps, scale);
		*(spooled_bytes_within(spooled, &windows) <= bytes ? &fits : &too_wide) = scale;
	}
	widen(&windows, steps, fits);
	return windows;
}

static void mark_left_out(struct tracks *tracks, const struct windows *windows, struct span spooled)
{
	struct track track = tracks_add_to_trace(tracks, "Detail left out");
	struct event event;

	for (size_t i = 0; i <= windows->spans.count; i++) {
		struct span gap = span_clip(
			(struct span){ i ? windows->spans.items[i - 1].end_ns : 0,
				       i < windows->spans.count ? windows->spans.items[i].start_ns :
								  TIME_NEVER },
			spooled);

		if (!span_length_ns(gap))
			continue;
		event_init(&event, tracks->encoder, "left_out",
			   "Only steps and findings are shown here; --full exports everything");
		event_write(&event, track, gap.start_ns, gap.end_ns);
	}
}

uint64_t detail_release(const struct output_context *context, struct tracks *tracks, uint64_t limit,
			struct span spooled)
{
	struct encoder *encoder = tracks->encoder;
	uint64_t written = outfile_size(encoder->file), whole = written + encoder->spooled.bytes;
	bool fits = whole <= limit || !encoder->spooled.bytes;
	struct windows windows = { 0 }, steps = { 0 };

	if (fits) {
		array_push(&windows.spans, (struct span){ 0, TIME_NEVER });
	} else {
		steps = steps_of_interest(context, spooled);
		windows = widest_within(&encoder->spooled, &steps,
					time_since(limit / 100 * DETAIL_PERCENT, written));
	}
	encoder->spool_from_bytes = 0;
	spooled_release(&encoder->spooled, &windows, encoder->file);
	if (!fits)
		mark_left_out(tracks, &windows, spooled);
	array_free(&steps.spans);
	array_free(&windows.spans);
	return fits ? 0 : whole;
}
