// SPDX-License-Identifier: BSD-2-Clause
#include "output/timeline/drawing.h"

#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "output/text_site.h"
#include "output/wording.h"

#define NARROW_WIDTH 70
#define TICK_COLUMNS 16
#define LEGEND_INDENT 14
#define OTHER_WAIT '0'
#define OTHER_WORK '#'
#define OTHER_CAUSE '~'

struct drawing {
	struct page *page;
	const struct catalog *catalog;
	uint32_t process;
	unsigned int top;
	struct grid *grid;
	bool drawn[128]; /* by symbol */
};

static int label_width(const struct page *page)
{
	return page->width < NARROW_WIDTH ? 11 : 18;
}

size_t drawing_columns(const struct page *page)
{
	return page->width - label_width(page);
}

static uint64_t column_ns(const struct grid *grid)
{
	return MAX(span_length_ns(grid->span) / grid->columns, 1);
}

/* Seconds since the trace began, as --from takes them, with digits enough to tell columns apart. */
static struct unit_text offset_text(const struct drawing *drawing, uint64_t time_ns)
{
	struct unit_text result;
	int decimals = 0;

	for (uint64_t unit_ns = NS_PER_S; unit_ns > column_ns(drawing->grid); unit_ns /= 10)
		decimals++;
	snprintf(result.text, sizeof(result.text), "%.*fs", decimals,
		 (double)time_since(time_ns, drawing->catalog->trace.start_ns) / NS_PER_S);
	return result;
}

static void print_title(struct drawing *drawing)
{
	const struct grid *grid = drawing->grid;
	struct page *page = drawing->page;
	char *name = wording_process(drawing->catalog, drawing->process);

	page_add(page, INK_BOLD, "%s", name);
	page_end_line(page);
	page_paragraph(page, INK_PLAIN, 0, "--from %s --to %s: %s, and %s to a column",
		       offset_text(drawing, grid->span.start_ns).text,
		       offset_text(drawing, grid->span.end_ns).text,
		       units_duration(span_length_ns(grid->span)).text,
		       units_duration(column_ns(grid)).text);
	if (!(catalog_process(drawing->catalog, drawing->process)->flags & PROCESS_DEVICE_TIMES))
		page_paragraph(page, INK_WARNING, 0,
			       "It has no device times, so no stream is shown.");
	page_end_line(page);
	for (size_t column = 0; column < grid->columns; column += TICK_COLUMNS) {
		struct unit_text tick = offset_text(drawing, grid_column_start(grid, column));

		if (column + strlen(tick.text) >= grid->columns ||
		    page->column > label_width(page) + (int)column)
			continue;
		page_pad(page, label_width(page) + (int)column);
		page_add(page, INK_FAINT, "|%s", tick.text);
	}
	page_end_line(page);
	free(name);
}

static int by_time(const void *a, const void *b)
{
	const struct legend_item *left = *(const struct legend_item *const *)a,
				 *right = *(const struct legend_item *const *)b;

	return ORDER_OF(right->key.is_cause, left->key.is_cause)       ?:
		       ORDER_OF(!!left->key.label, !!right->key.label) ?:
		       ORDER_OF(right->ns, left->ns)		       ?:
		       ORDER_OF(left->id, right->id);
}

static void assign_symbols(struct drawing *drawing, struct legend_item **legend)
{
	unsigned int waits = 0, kernels = 0, causes = 0;

	for (size_t i = 0; i < map_count(&drawing->grid->legend); i++) {
		if (legend[i]->key.is_cause)
			legend[i]->symbol =
				(char)(causes < MIN(drawing->top, 26) &&
						       legend[i]->ns * 2 >=
							       column_ns(drawing->grid) ?
					       'A' + causes++ :
					       OTHER_CAUSE);
		else if (legend[i]->key.label)
			legend[i]->symbol =
				(char)(kernels < MIN(drawing->top, 26) ? 'a' + kernels++ :
									 OTHER_WORK);
		else
			legend[i]->symbol =
				(char)(waits < MIN(drawing->top, 9) ? '1' + waits++ : OTHER_WAIT);
	}
	drawing->grid->idle.symbol = '!';
	drawing->grid->unknown.symbol = '?';
}

static bool is_filled(const struct grid *grid, const struct cell *cell)
{
	return cell->legend_item && cell->covered_ns * 2 >= column_ns(grid);
}

static char symbol_of(const struct grid *grid, const struct grid_row *row, size_t column)
{
	const struct cell *cell = &row->cells[column];

	if (!is_filled(grid, cell))
		return (char)(cell->launches ? '|' : cell->legend_item ? '.' : ' ');
	if (row->key.kind == ROW_THREAD && !cell->legend_item->key.is_cause && column &&
	    is_filled(grid, cell - 1) && cell[-1].legend_item == cell->legend_item &&
	    !cell->launches)
		return '=';
	return cell->legend_item->symbol;
}

static char *label_of(const struct drawing *drawing, const struct grid_row_key *key)
{
	bool narrow = drawing->page->width < NARROW_WIDTH;
	const char *name = catalog_thread_name(drawing->catalog, drawing->process, key->number);

	if (key->kind == ROW_IDLE)
		return alloc_printf("GPU %u idle", key->gpu);
	if (key->kind == ROW_STREAM)
		return alloc_printf(narrow ? "GPU %u s%u" : "GPU %u stream %u", key->gpu,
				    key->number);
	if (key->number == catalog_process(drawing->catalog, drawing->process)->pid)
		return alloc_string(narrow ? "main" : "main thread");
	return name && !narrow ? alloc_printf("%u %s", key->number, name) :
				 alloc_printf(narrow ? "%u" : "thread %u", key->number);
}

