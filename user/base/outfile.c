// SPDX-License-Identifier: BSD-2-Clause
#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"

struct outfile {
	char *path;
	struct output_path *claim; /* NULL for a descriptor that was given */
	int fd;			   /* negative until a claim's first write */
	int error;
	int publish_error; /* writing goes on after this one */
	size_t size;
	size_t buffered;
	char buffer[1 << 16];
};

struct outfile *outfile_new(const char *name, int fd)
{
	struct outfile *file = alloc_new(struct outfile);

	file->path = alloc_string(name);
	file->fd = fd;
	return file;
}

struct outfile *outfile_open(const char *path, const struct output_kind *kind)
{
	struct output_path *claim = output_path_claim(path, kind);
	struct outfile *file;

	if (!claim)
		return NULL;
	file = outfile_new(path, -1);
	file->claim = claim;
	return file;
}

struct outfile *outfile_stdout(void)
{
	return outfile_new("standard output", STDOUT_FILENO);
}

void outfile_fail(struct outfile *file, int error)
{
	bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;

	if (file->error)
		return;
	file->error = error;
	if (error != EPIPE)
		log_error("cannot write %s: %s; %s. %s", file->path, strerror(error),
			  full ? "free some space or write to another disk" : "write it elsewhere",
			  outfile_has_earlier(file) ? "The earlier file is left as it was" :
						      "What was written so far is kept");
}

void outfile_flush(struct outfile *file)
{
	size_t done = 0;

	if (file->claim && file->fd < 0 && file->buffered && !file->error) {
		file->fd = output_path_begin(file->claim);
		if (file->fd < 0)
			outfile_fail(file, -file->fd);
	}
	while (!file->error && done < file->buffered) {
		ssize_t written = write(file->fd, file->buffer + done, file->buffered - done);

		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			outfile_fail(file, errno);
	}
	file->buffered = 0;
}

void outfile_write(struct outfile *file, const void *data, size_t size)
{
	file->size += size;
	while (size) {
		size_t part = MIN(size, sizeof(file->buffer) - file->buffered);

		memcpy(file->buffer + file->buffered, data, part);
		file->buffered += part;
		data = (const char *)data + part;
		size -= part;
		if (file->buffered == sizeof(file->buffer))
			outfile_flush(file);
	}
}

const char *outfile_path(const struct outfile *file)
{
	return file->path;
}

size_t outfile_size(const struct outfile *file)
{
	return file->size;
}

bool outfile_affects(const struct outfile *file, const char *path)
{
	return file->claim && output_path_affects(file->claim, path);
}

bool outfile_has_earlier(const struct outfile *file)
{
	return file->claim && output_path_has_earlier(file->claim);
}

/* A network file system tells of a failed write only when a descriptor is closed. */
static void check_written(struct outfile *file)
{
	int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

	if (copy >= 0 && close(copy))
		outfile_fail(file, errno);
}

void outfile_publish(struct outfile *file)
{
	outfile_flush(file);
	if (!file->claim || file->fd < 0)
		return;
	if (outfile_has_earlier(file))
		check_written(file);
	if (!file->error)
		file->publish_error = output_path_publish(file->claim) ?: file->publish_error;
}

int outfile_close(struct outfile *file)
{
	int error;

	if (!file)
		return 0;
	outfile_flush(file);
	if (file->claim) {
		check_written(file);
		output_path_release(file->claim);
	} else if (file->fd != STDOUT_FILENO && close(file->fd)) {
		outfile_fail(file, errno);
	}
	error = -file->error ?: file->publish_error;
	free(file->path);
	free(file);
	return error;
}

void outfile_discard(struct outfile *file)
{
	file->buffered = 0;
	if (file->claim && file->fd >= 0)
		output_path_take_back(file->claim);
	outfile_close(file);
}
