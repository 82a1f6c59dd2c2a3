// SPDX-License-Identifier: BSD-2-Clause
#include "base/sudo_user.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "base/units.h"

static bool read_id(const char *variable, uint64_t *id)
{
	const char *text = getenv(variable);

	return text && !units_parse_count(text, 0, UINT32_MAX - 1, id);
}

bool sudo_user_find(uid_t *uid, gid_t *gid)
{
	uint64_t user, group;

	if (geteuid() != 0 || !read_id("SUDO_UID", &user) || !read_id("SUDO_GID", &group) || !user)
		return false;
	*uid = user;
	*gid = group;
	return true;
}

int sudo_user_open(const char *path, int flags, mode_t mode)
{
	int fd, error;
	uid_t uid;
	gid_t gid;

	if (!sudo_user_find(&uid, &gid))
		return open(path, flags, mode);
	setfsgid(gid);
	setfsuid(uid);
	fd = open(path, flags, mode);
	error = errno;
	setfsuid(geteuid());
	setfsgid(getegid());
	errno = error;
	return fd;
}
