// SPDX-License-Identifier: BSD-2-Clause
#include "output/step_phrases.h"

#include "output/phrases.h"
#include "output/wording.h"

/* A step stands out from a quarter beyond the median, and from five times the spread. */
#define STANDS_OUT_SHARE 4
#define STANDS_OUT_SPREADS 5
#define EXTRAS_NAMED 3

static const char *const sources[STEP_SOURCE_COUNT] = {
	[STEPS_FROM_KERNELS] = "Steps were inferred from the kernels that recur",
	[STEPS_FROM_SYNC] = "Steps were inferred from a wait that recurs",
	[STEPS_FROM_OPTIMIZER] = "Steps end at the optimizer's step",
	[STEPS_FROM_PROFILER] = "Steps are the profiler's ProfilerStep ranges",
	[STEPS_FROM_OPTION] = "Steps are as --step says",
};

struct unit_text phrase_instant(const struct catalog *catalog, uint64_t time_ns, uint64_t length_ns)
{
	return units_instant(time_since(time_ns, catalog->trace.start_ns), length_ns);
}

char *phrase_step_count(const struct phase *phase, uint64_t count)
{
	bool is_named = phase && phase->kind > PHASE_LOOP && phase->kind < PHASE_CALL_OPENING;

	return alloc_printf("%lu %s%sstep%s", count, is_named ? phase_kind_names[phase->kind] : "",
			    is_named ? " " : "", plural(count));
}

char *phrase_phase_steps(const struct phase *phase)
{
	const struct step_times *steps = &phase->steps;

	if (steps->count < 2)
		return alloc_string(steps->count ? "1 step" : "");
	return alloc_printf("%lu steps, median %s", steps->count,
			    units_duration(steps->median_ns).text);
}

char *phrase_step_times(const struct phase *phase)
{
	const struct step_times *steps = &phase->steps;
	char *text;

	if (steps->count < 2)
		return alloc_printf("%s.", sources[phase->source]);
	text = alloc_printf("%s. Their median is %s, and p99 is %s.", sources[phase->source],
			    units_duration(steps->median_ns).text,
			    units_duration(steps->p99_ns).text);
	if (phase->outer.count > 1)
		alloc_append(&text, " They come in %lu calls, and the median call takes %s.",
			     phase->outer.count, units_duration(phase->outer.median_ns).text);
	else if (phase->inner.count)
		alloc_append(&text, " Each token after a step's first takes %s.",
			     units_duration(phase->inner.median_ns).text);
	return text;
}

const char *phrase_cost(const struct step_cost *cost)
{
	if (cost->cause == STEP_COST_COMMUNICATION)
		return "communicating or waiting for other ranks";
	return cost->cause == STEP_COST_GPU ? "of GPU work" :
	       cost->cause == IDLE_UNKNOWN  ? "for no known cause" :
					      idle_cause_phrases[cost->cause];
}

char *phrase_extra(const struct catalog *catalog, const struct step_costs *step)
{
	size_t count = MIN(step->costs.count, EXTRAS_NAMED);
	char *text = alloc_string("");

	for (size_t i = 0; i < count; i++) {
		const struct step_cost *cost = &step->costs.items[i];
		bool shares_site = i + 1 < count && cost[1].site == cost->site;

		alloc_append(&text, "%s%s %s",
			     !i				 ? "" :
			     cost[-1].site == cost->site ? " and " :
							   ", ",
			     units_duration(cost->ns).text, phrase_cost(cost));
		if (cost->site && !shares_site) {
			alloc_append(&text, " at ");
			alloc_append_new(&text, phrase_place(catalog, cost->site));
		}
	}
	return text;
}

uint64_t step_beyond_median_ns(const struct phase *phase, const struct step_costs *step)
{
	return time_since(span_length_ns(step->span), phase->steps.median_ns);
}

bool step_stands_out(const struct phase *phase, const struct step_costs *step)
{
	return step_beyond_median_ns(phase, step) >
	       MAX(phase->steps.median_ns / STANDS_OUT_SHARE,
		   phase->steps.spread_ns * STANDS_OUT_SPREADS);
}

const struct step_costs *slowest_step_of(const struct phase_list *list)
{
	const struct phase *best = list->main && list->main->slowest.count ? list->main : NULL;

	array_each(phase, &list->phases) {
		const struct step_costs *step = phase->slowest.items;

		if (phase->slowest.count && step_stands_out(phase, step) &&
		    (!best || step_beyond_median_ns(phase, step) >
				      step_beyond_median_ns(best, best->slowest.items)))
			best = phase;
	}
	return best ? best->slowest.items : NULL;
}
