// SPDX-License-Identifier: BSD-2-Clause
#include "import/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "import/gunzip.h"

struct unpacker {
	struct input_source source;
	struct input *packed;
	struct input inner;
	bool has_inner, ran_out;
	enum input_fault fault;
	char *member_path;
	struct gunzip gunzip;
	locale_t utf8;
	struct archive *archive;
	struct archive_entry *entry;
	/* The block in hand. A sparse file has zeros from position to its offset. */
	const void *block;
	size_t block_size;
	la_int64_t block_offset, position;
	bool last_block;
};

/* Each is asked for by itself, so the static file links no others. */
static int (*const supports[])(struct archive *) = {
	[FORMAT_ZSTD] = archive_read_support_filter_zstd,
	[FORMAT_XZ] = archive_read_support_filter_xz,
	[FORMAT_BZIP2] = archive_read_support_filter_bzip2,
	[FORMAT_TAR] = archive_read_support_format_tar,
	[FORMAT_ZIP] = archive_read_support_format_zip_streamable,
};

static la_ssize_t feed(struct archive *archive, void *context, const void **bytes)
{
	struct unpacker *unpacker = context;
	size_t size = input_take(unpacker->packed, (const unsigned char **)bytes);

	unpacker->ran_out = !size;
	return (la_ssize_t)size;
}

static enum input_fault fault_of(const struct unpacker *unpacker)
{
	return unpacker->ran_out ? FAULT_CUT_SHORT : FAULT_UNREADABLE;
}

static size_t fail_inner(struct unpacker *unpacker)
{
	if (unpacker->entry && archive_entry_is_encrypted(unpacker->entry))
		input_fail(&unpacker->inner, FAULT_UNREADABLE,
			   "is encrypted; unpack it first, with its password");
	else if (unpacker->ran_out)
		input_fail(&unpacker->inner, FAULT_CUT_SHORT, CUT_SHORT);
	else
		input_fail(&unpacker->inner, FAULT_UNREADABLE,
			   "cannot be unpacked (%s); copy it again from its source",
			   archive_error_string(unpacker->archive) ?: "it is damaged");
	return 0;
}

static size_t read_entry(struct input_source *source, void *buffer, size_t size)
{
	struct unpacker *unpacker = container_of(source, struct unpacker, source);

	if (!unpacker->entry)
		return fail_inner(unpacker);
	while (!unpacker->block_size && unpacker->position >= unpacker->block_offset) {
		int status = unpacker->last_block ?
				     ARCHIVE_EOF :
				     archive_read_data_block(unpacker->archive, &unpacker->block,
							     &unpacker->block_size,
							     &unpacker->block_offset);

		if (unpacker->last_block)
			return 0;
		/* A wrong checksum is only a warning to libarchive. */
		if (status < ARCHIVE_OK)
			return fail_inner(unpacker);
		unpacker->last_block = status == ARCHIVE_EOF;
	}
	if (unpacker->position < unpacker->block_offset) {
		size = MIN(size, (uint64_t)(unpacker->block_offset - unpacker->position));
		memset(buffer, 0, size);
	} else {
		size = MIN(size, unpacker->block_size);
		memcpy(buffer, unpacker->block, size);
		unpacker->block = (const char *)unpacker->block + size;
		unpacker->block_size -= size;
	}
	unpacker->position += (la_int64_t)size;
	return size;
}

struct unpacker *unpacker_new(struct input *packed)
{
	struct unpacker *unpacker = alloc_new(struct unpacker);

	unpacker->source.read = read_entry;
	unpacker->packed = packed;
	if (packed->format == FORMAT_GZIP)
		return unpacker;
	unpacker->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	unpacker->archive = archive_read_new();
	/* A libarchive that lacks a library warns here, and would run a program in its place. */
	if (!unpacker->archive || supports[packed->format](unpacker->archive) != ARCHIVE_OK)
		input_fail(packed, FAULT_UNREADABLE,
			   "cannot be unpacked by this system's libarchive; unpack it first");
	else if ((!format_is_archive(packed->format) &&
		  archive_read_support_format_raw(unpacker->archive)) ||
		 archive_read_open(unpacker->archive, unpacker, NULL, feed, NULL))
		unpacker->fault = fault_of(unpacker);
	return unpacker;
}

