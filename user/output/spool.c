// SPDX-License-Identifier: BSD-2-Clause
#include "output/spool.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"

#define BLOCK_SIZE (1 << 16)

struct spool_lane {
	ARRAY(uint64_t) blocks; /* offsets in the file */
	ARRAY(char) rest;
};

static const char *temporary_directory(void)
{
	const char *directory = getenv("TMPDIR");

	return directory && *directory ? directory : "/tmp";
}

static FILE *open_temporary(void)
{
	char *path = alloc_printf("%s/gputrace-XXXXXX", temporary_directory());
	int fd = mkstemp(path);

	if (fd >= 0)
		unlink(path);
	free(path);
	return fd < 0 ? NULL : fdopen(fd, "w+");
}

static void write_block(struct spool *spool, struct spool_lane *lane)
{
	if (!spool->file && !spool->error)
		spool->file = open_temporary();
	if (!spool->error &&
	    (!spool->file || fwrite(lane->rest.items, BLOCK_SIZE, 1, spool->file) != 1 ||
	     fflush(spool->file))) {
		spool->error = errno;
		log_error(
			"cannot write a temporary file in %s: %s; set TMPDIR to a directory with room",
			temporary_directory(), strerror(errno));
	}
	array_push(&lane->blocks, spool->size);
	spool->size += BLOCK_SIZE;
	array_remove(&lane->rest, 0, BLOCK_SIZE);
}

void spool_write(struct spool *spool, uint32_t number, const void *data, size_t size)
{
	struct spool_lane *lane = array_at(&spool->lanes, number);

	array_reserve(&lane->rest, lane->rest.count + size + 1);
	memcpy(lane->rest.items + lane->rest.count, data, size);
	lane->rest.count += size;
	while (lane->rest.count >= BLOCK_SIZE)
		write_block(spool, lane);
}

bool spool_is_empty(struct spool *spool, uint32_t number)
{
	const struct spool_lane *lane = array_at(&spool->lanes, number);

	return !lane->blocks.count && !lane->rest.count;
}

void spool_copy(struct spool *spool, uint32_t number, struct outfile *out)
{
	const struct spool_lane *lane = array_at(&spool->lanes, number);
	char block[BLOCK_SIZE];

	array_each(offset, &lane->blocks) {
		if (!spool->error &&
		    pread(fileno(spool->file), block, BLOCK_SIZE, (off_t)*offset) != BLOCK_SIZE)
			spool->error = EIO;
		if (spool->error) {
			outfile_flush(out);
			outfile_fail(out, spool->error);
			return;
		}
		outfile_write(out, block, BLOCK_SIZE);
	}
	outfile_write(out, lane->rest.items, lane->rest.count);
}

void spool_free(struct spool *spool)
{
	array_each(lane, &spool->lanes) {
		array_free(&lane->blocks);
		array_free(&lane->rest);
	}
	array_free(&spool->lanes);
	if (spool->file)
		fclose(spool->file);
}
