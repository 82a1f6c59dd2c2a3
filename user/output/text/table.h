// SPDX-License-Identifier: BSD-2-Clause
/* The text report's table: origins that waited, and under each what it absorbed. */
#pragma once

#include "analysis/ranks.h"
#include "output/output.h"
#include "output/page.h"

/* Prints the origins of the threads that feed the GPU, or else of those that only wait. */
void text_table_print(struct page *page, const struct output_context *context,
		      const struct rank_group *group, bool feeders);
