// SPDX-License-Identifier: BSD-2-Clause
#include "import/gunzip.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_FIRST_BYTE 0x1f

static size_t read_inflated(struct input_source *source, void *buffer, size_t size)
{
	struct gunzip *gunzip = container_of(source, struct gunzip, source);
	z_stream *stream = &gunzip->stream;

	stream->next_out = buffer;
	stream->avail_out = size;
	while (stream->avail_out == size && !gunzip->content->fault) {
		int status;

		if (!stream->avail_in)
			stream->avail_in = input_take(gunzip->packed,
						      (const unsigned char **)&stream->next_in);
		/* As gzip does, pass over padding after the last member. */
		if (gunzip->between_members &&
		    (!stream->avail_in || *stream->next_in != GZIP_FIRST_BYTE))
			break;
		status = inflate(stream, Z_NO_FLUSH);
		gunzip->between_members = status == Z_STREAM_END;
		if (status == Z_STREAM_END)
			inflateReset(stream);
		else if (status == Z_BUF_ERROR)
			input_fail(gunzip->content, FAULT_CUT_SHORT, CUT_SHORT);
		else if (status != Z_OK)
			input_fail(gunzip->content, FAULT_UNREADABLE,
				   "is a damaged gzip file; copy it again from its source");
	}
	return size - stream->avail_out;
}

void gunzip_open(struct gunzip *gunzip, struct input *packed, struct input *content)
{
	*gunzip = (struct gunzip){ { read_inflated }, packed, content };
	if (inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) != Z_OK)
		input_fail(packed, FAULT_UNREADABLE, "cannot be unpacked for lack of memory");
	input_open_inner(content, packed->path, packed, &gunzip->source);
}

void gunzip_close(struct gunzip *gunzip)
{
	inflateEnd(&gunzip->stream);
}
