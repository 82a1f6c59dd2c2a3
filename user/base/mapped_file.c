// SPDX-License-Identifier: BSD-2-Clause
#include "base/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/rights.h"

struct request {
	int handle;
	struct stat *status;
};

static int open_handle(void *argument)
{
	const struct request *request = argument;

	return procfs_reopen_regular(request->handle, O_RDONLY, request->status);
}

static int stat_handle(void *argument)
{
	const struct request *request = argument;

	return fstat(request->handle, request->status) ? -errno : 0;
}

/* Only root may follow a link of map_files, and that asks nothing of the file's file system. */
static int act_on(int proc_fd, const char *name, rights_action *action, struct stat *status)
{
	struct request request = { openat(proc_fd, name, O_PATH | O_CLOEXEC), status };
	struct rights rights;
	int result;

	if (request.handle < 0)
		return -errno;
	result = action(&request);
	if ((result == -EACCES || result == -EPERM) && !geteuid()) {
		bool running = rights_of_process(&rights, proc_fd);

		result = running ? rights_run(&rights, action, &request) : -ESRCH;
		rights_free(&rights);
	}
	close(request.handle);
	return result;
}

int mapped_file_open(int proc_fd, const char *name)
{
	return act_on(proc_fd, name, open_handle, &(struct stat){ 0 });
}

int mapped_file_stat(int proc_fd, const char *name, struct stat *status)
{
	return act_on(proc_fd, name, stat_handle, status);
}

/* FUSE tells anyone its device if nothing else is asked, and /proc knows the inode. */
static int identify_refused(int fd, struct stat *status)
{
	struct statx device;
	const char *inode;
	char path[40], *facts;

	if (statx(fd, "", AT_EMPTY_PATH, 0, &device))
		return -errno;
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	facts = procfs_read(AT_FDCWD, path, NULL);
	inode = facts ? procfs_field(facts, "ino") : NULL;
	*status = (struct stat){ .st_dev = makedev(device.stx_dev_major, device.stx_dev_minor),
				 .st_ino = inode ? strtoull(inode, NULL, 10) : 0 };
	free(facts);
	return status->st_ino ? 0 : -EACCES;
}

int mapped_file_identify(int fd, const char *name, struct stat *status)
{
	int handle, error = fstatat(fd, name, status, AT_EMPTY_PATH) ? -errno : 0;

	if (error != -EACCES)
		return error;
	if (!*name)
		return identify_refused(fd, status);
	handle = openat(fd, name, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return -errno;
	error = identify_refused(handle, status);
	close(handle);
	return error;
}
