// SPDX-License-Identifier: BSD-2-Clause
#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "output/phrases.h"
#include "output/diff_outcome.h"
#include "output/diff_output.h"
#include "output/text_site.h"
#include "output/wording.h"

/* What is left of a narrower page is too little for a name, which then goes below. */
#define SIDE_BY_SIDE_WIDTH 64
#define BELOW_INDENT 6
/* A row that changed by less of the step is among the others. */
#define ROW_SHARE 0.005
#define FEW_KERNELS_IN_COMMON 0.25

static const char *const side_names[SIDES] = { "Before", "After" };

static struct unit_text duration(double ns)
{
	return units_duration((uint64_t)llround(fabs(ns)));
}

static struct unit_text count_text(double count, bool per_step)
{
	struct unit_text result;

	if (per_step && count > 0 && count < 0.5)
		snprintf(result.text, sizeof(result.text), "1 in %.0f steps", 1 / count);
	else
		snprintf(result.text, sizeof(result.text), count >= 9.95 ? "x%.0f" : "x%.2g",
			 count);
	return result;
}

static void print_run(struct page *page, const struct diff_side *side, const char *label,
		      bool with_verdict)
{
	const struct assessment *assessment = side->members.items[0];
	uint64_t lost = summary_lost_total(side->run.advice->collector.summary);
	size_t members = side->run.group->members.count;
	char *name = wording_process(side->run.advice->collector.catalog, assessment->process->id);
	char *others = members > 1 ? alloc_printf(" and %zu more", members - 1) : alloc_string("");
	char *steps =
		assessment->steady.steps ?
			alloc_printf(", %lu step%s in %s", assessment->steady.steps,
				     plural(assessment->steady.steps),
				     units_duration(steady_ns(&assessment->steady)).text) :
		steady_ns(&assessment->steady) ?
			alloc_printf(", %s", units_duration(steady_ns(&assessment->steady)).text) :
			alloc_string("");
	char *verdict = phrase_verdict(side->run.advice->collector.catalog, assessment);

	page_paragraph(page, INK_PLAIN, 0, "%s: %s%s%s.", label, name, others, steps);
	if (with_verdict)
		page_paragraph(page, INK_PLAIN, 2, "%s", verdict);
	if (lost)
		page_paragraph(page, INK_WARNING, 2,
			       "That trace lost %lu record%s; `report` says which.", lost,
			       plural(lost));
	free(name);
	free(others);
	free(steps);
	free(verdict);
}

static void print_basis(struct page *page, const struct comparison *comparison)
{
	if (comparison->scale == SCALE_WORK)
		page_paragraph(
			page, INK_FAINT, 0,
			"No step is common to both, so they are scaled by their common kernels, whose counts are as 1 to %.3g.",
			comparison->sides[AFTER].divisor / comparison->sides[BEFORE].divisor);
	else if (comparison->scale == SCALE_NONE && !comparison->obstacle)
		page_paragraph(
			page, INK_FAINT, 0,
			"No steps were found, so each is taken whole, from its first kernel on.");
	if (!comparison->obstacle && comparison->device_times &&
	    comparison->likeness < FEW_KERNELS_IN_COMMON)
		page_paragraph(
			page, INK_FAINT, 0,
			"They run mostly different kernels, so this holds only if both do the same job.");
}

static void print_heading(struct page *page, const char *what, bool per_step)
{
	page_end_line(page);
	page_add(page, INK_BOLD, "%9s %9s %9s", "BEFORE", "AFTER", "CHANGE");
	if (page->width < SIDE_BY_SIDE_WIDTH) {
		page_end_line(page);
		page_pad(page, BELOW_INDENT - 2);
	}
	page_add(page, INK_BOLD, "  %s%s", what, per_step ? ", PER STEP" : "");
	page_end_line(page);
}

static void print_phase_heading(struct page *page, const struct comparison *comparison,
				const char *what, bool named)
{
	char *text = named ? alloc_printf("%s: %s", comparison_name(comparison), what) :
			     alloc_string(what);

	for (char *letter = text; *letter; letter++)
		*letter = (char)toupper(*letter);
	print_heading(page, text, comparison->per_step);
	free(text);
}

/* NAN is what a side lacks. */
static struct unit_text signed_duration(double ns, const char *plus)
{
	struct unit_text result = { "-" };

	if (!isnan(ns))
		snprintf(result.text, sizeof(result.text), "%s%.12s", ns < 0 ? "-" : plus,
			 duration(ns).text);
	return result;
}

static void begin_name(struct page *page)
{
	if (page->width < SIDE_BY_SIDE_WIDTH)
		page_end_line(page);
	page_pad(page, MAX(page->column + 2, BELOW_INDENT));
}

