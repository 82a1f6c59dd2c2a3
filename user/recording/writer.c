// SPDX-License-Identifier: BSD-2-Clause
#include "recording/writer.h"

#include <errno.h>

#include "recording/chunk.h"

struct recording_writer {
	struct sink sink;
	struct outfile *file;
	struct codec codec;
	struct chunk_packer packer;
};

void recording_writer_flush(struct recording_writer *writer)
{
	struct chunk_header header;

	if (!writer->codec.shape.bytes.count)
		return;
	if (!chunk_pack(&writer->packer, &writer->codec, &header))
		outfile_fail(writer->file, ENOMEM);
	if (!outfile_size(writer->file))
		outfile_write(writer->file,
			      &(struct recording_header){ RECORDING_MAGIC, RECORDING_VERSION },
			      sizeof(struct recording_header));
	outfile_write(writer->file, &header, sizeof(header));
	outfile_write(writer->file, writer->packer.packed.items, header.packed_size);
	outfile_flush(writer->file);
}

static void writer_put(struct sink *sink, const struct record *record)
{
	struct recording_writer *writer = container_of(sink, struct recording_writer, sink);
	struct codec *codec = &writer->codec;

	codec_encode(codec, record);
	if (record->type == RECORD_END || codec_size(codec) >= CHUNK_TARGET_SIZE)
		recording_writer_flush(writer);
}

struct recording_writer *recording_writer_new(struct outfile *file)
{
	struct recording_writer *writer = alloc_new(struct recording_writer);

	writer->sink.put = writer_put;
	writer->file = file;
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
	chunk_packer_free(&writer->packer);
	codec_free(&writer->codec);
	free(writer);
}
