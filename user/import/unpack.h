// SPDX-License-Identifier: BSD-2-Clause
/* What a compressed input or an archive holds, read front to back. Nothing is written out. */
#pragma once

#include "import/input.h"

struct unpacker;

struct unpacker *unpacker_new(struct input *packed);
/*
 * The next input inside, which holds until the next call; NULL after the last. A compression has
 * exactly one, with the same path and with any fault. An archive has one for each file.
 */
struct input *unpacker_next(struct unpacker *unpacker);
/* After an archive's last file: whether it broke off, so that more may have been in it. */
enum input_fault unpacker_fault(const struct unpacker *unpacker);
void unpacker_free(struct unpacker *unpacker);

static inline bool format_is_packed(enum input_format format)
{
	return format >= FORMAT_GZIP;
}

static inline bool format_is_archive(enum input_format format)
{
	return format >= FORMAT_TAR;
}