static void begin_row(struct page *page, const struct comparison *comparison, double before_ns,
		      double after_ns)
{
	double change_ns = (isnan(after_ns) ? 0 : after_ns) - (isnan(before_ns) ? 0 : before_ns);
	bool notable =
		fabs(change_ns) > comparison->sides[BEFORE].totals[TOTAL_TIME] * NOTABLE_SHARE;

	page_add(page, INK_PLAIN, "%9s %9s ", signed_duration(before_ns, "").text,
		 signed_duration(after_ns, "").text);
	page_add(page, notable ? INK_BOLD : INK_FAINT, "%9s",
		 fabs(change_ns) < 0.5 ? "0" : signed_duration(change_ns, "+").text);
	begin_name(page);
}

static void print_totals(struct page *page, const struct comparison *comparison, bool named)
{
	static const char *const labels[TOTAL_COUNT] = { "time", "host waiting for the GPU",
							 "GPU busy", "GPU idle" };

	print_phase_heading(page, comparison, "IN ALL", named);
	for (int total = 0; total < (comparison->device_times ? TOTAL_COUNT : TOTAL_GPU_BUSY);
	     total++) {
		begin_row(page, comparison, comparison->sides[BEFORE].totals[total],
			  comparison->sides[AFTER].totals[total]);
		page_add(page, INK_PLAIN, "%s", labels[total]);
		page_end_line(page);
	}
}

static char *describe_counts(const struct diff_row *row, bool per_step)
{
	struct unit_text before = count_text(diff_row_figures(row, BEFORE).count, per_step);
	struct unit_text after = count_text(diff_row_figures(row, AFTER).count, per_step);
	const char *moved = row->moved ? ", moved here" : "";

	/* Idle time has no count. */
	if (row->latest->figures.count <= 0)
		return alloc_string(!row->of[BEFORE] ? ", new" : !row->of[AFTER] ? ", gone" : "");
	if (!row->of[BEFORE] || !row->of[AFTER])
		return alloc_printf(" %s, %s", row->of[AFTER] ? after.text : before.text,
				    row->of[AFTER] ? "new" : "gone");
	if (!strcmp(before.text, after.text))
		return alloc_printf(" %s%s", after.text, moved);
	return alloc_printf(" %s -> %s%s", before.text, after.text, moved);
}

static double time_or_lack(const struct diff_entry *entry)
{
	return entry ? entry->figures.ns : NAN;
}

static void print_row(struct page *page, const struct comparison *comparison,
		      const struct diff_row *row)
{
	const struct diff_entry *entry = row->latest;
	char *counts = describe_counts(row, comparison->per_step);
	int indent, keep_free = text_width(counts);

	begin_row(page, comparison, time_or_lack(row->of[BEFORE]), time_or_lack(row->of[AFTER]));
	indent = page->column;
	if (entry->site)
		text_site_add(page, entry->catalog, entry->site, *entry->name ? 0 : keep_free);
	if (entry->site && *entry->name) {
		if (page->column + 2 + text_width(entry->name) + keep_free > page->width)
			page_end_line(page);
		page_pad(page, MAX(page->column, indent) + 2);
	}
	page_add_cut(page, INK_PLAIN, keep_free,
		     *entry->name || entry->site ? entry->name : "no call site");
	page_add(page, INK_FAINT, "%s", counts);
	page_end_line(page);
	text_site_print_caller(page, entry->catalog, entry->site, indent + 2);
	free(counts);
}

static bool has_changed(const struct comparison *comparison, enum diff_table_kind kind,
			const struct diff_row *row)
{
	double change_ns = diff_row_figures(row, AFTER).ns - diff_row_figures(row, BEFORE).ns;

	return fabs(change_ns) > comparison->sides[BEFORE].totals[TOTAL_TIME] * ROW_SHARE ||
	       (kind == TABLE_WAITS && !(row->of[BEFORE] && row->of[AFTER]));
}

static void print_table(struct page *page, const struct comparison *comparison,
			enum diff_table_kind kind, unsigned int top, bool named)
{
	static const char *const headings[TABLE_COUNT] = { [TABLE_TIME] = "WHERE THE TIME GOES",
							   [TABLE_WAITS] = "WAITING BY SITE",
							   [TABLE_KERNELS] = "GPU TIME BY KERNEL" };
	const struct diff_table *table = &comparison->tables[kind];
	double rest_ns[SIDES] = { 0 };
	size_t shown = 0;

