// SPDX-License-Identifier: BSD-2-Clause
/* Keeps an export small enough for Perfetto's UI, by leaving out the detail of ordinary steps. */
#pragma once

#include "output/output.h"
#include "output/perfetto/tracks.h"

/*
 * Writes the spooled events: all, or those around the typical and the slowest steps if all would
 * pass the limit. Returns how large the export would have been, or 0 if it is whole.
 */
uint64_t detail_release(const struct output_context *context, struct tracks *tracks, uint64_t limit,
			struct span spooled);
