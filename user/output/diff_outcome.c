// SPDX-License-Identifier: BSD-2-Clause
#include "output/diff_outcome.h"

#include <math.h>

#include "base/units.h"
#include "output/failure.h"
#include "output/rank_phrases.h"
#include "output/step_phrases.h"

/* Another loop's number of steps is told if it moves the time for a main step by this share. */
#define FREQUENCY_SHARE 0.1
/* So large a change is shown with its rows, even if it may be noise. */
#define STRIKING_PERCENT 20
/* A few steps account for a change if they hold this share of it. */
#define STRAYS_SHARE 0.75
/* A slow step is not like any of the other run's if it exceeds its median by this many times more.
 */
#define STRAY_FACTOR 2
#define UNLIKE "Their %s are not the same thing, so their speeds are not compared: "

static char *tell_obstacle(const struct comparison *comparison, const char *steps)
{
	const struct diff_side *sides = comparison->sides;
	double ratio = comparison->work_ratio;

	switch (comparison->obstacle) {
	case OBSTACLE_ONE_SIDE:
		return alloc_printf("Only the run %s has %s.",
				    sides[AFTER].members.count ? "after" : "before", steps);
	case OBSTACLE_OTHER_KIND:
		return alloc_printf(UNLIKE "they are of %s before, and of %s after.", "steps",
				    sides[BEFORE].phase->name, sides[AFTER].phase->name);
	case OBSTACLE_OTHER_WORK:
		return alloc_printf(UNLIKE "they have hardly a kernel and no line in common.",
				    steps);
	case OBSTACLE_OTHER_SIZE:
		return alloc_printf(
			UNLIKE
			"one step %s runs the kernels of %.3g steps %s. To mark both alike, give --step.",
			steps, ratio > 1 ? "after" : "before", ratio > 1 ? ratio : 1 / ratio,
			ratio > 1 ? "before" : "after");
	default:
		return alloc_printf(
			"Their speeds cannot be compared: that takes unbroken traces of three %s or more of one loop, with device times unless it syncs.",
			steps);
	}
}

static char *tell_difference(const char *subject, double percent, struct unit_text before,
			     struct unit_text after)
{
	return alloc_printf("%s takes %.1f%% %s time: %s, against %s before.", subject,
			    fabs(percent), percent < 0 ? "less" : "more", after.text, before.text);
}

const char *diff_lack(const struct comparison *phase)
{
	return phase->obstacle == OBSTACLE_ONE_SIDE ? "is new" : "cannot be compared";
}

/* Their totals are then means, but their single steps are those of the first. */
static bool is_of_several(const struct comparison *comparison)
{
	return MAX(comparison->sides[BEFORE].members.count,
		   comparison->sides[AFTER].members.count) > 1;
}

bool diff_noise_is_telling(const struct comparison *comparison)
{
	return comparison->noise.of_mean < STRIKING_PERCENT;
}

/* How many of the slower side's slowest steps account for the change; 0 if they do not. */
static size_t count_strays(const struct comparison *comparison, enum side slower)
{
	const struct phase *phase = comparison->sides[slower].phase;
	const struct phase *other = comparison->sides[!slower].phase;
	uint64_t shared_ns =
		other->slowest.count ? step_beyond_median_ns(other, other->slowest.items) : 0;
	double left_ns = (comparison->sides[slower].totals[TOTAL_TIME] -
			  comparison->sides[!slower].totals[TOTAL_TIME]) *
			 (double)phase->steps.count * STRAYS_SHARE;

	array_each(step, &phase->slowest) {
		uint64_t beyond_ns = step_beyond_median_ns(phase, step);

		if (!step_stands_out(phase, step) || beyond_ns / STRAY_FACTOR <= shared_ns)
			break;
		left_ns -= (double)(beyond_ns - shared_ns);
		if (left_ns <= 0)
			return (size_t)(step - phase->slowest.items) + 1;
	}
	return 0;
}

