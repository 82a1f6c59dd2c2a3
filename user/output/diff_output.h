// SPDX-License-Identifier: BSD-2-Clause
/* What `diff` prints; docs/reference/diff.md describes each form. */
#pragma once

#include "base/outfile.h"
#include "diff/diff.h"
#include "output/output.h"

void text_diff_print(const struct diff *diff, unsigned int top, struct outfile *file);
void json_diff_write(const struct diff *diff, struct outfile *file);
/* Each run was observed by an output from html_report_new, which needs no file for this. */
void html_diff_write(const struct diff *diff, struct output *before, struct output *after,
		     struct outfile *file);
