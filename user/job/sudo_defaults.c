// SPDX-License-Identifier: BSD-2-Clause
#include "job/sudo_defaults.h"

#include <dirent.h>
#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

#include "base/procfs.h"
#include "base/text.h"

static const char *const never_chosen[] = { "SUDO_", "MAIL=", "TERM=" };

/* What sudo's secure_path and root's profile are made of, as the distributions ship them. */
static const char *const stock_folders[] = {
	"/bin",		  "/sbin",	     "/usr/bin",	 "/usr/sbin",
	"/usr/local/bin", "/usr/local/sbin", "/usr/games",	 "/usr/local/games",
	"/snap/bin",	  "/root/bin",	     "/root/.local/bin", "/var/lib/snapd/snap/bin",
};

/* Root's has an sbin, so one without is somebody's choice. */
static bool is_stock_path(const char *path)
{
	bool stock = strstr(path, "/sbin");

	for (size_t length; stock && *path; path += length + !!path[length]) {
		length = strcspn(path, ":");
		stock = false;
		for (size_t i = 0; i < LENGTH_OF(stock_folders); i++)
			stock |= strlen(stock_folders[i]) == length &&
				 !strncmp(path, stock_folders[i], length);
	}
	return stock;
}

static bool sets_secure_path(int dir_fd, const char *name, const char *path)
{
	char *sudoers = procfs_read(dir_fd, name, NULL);
	bool found = false;

	for (const char *at = sudoers; !found && at && (at = strstr(at, "secure_path"));) {
		at += strlen("secure_path");
		at += strspn(at, " \t=\"\\\n");
		found = text_starts_with(at, path) && strchr("\", \t\n", at[strlen(path)]);
	}
	free(sudoers);
	return found;
}

static bool is_secure_path(const char *path)
{
	bool found = sets_secure_path(AT_FDCWD, "/etc/sudoers", path);
	DIR *more = opendir("/etc/sudoers.d");

	for (const struct dirent *entry; !found && more && (entry = readdir(more));)
		found = sets_secure_path(dirfd(more), entry->d_name, path);
	if (more)
		closedir(more);
	return found;
}

static const char *value_of(const char *assignment, const char *name)
{
	return procfs_variable(assignment, strlen(assignment) + 1, name);
}

bool sudo_defaults_include(const char *assignment)
{
	const char *path = value_of(assignment, "PATH"), *home = value_of(assignment, "HOME");
	const char *shell = value_of(assignment, "SHELL");
	const char *user = value_of(assignment, "USER")		   ?:
				   value_of(assignment, "LOGNAME") ?:
								     value_of(assignment, "USERNAME");
	const struct passwd *root;

	for (size_t i = 0; i < LENGTH_OF(never_chosen); i++) {
		if (text_starts_with(assignment, never_chosen[i]))
			return true;
	}
	if (path)
		return is_stock_path(path) || is_secure_path(path);
	if (!home && !shell && !user)
		return false;
	root = getpwuid(geteuid());
	return !root || !strcmp(home	      ?:
					shell ?:
						user,
				home  ? root->pw_dir :
				shell ? root->pw_shell :
					root->pw_name);
}
