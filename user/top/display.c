// SPDX-License-Identifier: BSD-2-Clause
#include "top/display.h"

#include "base/clock.h"
#include "output/wording.h"
#include "top/screen.h"

/* A smaller terminal gets only the table. */
#define FRAMED_HEIGHT_LEAST 8
#define FOOTER_LINES 2

static const char sort_keys[TOP_COLUMN_COUNT] = {
	[TOP_PID] = 'p',  [TOP_BLOCKED] = 'b', [TOP_OPEN] = 'o',      [TOP_LAUNCHES] = 'l',
	[TOP_IDLE] = 'i', [TOP_RANK] = 'k',    [TOP_CONTAINER] = 'c', [TOP_PROGRAM] = 'n',
};

/* Moves the page's lines to the screen. Returns the line after them. */
static int put_page(struct page *page, int y, enum screen_style style)
{
	array_push(&page->text, '\0');
	for (const char *line = page->text.items; *line; line = strchr(line, '\n') + 1)
		screen_put_line(y++, style, line);
	page->text.count = 0;
	return y;
}

static void add_title(const struct top_display *display, struct page *page)
{
	size_t count = display->table.listed.rows.count;
	size_t silent = time_since(display->cuda_processes, count);
	size_t last = MIN(display->first_row + display->rows_per_page, count);
	char *shown = last - display->first_row < count ?
			      alloc_printf("%zu-%zu of ", display->first_row + 1, last) :
			      alloc_string("");
	char *silence = silent ? alloc_printf(", %zu with no call seen", silent) : alloc_string("");
	char *losses = display->lost ? alloc_printf("%lu record%s lost", display->lost,
						    plural(display->lost)) :
				       alloc_string("nothing lost");

	page_add(page, INK_PLAIN, "%s%zu CUDA process%s%s, %s. The last %d s of %s", shown, count,
		 plural_es(count), silence, losses, RECENT_SPAN_S, display->scope);
	page_end_line(page);
	free(shown);
	free(silence);
	free(losses);
}

static void draw_footer(int y)
{
	const char *message = screen_message();

	screen_put_line(
		y, STYLE_FAINT,
		*message ?
			message :
			"? not measured   ~ not timed: most often pending, or last before the open wait");
	screen_put_line(y + 1, STYLE_FAINT,
			"q quit   < > sort   r reverse   Up Down PgUp PgDn scroll");
}

void top_display_draw(struct top_display *display)
{
	struct top_table *table = &display->table;
	size_t count = table->listed.rows.count;
	int height, y = 0, row_lines, table_lines;
	struct page page = { 0 };
	bool framed;

	screen_begin(&page.width, &height);
	top_table_arrange(table, page.width);
	framed = height >= FRAMED_HEIGHT_LEAST;
	row_lines = table->folded ? 2 : 1;
	table_lines = framed ? height - 1 - FOOTER_LINES : height;
	display->rows_per_page = MAX(table_lines / row_lines - 1, 1);
	display->first_row = MIN(display->first_row, time_since(count, display->rows_per_page));
	if (framed) {
		add_title(display, &page);
		y = put_page(&page, y, STYLE_BOLD);
		draw_footer(height - FOOTER_LINES);
	}
	if (table_lines >= 2 * row_lines || !count) {
		top_table_add_heading(table, &page);
		y = put_page(&page, y, STYLE_HEADING);
	}
	for (size_t i = display->first_row;
	     i < MIN(count, display->first_row + display->rows_per_page); i++) {
		const struct recent_row *row = &table->listed.rows.items[i];

		top_table_add_row(table, row, &page);
		y = put_page(&page, y, row->open_ns ? STYLE_BOLD : STYLE_PLAIN);
	}
	screen_show();
	array_free(&page.text);
}

static void sort_by(struct top_display *display, int column)
{
	display->table.order = (struct top_order){ (column + TOP_COLUMN_COUNT) % TOP_COLUMN_COUNT };
	display->first_row = 0;
}

bool top_display_take_key(struct top_display *display, int key)
{
	struct top_order *order = &display->table.order;

	for (int column = 0; column < TOP_COLUMN_COUNT; column++) {
		if (key == sort_keys[column])
			sort_by(display, column);
	}
	if (key == '<' || key == SCREEN_LEFT)
		sort_by(display, (int)order->by - 1);
	else if (key == '>' || key == SCREEN_RIGHT)
		sort_by(display, (int)order->by + 1);
	else if (key == 'r')
		order->reversed = !order->reversed;
	else if (key == SCREEN_UP || key == SCREEN_PAGE_UP)
		display->first_row = time_since(display->first_row,
						key == SCREEN_UP ? 1 : display->rows_per_page);
	else if (key == SCREEN_DOWN || key == SCREEN_PAGE_DOWN)
		display->first_row += key == SCREEN_DOWN ? 1 : display->rows_per_page;
	return key != 'q' && key != 'Q';
}
