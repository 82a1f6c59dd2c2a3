// SPDX-License-Identifier: BSD-2-Clause
#include "output/open_waits.h"

#include "analysis/summary.h"
#include "base/text.h"
#include "base/units.h"
#include "output/json_site.h"
#include "output/text_site.h"
#include "output/wording.h"

#define INDENT 4
#define NAMED_MAX 3

/* The open waits in one call at one line. */
struct hang {
	struct hang_key {
		uint32_t site, api;
	} key;
	const struct evidence *longest;
	uint32_t processes[NAMED_MAX + 1]; /* the first that differ; one more than are named */
	size_t count, process_count;
};

static void note_process(struct hang *hang, uint32_t process)
{
	for (size_t i = 0; i < hang->process_count; i++) {
		if (hang->processes[i] == process)
			return;
	}
	if (hang->process_count <= NAMED_MAX)
		hang->processes[hang->process_count++] = process;
}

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

static void print_stack(struct page *page, const struct catalog *catalog, uint32_t stack,
			size_t most)
{
	size_t depth = 0;

	page_paragraph(page, INK_PLAIN, 2, "Its stack, innermost first:");
	for (; stack; stack = catalog_frame(catalog, stack)->caller) {
		char *frame;

		if (++depth > most)
			continue;
		frame = wording_frame(catalog, stack);
		page_pad(page, INDENT);
		page_add(page, INK_FAINT, "%s", frame);
		page_end_line(page);
		free(frame);
	}
	if (depth > most)
		page_paragraph(page, INK_FAINT, INDENT, "and %zu more", depth - most);
}

static void print_launches(struct page *page, struct catalog *catalog, const struct evidence *wait,
			   size_t most)
{
	size_t count = MIN(open_waits_launch_count(catalog, wait), most);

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

/* "the main thread of python (pid 7)", or "5 threads (of rank 0, rank 1, rank 2 and others)". */
static char *describe_waiters(const struct catalog *catalog, const struct hang *hang)
{
	char *process, *thread, *text;

	if (hang->count > 1) {
		text = alloc_printf("%zu threads (of ", hang->count);
		for (size_t i = 0; i < MIN(hang->process_count, NAMED_MAX); i++)
			alloc_append(&text, "%s%s", i ? ", " : "",
				     wording_rank(catalog, hang->processes[i]).text);
		alloc_append(&text, "%s)", hang->process_count > NAMED_MAX ? " and others" : "");
		return text;
	}
	process = wording_process(catalog, hang->longest->process);
	thread = wording_thread(catalog, hang->longest->process, hang->longest->tid);
	text = alloc_printf("%s of %s", thread, process);
	free(process);
	free(thread);
	return text;
}

/* Its line is to follow, if it has one. */
static char *describe_hang(const struct catalog *catalog, const struct hang *hang)
{
	char *waiters = describe_waiters(catalog, hang);
	char *text = alloc_printf("Still waiting when this was saved: %s had been in %s for %s%s%s",
				  waiters, catalog_text(catalog, hang->key.api),
				  hang->count > 1 ? "up to " : "",
				  units_duration(hang->longest->age_ns).text,
				  hang->key.site ? ", at" : ". No stack was taken.");

	free(waiters);
	return text;
}

static void print_hang(struct page *page, struct catalog *catalog, const struct hang *hang,
		       size_t lines)
{
	const struct evidence *wait = hang->longest;
	char *opening = describe_hang(catalog, hang);
	uint32_t site = hang->key.site;

	page_paragraph(page, INK_WARNING, 0, "%s", opening);
	if (site) {
		page_pad(page, 2);
		text_site_add(page, catalog, site, 0);
		page_end_line(page);
		text_site_print_caller(page, catalog, site, 2);
	}
	if (site && lines)
		print_stack(page, catalog, wait->stack, lines);
	if (lines) {
		print_launches(page, catalog, wait, lines);
		page_end_line(page);
	}
	free(opening);
}

static bool is_shown(const struct catalog *catalog, const struct view *view,
		     const struct evidence *wait)
{
	uint32_t pid = view->selection.pid;

	return wait->kind == EVIDENCE_OPEN_WAIT &&
	       (!pid || catalog_process(catalog, wait->process)->pid == pid);
}

static struct hang_key key_of(const struct catalog *catalog, const struct evidence *wait)
{
	return (struct hang_key){ catalog_site_of(catalog, wait->stack), wait->api };
}

void open_waits_print(struct page *page, struct catalog *catalog, const struct view *view)
{
	array_each(wait, &catalog->evidence) {
		if (is_shown(catalog, view, wait))
			print_hang(page, catalog,
				   &(struct hang){ key_of(catalog, wait), wait, .count = 1 },
				   SIZE_MAX);
	}
}

/* The rank that waits somewhere else than all the others is the one to look at. */
static int by_rarity(const void *a, const void *b)
{
	const struct hang *left = *(const struct hang *const *)a;
	const struct hang *right = *(const struct hang *const *)b;

	return ORDER_OF(left->count, right->count) ?: ORDER_OF(left->longest, right->longest);
}

static struct map find_hangs(const struct catalog *catalog, const struct view *view)
{
	struct map hangs = { 0 };

	array_each(wait, &catalog->evidence) {
		struct hang_key key = key_of(catalog, wait);
		struct hang *hang;

		if (!is_shown(catalog, view, wait))
			continue;
		hang = map_obtain(&hangs, &key, struct hang);
		if (!hang->count || wait->age_ns > hang->longest->age_ns)
			hang->longest = wait;
		note_process(hang, wait->process);
		hang->count++;
	}
	return hangs;
}

void open_waits_describe(struct sentences *into, const struct catalog *catalog,
			 const struct view *view)
{
	struct map hangs = find_hangs(catalog, view);
	const struct hang **sorted = summary_sorted(&hangs, by_rarity);

	for (size_t i = 0; i < map_count(&hangs); i++) {
		char *opening = describe_hang(catalog, sorted[i]);
		char *site =
			sorted[i]->key.site ? wording_site(catalog, sorted[i]->key.site) : NULL;

		sentences_add(into, "%s%s%s%s", opening, site ? " " : "", site ?: "",
			      site ? "." : "");
		free(opening);
		free(site);
	}
	free(sorted);
	map_free(&hangs);
}

void open_waits_print_grouped(struct page *page, struct catalog *catalog, const struct view *view,
			      size_t most, size_t lines)
{
	struct map hangs = find_hangs(catalog, view);
	const struct hang **sorted = summary_sorted(&hangs, by_rarity);
	size_t count = map_count(&hangs);

	for (size_t i = 0; i < MIN(count, most); i++)
		print_hang(page, catalog, sorted[i], lines);
	if (count > most)
		page_paragraph(
			page, INK_WARNING, 0,
			"Threads were still waiting at %zu more place%s, which --full shows.",
			count - most, plural(count - most));
	if (count && !lines)
		page_end_line(page);
	free(sorted);
	map_free(&hangs);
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
	for (; stack; stack = catalog_frame(catalog, stack)->caller)
		json_frame(json, catalog, stack);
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
