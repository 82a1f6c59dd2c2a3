// SPDX-License-Identifier: BSD-2-Clause
/* The text report's sentences on what removing waits would gain. */
#pragma once

#include "analysis/ranks.h"
#include "output/output.h"
#include "output/page.h"

/* Under a row of the table. A row that is not detailed gets a saving only if that is notable. */
void text_savings_print_row(struct page *page, const struct output_context *context,
			    const struct rank_group *group, const struct origin_total *row,
			    int indent, bool detailed);

/* Under the table: its rows together, and the assumptions. */
void text_savings_print_together(struct page *page, const struct output_context *context,
				 const struct rank_group *group, const struct origin_total **rows,
				 size_t count);
