// SPDX-License-Identifier: BSD-2-Clause
#include "base/sudo_user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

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

void sudo_user_groups(const char *name, gid_t gid, struct group_list *groups)
{
	int count = 0;

	getgrouplist(name, gid, NULL, &count);
	array_reserve(&groups->ids, (size_t)count + 1);
	if (getgrouplist(name, gid, groups->ids.items, &count) > 0)
		groups->ids.count = count;
}

int sudo_user_run(rights_action *action, void *argument)
{
	struct rights rights = { 0 };
	const struct passwd *account;
	int result;

	if (!sudo_user_find(&rights.uid, &rights.gid))
		return action(argument);
	account = getpwuid(rights.uid);
	if (account)
		sudo_user_groups(account->pw_name, rights.gid, &rights.groups);
	result = rights_run(&rights, action, argument);
	rights_free(&rights);
	return result;
}

const char *sudo_or_capability(void)
{
	return geteuid() ? "run it with sudo" :
			   "give the tracer CAP_SYS_PTRACE (Docker: --cap-add)";
}
