// SPDX-License-Identifier: BSD-2-Clause
/* A span of one process, cut into as many columns as the terminal has room for. */
#pragma once

#include "analysis/timeline.h"
#include "base/array.h"
#include "base/map.h"

enum row_kind {
	ROW_THREAD,
	ROW_STREAM,
	ROW_IDLE,
};

/* A place that waits, a kernel from one site, or what a thread did while the GPU idled. */
struct legend_item {
	struct legend_item_key {
		const char *label; /* a kernel's or a cause's; NULL for a wait */
		uint32_t site;
		uint32_t api, copy_api; /* strings, of a wait */
		uint32_t is_cause;
	} key;
	uint32_t id;
	uint64_t ns, count;
	uint64_t paired_copies; /* counted apart from their syncs, which may have another line */
	char symbol;
};

struct cell {
	const struct legend_item *legend_item; /* the one that fills most of it, if any does */
	uint64_t lead_ns;
	uint64_t covered_ns;
	bool launches;
};

struct grid_row {
	struct grid_row_key {
		uint32_t kind;
		uint32_t gpu; /* its ordinal */
		uint32_t number;
	} key;
	uint64_t ns, launches;
	struct cell *cells; /* NULL for a row past the limit, which is only counted */
};

struct grid {
	uint32_t process;
	struct span span; /* never empty */
	size_t columns;
	struct map rows;
	struct map legend;
	struct legend_item idle, unknown;
};

struct grid_row *grid_row(struct grid *grid, const struct grid_row_key *key);
struct legend_item *grid_legend_item(struct grid *grid, const struct legend_item_key *key);
void grid_paint(struct grid *grid, struct grid_row *row, struct legend_item *legend_item,
		uint64_t start_ns, uint64_t end_ns);
void grid_mark_launch(struct grid *grid, struct grid_row *row, uint64_t time_ns);
uint64_t grid_column_start(const struct grid *grid, size_t column);
void grid_free(struct grid *grid);
