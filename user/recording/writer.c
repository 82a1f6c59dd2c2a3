// SPDX-License-Identifier: BSD-2-Clause
#include "recording/writer.h"

#include <errno.h>
#include <zstd.h>

#include "recording/codec.h"
#include "recording/format.h"

#define COMPRESSION_LEVEL 1

struct recording_writer {
	struct sink sink;
	struct outfile *file;
	struct codec codec;
	ZSTD_CCtx *compressor;
	ARRAY(uint8_t) packed;
};

/* Each column ends a zstd block, so that it is entropy-coded by itself. */
static bool compress_column(struct recording_writer *writer, const struct column *column,
			    ZSTD_outBuffer *out, ZSTD_EndDirective directive)
{
	ZSTD_inBuffer in = { column->bytes.items, column->bytes.count, 0 };

	return ZSTD_compressStream2(writer->compressor, out, &in, directive) == 0;
}

void recording_writer_flush(struct recording_writer *writer)
{
	struct codec *codec = &writer->codec;
	struct chunk_header header = { .shape_size = codec->shape.bytes.count,
				       .time_size = codec->time.bytes.count };
	size_t room = ZSTD_compressBound(header.shape_size) + ZSTD_compressBound(header.time_size);
	ZSTD_outBuffer out;

	if (!header.shape_size)
		return;
	array_reserve(&writer->packed, room);
	out = (ZSTD_outBuffer){ writer->packed.items, room, 0 };
	if (!writer->compressor || !compress_column(writer, &codec->shape, &out, ZSTD_e_flush) ||
	    !compress_column(writer, &codec->time, &out, ZSTD_e_end))
		outfile_fail(writer->file, ENOMEM);
	header.packed_size = out.pos;
	header.check = chunk_header_check(&header);
	if (!outfile_size(writer->file))
		outfile_write(writer->file,
			      &(struct recording_header){ RECORDING_MAGIC, RECORDING_VERSION },
			      sizeof(struct recording_header));
	outfile_write(writer->file, &header, sizeof(header));
	outfile_write(writer->file, out.dst, out.pos);
	outfile_flush(writer->file);
	codec_reset(codec);
}

static void writer_put(struct sink *sink, const struct record *record)
{
	struct recording_writer *writer = container_of(sink, struct recording_writer, sink);
	struct codec *codec = &writer->codec;

	codec_encode(codec, record);
	if (record->type == RECORD_END ||
	    codec->shape.bytes.count + codec->time.bytes.count >= CHUNK_TARGET_SIZE)
		recording_writer_flush(writer);
}

struct recording_writer *recording_writer_new(struct outfile *file)
{
	struct recording_writer *writer = alloc_new(struct recording_writer);

	writer->sink.put = writer_put;
	writer->file = file;
	writer->compressor = ZSTD_createCCtx();
	if (writer->compressor) {
		ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel,
				       COMPRESSION_LEVEL);
		ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
	}
	return writer;
}

struct sink *recording_writer_sink(struct recording_writer *writer)
{
	return &writer->sink;
}

void recording_writer_free(struct recording_writer *writer)
{
	if (!writer)
		return;
	ZSTD_freeCCtx(writer->compressor);
	codec_free(&writer->codec);
	array_free(&writer->packed);
	free(writer);
}