	if (kind != TABLE_WAITS && !comparison->device_times)
		return;
	for (size_t i = 0; i < table->rows.count; i++) {
		if (shown < top && has_changed(comparison, kind, &table->rows.items[i])) {
			if (!shown++)
				print_phase_heading(page, comparison, headings[kind], named);
			print_row(page, comparison, &table->rows.items[i]);
			continue;
		}
		rest_ns[BEFORE] += diff_row_figures(&table->rows.items[i], BEFORE).ns;
		rest_ns[AFTER] += diff_row_figures(&table->rows.items[i], AFTER).ns;
	}
	if (!shown || shown == table->rows.count)
		return;
	begin_row(page, comparison, rest_ns[BEFORE], rest_ns[AFTER]);
	page_add(page, INK_FAINT, "%zu other%s", table->rows.count - shown,
		 plural(table->rows.count - shown));
	page_end_line(page);
}

static double time_of(const struct diff_side *side)
{
	return side->members.count ? side->totals[TOTAL_TIME] : NAN;
}

static const char *name_of(const struct diff_side *side)
{
	return side->phase ? side->phase->name : phase_kind_names[PHASE_WORK];
}

/* Phases that are not compared have no change to show. */
static void print_apart(struct page *page, const struct comparison *phase)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct diff_side *own = &phase->sides[side];
		struct unit_text time = duration(time_of(own));

		if (!own->steady_ns)
			continue;
		page_add(page, INK_PLAIN, "%9s %9s %9s", side == BEFORE ? time.text : "-",
			 side == AFTER ? time.text : "-", "-");
		begin_name(page);
		page_add(page, INK_PLAIN, "%s", name_of(own));
		page_add(page, INK_FAINT, "%s", phase->per_step && own->steps ? ", per step" : "");
		page_end_line(page);
	}
}

static void print_phase_row(struct page *page, const struct comparison *phase)
{
	const struct diff_side *sides = phase->sides;

	if (phase->obstacle > OBSTACLE_ONE_SIDE &&
	    (phase->obstacle > OBSTACLE_NOT_TIMED ||
	     strcmp(name_of(&sides[BEFORE]), name_of(&sides[AFTER])) != 0)) {
		print_apart(page, phase);
		return;
	}
	begin_row(page, phase, time_of(&sides[BEFORE]), time_of(&sides[AFTER]));
	page_add(page, INK_PLAIN, "%s", comparison_name(phase));
	if (phase->per_step && (phase->is_main || MAX(sides[BEFORE].steps, sides[AFTER].steps) > 1))
		page_add(page, INK_FAINT, ", per step");
	if (phase->obstacle == OBSTACLE_ONE_SIDE)
		page_add(page, INK_FAINT, ", %s", sides[AFTER].members.count ? "new" : "gone");
	else if (phase->noise.known && !comparison_has_changed(phase))
		page_add(page, INK_FAINT,
			 comparison_mean_is_beyond_noise(phase) ? ", under 1%%" :
			 !diff_noise_is_telling(phase)		? ", may be chance" :
								  ", within the noise");
	page_end_line(page);
}

static bool is_worth_a_row(const struct diff_program *program, const struct comparison *phase)
{
	const struct diff_side *loop = diff_program_main(program)->sides;

	return comparison_is_main_or_repeats(phase) ||
	       (double)MAX(phase->sides[BEFORE].steady_ns, phase->sides[AFTER].steady_ns) >=
		       NOTABLE_SHARE * (double)MIN(loop[BEFORE].steady_ns, loop[AFTER].steady_ns);
}

static void print_phases(struct page *page, const struct diff_program *program)
{
	size_t rows = 0;

	array_each(phase, &program->phases)
		rows += is_worth_a_row(program, phase);
	if (rows < 2)
		return;
	print_heading(page, "PHASES", false);
	array_each(phase, &program->phases) {
		if (is_worth_a_row(program, phase))
			print_phase_row(page, phase);
	}
}

static void print_outcomes(struct page *page, const struct diff_program *program, bool leading)
{
	for (size_t i = 0; i < program->phases.count; i++) {
		const struct comparison *phase = diff_phase_in_turn(program, i);
		char *outcome = diff_phase_leads(program, phase) == leading ?
					diff_outcome(program, phase) :
					NULL;

		if (outcome)
			page_paragraph(page,
				       phase->obstacle ? INK_WARNING :
				       leading	       ? INK_BOLD :
							 INK_PLAIN,
				       0, "%s", outcome);
		free(outcome);
	}
}

