// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include "output/output.h"

/* Says how to cut an export that is too big for Perfetto's UI. Its calls span the given times. */
void size_warning_check(const struct output_context *context, const struct outfile *file,
			uint64_t first_ns, uint64_t last_ns);
