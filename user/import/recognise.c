// SPDX-License-Identifier: BSD-2-Clause
#include "import/recognise.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "import/foreign.h"
#include "recording/reader.h"

#define MAGIC(text) text, sizeof(text) - 1
/* Protocol Buffers: field 1, with a length. */
#define PERFETTO_PACKET_TAG 0x0a

static const struct {
	const char *magic;
	size_t length;
	size_t offset;
	enum input_format format;
} signatures[] = {
	{ MAGIC("SQLite format 3\0"), 0, FORMAT_SQLITE },
	{ MAGIC("\x1f\x8b"), 0, FORMAT_GZIP },
	{ MAGIC("\x28\xb5\x2f\xfd"), 0, FORMAT_ZSTD },
	{ MAGIC("\x50\x2a\x4d\x18"), 0, FORMAT_ZSTD }, /* pzstd begins with a skippable frame */
	{ MAGIC("\3757zXZ"), 0, FORMAT_XZ },
	{ MAGIC("1AY&SY"), 4, FORMAT_BZIP2 },
	{ MAGIC("PK\x03\x04"), 0, FORMAT_ZIP },
	{ MAGIC("PK\x05\x06"), 0, FORMAT_ZIP },
	{ MAGIC("ustar\0"), 257, FORMAT_TAR },
	{ MAGIC("ustar  \0"), 257, FORMAT_TAR },
};

static bool has_magic(const struct input *input, const char *magic, size_t length, size_t offset)
{
	return input->chunk_size >= offset + length &&
	       !memcmp(input->chunk + offset, magic, length);
}

/* It has no signature. It is nothing but packets, and unlike text it has low bytes. */
static bool is_perfetto_trace(const struct input *input)
{
	size_t at = 0, packets = 0;
	bool binary = false;

	for (; at < input->chunk_size && input->chunk[at] == PERFETTO_PACKET_TAG; packets++) {
		size_t length = 0;
		int shift = 0;

		do {
			length |= (size_t)(input->chunk[++at] & 0x7f) << shift;
			shift += 7;
		} while (input->chunk[at] & 0x80 && shift < 35);
		at += 1 + length;
	}
	if (at < input->chunk_size || (packets < 2 && at != input->chunk_size))
		return false;
	for (size_t i = 0; !binary && i < input->chunk_size; i++)
		binary = input->chunk[i] < '\t';
	return binary;
}

enum input_format recognise_format(const struct input *input)
{
	const char *text = (const char *)input->chunk;

	if (recording_recognise(input->chunk, input->chunk_size))
		return FORMAT_RECORDING;
	for (size_t i = 0; i < LENGTH_OF(signatures); i++) {
		if (has_magic(input, signatures[i].magic, signatures[i].length,
			      signatures[i].offset))
			return signatures[i].format;
	}
	if (has_magic(input, MAGIC("\xef\xbb\xbf"), 0))
		text += 3;
	text += strspn(text, " \t\r\n");
	return (*text == '{' || *text == '[') && !is_perfetto_trace(input) ? FORMAT_JSON :
									     FORMAT_OTHER;
}

static bool is_named(const char *name, const char *pattern)
{
	return !fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD);
}

/* Without the endings of compressions, and of files that are still being written. */
static char *plain_name(const char *path)
{
	char *name = alloc_string(text_file_name(path)), *ending;

	while ((ending = strrchr(name, '.')) &&
	       is_named(ending, ".@(gz|zst|zstd|xz|bz2|tmp|part|partial)"))
		*ending = '\0';
	return name;
}

static bool has_plain_name(const struct input *input, const char *pattern)
{
	char *name = plain_name(input->path);
	bool matches = is_named(name, pattern);

	free(name);
	return matches;
}

const char *recognise_other_profile(const struct input *input)
{
	if (has_magic(input, MAGIC("NVIDIA Tegra Profiler"), 0) ||
	    has_plain_name(input, "*.@(nsys-rep|qdrep)"))
		return "is in Nsight Systems' own format; run `nsys export --type sqlite` on it, and read the .sqlite file";
	if (has_plain_name(input, "*.ncu-rep"))
		return "is an Nsight Compute report, which has kernels' counters and no timeline; " TRACE_IT_INSTEAD;
	if (has_plain_name(input, "*xplane.pb") ||
	    (is_perfetto_trace(input) &&
	     memmem(input->chunk, input->chunk_size, MAGIC("\x12\x09/host:CPU"))))
		return XLA_PROFILE;
	if (is_perfetto_trace(input) || has_plain_name(input, "*.@(pftrace|perfetto-trace)"))
		return "is a Perfetto trace, which is for viewing at ui.perfetto.dev and cannot be read back; give the recording (.gtrace) or the profiler's trace that it was made from";
	return NULL;
}

const char *recognise_spoilt_file(const struct input *input)
{
	if (!input->chunk_size)
		return "is empty; copy it again from its source, or trace again";
	if (has_magic(input, MAGIC("\xff\xfe"), 0) || has_magic(input, MAGIC("\xfe\xff"), 0))
		return "is UTF-16 text; convert it with iconv -f UTF-16 -t UTF-8";
	if (has_magic(input, MAGIC("version https://git-lfs"), 0))
		return "is a Git LFS pointer; fetch it with git lfs pull";
	if (has_magic(input, MAGIC("7z\xbc\xaf"), 0) || has_magic(input, MAGIC("Rar!"), 0) ||
	    has_magic(input, MAGIC("\x04\x22\x4d\x18"), 0))
		return "is packed with 7-Zip, RAR or LZ4; unpack it first";
	return NULL;
}

enum name_kind recognise_name(const char *path)
{
	char *name = plain_name(path);
	bool says_trace = strcasestr(name, "rank") || strcasestr(name, "trace");
	enum name_kind kind = NAME_OTHER;

	/* PyTorch's examples give their checkpoints the ending of an archive. */
	if (is_named(name, "*.@(zip|tar|tgz|tzst|txz|tbz2)") && !is_named(name, "*.pt?(h).tar"))
		kind = NAME_ARCHIVE;
	else if (is_named(name, "*.@(json|sqlite|sqlite3)"))
		kind = says_trace ? NAME_TRACE : NAME_DATA;
	else if (is_named(name, "*.@(gtrace|trace)") || (says_trace && !strchr(name, '.')))
		kind = NAME_TRACE;
	free(name);
	return kind;
}

bool recognise_clutter(const char *name)
{
	size_t length = strcspn(name, "/");

	/* A path in an archive may begin with ./ or ../ */
	return (*name == '.' && strspn(name, ".") < length) ||
	       (length == strlen("__MACOSX") && text_starts_with(name, "__MACOSX")) ||
	       text_ends_with(name, ".gtrace.old");
}
