// SPDX-License-Identifier: BSD-2-Clause
#include "output/timeline/grid.h"

#include "base/clock.h"

/* A program may make a stream for each request. */
#define ROWS_MAX 1024

struct grid_row *grid_row(struct grid *grid, const struct grid_row_key *key)
{
	struct grid_row *row = map_obtain(&grid->rows, key, struct grid_row);

	if (!row->cells && map_count(&grid->rows) <= ROWS_MAX)
		row->cells = alloc_zeroed(grid->columns * sizeof(*row->cells));
	return row;
}

struct legend_item *grid_legend_item(struct grid *grid, const struct legend_item_key *key)
{
	struct legend_item *legend_item = map_obtain(&grid->legend, key, struct legend_item);

	legend_item->id = legend_item->id ?: map_count(&grid->legend);
	return legend_item;
}

uint64_t grid_column_start(const struct grid *grid, size_t column)
{
	return grid->span.start_ns +
	       (uint64_t)((__uint128_t)span_length_ns(grid->span) * column / grid->columns);
}

static size_t column_of(const struct grid *grid, uint64_t time_ns)
{
	__uint128_t offset_ns = time_since(time_ns, grid->span.start_ns);

	return MIN(grid->columns - 1,
		   (size_t)(offset_ns * grid->columns / (grid->span.end_ns - grid->span.start_ns)));
}

/* Boyer and Moore's majority vote, by time. */
static void vote(struct cell *cell, const struct legend_item *legend_item, uint64_t ns)
{
	cell->covered_ns += ns;
	if (cell->legend_item == legend_item) {
		cell->lead_ns += ns;
	} else if (cell->legend_item && cell->lead_ns >= ns) {
		cell->lead_ns -= ns;
	} else {
		cell->legend_item = legend_item;
		cell->lead_ns = ns - cell->lead_ns;
	}
}

void grid_paint(struct grid *grid, struct grid_row *row, struct legend_item *legend_item,
		uint64_t start_ns, uint64_t end_ns)
{
	struct span shown = span_clip((struct span){ start_ns, end_ns }, grid->span);
	uint64_t ns = span_length_ns(shown);

	legend_item->ns += ns;
	row->ns += ns;
	if (!row->cells)
		return;
	for (size_t column = column_of(grid, shown.start_ns);
	     column <= column_of(grid, shown.start_ns + MAX(ns, 1) - 1); column++) {
		struct span cell = { grid_column_start(grid, column),
				     grid_column_start(grid, column + 1) };

		vote(&row->cells[column], legend_item, span_length_ns(span_clip(shown, cell)));
	}
}

void grid_mark_launch(struct grid *grid, struct grid_row *row, uint64_t time_ns)
{
	row->launches++;
	if (row->cells)
		row->cells[column_of(grid, time_ns)].launches = true;
}

void grid_free(struct grid *grid)
{
	struct grid_row *row;

	map_each(row, &grid->rows)
		free(row->cells);
	map_free(&grid->rows);
	map_free(&grid->legend);
}
