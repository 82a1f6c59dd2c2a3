// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/terminal.h"
#include "base/text.h"
#include "base/units.h"
#include "output/phrases.h"
#include "output/diff_output.h"
#include "output/text_site.h"
#include "output/wording.h"

/* What is left of a narrower page is too little for a name, which then goes below. */
#define SIDE_BY_SIDE_WIDTH 64
#define BELOW_INDENT 6
/* A change of under a hundredth of the time is not stressed. */
#define NOTABLE_SHARE 0.01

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

static void print_run(struct page *page, const struct diff_run *run, const char *label)
{
	const struct catalog *catalog = run->advice->collector.catalog;
	const struct assessment *assessment = diff_run_assessment(run);
	uint64_t lost = summary_lost_total(run->advice->collector.summary);
	size_t members = run->group->members.count;
	char *name = wording_process(catalog, assessment->process->id);
	char *others = members > 1 ? alloc_printf(" and %zu more", members - 1) : alloc_string("");
	char *steps = assessment->steady.steps ?
			      alloc_printf("%lu step%s in ", assessment->steady.steps,
					   plural(assessment->steady.steps)) :
			      alloc_string("");

	page_paragraph(page, INK_PLAIN, 0, "%s: %s%s, %s%s, %s.", label, name, others, steps,
		       units_duration(steady_ns(&assessment->steady)).text,
		       assessment->device_times ? phrase_bound(assessment->verdict) :
						  "no device times");
	if (lost)
		page_paragraph(page, INK_WARNING, 2,
			       "That trace lost %lu record%s; `report` says which.", lost,
			       plural(lost));
	free(name);
	free(others);
	free(steps);
}

static void print_outcome(struct page *page, const struct diff_program *program)
{
	const char *subject = program->per_step		   ? "A step" :
			      program->scale == SCALE_WORK ? "The same work" :
							     "The run";
	struct unit_text before = duration(program->runs[BEFORE].totals[TOTAL_TIME]);
	struct unit_text after = duration(program->runs[AFTER].totals[TOTAL_TIME]);
	double percent = diff_program_is_timed(program) ? diff_program_percent(program) : 0;

	if (!diff_program_is_timed(program))
		page_paragraph(
			page, INK_WARNING, 0,
			"Their speeds cannot be compared: that takes unbroken traces of three steps or more of one loop, with device times unless it syncs.");
	else if (fabs(percent) < 0.05)
		page_paragraph(page, INK_BOLD, 0, "%s takes %s, as before.", subject, after.text);
	else
		page_paragraph(page, INK_BOLD, 0, "%s takes %.1f%% %s time: %s, against %s before.",
			       subject, fabs(percent), percent < 0 ? "less" : "more", after.text,
			       before.text);
	if (program->scale == SCALE_WORK)
		page_paragraph(
			page, INK_FAINT, 0,
			"No step is common to both, so they are scaled by their common kernels, whose counts are as 1 to %.3g.",
			program->runs[AFTER].divisor / program->runs[BEFORE].divisor);
	else if (program->scale == SCALE_NONE && diff_program_is_timed(program))
		page_paragraph(
			page, INK_FAINT, 0,
			"No steps were found, so each is taken whole, from its first kernel on.");
}

static void print_heading(struct page *page, const struct diff_program *program, const char *what)
{
	page_end_line(page);
	page_add(page, INK_BOLD, "%9s %9s %9s", "BEFORE", "AFTER", "CHANGE");
	if (page->width < SIDE_BY_SIDE_WIDTH) {
		page_end_line(page);
		page_pad(page, BELOW_INDENT - 2);
	}
	page_add(page, INK_BOLD, "  %s%s", what, program->per_step ? ", PER STEP" : "");
	page_end_line(page);
}

/* A side that lacks the row has a negative time. */
static void begin_row(struct page *page, const struct diff_program *program, double before_ns,
		      double after_ns)
{
	double change_ns = MAX(after_ns, 0) - MAX(before_ns, 0);
	bool notable = fabs(change_ns) > program->runs[BEFORE].totals[TOTAL_TIME] * NOTABLE_SHARE;
	char *change = fabs(change_ns) < 0.5 ? alloc_string("0") :
					       alloc_printf("%c%s", change_ns < 0 ? '-' : '+',
							    duration(change_ns).text);

	page_add(page, INK_PLAIN, "%9s %9s ", before_ns < 0 ? "-" : duration(before_ns).text,
		 after_ns < 0 ? "-" : duration(after_ns).text);
	page_add(page, notable ? INK_BOLD : INK_FAINT, "%9s", change);
	if (page->width < SIDE_BY_SIDE_WIDTH)
		page_end_line(page);
	page_pad(page, MAX(page->column + 2, BELOW_INDENT));
	free(change);
}

