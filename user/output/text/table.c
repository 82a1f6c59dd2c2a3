// SPDX-License-Identifier: BSD-2-Clause
#include "output/text/table.h"

#include "base/text.h"
#include "base/units.h"
#include "output/shares.h"
#include "output/text/ranks.h"
#include "output/text/savings.h"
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

struct table {
	struct page *page;
	const struct catalog *catalog;
	unsigned int top;
	const struct rank_group *group;
	const struct output_context *context;
	uint64_t blocked_ns;
	struct shares shares;
	int name_column;      /* in the current origin; 0 if names go below their sites */
	uint32_t last_caller; /* the site that was last shown as a caller */
};

/* The kernels launched from one site; or one kernel, where sites are not known. */
struct work_group {
	struct work_key key;
	uint64_t ns;
	const struct work_total *largest;
	size_t kernels;
};

/* What follows a name: new strings. */
struct suffixes {
	char *full, *brief;
};

static const char *const part_meanings[PART_COUNT] = {
	[PART_UNEXPLAINED] = "unexplained: no device record covers this time",
	[PART_OTHER_WORK] = "other work: the GPU ran something that was not awaited",
	[PART_QUEUED] = "queued: launch latency",
	[PART_DRIVER] = "driver: returning, once no awaited work was left",
};

static int by_work(const struct work_total *left, const struct work_total *right)
{
	return ORDER_OF(right->ns, left->ns)			 ?:
		       ORDER_OF(right->count, left->count)	 ?:
		       strcmp(left->key.label, right->key.label) ?:
		       ORDER_OF(left->key.site, right->key.site) ?:
		       ORDER_OF(left->key.before_trace, right->key.before_trace);
}

static int by_work_pointer(const void *a, const void *b)
{
	return by_work(*(const struct work_total *const *)a, *(const struct work_total *const *)b);
}

static int by_group(const void *a, const void *b)
{
	const struct work_group *left = *(const struct work_group *const *)a;
	const struct work_group *right = *(const struct work_group *const *)b;

	return ORDER_OF(right->ns, left->ns) ?: by_work(left->largest, right->largest);
}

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
	int least = ink == INK_BOLD ? width + text_width(suffixes.full) :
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

static void begin_detail(struct page *page, uint64_t ns)
{
	page_add(page, INK_PLAIN, "%*s  ", DETAIL_INDENT + 7, units_duration(ns).text);
}

static void print_group(struct table *table, const struct work_group *group)
{
	const struct work_total *largest = group->largest;
	const char *when = group->key.before_trace ? ", launched before the trace" : "";
	size_t more = group->kernels - 1;
	struct suffixes suffixes;

	if (more) {
		suffixes.full = alloc_printf(" x%lu, and %zu more kernel%s%s", largest->count, more,
					     plural(more), when);
		suffixes.brief = alloc_printf(" x%lu +%zu kernel%s%s", largest->count, more,
					      plural(more), when);
	} else {
		suffixes.full = alloc_printf(" x%lu%s", largest->count, when);
		suffixes.brief = alloc_string(suffixes.full);
	}
	begin_detail(table->page, group->ns);
	end_row(table, group->key.site, INK_PLAIN, largest->key.label, suffixes);
}

static void print_absorbed(struct table *table, const struct origin_total *origin)
{
	const struct work_group **sorted;
	const struct work_total *work;
	struct map groups = { 0 };
	uint64_t other_ns = 0;
	size_t other_kernels = 0;

	map_each(work, &origin->absorbed.by_key) {
		struct work_key key = work->key;
		struct work_group *group;

		/* Where there is room, every kernel gets its own row. */
		if (key.site && map_count(&origin->absorbed.by_key) > table->top)
			key.label = NULL;
		group = map_obtain(&groups, &key, struct work_group);
		group->ns += work->ns;
		if (!group->kernels++ || by_work(work, group->largest) < 0)
			group->largest = work;
	}
	sorted = summary_sorted(&groups, by_group);
	for (size_t i = 0; i < map_count(&groups); i++) {
		if (i < table->top) {
			print_group(table, sorted[i]);
		} else {
			other_ns += sorted[i]->ns;
			other_kernels += sorted[i]->kernels;
		}
	}
	if (other_kernels) {
		begin_detail(table->page, other_ns);
		page_add(table->page, INK_FAINT, "%zu other kernel%s", other_kernels,
			 plural(other_kernels));
		page_end_line(table->page);
	}
	free(sorted);
	map_free(&groups);
}

