// SPDX-License-Identifier: BSD-2-Clause
#include "output/text/phases.h"

#include "base/text.h"
#include "output/overview.h"
#include "output/phrases.h"
#include "output/step_phrases.h"
#include "output/wording.h"

/* The short report lists phases if the others last a tenth of the main one, each from a fiftieth.
 */
#define OTHERS_SHARE 10
#define NOTABLE_SHARE 50
#define TIME_COLUMNS 9

struct slow_row {
	const struct phase *phase;
	const struct step_costs *step;
	size_t alike;
};

struct slow_rows {
	ARRAY(struct slow_row) rows;
};

static int by_excess(const void *a, const void *b)
{
	const struct slow_row *left = a, *right = b;

	return ORDER_OF(span_length_ns(right->step->span) - right->phase->steps.median_ns,
			span_length_ns(left->step->span) - left->phase->steps.median_ns) ?:
		       ORDER_OF(left->step->span.start_ns, right->step->span.start_ns);
}

static bool joins(struct slow_row *row, const struct phase *phase, const struct step_costs *step)
{
	const struct step_cost *known = row->step->costs.items, *cost = step->costs.items;

	return row->phase == phase && known->cause == cost->cause && known->site == cost->site &&
	       ++row->alike;
}

/* One row for the steps of a phase that one cause at one line made slow. */
static struct slow_rows find_slow_rows(const struct phase_list *list, bool each)
{
	struct slow_rows found = { 0 };

	array_each(phase, &list->phases) {
		array_each(step, &phase->slowest) {
			bool joined = false;

			if (!step->costs.count || !step_stands_out(phase, step))
				continue;
			for (size_t i = 0; i < found.rows.count && !joined && !each; i++)
				joined = joins(&found.rows.items[i], phase, step);
			if (!joined)
				array_push(&found.rows, (struct slow_row){ phase, step });
		}
	}
	array_sort(&found.rows, by_excess);
	return found;
}

static void print_slow_row(struct page *page, const struct catalog *catalog,
			   const struct phase_list *list, const struct slow_row *row)
{
	uint64_t ns = span_length_ns(row->step->span);
	char *extra = phrase_extra(catalog, row->step);

	page_add(page, INK_PLAIN, "%*s  at %s", TIME_COLUMNS, units_duration(ns).text,
		 phrase_instant(catalog, row->step->span.start_ns, ns).text);
	if (row->phase != list->main)
		page_add(page, INK_PLAIN, " in the phase \"%s\"", row->phase->name);
	/* Only a phase's slowest few are known. */
	if (row->alike)
		page_add(page, INK_PLAIN, ", the slowest of %s%zu with this cause",
			 step_stands_out(row->phase, array_last(&row->phase->slowest)) ?
				 "at least " :
				 "",
			 row->alike + 1);
	page_add(page, INK_PLAIN, ":");
	if (page->column + text_width(extra) >= page->width) {
		page_end_line(page);
		page_paragraph(page, INK_PLAIN, TIME_COLUMNS + 2, "%s", extra);
	} else {
		page_add(page, INK_PLAIN, " %s", extra);
		page_end_line(page);
	}
	free(extra);
}

static void print_slow_steps(struct page *page, const struct output_context *context,
			     const struct phase_list *list, unsigned int most)
{
	struct slow_rows found = find_slow_rows(list, context->full);

	if (found.rows.count && most) {
		page_end_line(page);
		page_paragraph(page, INK_BOLD, 0,
			       "The slowest steps, and what each spent beyond the median step");
	}
	for (size_t i = 0; i < MIN(found.rows.count, most); i++)
		print_slow_row(page, context->catalog, list, &found.rows.items[i]);
	array_free(&found.rows);
}

/*
 * Every run has a beginning and an end, and the title says where its steps start. But those of a
 * selection may be the very pause that it was made for.
 */
static bool edges_matter(const struct output_context *context)
{
	return selection_cuts_time(&context->view->selection);
}

/* The line that has most of a phase's time, or else its verdict, after a comma; or "". */
static char *describe_cause(const struct output_context *context, const struct phase *phase)
{
	const struct idle_rows *idle = &phase->assessment->idle;
	const struct idle_row *row = idle->rows.items;
	enum bound verdict = phase->assessment->verdict;
	char *place, *text;

	if (phase->kind >= PHASE_WARM_UP ?
		    !edges_matter(context) && phase->kind != PHASE_TRACE_START &&
			    phase->kind != PHASE_TRACE_END :
		    verdict >= BOUND_TIMES_MISSING)
		return alloc_string("");
	if (!idle->rows.count || !row->site || row->cause == IDLE_UNKNOWN ||
	    row->ns * 2 <= steady_ns(&phase->assessment->steady))
		return phase->kind >= PHASE_WARM_UP ? alloc_string("") :
						      alloc_printf(", %s", phrase_bound(verdict));
	place = phrase_place(context->catalog, row->site);
	text = alloc_printf(", mostly %s at %s", idle_cause_phrases[row->cause], place);
	free(place);
	return text;
}

