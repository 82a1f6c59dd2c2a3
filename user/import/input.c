// SPDX-License-Identifier: BSD-2-Clause
#include "import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "import/recognise.h"

#define CHUNK_SIZE (256 << 10)
#define EXPANDED_MAX_GIB 64
/* Real traces expand 4 to 35 times. A small file may do as it likes. */
#define EXPANSION_MAX 250
#define EXPANSION_FREE_SIZE (128 << 20)
#define STATUS_INTERVAL_NS (200 * NS_PER_MS)

void input_fail(struct input *input, enum input_fault fault, const char *format, ...)
{
	va_list args;

	if (fault <= input->fault)
		return;
	free(input->why);
	va_start(args, format);
	input->why = alloc_vprintf(format, args);
	va_end(args);
	input->fault = fault;
}

static struct input *file_of(struct input *input)
{
	while (input->outer)
		input = input->outer;
	return input;
}

void input_show_progress(struct input *input, const char *activity, uint64_t done, uint64_t whole)
{
	struct input *file = file_of(input);
	uint64_t now_ns = clock_now_ns();

	if (now_ns < file->next_status_ns)
		return;
	file->next_status_ns = now_ns + STATUS_INTERVAL_NS;
	if (whole)
		log_status("%s %s: %s", activity, file->path, units_percent(done, whole).text);
	else
		log_status("%s %s: %lu MiB", activity, file->path, done >> 20);
}

static size_t read_file(struct input *input, void *buffer, size_t size)
{
	ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, buffer, size));

	if (got < 0)
		input_fail(input, FAULT_UNREADABLE, "cannot be read: %s", strerror(errno));
	return MAX(got, 0);
}

/* A limit holds for all that a file has in it, so that many small members cannot get round it. */
static void check_limits(struct input *file, unsigned int depth)
{
	uint64_t size = file->totals[depth];

	if (MAX(size, file->file_size) > (uint64_t)EXPANDED_MAX_GIB << 30)
		input_fail(file, FAULT_UNREADABLE,
			   "holds more than %d GiB, which is too much to read; profile fewer steps",
			   EXPANDED_MAX_GIB);
	else if (size > EXPANSION_FREE_SIZE && size / EXPANSION_MAX > file->totals[0])
		input_fail(
			file, FAULT_UNREADABLE,
			"expands more than %d times, which no real trace does; if it is one, unpack it first",
			EXPANSION_MAX);
}

/* Nothing that came out of an unreadable input can be trusted. */
static bool is_readable(struct input *input)
{
	for (const struct input *outer = input->outer; outer; outer = outer->outer) {
		if (outer->fault == FAULT_UNREADABLE)
			input_fail(input, FAULT_UNREADABLE, "%s", outer->why);
	}
	return input->fault != FAULT_UNREADABLE;
}

bool input_next(struct input *input)
{
	struct input *file = file_of(input);

	input->chunk_offset += input->chunk_size;
	input->chunk_size = input->chunk_taken = 0;
	while (!input->ended && input->chunk_size < CHUNK_SIZE && is_readable(input)) {
		unsigned char *room = input->chunk + input->chunk_size;
		size_t size = CHUNK_SIZE - input->chunk_size;

		size = input->source ? input->source->read(input->source, room, size) :
				       read_file(input, room, size);
		input->chunk_size += size;
		input->ended = !size;
	}
	input->chunk[input->chunk_size] = '\0';
	file->totals[input->depth] += input->chunk_size;
	/* The first chunk of a huge file must still tell that it is no trace. */
	if (input->chunk_offset || input->outer)
		check_limits(file, input->depth);
	input_show_progress(input, "Reading", file->totals[0], file->file_size);
	return is_readable(input) && input->chunk_size;
}

static void begin(struct input *input)
{
	input->chunk = alloc_resize(NULL, CHUNK_SIZE + 1, 1);
	input_next(input);
	input->format = recognise_format(input);
}

void input_open(struct input *input, const char *path, int fd)
{
	struct stat status;

	*input = (struct input){ .path = path,
				 .fd = fd < 0 ? open(path, O_RDONLY | O_CLOEXEC) :
						fcntl(fd, F_DUPFD_CLOEXEC, 0),
				 .next_status_ns = clock_now_ns() + STATUS_INTERVAL_NS };
	if (input->fd < 0 || fstat(input->fd, &status))
		input_fail(input, FAULT_UNREADABLE,
			   "cannot be read: %s; check the path and its permissions",
			   strerror(errno));
	else if (S_ISREG(status.st_mode) && !lseek(input->fd, 0, SEEK_CUR))
		input->file_size = status.st_size;
	begin(input);
}

void input_open_inner(struct input *input, const char *path, struct input *outer,
		      struct input_source *source)
{
	*input = (struct input){ .path = path,
				 .outer = outer,
				 .depth = MIN(outer->depth + 1, INPUT_DEPTH_MAX),
				 .source = source,
				 .fd = -1 };
	if (outer->depth == INPUT_DEPTH_MAX)
		input_fail(file_of(outer), FAULT_UNREADABLE,
			   "is packed more than %d deep; unpack it first", INPUT_DEPTH_MAX);
	begin(input);
}

size_t input_take(struct input *input, const unsigned char **bytes)
{
	if (input->chunk_taken && !input_next(input))
		return 0;
	*bytes = input->chunk;
	return input->chunk_taken = input->chunk_size;
}

void input_drain(struct input *input)
{
	while (input->outer && input_next(input))
		continue;
}

static int copy_to_unnamed_file(struct input *input, uint64_t *size)
{
	const char *directory = getenv("TMPDIR") ?: "/tmp";
	char *name = alloc_printf("%s/gputrace-XXXXXX", directory);
	int fd = mkostemp(name, O_CLOEXEC);
	bool written = fd >= 0 && !unlink(name);

	free(name);
	do {
		errno = written ? ENOSPC : errno;
		written = written &&
			  write(fd, input->chunk, input->chunk_size) == (ssize_t)input->chunk_size;
		*size += input->chunk_size;
		/* What is no trace is refused by its first chunk, and may never end. */
	} while (written && input->format != FORMAT_OTHER && input_next(input));
	if (!written)
		input_fail(input, FAULT_UNREADABLE,
			   "cannot be copied into %s: %s; set TMPDIR to a directory with room",
			   directory, strerror(errno));
	return fd;
}

int input_keep(struct input *input, uint64_t *size)
{
	int fd;

	*size = input->file_size;
	check_limits(file_of(input), 0);
	fd = *size ? fcntl(input->fd, F_DUPFD_CLOEXEC, 0) : copy_to_unnamed_file(input, size);
	if (fd < 0 || lseek(fd, 0, SEEK_SET))
		input_fail(input, FAULT_UNREADABLE, "cannot be read: %s", strerror(errno));
	if (is_readable(input))
		return fd;
	if (fd >= 0)
		close(fd);
	return -1;
}

void input_close(struct input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	free(input->chunk);
	free(input->why);
	log_status_clear();
}
