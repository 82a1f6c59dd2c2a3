// SPDX-License-Identifier: BSD-2-Clause
#include "base/procfs_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"

#define READ_STEP 4096
#define READ_MAX (16 << 20)

char *procfs_read(int dir_fd, const char *name, size_t *size)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	ARRAY(char) text = { 0 };
	ssize_t length;

	if (fd < 0)
		return NULL;
	do {
		array_reserve(&text, text.count + READ_STEP + 1);
		length = read(fd, text.items + text.count, text.capacity - text.count - 1);
		text.count += MAX(length, 0);
	} while (length > 0 && text.count < READ_MAX);
	close(fd);
	if (length < 0) {
		array_free(&text);
		return NULL;
	}
	text.items[text.count] = '\0';
	if (size)
		*size = text.count;
	return text.items;
}

int procfs_open_regular(int dir_fd, const char *path, int flags)
{
	int handle = openat(dir_fd, path, O_PATH | O_CLOEXEC), fd = -EINVAL;
	struct stat status;
	char own_path[32];

	if (handle < 0)
		return -errno;
	if (!fstat(handle, &status) && S_ISREG(status.st_mode)) {
		snprintf(own_path, sizeof(own_path), "/proc/self/fd/%d", handle);
		fd = open(own_path, flags | O_CLOEXEC | O_NONBLOCK);
		if (fd < 0)
			fd = -errno;
	}
	close(handle);
	return fd;
}
