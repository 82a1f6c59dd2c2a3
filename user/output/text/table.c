// SPDX-License-Identifier: BSD-2-Clause
#include "output/text/table.h"

#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "output/shares.h"
#include "output/text/ranks.h"
#include "output/text/savings.h"
#include "output/text/work_groups.h"
#include "output/text_site.h"
#include "output/wording.h"

#define DETAIL_INDENT 6
#define SITE_INDENT 16
/* On a narrower page, names go below sites that are too long, and do not cut them. */
#define SIDE_BY_SIDE_WIDTH 100
/* A kernel's name moves to a line of its own rather than be cut shorter than this. */
#define NAME_LEAST_WIDTH 16
/* A part gets a line of its own, with its meaning, from a twentieth of its origin's time. */
#define NOTABLE_SHARE 20
/* An origin with less than a hundredth of the table's time is not broken down. */
#define DETAILED_SHARE 100
/* On one screen, one with less than a thousandth is left out. */
#define NEGLIGIBLE_SHARE 1000

struct table {
	struct page *page;
	const struct catalog *catalog;
	unsigned int top;
	const struct rank_group *group;
	const struct output_context *context;
	bool is_short;
	const struct idle_rows *idle; /* of the same steps, if there are several; or NULL */
	uint64_t steps;		      /* that each time is divided by */
	uint64_t blocked_ns;
	struct shares shares;
	int name_column;      /* in the current origin; 0 if names go below their sites */
	uint32_t last_caller; /* the site that was last shown as a caller */
};

/* What follows a name: new strings. */
struct suffixes {
	char *full, *brief;
};

static const char *const part_meanings[PART_COUNT] = {
	[PART_UNEXPLAINED] = "unexplained: no device record covers this time",
	[PART_OTHER_WORK] = "other work: the GPU ran something that was not awaited",
	[PART_QUEUED] = "queued: launched, and not yet started by the GPU",
	[PART_DRIVER] = "driver: returning, once no awaited work was left",
};

/* Cuts the name, never the figures after it. */
static void add_name(struct page *page, enum ink ink, const char *name, const char *suffix)
{
	page_add_cut(page, ink, MIN(text_width(suffix), (page->width - page->column) / 2), name);
	page_add(page, INK_FAINT, "%s", suffix);
	page_end_line(page);
}

/* Names stand in one column, unless that leaves the site or the name too little to be read. */
static void add_site(struct table *table, uint32_t site, int least_name_width)
{
	struct page *page = table->page;
	int least = page->column + text_site_least_width(table->catalog, site) + 2;
	int column = MAX(least, MIN(table->name_column, page->width - least_name_width));

	if (table->name_column && column + least_name_width <= page->width) {
		text_site_add(page, table->catalog, site, page->width - column + 2);
		page_pad(page, column);
	} else {
		text_site_add(page, table->catalog, site, 0);
		page_end_line(page);
		page_pad(page, SITE_INDENT + 2);
	}
}

/* Follows a row. Rows that come from the same caller share one such line. */
static void print_caller(struct table *table, uint32_t site)
{
	uint32_t caller = site ? catalog_site(table->catalog, site)->caller : 0;

	if (caller != table->last_caller)
		text_site_print_caller(table->page, table->catalog, site, SITE_INDENT + 2);
	table->last_caller = caller;
}

/* Ends a row with its site, if any, and a name. The suffix is the full one if that fits. */
static void end_row(struct table *table, uint32_t site, enum ink ink, const char *name,
		    struct suffixes suffixes)
{
	struct page *page = table->page;
	int width = text_width(name);
	int least = ink == INK_BOLD ?
			    width + text_width(table->is_short ? suffixes.brief : suffixes.full) :
			    MIN(width, NAME_LEAST_WIDTH) + text_width(suffixes.brief);

	if (site)
		add_site(table, site, least);
	add_name(page, ink, name,
		 page->column + width + text_width(suffixes.full) <= page->width ? suffixes.full :
										   suffixes.brief);
	print_caller(table, site);
	free(suffixes.full);
	free(suffixes.brief);
}

static void begin_detail(struct table *table, uint64_t ns)
{
	page_add(table->page, INK_PLAIN, "%*s  ", DETAIL_INDENT + 7,
		 units_duration(ns / table->steps).text);
}

/* " x12". Times a step have no count beside them. */
static struct unit_text times_of(uint64_t count)
{
	struct unit_text times = { "" };

	if (count)
		snprintf(times.text, sizeof(times.text), " x%lu", count);
	return times;
}

