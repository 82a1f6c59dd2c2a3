// SPDX-License-Identifier: BSD-2-Clause
/*
 * What may be shown of the user's source. Comments are left out, and each string literal but a
 * device's name becomes "...". Text that cannot be told from a literal or a comment is not shown.
 */
#pragma once

#include <stdint.h>

#include "model/source_words.h"

/*
 * A line of a whole file as a new string, without its indentation; NULL if there is nothing to
 * show. A line that leaves a bracket or a string open is joined with those that close it.
 */
char *source_statement_at(const char *file_text, uint32_t line, enum source_language language,
			  bool keep_strings);

/* The same for a statement without its file, which may have begun inside a string or a comment. */
char *source_statement_alone(const char *statement, enum source_language language);