/* What was seen, where the noise is too large to say anything. */
static char *tell_spread(const struct comparison *comparison)
{
	const struct diff_side *sides = comparison->sides;
	enum side slower = comparison_percent(comparison) > 0 ? AFTER : BEFORE;
	const struct step_costs *longest = sides[slower].phase->slowest.items;
	size_t strays = count_strays(comparison, slower);
	char *text = alloc_printf("%s median step takes %s, against %s before. ",
				  is_of_several(comparison) ? "The first process's" : "The",
				  units_duration(sides[AFTER].phase->steps.median_ns).text,
				  units_duration(sides[BEFORE].phase->steps.median_ns).text);

	if (!strays) {
		alloc_append(&text,
			     "The steps vary too much to tell whether the means differ by chance.");
		return text;
	}
	alloc_append(&text, "The means differ mostly by %zu step%s of the run %s, %s took %s",
		     strays, plural(strays), slower == AFTER ? "after" : "before",
		     strays > 1 ? "of which the longest" : "which",
		     units_duration(span_length_ns(longest->span)).text);
	if (longest->costs.count) {
		alloc_append(&text, ". Beyond the median step, it spent ");
		alloc_append_new(
			&text, phrase_extra(sides[slower].run.advice->collector.catalog, longest));
	}
	alloc_append(&text, ". These runs cannot show whether that is chance.");
	return text;
}

static char *tell_no_change(const struct comparison *comparison, const char *subject,
			    struct unit_text before, struct unit_text after)
{
	char *text =
		alloc_printf("%s takes %s, against %s before. ", subject, after.text, before.text);

	if (diff_noise_is_telling(comparison))
		alloc_append(
			&text,
			"That is within the noise: two runs of the same code can differ by %.1f%%.",
			comparison->noise.of_mean);
	else
		alloc_append_new(&text, tell_spread(comparison));
	return text;
}

static char *tell_change(const struct comparison *comparison, const char *subject)
{
	const struct diff_side *sides = comparison->sides;
	struct unit_text before =
		units_duration((uint64_t)llround(sides[BEFORE].totals[TOTAL_TIME]));
	struct unit_text after = units_duration((uint64_t)llround(sides[AFTER].totals[TOTAL_TIME]));
	double percent = comparison_percent(comparison);
	double median = comparison_median_percent(comparison);
	char *of_mean, *of_median, *text;

	if (fabs(percent) < 0.05)
		return alloc_printf("%s takes %s, as before.", subject, after.text);
	if (comparison_mean_is_beyond_noise(comparison))
		return tell_difference(subject, percent, before, after);
	if (!comparison_has_changed(comparison))
		return tell_no_change(comparison, subject, before, after);
	of_mean = percent * median > 0 ? tell_difference(subject, percent, before, after) :
					 alloc_printf("%s takes %s, against %s before.", subject,
						      after.text, before.text);
	of_median = tell_difference(is_of_several(comparison) ? "the first process's median step" :
								"the median step",
				    median, units_duration(sides[BEFORE].phase->steps.median_ns),
				    units_duration(sides[AFTER].phase->steps.median_ns));
	text = alloc_printf("%s Stray steps make that mean uncertain, but %s", of_mean, of_median);
	free(of_mean);
	free(of_median);
	return text;
}

char *diff_failure(const struct diff *diff, enum side side)
{
	char *failure = warning_of_failure(diff->catalogs[side]), *text;

	if (!failure)
		return NULL;
	text = alloc_printf("The run %s did not finish. %s", side == BEFORE ? "before" : "after",
			    failure);
	free(failure);
	return text;
}