static void print_group(struct table *table, const struct work_group *group)
{
	const struct work_total *largest = &group->largest;
	const char *when = group->key.work.before_trace ? ", launched before the trace" : "";
	size_t more = group->kernels - 1;
	struct unit_text times = times_of(largest->count);
	struct suffixes suffixes;

	if (more) {
		suffixes.full = alloc_printf("%s%s and %zu more kernel%s%s", times.text,
					     *times.text ? "," : "", more, plural(more), when);
		suffixes.brief =
			alloc_printf("%s +%zu kernel%s%s", times.text, more, plural(more), when);
	} else {
		suffixes.full = alloc_printf("%s%s", times.text, when);
		suffixes.brief = alloc_string(suffixes.full);
	}
	begin_detail(table, group->ns);
	end_row(table, group->key.work.site, INK_PLAIN, largest->key.label, suffixes);
	text_site_print_beside(table->page, table->catalog, "from ", group->key.caller,
			       SITE_INDENT + 2);
	text_site_print_origins(table->page, table->catalog, largest->key.site, SITE_INDENT + 2);
}

static void print_absorbed(struct table *table, const struct origin_total *origin)
{
	struct work_groups groups =
		work_groups_of(table->catalog, &origin->absorbed, table->is_short ? 0 : table->top);
	uint64_t least_ns = table->is_short ? origin->blocked_ns / DETAILED_SHARE : 0, other_ns = 0;
	size_t other_kernels = 0;

	for (size_t i = 0; i < groups.all.count; i++) {
		const struct work_group *group = &groups.all.items[i];

		if (i < table->top && group->ns >= least_ns) {
			print_group(table, group);
		} else {
			other_ns += group->ns;
			other_kernels += group->kernels;
		}
	}
	if (other_kernels && other_ns >= least_ns) {
		begin_detail(table, other_ns);
		page_add(table->page, INK_FAINT, "%zu other kernel%s", other_kernels,
			 plural(other_kernels));
		page_end_line(table->page);
	}
	array_free(&groups.all);
}

static void print_other_parts(struct table *table, const struct origin_total *origin)
{
	struct page *page = table->page;
	uint64_t minor_ns = 0;
	unsigned int minor = 0;

	for (int part = PART_DEVICE_WORK + 1; part < PART_COUNT; part++) {
		uint64_t ns = origin->part_ns[part];

		if (ns && ns >= origin->blocked_ns / NOTABLE_SHARE) {
			begin_detail(table, ns);
			page_add(page, part == PART_UNEXPLAINED ? INK_WARNING : INK_FAINT, "%s",
				 part_meanings[part]);
			page_end_line(page);
		} else if (ns) {
			minor_ns += ns;
			minor |= 1U << part;
		}
	}
	if (!minor)
		return;
	begin_detail(table, minor_ns);
	for (int part = 0; part < PART_COUNT; part++) {
		if (minor >> part & 1)
			page_add(page, INK_FAINT, "%s%s", part_labels[part],
				 minor >> (part + 1) ? ", " : "");
	}
	page_end_line(page);
}

/* A thread that is kept from returning leaves no device record, but the idle rows tell of it. */
static bool print_idle_cause(struct table *table, const struct origin_total *origin, uint64_t ns)
{
	uint32_t site = origin->key.stack;
	uint32_t caller = site ? catalog_site(table->catalog, site)->caller : 0;

	if (!table->idle)
		return false;
	array_each(row, &table->idle->rows) {
		if ((row->site != site && (!caller || row->site != caller)) || row->ns < ns / 2 ||
		    (row->cause != IDLE_CPU_STARVED && row->cause != IDLE_THROTTLED))
			continue;
		page_add(table->page, INK_WARNING, "no kernel ran: the thread was mostly %s",
			 idle_cause_phrases[row->cause]);
		page_end_line(table->page);
		return true;
	}
	return false;
}

static void print_notable_parts(struct table *table, const struct origin_total *origin)
{
	for (int part = PART_DEVICE_WORK + 1; part <= PART_QUEUED; part++) {
		uint64_t ns = origin->part_ns[part] +
			      (part == PART_QUEUED ? origin->part_ns[PART_DRIVER] : 0);

		if (!ns || ns < origin->blocked_ns / NOTABLE_SHARE)
			continue;
		begin_detail(table, ns);
		if (part == PART_UNEXPLAINED && print_idle_cause(table, origin, ns))
			continue;
		page_add(table->page, part == PART_UNEXPLAINED ? INK_WARNING : INK_FAINT, "%s",
			 part == PART_QUEUED ? "latency: kernels starting, and the call returning" :
					       part_meanings[part]);
		page_end_line(table->page);
	}
}