static void print_ranks(struct page *page, const struct diff_program *program)
{
	bool has_ranks = false, communicates = false;
	char *workers = diff_workers(program);

	if (workers)
		page_paragraph(page, INK_PLAIN, 0, "%s", workers);
	free(workers);
	for (enum side side = BEFORE; side < SIDES; side++) {
		char *lateness = diff_lateness(program, side);

		if (lateness)
			page_paragraph(page, INK_PLAIN, 0, "%s", lateness);
		free(lateness);
		has_ranks |= program->runs[side].group->members.count > 1;
		communicates |= program->runs[side].group->members.items[0]->collectives != 0;
	}
	if (has_ranks)
		page_paragraph(
			page, INK_FAINT, 0, "The tables give means over the processes.%s",
			communicates ?
				" A GPU that waits for other ranks in a collective counts as busy." :
				"");
}

static void print_pair(struct page *page, const struct diff_program *program, unsigned int top)
{
	const struct comparison *main_phase = diff_program_main(program);
	bool named = diff_program_has_other_loops(program) &&
		     main_phase->obstacle != OBSTACLE_OTHER_KIND;

	print_outcomes(page, program, true);
	print_outcomes(page, program, false);
	print_ranks(page, program);
	print_basis(page, main_phase);
	/* Shares of steps that are not the same thing would invite the comparison. */
	for (enum side side = BEFORE; side < SIDES; side++)
		print_run(page, &main_phase->sides[side], side_names[side],
			  main_phase->obstacle <= OBSTACLE_NOT_TIMED);
	print_phases(page, program);
	if (diff_phase_leads(program, main_phase) && main_phase->sides[BEFORE].steady_ns &&
	    main_phase->sides[AFTER].steady_ns) {
		print_totals(page, main_phase, named);
		print_table(page, main_phase, TABLE_TIME, top, named);
		print_table(page, main_phase, TABLE_WAITS, top, named);
		/* With no lines, the first table is by kernel already. */
		if (main_phase->has_sites)
			print_table(page, main_phase, TABLE_KERNELS, top, named);
	}
	array_each(phase, &program->phases) {
		if (!phase->is_main && !phase->obstacle && diff_phase_leads(program, phase))
			print_table(page, phase, phase->device_times ? TABLE_TIME : TABLE_WAITS,
				    top, true);
	}
}

static void print_program(struct page *page, const struct diff_program *program, unsigned int top)
{
	if (diff_program_is_paired(program))
		print_pair(page, program, top);
	else
		print_run(page, comparison_latest(diff_program_main(program)),
			  program->runs[AFTER].group ? "Only after" : "Only before", true);
}

static void print_minor_worker(struct page *page, const struct diff_program *program)
{
	char *text = NULL;

	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct diff_run *run = &program->runs[side];

		alloc_append(&text, "%s %s",
			     wording_rank(run->advice->collector.catalog,
					  run->group->members.items[0]->id)
				     .text,
			     side == BEFORE ? "before, " : "after:");
	}
	array_each(phase, &program->phases) {
		if (!diff_phase_leads(program, phase))
			continue;
		alloc_append(&text, " ");
		alloc_append_new(&text, diff_outcome(program, phase));
	}
	page_paragraph(page, INK_PLAIN, 2, "%s", text);
	free(text);
}

/* They follow the last pair of a program's workers. */
static void print_minor_workers(struct page *page, const struct diff_program *last,
				unsigned int top)
{
	size_t count = 0;

	for (const struct diff_program *pair = last + 1 - last->worker.place; pair <= last;
	     pair++) {
		if (!pair->worker.is_minor)
			continue;
		if (!count) {
			page_end_line(page);
			page_paragraph(page, INK_BOLD, 0, "The other processes, from the slowest");
		}
		if (count++ < top)
			print_minor_worker(page, pair);
	}
	if (count > top)
		page_paragraph(page, INK_FAINT, 2, "and %zu more, which a higher --top shows",
			       count - top);
}

void text_diff_print(const struct diff *diff, unsigned int top, struct outfile *file)
{
	struct page page = page_for_stdout();

	for (enum side side = BEFORE; side < SIDES; side++) {
		char *failure = diff_failure(diff, side);

		if (failure)
			page_paragraph(&page, INK_WARNING, 0, "%s", failure);
		free(failure);
	}
	if (diff->programs.count)
		print_program(&page, diff_program_in_turn(diff, 0), top);
	array_each(program, &diff->programs) {
		if (!program->worker.is_minor && program != diff_program_in_turn(diff, 0)) {
			page_end_line(&page);
			print_program(&page, program, top);
		}
		if (diff_program_is_paired(program) &&
		    program->worker.place ==
			    MAX(program->worker.of[BEFORE], program->worker.of[AFTER]))
			print_minor_workers(&page, program, top);
	}
	page_flush(&page, file);
	array_free(&page.text);
}
