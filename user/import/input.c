// SPDX-License-Identifier: BSD-2-Clause
#include "import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/reader.h"

#define CHUNK_SIZE (256 << 10)
#define EXPANDED_MAX_GIB 64
/* Real traces expand 4 to 30 times. A small file may do as it likes. */
#define EXPANSION_MAX 250
#define EXPANSION_FREE_SIZE (128 << 20)
#define STATUS_INTERVAL_NS (200 * NS_PER_MS)

#define MAGIC(text) text, sizeof(text) - 1

static const struct {
	const char *magic;
	size_t length;
	size_t offset;
	const char *explanation;
} foreign_formats[] = {
	{ MAGIC("\xff\xfe"), 0, "UTF-16 text; convert it with iconv -f UTF-16 -t UTF-8" },
	{ MAGIC("\xfe\xff"), 0, "UTF-16 text; convert it with iconv -f UTF-16 -t UTF-8" },
	{ MAGIC("PK\x03\x04"), 0, "a zip archive; unpack it with unzip" },
	{ MAGIC("ustar"), 257, "a tar archive; unpack it with tar -xf" },
	{ MAGIC("\x28\xb5\x2f\xfd"), 0, "compressed with zstd; unpack it with unzstd" },
	{ MAGIC("\3757zXZ"), 0, "compressed with xz; unpack it with unxz" },
	{ MAGIC("BZh"), 0, "compressed with bzip2; unpack it with bunzip2" },
	{ MAGIC("\x1f\x8b"), 0, "gzipped twice; unpack it once with gunzip" },
	{ MAGIC("version https://git-lfs"), 0, "a Git LFS pointer; fetch it with git lfs pull" },
};

static bool has_magic(const struct input *input, const char *magic, size_t length, size_t offset)
{
	return input->chunk_size >= offset + length &&
	       !memcmp(input->chunk + offset, magic, length);
}

static enum input_format recognise(const struct input *input)
{
	const char *text = (const char *)input->chunk;

	if (recording_recognise(input->chunk, input->chunk_size))
		return FORMAT_RECORDING;
	if (has_magic(input, MAGIC("SQLite format 3\0"), 0))
		return FORMAT_SQLITE;
	if (has_magic(input, MAGIC("\xef\xbb\xbf"), 0))
		text += 3;
	text += strspn(text, " \t\r\n");
	return *text == '{' || *text == '[' ? FORMAT_JSON : FORMAT_OTHER;
}

void input_explain_format(const struct input *input)
{
	const char *path = input->path;

	if (has_magic(input, MAGIC("NVIDIA Tegra Profiler"), 0) ||
	    text_ends_with(path, ".nsys-rep") || text_ends_with(path, ".qdrep")) {
		log_error(
			"%s is in Nsight Systems' own format; run `nsys export --type sqlite %s` and read the .sqlite file",
			path, path);
		return;
	}
	for (size_t i = 0; i < LENGTH_OF(foreign_formats); i++) {
		if (has_magic(input, foreign_formats[i].magic, foreign_formats[i].length,
			      foreign_formats[i].offset)) {
			log_error("%s is %s", path, foreign_formats[i].explanation);
			return;
		}
	}
	if (!input->chunk_size)
		log_error("%s is empty; copy it again from its source, or trace again", path);
	else
		log_error(
			"%s is not a recording (-o FILE.gtrace), a PyTorch profiler trace or an Nsight Systems SQLite export",
			path);
}

void input_show_progress(struct input *input, const char *activity, uint64_t done, uint64_t whole)
{
	uint64_t now_ns = clock_now_ns();

	if (now_ns < input->next_status_ns)
		return;
	input->next_status_ns = now_ns + STATUS_INTERVAL_NS;
	if (whole)
		log_status("%s %s: %s", activity, input->path, units_percent(done, whole).text);
	else
		log_status("%s %s: %lu MiB", activity, input->path, done >> 20);
}

static bool is_within_limits(const struct input *input, uint64_t packed_size)
{
	uint64_t size = input->chunk_offset + input->chunk_size;

	if (MAX(size, input->file_size) > (uint64_t)EXPANDED_MAX_GIB << 30) {
		log_error(
			"%s holds more than %d GiB, which is too much to read; profile fewer steps",
			input->path, EXPANDED_MAX_GIB);
		return false;
	}
	if (input->gzipped && size > EXPANSION_FREE_SIZE && size / EXPANSION_MAX > packed_size) {
		log_error(
			"%s expands more than %d times, which no real trace does; if it is one, unpack it first",
			input->path, EXPANSION_MAX);
		return false;
	}
	return true;
}

bool input_next(struct input *input)
{
	int size = input->failed ? 0 : gzread(input->gzip, input->chunk, CHUNK_SIZE), error;
	uint64_t packed_size;

	if (size < 0 && !input->failed) {
		const char *reason = strerror(errno);

		gzerror(input->gzip, &error);
		if (error == Z_ERRNO)
			log_error("cannot read %s: %s", input->path, reason);
		else
			log_error("%s is a damaged gzip file; copy it again from its source",
				  input->path);
		input->failed = true;
	}
	gzerror(input->gzip, &error);
	input->cut_short |= error == Z_BUF_ERROR;
	input->gzipped = !gzdirect(input->gzip);
	input->chunk_offset += input->chunk_size;
	input->chunk_size = MAX(size, 0);
	input->chunk_used = 0;
	input->chunk[input->chunk_size] = '\0';
	/* A pipe has no offset: it gives -1, and so is not held to the ratio. */
	packed_size = gzoffset(input->gzip);
	input->failed = input->failed || !is_within_limits(input, packed_size);
	input_show_progress(input, "Reading", input->file_size ? packed_size : input->chunk_offset,
			    input->file_size);
	return input->chunk_size && !input->failed;
}

int input_open(struct input *input, const char *path)
{
	struct stat status = { 0 };

	*input = (struct input){ .path = path,
				 .fd = open(path, O_RDONLY | O_CLOEXEC),
				 .next_status_ns = clock_now_ns() + STATUS_INTERVAL_NS };
	if (input->fd >= 0 && !fstat(input->fd, &status))
		input->gzip = gzdopen(input->fd, "r");
	if (!input->gzip) {
		log_error("cannot read %s: %s; check the path and its permissions", path,
			  strerror(errno));
		return -EIO;
	}
	input->file_size = S_ISREG(status.st_mode) ? status.st_size : 0;
	input->chunk = alloc_zeroed(CHUNK_SIZE + 1);
	gzbuffer(input->gzip, CHUNK_SIZE / 4);
	input_next(input);
	input->format = recognise(input);
	return input->failed ? -EIO : 0;
}

static ssize_t read_stream(void *cookie, char *buffer, size_t size)
{
	struct input *input = cookie;

	if (input->chunk_used == input->chunk_size && !input_next(input))
		return 0;
	size = MIN(size, input->chunk_size - input->chunk_used);
	memcpy(buffer, input->chunk + input->chunk_used, size);
	input->chunk_used += size;
	return (ssize_t)size;
}

FILE *input_as_stream(struct input *input)
{
	return fopencookie(input, "r", (cookie_io_functions_t){ .read = read_stream });
}

void input_close(struct input *input)
{
	if (input->gzip)
		gzclose(input->gzip);
	else if (input->fd >= 0)
		close(input->fd);
	free(input->chunk);
	log_status_clear();
}