static void print_outstanding(struct table *table, const struct origin_total *origin)
{
	const struct work_total **sorted = work_totals_sorted(&origin->outstanding);
	size_t count = map_count(&origin->outstanding.by_key);
	uint64_t others = 0;

	if (count)
		page_paragraph(table->page, INK_FAINT, DETAIL_INDENT,
			       "Outstanding%s, with no device times:",
			       origin->count > 1 ? " as each of these waits began" : "");
	for (size_t i = 0; i < count; i++) {
		if (i >= table->top) {
			others += sorted[i]->count;
			continue;
		}
		page_pad(table->page, DETAIL_INDENT + 9);
		end_row(table, sorted[i]->key.site, INK_PLAIN, sorted[i]->key.label,
			(struct suffixes){ alloc_printf(" x%lu", sorted[i]->count),
					   alloc_printf(" x%lu", sorted[i]->count) });
	}
	if (others)
		page_paragraph(table->page, INK_FAINT, DETAIL_INDENT + 9, "%lu more", others);
	free(sorted);
}

static void begin_row(struct table *table, size_t row)
{
	page_add(table->page, INK_BOLD, "%9s ",
		 units_duration(table->shares.rows.items[row].amount / table->steps).text);
	if (!table->is_short)
		page_add(table->page, INK_BOLD, "%4s ", shares_text(&table->shares, row).text);
	page_pad(table->page, table->page->column + 1);
}

static void print_heading(struct table *table, const struct origin_total *origin)
{
	const struct wait_origin *key = &origin->key;
	const char *cause = wording_cause(key);
	/* A copy whose sync is on another line has a row of its own, which no sync counts. */
	uint64_t count = origin->count ?: origin->calls;
	char *calls, *remark;

	if (!origin->count && origin->calls)
		calls = alloc_string(catalog_text(table->catalog, key->copy_api));
	else if (wait_origin_is_paired(key))
		calls = alloc_printf("%s + %s", catalog_text(table->catalog, key->copy_api),
				     catalog_text(table->catalog, key->sync_api));
	else
		calls = alloc_string(catalog_text(table->catalog, key->api));
	if (key->cause == WAIT_POLLING && origin->calls)
		remark = alloc_printf(" (%s, %lu call%s)", cause, origin->calls,
				      plural(origin->calls));
	else
		remark = cause ? alloc_printf(" (%s)", cause) : alloc_string("");
	table->last_caller = 0;
	end_row(table, key->stack, INK_BOLD, calls,
		(struct suffixes){ alloc_printf("%s%s", times_of(count).text, remark),
				   alloc_string(times_of(count).text) });
	free(calls);
	free(remark);
}

static int widest_site(const struct catalog *catalog, const struct work_totals *totals)
{
	const struct work_total *work;
	int width = 0;

	map_each(work, &totals->by_key) {
		if (work->key.site)
			width = MAX(width, text_site_width(catalog, work->key.site));
	}
	return width;
}

static void choose_name_column(struct table *table, const struct origin_total *origin)
{
	int width = MAX(widest_site(table->catalog, &origin->absorbed),
			widest_site(table->catalog, &origin->outstanding));
	int half = (table->page->width - SITE_INDENT) / 2;

	if (origin->key.stack)
		width = MAX(width, text_site_width(table->catalog, origin->key.stack));
	if (width + 2 > half && table->page->width < SIDE_BY_SIDE_WIDTH)
		table->name_column = 0;
	else
		table->name_column = SITE_INDENT + MIN(width + 2, half);
}

/* A copy and the sync that follows it read as one wait, and so do like waits of several ranks. */
static struct wait_origin row_key(struct wait_origin key)
{
	if (!key.tid)
		key.process = 0;
	return wait_origin_merged(key);
}

static uint64_t blocked_in_row(const struct process_total *member, const void *row)
{
	const struct origin_total *origin;
	uint64_t blocked_ns = 0;

	map_each(origin, &member->origins) {
		struct wait_origin key = row_key(origin->key);

		if (!memcmp(&key, row, sizeof(key)))
			blocked_ns += origin->blocked_ns;
	}
	return blocked_ns;
}

static void print_spread(struct table *table, const struct origin_total *row)
{
	char *text = text_ranks_spread(table->catalog,
				       rank_group_spread(table->group, blocked_in_row, &row->key));

	page_paragraph(table->page, INK_PLAIN, DETAIL_INDENT, "Per rank: %s.", text);
	free(text);
}

