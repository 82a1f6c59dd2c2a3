// SPDX-License-Identifier: BSD-2-Clause
/* What a file is. Its content decides; its name speaks only where the content cannot. */
#pragma once

#include "import/input.h"

#define NOT_A_TRACE \
	"is not a recording (-o FILE.gtrace), a PyTorch profiler trace or an Nsight Systems SQLite export"

/* By the first chunk. */
enum input_format recognise_format(const struct input *input);

/* Both take FORMAT_OTHER, and give the rest of a sentence that begins with the path, or NULL. */
const char *recognise_other_profile(const struct input *input);
const char *recognise_spoilt_file(const struct input *input);

/* What a name says that a file holds. It tells a lost rank from a stray file. */
enum name_kind {
	NAME_OTHER,
	NAME_DATA, /* JSON or SQLite, which may be anything */
	NAME_TRACE,
	NAME_ARCHIVE,
};

enum name_kind recognise_name(const char *path);

/*
 * Hidden files and folders, what macOS adds to an archive, and a recording that was replaced. name
 * may go on after a slash.
 */
bool recognise_clutter(const char *name);
