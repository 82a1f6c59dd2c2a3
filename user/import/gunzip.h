// SPDX-License-Identifier: BSD-2-Clause
/*
 * gzip is left to zlib. libarchive's reader of it checks no checksum, so a damaged trace would pass
 * for whole, and of a file that is cut short it drops up to the last 64 KiB.
 */
#pragma once

#include <zlib.h>

#include "import/input.h"

struct gunzip {
	struct input_source source;
	struct input *packed, *content;
	z_stream stream;
	bool between_members;
};

/* Opens content as what packed holds. Close that first. */
void gunzip_open(struct gunzip *gunzip, struct input *packed, struct input *content);
void gunzip_close(struct gunzip *gunzip);