static void print_origin(struct table *table, const struct origin_total *origin)
{
	bool detailed = origin->blocked_ns >= table->blocked_ns / DETAILED_SHARE;

	choose_name_column(table, origin);
	print_heading(table, origin);
	if (table->is_short) {
		detailed = table->top && origin->blocked_ns >= table->blocked_ns / NOTABLE_SHARE;
	} else if (origin->key.tid) {
		char *thread = wording_thread(table->catalog, origin->key.process, origin->key.tid);

		page_paragraph(table->page, INK_FAINT, DETAIL_INDENT, "On %s.", thread);
		free(thread);
	} else if (table->group->members.count > 1) {
		print_spread(table, origin);
	}
	if (detailed) {
		print_absorbed(table, origin);
		(table->is_short ? print_notable_parts : print_other_parts)(table, origin);
		print_outstanding(table, origin);
	}
	if (table->is_short)
		return;
	if (origin->inferred)
		page_paragraph(table->page, INK_FAINT, DETAIL_INDENT,
			       "Inferred: the trace does not record all that %s waited for%s.",
			       origin->count == 1 ? "this call" : "these calls",
			       origin->part_ns[PART_OTHER_WORK] ?
				       ", so some other work may have been awaited" :
				       "");
	text_savings_print_row(table->page, table->context, table->group, origin, DETAIL_INDENT,
			       detailed);
}

/* A copy with its sync is counted by the sync. */
static void add_row(struct table *table, struct map *rows, const struct origin_total *origin)
{
	struct origin_total row = *origin;

	if (wait_origin_is_paired(&row.key) && row.key.cause == WAIT_COPY) {
		row.count = 0;
		/* Such a copy proves nothing done, so the sync lists the same launches. */
		if (strstr(catalog_text(table->catalog, row.key.api), "Async"))
			row.outstanding = (struct work_totals){ 0 };
	}
	row.key = row_key(row.key);
	origin_total_merge(map_obtain(rows, &row.key, struct origin_total), &row);
	table->blocked_ns += row.blocked_ns;
}

/* Returns the rows in order, as a new array. */
static const struct origin_total **print_rows(struct table *table, const struct map *rows,
					      unsigned int most)
{
	const struct origin_total **sorted = summary_sorted(rows, origin_total_compare);
	size_t count = map_count(rows);
	uint64_t other_ns = 0;

	while (table->is_short && count > 1 &&
	       sorted[count - 1]->blocked_ns < table->blocked_ns / NEGLIGIBLE_SHARE)
		count--;
	for (size_t i = 0; i < count; i++) {
		if (i < most)
			shares_add(&table->shares, sorted[i]->blocked_ns);
		else
			other_ns += sorted[i]->blocked_ns;
	}
	shares_add(&table->shares, other_ns);
	shares_settle(&table->shares);
	for (size_t i = 0; i < MIN(count, most); i++) {
		begin_row(table, i);
		print_origin(table, sorted[i]);
	}
	if (count > most) {
		begin_row(table, most);
		page_add(table->page, INK_FAINT, "%zu other place%s", count - most,
			 plural(count - most));
		page_end_line(table->page);
	}
	shares_free(&table->shares);
	return sorted;
}

void text_table_print_short(struct page *page, const struct output_context *context,
			    const struct map *origins, bool feeders, uint64_t steps,
			    unsigned int most, unsigned int absorbed)
{
	struct table table = { page, context->catalog, absorbed, .is_short = true, .steps = steps };
	const struct origin_total *origin;
	struct map rows = { 0 };

	map_each(origin, origins) {
		if (!origin->key.tid == feeders)
			add_row(&table, &rows, origin);
		if (steps > 1)
			table.idle = &advice_of(context->advice, origin->key.process)->idle;
	}
	free(print_rows(&table, &rows, most));
	origin_totals_free(&rows);
}

void text_table_print(struct page *page, const struct output_context *context,
		      const struct rank_group *group, bool feeders)
{
	struct table table = { page, context->catalog, context->top, group, context, .steps = 1 };
	const struct origin_total *origin, **sorted;
	struct map rows = { 0 };

	array_each(member, &group->members) {
		map_each(origin, &(*member)->origins) {
			if (!origin->key.tid == feeders)
				add_row(&table, &rows, origin);
		}
	}
	sorted = print_rows(&table, &rows, context->top);
	if (feeders)
		text_savings_print_together(page, context, group, sorted, map_count(&rows));
	free(sorted);
	origin_totals_free(&rows);
}