static void print_other_parts(struct page *page, const struct origin_total *origin)
{
	uint64_t minor_ns = 0;
	unsigned int minor = 0;

	for (int part = PART_DEVICE_WORK + 1; part < PART_COUNT; part++) {
		uint64_t ns = origin->part_ns[part];

		if (ns && ns >= origin->blocked_ns / NOTABLE_SHARE) {
			begin_detail(page, ns);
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
	begin_detail(page, minor_ns);
	for (int part = 0; part < PART_COUNT; part++) {
		if (minor >> part & 1)
			page_add(page, INK_FAINT, "%s%s", part_labels[part],
				 minor >> (part + 1) ? ", " : "");
	}
	page_end_line(page);
}

static void print_outstanding(struct table *table, const struct origin_total *origin)
{
	const struct work_total **sorted =
		summary_sorted(&origin->outstanding.by_key, by_work_pointer);
	size_t count = map_count(&origin->outstanding.by_key);
	uint64_t others = 0;

	if (count)
		page_paragraph(table->page, INK_FAINT, DETAIL_INDENT,
			       "Outstanding, with no device times:");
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
	page_add(table->page, INK_BOLD, "%9s %4s  ",
		 units_duration(table->shares.rows.items[row].amount).text,
		 shares_text(&table->shares, row).text);
}

static void print_heading(struct table *table, const struct origin_total *origin)
{
	const struct wait_origin *key = &origin->key;
	const char *cause = wording_cause(key);
	/* A copy whose sync is on another line has a row of its own, which no sync counts. */
	uint64_t count = origin->count ?: origin->calls;
	char *calls, *remark;

	if (!origin->count)
		calls = alloc_string(catalog_text(table->catalog, key->copy_api));
	else if (wait_origin_is_paired(key))
		calls = alloc_printf("%s + %s", catalog_text(table->catalog, key->copy_api),
				     catalog_text(table->catalog, key->sync_api));
	else
		calls = alloc_string(catalog_text(table->catalog, key->api));
	if (key->cause == WAIT_POLLING)
		remark = alloc_printf(" (%s, %lu calls)", cause, origin->calls);
	else
		remark = cause ? alloc_printf(" (%s)", cause) : alloc_string("");
	table->last_caller = 0;
	end_row(table, key->stack, INK_BOLD, calls,
		(struct suffixes){ alloc_printf(" x%lu%s", count, remark),
				   alloc_printf(" x%lu", count) });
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
	if (origin->key.tid) {
		char *thread = wording_thread(table->catalog, origin->key.process, origin->key.tid);

		page_paragraph(table->page, INK_FAINT, DETAIL_INDENT, "On %s.", thread);
		free(thread);
	} else if (table->group->members.count > 1) {
		print_spread(table, origin);
	}
	if (detailed) {
		print_absorbed(table, origin);
		print_other_parts(table->page, origin);
		print_outstanding(table, origin);
	}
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

void text_table_print(struct page *page, const struct output_context *context,
		      const struct rank_group *group, bool feeders)
{
	unsigned int top = context->top;
	struct table table = { page, context->catalog, top, group, context };
	const struct origin_total *origin, **sorted;
	struct map rows = { 0 };
	uint64_t other_ns = 0;
	size_t count;

	array_each(member, &group->members) {
		map_each(origin, &(*member)->origins) {
			if (!origin->key.tid == feeders)
				add_row(&table, &rows, origin);
		}
	}
	count = map_count(&rows);
	sorted = summary_sorted(&rows, origin_total_compare);
	for (size_t i = 0; i < count; i++) {
		if (i < top)
			shares_add(&table.shares, sorted[i]->blocked_ns);
		else
			other_ns += sorted[i]->blocked_ns;
	}
	shares_add(&table.shares, other_ns);
	shares_settle(&table.shares);
	for (size_t i = 0; i < MIN(count, top); i++) {
		begin_row(&table, i);
		print_origin(&table, sorted[i]);
	}
	if (count > top) {
		begin_row(&table, top);
		page_add(page, INK_FAINT, "%zu other place%s", count - top, plural(count - top));
		page_end_line(page);
	}
	if (feeders)
		text_savings_print_together(page, context, group, sorted, count);
	free(sorted);
	shares_free(&table.shares);
	origin_totals_free(&rows);
}
