// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns records into varints and back. Times go in a column of their own: they are noise, while
 * all else repeats from step to step and compresses to almost nothing when kept apart from them.
 */
#pragma once

#include "base/array.h"
#include "model/record.h"

struct column {
	ARRAY(uint8_t) bytes;
	size_t read;
};

struct codec {
	struct column shape, time;
	bool broken; /* decoding ran past a column's end */
	/* What the next deltas count from. Each chunk starts from zero. */
	uint64_t host_ns, device_ns;
	uint32_t correlation;
	ARRAY(struct op) ops;
	ARRAY(char) text;
};

static inline size_t codec_size(const struct codec *codec)
{
	return codec->shape.bytes.count + codec->time.bytes.count;
}

/* Whether no record is left to decode. */
static inline bool codec_is_read(const struct codec *codec)
{
	return codec->shape.read >= codec->shape.bytes.count;
}

void codec_reset(struct codec *codec);
void codec_encode(struct codec *codec, const struct record *record);

/* Checks the encoding, not the meaning. Pointers in the record hold until the next call. */
bool codec_decode(struct codec *codec, struct record *record);
/* Passes over the next record, which must be there, if it is an optional one and whole. */
bool codec_skip_optional(struct codec *codec);

void codec_free(struct codec *codec);
