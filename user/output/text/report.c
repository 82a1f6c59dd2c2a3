// SPDX-License-Identifier: BSD-2-Clause
/* The report that people read, in full; screen.c has the default form. */
#include "base/units.h"
#include "output/neighbours.h"
#include "output/open_waits.h"
#include "output/spool.h"
#include "output/text/advice.h"
#include "output/text/breakdown.h"
#include "output/text/cost.h"
#include "output/text/phases.h"
#include "output/text/ranks.h"
#include "output/text/screen.h"
#include "output/text/step.h"
#include "output/text/table.h"
#include "output/text/whole_trace.h"
#include "output/text_site.h"

/* Under the list of waits' second column. */
#define WAIT_SITE_INDENT 14

struct text_report {
	struct output output;
	struct output_context context;
	struct outfile *file;
	struct page page;
	size_t sections;
	bool losses_told;
	struct spool waits; /* a section per process */
	struct steady_waits steady_waits;
};

static void print_table(struct text_report *report, const struct rank_group *group, bool feeders)
{
	const struct origin_total *origin;
	bool any = false;

	array_each(member, &group->members) {
		map_each(origin, &(*member)->origins)
			any |= !origin->key.tid == feeders;
	}
	if (!any)
		return;
	page_end_line(&report->page);
	if (!feeders)
		page_paragraph(&report->page, INK_PLAIN, 0,
			       "Threads that only wait, and are not in the figures above:");
	text_table_print(&report->page, &report->context, group, feeders);
}

static void spool_wait(struct observer *observer, const struct wait *wait)
{
	struct text_report *report = container_of(observer, struct text_report, output.observer);
	struct catalog *catalog = report->context.catalog;
	const struct absorbed *largest = NULL;
	struct page *page = &report->page;

	for (size_t i = 0; i < wait->absorbed_count; i++) {
		if (!largest || wait->absorbed[i].ns > largest->ns)
			largest = &wait->absorbed[i];
	}
	page_add(page, INK_PLAIN, "%11.6f %8u %8s %8s  %s",
		 (double)time_since(wait->start_ns, catalog->trace.start_ns) / NS_PER_S,
		 wait->origin.tid, units_duration(wait->end_ns - wait->start_ns).text,
		 wait->part_ns[PART_UNEXPLAINED] && !largest ?
			 "?" :
			 units_duration(wait->part_ns[PART_DEVICE_WORK]).text,
		 catalog_text(catalog, wait->origin.api));
	if (largest)
		page_add(page, INK_FAINT, "  %s",
			 catalog_op_label(catalog, &largest->activity->op));
	if (wait->absorbed_count > 1)
		page_add(page, INK_FAINT, " and %zu more", wait->absorbed_count - 1);
	page_end_line(page);
	text_site_print_beside(page, catalog, "at ", catalog_site_of(catalog, wait->origin.stack),
			       WAIT_SITE_INDENT);
	spool_write(&report->waits, wait->origin.process, page->text.items, page->text.count);
	page->text.count = 0;
}

static void print_waits(struct text_report *report, uint32_t process)
{
	struct page *page = &report->page;

	if (spool_is_empty(&report->waits, process))
		return;
	page_end_line(page);
	page_add(page, INK_BOLD, "%11s %8s %8s %8s  %s", "START (s)", "THREAD", "WAITED",
		 "ABSORBED", "CALL, LARGEST KERNEL");
	page_end_line(page);
	page_flush(page, report->file);
	spool_copy(&report->waits, process, report->file);
}

static void add_steady_wait(struct observer *observer, const struct wait *wait)
{
	steady_waits_add(&container_of(observer, struct text_report, output.observer)->steady_waits,
			 wait);
}