char *diff_workers(const struct diff_program *program)
{
	const struct diff_worker *worker = &program->worker;

	if (!worker->place)
		return NULL;
	if (worker->of[BEFORE] != worker->of[AFTER])
		return alloc_printf(
			"The run before has %zu process%s of this program and the run after has %zu, so only the slowest of each is compared.",
			worker->of[BEFORE], plural_es(worker->of[BEFORE]), worker->of[AFTER]);
	if (worker->place > 1)
		return alloc_printf(
			"This is number %zu of the %zu processes, counted from the slowest.",
			worker->place, worker->of[AFTER]);
	return alloc_printf(
		"This is the slowest of each run's %zu processes, which are compared one by one in the order of their speeds.",
		worker->of[AFTER]);
}

char *diff_lateness(const struct diff_program *program, enum side side)
{
	const struct diff_run *run = &program->runs[side];
	char *lateness = phrase_lateness(run->advice, run->group), *text;

	if (!lateness)
		return NULL;
	text = alloc_printf("Ranks %s: %s", side == BEFORE ? "before" : "after", lateness);
	free(lateness);
	return text;
}

static double steps_for_each_main_step(const struct diff_program *program,
				       const struct comparison *phase, enum side side)
{
	return (double)phase->sides[side].steps /
	       (double)MAX(diff_program_main(program)->sides[side].steps, 1);
}

char *diff_frequency(const struct diff_program *program, const struct comparison *phase)
{
	const struct comparison *main_phase = diff_program_main(program);
	double before = steps_for_each_main_step(program, phase, BEFORE);
	double after = steps_for_each_main_step(program, phase, AFTER);

	if (!comparison_is_other_loop(phase) || phase->obstacle || main_phase->obstacle ||
	    !main_phase->per_step ||
	    fabs(after - before) * phase->sides[AFTER].totals[TOTAL_TIME] <
		    main_phase->sides[BEFORE].totals[TOTAL_TIME] * FREQUENCY_SHARE)
		return NULL;
	return alloc_printf(
		"The phase \"%s\" has %.3g steps for each step of \"%s\", against %.3g before. Only the length of a step is judged.",
		comparison_name(phase), after, comparison_name(main_phase), before);
}

static bool is_news(const struct comparison *phase)
{
	if (phase->objection)
		return true;
	return comparison_is_main_or_repeats(phase) &&
	       (phase->obstacle || comparison_has_changed(phase) ||
		fabs(comparison_percent(phase)) >= STRIKING_PERCENT);
}

bool diff_phase_leads(const struct diff_program *program, const struct comparison *phase)
{
	if (is_news(phase) || !phase->is_main)
		return is_news(phase);
	array_each(other, &program->phases) {
		if (is_news(other) && !other->obstacle)
			return false;
	}
	return true;
}

/* Of a phase that comes once, and that the gate was asked to judge. */
static char *tell_one_off(const struct comparison *phase)
{
	char *text = alloc_printf("The phase \"%s\"", comparison_name(phase)), *change;

	if (phase->obstacle) {
		alloc_append(&text, " %s.", diff_lack(phase));
		return text;
	}
	change = tell_change(phase, text);
	free(text);
	return change;
}

char *diff_outcome(const struct diff_program *program, const struct comparison *phase)
{
	bool named = !phase->is_main || diff_program_has_other_loops(program);
	const char *name = comparison_name(phase);
	char *subject, *text, *frequency;

	if (!phase->is_main && !is_news(phase))
		return diff_frequency(program, phase);
	if (!phase->is_main && !comparison_repeats(phase) && !(phase->per_step && !phase->obstacle))
		return tell_one_off(phase);
	if (phase->obstacle)
		subject = named ? alloc_printf("steps of the phase \"%s\"", name) :
				  alloc_string("steps");
	else if (phase->per_step)
		subject = named ? alloc_printf("A step of the phase \"%s\"", name) :
				  alloc_string("A step");
	else
		subject = alloc_string(phase->scale == SCALE_WORK ? "The same work" : "The run");
	text = phase->obstacle ? tell_obstacle(phase, subject) : tell_change(phase, subject);
	frequency = diff_frequency(program, phase);
	if (frequency)
		alloc_append(&text, " %s", frequency);
	free(frequency);
	free(subject);
	return text;
}