/* libarchive gives no name that the locale cannot spell. */
static int read_header_as_utf8(struct unpacker *unpacker)
{
	locale_t before = uselocale(unpacker->utf8);
	int status = archive_read_next_header(unpacker->archive, &unpacker->entry);

	uselocale(before);
	return status;
}

/* A tar file ends with blocks of zeros, and libarchive does not miss them. */
static bool lacks_end_mark(struct unpacker *unpacker)
{
	return unpacker->packed->format == FORMAT_TAR &&
	       archive_filter_bytes(unpacker->archive, 0) ==
		       archive_read_header_position(unpacker->archive);
}

static bool next_entry(struct unpacker *unpacker)
{
	int status;

	unpacker->block_size = unpacker->block_offset = unpacker->position = 0;
	unpacker->last_block = false;
	unpacker->entry = NULL;
	if (unpacker->fault || unpacker->packed->fault == FAULT_UNREADABLE)
		return false;
	status = read_header_as_utf8(unpacker);
	if (status == ARCHIVE_OK || status == ARCHIVE_WARN)
		return true;
	if (status != ARCHIVE_EOF || lacks_end_mark(unpacker))
		unpacker->fault = fault_of(unpacker);
	unpacker->entry = NULL;
	return false;
}

static bool open_member(struct unpacker *unpacker)
{
	while (next_entry(unpacker)) {
		const char *name = archive_entry_pathname(unpacker->entry) ?: "?";

		if (archive_entry_filetype(unpacker->entry) == AE_IFDIR)
			continue;
		free(unpacker->member_path);
		unpacker->member_path = alloc_printf("%s/%s", unpacker->packed->path,
						     name + 2 * text_starts_with(name, "./"));
		input_open_inner(&unpacker->inner, unpacker->member_path, unpacker->packed,
				 &unpacker->source);
		if (archive_entry_hardlink(unpacker->entry) ||
		    archive_entry_symlink(unpacker->entry))
			input_fail(
				&unpacker->inner, FAULT_UNREADABLE,
				"is only a link; pack the files themselves, with tar --dereference --hard-dereference");
		return true;
	}
	return false;
}

static void close_inner(struct unpacker *unpacker)
{
	if (unpacker->has_inner)
		input_close(&unpacker->inner);
	unpacker->has_inner = false;
}

struct input *unpacker_next(struct unpacker *unpacker)
{
	struct input *packed = unpacker->packed;

	if (format_is_archive(packed->format)) {
		/* To skip a member of no stated size, libarchive would unpack it with no limit. */
		if (unpacker->has_inner && !archive_entry_size_is_set(unpacker->entry))
			input_drain(&unpacker->inner);
		close_inner(unpacker);
		unpacker->has_inner = open_member(unpacker);
		return unpacker->has_inner ? &unpacker->inner : NULL;
	}
	if (unpacker->has_inner)
		return NULL;
	unpacker->has_inner = true;
	if (packed->format == FORMAT_GZIP) {
		gunzip_open(&unpacker->gunzip, packed, &unpacker->inner);
	} else {
		next_entry(unpacker);
		input_open_inner(&unpacker->inner, packed->path, packed, &unpacker->source);
	}
	return &unpacker->inner;
}

enum input_fault unpacker_fault(const struct unpacker *unpacker)
{
	return unpacker->fault;
}

void unpacker_free(struct unpacker *unpacker)
{
	close_inner(unpacker);
	gunzip_close(&unpacker->gunzip);
	archive_read_free(unpacker->archive);
	if (unpacker->utf8)
		freelocale(unpacker->utf8);
	free(unpacker->member_path);
	free(unpacker);
}
