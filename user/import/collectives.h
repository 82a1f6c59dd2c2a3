// SPDX-License-Identifier: BSD-2-Clause
/* What a profile says of its communication kernels: their arguments, ranges and names. */
#pragma once

#include "import/chrome_json.h"
#include "import/job_file.h"
#include "import/table.h"

/* Takes what PyTorch has written into a kernel's arguments since 2.2, if anything. */
void collectives_take_arguments(struct profile *profile, struct table *table,
				const struct chrome_event *kernel);

/*
 * Follows join_table. Leaves the table a collective for each communication kernel, in the order
 * of the operations, and gives the file their ends.
 */
void collectives_assign(struct profile *profile, struct table *table, struct job_file *file);