/* Given to --from or --to, it must not cut into a step of this phase or of the one before. */
static struct unit_text start_of(const struct catalog *catalog, const struct phase_list *list,
				 const struct phase *phase)
{
	uint64_t shortest_ns = phase->duration_ns;

	array_each(other, &list->phases) {
		if (other->steps.count)
			shortest_ns = MIN(shortest_ns, other->steps.median_ns);
	}
	return phrase_instant(catalog, phase->start_ns, shortest_ns);
}

/* "From" would make one span of a pause that comes several times. */
static bool is_scattered(const struct phase *phase)
{
	return !phase->steps.count && phase->assessment->steady.skipped_ns;
}

static void print_phase(struct page *page, const struct output_context *context,
			const struct phase_list *list, const struct phase *phase, uint64_t run_ns)
{
	char *cause = phase == list->main ? alloc_string("") : describe_cause(context, phase);
	char *steps = phrase_phase_steps(phase);
	char *text = alloc_printf(
		"%s%s %s%s%s%s", phase->name, is_scattered(phase) ? ", first at" : " from",
		start_of(context->catalog, list, phase).text, *steps ? ": " : "", steps, cause);

	page_add(page, INK_PLAIN, "%*s %4s  ", TIME_COLUMNS,
		 units_duration(phase->duration_ns).text,
		 units_percent(phase->duration_ns, run_ns).text);
	page_add_cut(page, INK_PLAIN, 0, text);
	page_end_line(page);
	free(text);
	free(steps);
	free(cause);
}

/* The main phase comes first, then other loops, then the rest. */
static int standing_of(const struct phase_list *list, const struct phase *phase)
{
	return (phase == list->main) + (phase == list->main || phase->kind < PHASE_WARM_UP);
}

static bool is_listed(const struct output_context *context, const struct phase_list *list,
		      const struct phase *phase, unsigned int most)
{
	size_t longer = 0;

	array_each(other, &list->phases)
		longer += (ORDER_OF(standing_of(list, other), standing_of(list, phase)) ?:
				   ORDER_OF(other->duration_ns, phase->duration_ns)) > 0;
	return phase == list->main ||
	       ((edges_matter(context) || phase->kind != PHASE_END) &&
		phase->duration_ns >= list->main->duration_ns / NOTABLE_SHARE && longer < most);
}

static uint64_t unusual_ns(const struct output_context *context, const struct phase_list *list)
{
	uint64_t ns = 0;

	array_each(phase, &list->phases) {
		if (phase != list->main &&
		    (edges_matter(context) ||
		     (phase->kind != PHASE_START_UP && phase->kind != PHASE_WARM_UP &&
		      phase->kind != PHASE_END)))
			ns += phase->duration_ns;
	}
	return ns;
}

static void print_phases(struct page *page, const struct output_context *context,
			 const struct assessment *assessment, unsigned int most)
{
	const struct phase_list *list = &assessment->phases;
	uint64_t run_ns = assessment->run_ns, rest_ns = 0;
	bool hides_edge = false;

	if (list->phases.count < 2 || most < 2 ||
	    (!context->full && unusual_ns(context, list) < list->main->duration_ns / OTHERS_SHARE))
		return;
	page_end_line(page);
	page_paragraph(page, INK_BOLD, 0,
		       "The phases of the run (the rest of this report is about \"%s\")",
		       list->main->name);
	array_each(phase, &list->phases) {
		if (context->full || is_listed(context, list, phase, most)) {
			print_phase(page, context, list, phase, run_ns);
			continue;
		}
		rest_ns += phase->duration_ns;
		hides_edge |= phase->kind == PHASE_START_UP || phase->kind == PHASE_END;
	}
	if (rest_ns >= run_ns / NOTABLE_SHARE)
		page_paragraph(page, INK_FAINT, TIME_COLUMNS - strlen(units_duration(rest_ns).text),
			       "%s %4s  the rest, %s", units_duration(rest_ns).text,
			       units_percent(rest_ns, run_ns).text,
			       hides_edge ? "such as the time before and after the work" :
					    "which --full shows");
}

void text_phases_print(struct page *page, const struct output_context *context,
		       const struct rank_group *group, unsigned int slow_rows,
		       unsigned int phase_rows)
{
	const struct assessment *assessment =
		advice_of(context->advice, overview_shown(context->advice, group)->id);
	const struct phase *main = assessment->phases.main;

	if (!main || assessment->verdict > BOUND_NO_DEVICE_TIMES)
		return;
	if (main->steps.count) {
		char *times = phrase_step_times(main);

		page_paragraph(page, INK_FAINT, 0, "%s", times);
		free(times);
	}
	if (assessment->steady.steps < main->steps.count)
		page_paragraph(
			page, INK_FAINT, 0,
			"The run changes phase so often that the advice is about the first %lu of its %lu steps.",
			assessment->steady.steps, main->steps.count);
	print_slow_steps(page, context, &assessment->phases, slow_rows);
	print_phases(page, context, assessment, phase_rows);
}