static void print_row(struct drawing *drawing, const struct grid_row *row)
{
	static const enum ink inks[] = {
		[ROW_THREAD] = INK_BOLD, [ROW_STREAM] = INK_PLAIN, [ROW_IDLE] = INK_WARNING
	};
	struct page *page = drawing->page;
	char *label = label_of(drawing, &row->key),
	     *line = alloc_zeroed(drawing->grid->columns + 1);
	size_t length = 0;

	for (size_t column = 0; column < drawing->grid->columns; column++) {
		line[column] = symbol_of(drawing->grid, row, column);
		drawing->drawn[(int)line[column]] = true;
		length = line[column] == ' ' ? length : column + 1;
	}
	line[length] = '\0';
	page_add_cut(page, INK_PLAIN, page->width - label_width(page) + 1, label);
	page_pad(page, label_width(page));
	page_add_cut(page, inks[row->key.kind], 0, line);
	page_end_line(page);
	free(label);
	free(line);
}

static int by_position(const void *a, const void *b)
{
	const struct grid_row_key *left = &(*(const struct grid_row *const *)a)->key;
	const struct grid_row_key *right = &(*(const struct grid_row *const *)b)->key;

	return ORDER_OF(left->kind != ROW_THREAD, right->kind != ROW_THREAD) ?:
		       ORDER_OF(left->gpu, right->gpu)			     ?:
		       ORDER_OF(left->kind, right->kind)		     ?:
		       ORDER_OF(left->number, right->number);
}

static int by_use(const void *a, const void *b)
{
	const struct grid_row *left = *(const struct grid_row *const *)a,
			      *right = *(const struct grid_row *const *)b;

	return ORDER_OF(right->ns, left->ns)			 ?:
		       ORDER_OF(right->launches, left->launches) ?:
								   by_position(a, b);
}

static void print_rows(struct drawing *drawing)
{
	const struct grid_row **rows = summary_sorted(&drawing->grid->rows, by_use);
	size_t all = map_count(&drawing->grid->rows), kept = 0, shown[ROW_IDLE + 1] = { 0 };

	for (size_t i = 0; i < all; i++) {
		if (rows[i]->cells && shown[rows[i]->key.kind]++ < drawing->top)
			rows[kept++] = rows[i];
	}
	qsort(rows, kept, sizeof(*rows), by_position); /* NOLINT(bugprone-sizeof-expression) */
	for (size_t i = 0; i < kept; i++)
		print_row(drawing, rows[i]);
	if (all > kept)
		page_paragraph(drawing->page, INK_FAINT, 0, "and %zu less busy row%s; see --top",
			       all - kept, plural(all - kept));
	free(rows);
}

static void print_legend_item(struct drawing *drawing, const struct legend_item *legend_item)
{
	const struct catalog *catalog = drawing->catalog;
	struct page *page = drawing->page;
	char *count =
		legend_item->key.is_cause ?
			alloc_string(", while the GPU idles") :
			alloc_printf(" x%lu", MAX(legend_item->count, legend_item->paired_copies));
	char *name = legend_item->key.label ? alloc_string(legend_item->key.label) :
					      catalog_calls(catalog, legend_item->key.copy_api,
							    legend_item->key.api);

	page_add(page, INK_BOLD, " %c", legend_item->symbol);
	page_add(page, INK_PLAIN, " %9s  ", units_duration(legend_item->ns).text);
	if (legend_item->key.site) {
		text_site_add(page, catalog, legend_item->key.site, 0);
		if (page->column + 2 + MIN(text_width(name), page->width / 4) + text_width(count) >
		    page->width)
			page_end_line(page);
		page_pad(page, MAX(page->column, LEGEND_INDENT) + 2);
	}
	page_add_cut(page, INK_PLAIN, text_width(count), name);
	page_add(page, INK_FAINT, "%s", count);
	page_end_line(page);
	text_site_print_caller(page, catalog, legend_item->key.site, LEGEND_INDENT + 2);
	free(name);
	free(count);
}

static void print_legend(struct drawing *drawing, struct legend_item *const *legend)
{
	static const struct {
		char symbol;
		const char *meaning;
	} fixed[] = {
		{ '=', "the wait goes on" },
		{ OTHER_WAIT, "other waits" },
		{ OTHER_CAUSE, "other host work while the GPU idles" },
		{ '|', "launches" },
		{ OTHER_WORK, "other kernels" },
		{ '!', "idle after a wait" },
		{ '?', "work with no device times may have run" },
		{ '.', "less than half of the column" },
	};
	struct page *page = drawing->page;

	page_end_line(page);
	for (size_t i = 0; i < map_count(&drawing->grid->legend); i++) {
		if (legend[i]->symbol != OTHER_WAIT && legend[i]->symbol != OTHER_WORK &&
		    legend[i]->symbol != OTHER_CAUSE)
			print_legend_item(drawing, legend[i]);
	}
	for (size_t i = 0; i < LENGTH_OF(fixed); i++) {
		if (!drawing->drawn[(int)fixed[i].symbol])
			continue;
		if (page->column && page->column + 5 + text_width(fixed[i].meaning) > page->width)
			page_end_line(page);
		page_add(page, INK_BOLD, "%s%c", page->column ? "   " : " ", fixed[i].symbol);
		page_add(page, INK_FAINT, " %s", fixed[i].meaning);
	}
	if (page->column)
		page_end_line(page);
}

void drawing_print(struct page *page, const struct output_context *context, uint32_t process,
		   struct grid *grid)
{
	struct drawing drawing = { page, context->catalog, process, context->top, grid };
	struct legend_item **legend = summary_sorted(&grid->legend, by_time);

	assign_symbols(&drawing, legend);
	print_title(&drawing);
	print_rows(&drawing);
	print_legend(&drawing, legend);
	free(legend);
}
