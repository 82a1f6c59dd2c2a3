// SPDX-License-Identifier: BSD-2-Clause
#include "recording/chunk.h"

#include <zstd.h>

/*
 * The small tables of level 1, with the search of level 6. That finds a step's calls again after
 * each thread span that interrupts them, and saves a fifth for 0.1% of a core.
 */
#define COMPRESSION_LEVEL 1
#define SEARCH_LOG 3

static bool has_compressor(struct chunk_packer *packer)
{
	if (packer->compressor)
		return true;
	packer->compressor = ZSTD_createCCtx();
	if (!packer->compressor)
		return false;
	ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_strategy,
			       packer->hurries ? ZSTD_fast : ZSTD_lazy);
	ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_searchLog, SEARCH_LOG);
	ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_checksumFlag, 1);
	return true;
}

/* Each column ends a zstd block, so that it is entropy-coded by itself. */
static bool compress_column(struct chunk_packer *packer, const struct column *column,
			    ZSTD_outBuffer *out, ZSTD_EndDirective directive)
{
	ZSTD_inBuffer in = { column->bytes.items, column->bytes.count, 0 };

	return ZSTD_compressStream2(packer->compressor, out, &in, directive) == 0;
}

bool chunk_pack(struct chunk_packer *packer, struct codec *codec, struct chunk_header *header)
{
	size_t room = ZSTD_compressBound(codec->shape.bytes.count) +
		      ZSTD_compressBound(codec->time.bytes.count);
	ZSTD_outBuffer out;
	bool packed;

	array_reserve(&packer->packed, room);
	out = (ZSTD_outBuffer){ packer->packed.items, room, 0 };
	packed = has_compressor(packer) &&
		 compress_column(packer, &codec->shape, &out, ZSTD_e_flush) &&
		 compress_column(packer, &codec->time, &out, ZSTD_e_end);
	*header =
		(struct chunk_header){ out.pos, codec->shape.bytes.count, codec->time.bytes.count };
	header->check = chunk_header_check(header);
	codec_reset(codec);
	return packed;
}

bool chunk_unpack(struct chunk_packer *packer, const struct chunk_header *header,
		  const void *packed, struct codec *codec)
{
	size_t size = (size_t)header->shape_size + header->time_size;

	codec_reset(codec);
	array_reserve(&codec->shape.bytes, size);
	array_reserve(&codec->time.bytes, header->time_size + 1);
	packer->decompressor = packer->decompressor ?: ZSTD_createDCtx();
	if (!packer->decompressor ||
	    ZSTD_decompressDCtx(packer->decompressor, codec->shape.bytes.items, size, packed,
				header->packed_size) != size)
		return false;
	memcpy(codec->time.bytes.items, codec->shape.bytes.items + header->shape_size,
	       header->time_size);
	codec->shape.bytes.count = header->shape_size;
	codec->time.bytes.count = header->time_size;
	return true;
}

void chunk_packer_free(struct chunk_packer *packer)
{
	ZSTD_freeCCtx(packer->compressor);
	ZSTD_freeDCtx(packer->decompressor);
	array_free(&packer->packed);
}