/* Causes of loss are counted for the whole trace, so they are told once. */
static void print_warnings(struct text_report *report, const struct rank_group *group)
{
	const struct output_context *context = &report->context;
	uint64_t lost = warnings_lost_by(context->summary, group);
	struct sentences warnings = { 0 };

	warnings_of_caveats(&warnings, context->catalog, group);
	if (lost && !report->losses_told)
		warnings_of_losses(&warnings, context->summary,
				   summary_lost_total(context->summary) > lost);
	report->losses_told |= lost != 0;
	warnings_of_unseen_time(&warnings, context->catalog, group);
	text_print_sentences(&report->page, INK_WARNING, &warnings, UINT32_MAX);
}

static void print_section(struct text_report *report, const struct rank_group *group)
{
	const struct output_context *context = &report->context;
	const struct process_total *first = group->members.items[0];
	struct page *page = &report->page;

	if (report->sections++)
		page_end_line(page);
	text_advice_print_verdict(page, context, group, true, UINT32_MAX);
	print_warnings(report, group);
	if (!context->by)
		text_step_print(page, context, group, context->top);
	if (!context->by)
		text_phases_print(page, context, group, context->top, context->top);
	text_advice_print_findings(page, context, group, context->top, context->top);
	text_advice_print_lesser_findings(page, context, group, context->top, context->top);
	page_end_line(page);
	text_whole_trace_print(page, context, group);
	array_each(member, &group->members)
		neighbours_print(page, context->catalog, *member, group->members.count > 1,
				 context->top);
	text_ranks_print_comparison(page, context->advice, group, context->top);
	if (context->by) {
		text_breakdown_print(page, context, first);
	} else {
		print_table(report, group, true);
		print_table(report, group, false);
	}
	print_waits(report, first->id);
}

static void print_note(struct page *page, const char *note)
{
	if (!note)
		return;
	page_end_line(page);
	page_paragraph(page, INK_FAINT, 0, "%s", note);
}

static void print_in_full(struct text_report *report)
{
	const struct output_context *context = &report->context;
	char *cost = text_cost_describe(context);
	struct rank_groups found = { 0 };
	struct sentences losses = { 0 };

	text_print_failure(&report->page, context->summary);
	open_waits_print(&report->page, context->catalog, context->view);
	rank_groups_find(&found, context->summary);
	array_each(group, &found.groups) {
		if (!context->by && !context->list_waits) {
			print_section(report, group);
			continue;
		}
		/* These listings are of one process each. */
		array_each(member, &group->members)
			print_section(report, &(struct rank_group){ .members = { member, 1 } });
	}
	rank_groups_free(&found);
	if (!report->losses_told)
		warnings_of_losses(&losses, context->summary, report->sections);
	text_print_sentences(&report->page, INK_WARNING, &losses, UINT32_MAX);
	if (!context->by || context->by == BY_LINE)
		print_note(&report->page, warning_of_lines(context->catalog));
	if (!context->by || context->by == BY_LINE)
		print_note(&report->page, warning_of_graphs(context->summary));
	print_note(&report->page, cost);
	free(cost);
}

static void text_report_finish(struct output *output)
{
	struct text_report *report = container_of(output, struct text_report, output);

	if (report->context.full)
		print_in_full(report);
	else
		text_screen_print(&report->page, &report->context, &report->steady_waits);
	page_flush(&report->page, report->file);
}

static void text_report_free(struct output *output)
{
	struct text_report *report = container_of(output, struct text_report, output);

	array_free(&report->page.text);
	spool_free(&report->waits);
	steady_waits_free(&report->steady_waits);
	free(report);
}

struct output *text_report_new(const struct output_context *context, struct outfile *file)
{
	struct text_report *report = alloc_new(struct text_report);

	report->output = (struct output){ .finish = text_report_finish, .free = text_report_free };
	if (!context->full)
		report->output.observer.wait = add_steady_wait;
	else if (context->list_waits)
		report->output.observer.wait = spool_wait;
	report->steady_waits.catalog = context->catalog;
	report->context = *context;
	report->file = file;
	report->page = page_for_stdout();
	return &report->output;
}
