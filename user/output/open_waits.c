// SPDX-License-Identifier: BSD-2-Clause
#include "output/open_waits.h"

#include "base/text.h"
#include "base/units.h"
#include "output/json_site.h"
#include "output/text_site.h"
#include "output/wording.h"

#define STACK_LINES_MAX 12
#define INDENT 4

size_t open_waits_launch_count(const struct catalog *catalog, const struct evidence *wait)
{
	const struct evidence *next = wait + 1;

	while (next <= array_last(&catalog->evidence) && next->kind == EVIDENCE_LAUNCH)
		next++;
	return next - wait - 1;
}

static const char *label_of(struct catalog *catalog, const struct evidence *launch)
{
	return launch->kernel ? catalog_op_label(catalog, &(struct op){ .name = launch->kernel }) :
				catalog_text(catalog, launch->api);
}

char *open_waits_phrase(struct catalog *catalog, const struct evidence *evidence)
{
	uint32_t site = catalog_site_of(catalog, evidence->stack);
	char *place = site ? wording_site(catalog, site) : NULL, *text;

	if (evidence->kind == EVIDENCE_OPEN_WAIT)
		text = alloc_printf("still waiting %s %s", place ? "at" : "in",
				    place ?: catalog_text(catalog, evidence->api));
	else
		text = alloc_printf("%s%s%s, %s ago", label_of(catalog, evidence),
				    place ? " at " : "", place ?: "",
				    units_duration(evidence->age_ns).text);
	free(place);
	return text;
}

static void print_stack(struct page *page, const struct catalog *catalog, uint32_t stack)
{
	size_t depth = 0;

	page_paragraph(page, INK_PLAIN, 2, "Its stack, innermost first:");
	for (; stack; stack = catalog_frame(catalog, stack)->caller) {
		const struct frame *frame = catalog_frame(catalog, stack);
		char *location;

		if (++depth > STACK_LINES_MAX)
			continue;
		location = wording_location(
			catalog, &(struct site){ frame->function, frame->file, frame->line });
		page_pad(page, INDENT);
		page_add(page, INK_FAINT, "%s%s%s", location, *location ? " " : "",
			 catalog_text(catalog, frame->function));
		page_end_line(page);
		free(location);
	}
	if (depth > STACK_LINES_MAX)
		page_paragraph(page, INK_FAINT, INDENT, "and %zu more", depth - STACK_LINES_MAX);
}

static void print_launches(struct page *page, struct catalog *catalog, const struct evidence *wait)
{
	size_t count = open_waits_launch_count(catalog, wait);

	if (!count)
		page_paragraph(page, INK_PLAIN, 2, "No launch was seen before it.");
	else if (catalog_process(catalog, wait->process)->flags & PROCESS_SAMPLED)
		page_paragraph(
			page, INK_PLAIN, 2,
			"The last launches seen before it (those between the daemon's windows are not seen):");
	else
		page_paragraph(page, INK_PLAIN, 2, "The last launches before it:");
	for (const struct evidence *launch = wait + 1; launch <= wait + count; launch++) {
		uint32_t site = catalog_site_of(catalog, launch->stack);
		int keep_free = site ? text_site_least_width(catalog, site) + 2 : 0;

		page_pad(page, INDENT);
		page_add(page, INK_PLAIN, "%8s ago  ", units_duration(launch->age_ns).text);
		page_add_cut(page, INK_PLAIN, keep_free, label_of(catalog, launch));
		if (site) {
			page_pad(page, page->column + 2);
			text_site_add(page, catalog, site, 0);
		}
		page_end_line(page);
	}
}

static void print_wait(struct page *page, struct catalog *catalog, const struct evidence *wait)
{
	char *process = wording_process(catalog, wait->process);
	char *thread = wording_thread(catalog, wait->process, wait->tid);
	uint32_t site = catalog_site_of(catalog, wait->stack);

	page_paragraph(page, INK_WARNING, 0,
		       "Still waiting when this was saved: %s of %s had been in %s for %s%s",
		       thread, process, catalog_text(catalog, wait->api),
		       units_duration(wait->age_ns).text, site ? ", at" : ". No stack was taken.");
	if (site) {
		page_pad(page, 2);
		text_site_add(page, catalog, site, 0);
		page_end_line(page);
		text_site_print_caller(page, catalog, site, 2);
		print_stack(page, catalog, wait->stack);
	}
	print_launches(page, catalog, wait);
	page_end_line(page);
	free(process);
	free(thread);
}

void open_waits_print(struct page *page, struct catalog *catalog, const struct view *view)
{
	uint32_t pid = view->selection.pid;

	array_each(wait, &catalog->evidence) {
		if (wait->kind == EVIDENCE_OPEN_WAIT &&
		    (!pid || catalog_process(catalog, wait->process)->pid == pid))
			print_wait(page, catalog, wait);
	}
}

static void write_fields(yajl_gen json, const struct catalog *catalog,
			 const struct evidence *evidence)
{
	json_text(json, "api", catalog_text(catalog, evidence->api));
	json_number(json, "tid", evidence->tid);
	json_number(json, "start_ns", evidence->start_ns);
	json_number(json, "age_ns", evidence->age_ns);
	json_site_in_full(json, catalog, catalog_site_of(catalog, evidence->stack));
}

static void write_stack(yajl_gen json, const struct catalog *catalog, uint32_t stack)
{
	json_open_array(json, "stack");
	for (; stack; stack = catalog_frame(catalog, stack)->caller) {
		const struct frame *frame = catalog_frame(catalog, stack);

		json_open_object(json, NULL);
		json_text(json, "file", frame->file ? catalog_text(catalog, frame->file) : NULL);
		json_number_or_null(json, "line", frame->line, frame->line);
		json_text(json, "function", catalog_text(catalog, frame->function));
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
}

static void write_wait(yajl_gen json, struct catalog *catalog, const struct evidence *wait)
{
	size_t count = open_waits_launch_count(catalog, wait);

	json_open_object(json, NULL);
	write_fields(json, catalog, wait);
	write_stack(json, catalog, wait->stack);
	json_open_array(json, "last_launches");
	for (const struct evidence *launch = wait + 1; launch <= wait + count; launch++) {
		struct op kernel = { .name = launch->kernel };

		json_open_object(json, NULL);
		json_text(json, "name", kernel.name ? catalog_op_name(catalog, &kernel) : NULL);
		write_fields(json, catalog, launch);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
	yajl_gen_map_close(json);
}

void open_waits_write(yajl_gen json, struct catalog *catalog, uint32_t process)
{
	if (!catalog->evidence.count)
		return;
	json_open_array(json, "open_waits");
	array_each(wait, &catalog->evidence) {
		if (wait->kind == EVIDENCE_OPEN_WAIT && wait->process == process)
			write_wait(json, catalog, wait);
	}
	yajl_gen_array_close(json);
}
