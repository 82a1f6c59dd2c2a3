// SPDX-License-Identifier: BSD-2-Clause
#include "base/sudo_user.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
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

bool sudo_ran_us(void)
{
	const char *command = getenv("SUDO_COMMAND");
	char *program = realpath("/proc/self/exe", NULL);
	bool ours = command && (!program || strstr(command, text_file_name(program)) ||
				strstr(command, program_invocation_short_name));

	free(program);
	return ours;
}

static int take_groups_of(uid_t uid, gid_t gid)
{
	const struct passwd *account = getpwuid(uid);

	return account ? initgroups(account->pw_name, gid) : setgroups(0, NULL);
}

int sudo_user_open(const char *path, int flags, mode_t mode)
{
	int fd, error, group_count;
	gid_t *groups;
	uid_t uid;
	gid_t gid;

	if (!sudo_user_find(&uid, &gid))
		return open(path, flags, mode);
	groups = alloc_resize(NULL, NGROUPS_MAX, sizeof(*groups));
	group_count = getgroups(NGROUPS_MAX, groups);
	error = take_groups_of(uid, gid);
	setfsgid(gid);
	setfsuid(uid);
	fd = error ? -1 : open(path, flags, mode);
	error = errno;
	setfsuid(geteuid());
	setfsgid(getegid());
	setgroups(MAX(group_count, 0), groups);
	free(groups);
	errno = error;
	return fd;
}