static void print_totals(struct page *page, const struct diff_program *program)
{
	static const char *const labels[TOTAL_COUNT] = { "time", "host waiting for the GPU",
							 "GPU busy", "GPU idle" };

	print_heading(page, program, "IN ALL");
	for (int total = 0; total < (program->device_times ? TOTAL_COUNT : TOTAL_GPU_BUSY);
	     total++) {
		begin_row(page, program, program->runs[BEFORE].totals[total],
			  program->runs[AFTER].totals[total]);
		page_add(page, INK_PLAIN, "%s", labels[total]);
		page_end_line(page);
	}
}

static char *describe_counts(const struct diff_row *row, bool per_step)
{
	struct unit_text before = count_text(diff_row_figures(row, BEFORE).count, per_step);
	struct unit_text after = count_text(diff_row_figures(row, AFTER).count, per_step);

	if (!row->of[BEFORE] || !row->of[AFTER])
		return alloc_printf(" %s, %s", row->of[AFTER] ? after.text : before.text,
				    row->of[AFTER] ? "new" : "gone");
	if (!strcmp(before.text, after.text))
		return alloc_printf(" %s", after.text);
	return alloc_printf(" %s -> %s", before.text, after.text);
}

static double time_or_lack(const struct diff_entry *entry)
{
	return entry ? entry->figures.ns : -1;
}

static void print_row(struct page *page, const struct diff_program *program,
		      const struct diff_row *row)
{
	const struct diff_entry *entry = row->latest;
	char *counts = describe_counts(row, program->per_step);
	int indent, keep_free = text_width(counts);

	begin_row(page, program, time_or_lack(row->of[BEFORE]), time_or_lack(row->of[AFTER]));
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

static void print_table(struct page *page, const struct diff_program *program,
			enum diff_table_kind kind, unsigned int top)
{
	static const char *const headings[TABLE_COUNT] = { "WAITING BY SITE", "GPU TIME BY SITE",
							   "GPU TIME BY KERNEL" };
	const struct diff_table *table = &program->tables[kind];
	double rest_ns[SIDES] = { 0 };

	if (!table->rows.count || (kind != TABLE_WAITS && !program->device_times))
		return;
	print_heading(page, program, headings[kind]);
	for (size_t i = 0; i < table->rows.count; i++) {
		if (i < top) {
			print_row(page, program, &table->rows.items[i]);
			continue;
		}
		rest_ns[BEFORE] += diff_row_figures(&table->rows.items[i], BEFORE).ns;
		rest_ns[AFTER] += diff_row_figures(&table->rows.items[i], AFTER).ns;
	}
	if (table->rows.count <= top)
		return;
	begin_row(page, program, rest_ns[BEFORE], rest_ns[AFTER]);
	page_add(page, INK_FAINT, "%zu other%s", table->rows.count - top,
		 plural(table->rows.count - top));
	page_end_line(page);
}

static void print_program(struct page *page, const struct diff_program *program, unsigned int top)
{
	if (!diff_program_is_paired(program)) {
		if (program->runs[BEFORE].group)
			print_run(page, &program->runs[BEFORE], "Only before");
		else
			print_run(page, &program->runs[AFTER], "Only after");
		return;
	}
	print_outcome(page, program);
	for (enum side side = BEFORE; side < SIDES; side++)
		print_run(page, &program->runs[side], side_names[side]);
	print_totals(page, program);
	for (enum diff_table_kind kind = 0; kind < TABLE_COUNT; kind++)
		print_table(page, program, kind, top);
}

void text_diff_print(const struct diff *diff, unsigned int top, struct outfile *file)
{
	struct page page = { terminal_width(STDOUT_FILENO), terminal_wants_colour(STDOUT_FILENO) };

	array_each(program, &diff->programs) {
		if (program != diff->programs.items)
			page_end_line(&page);
		print_program(&page, program, top);
	}
	page_flush(&page, file);
	array_free(&page.text);
}
