// SPDX-License-Identifier: BSD-2-Clause
#include "job/identity.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/procfs.h"
#include "base/sudo_user.h"
#include "base/text.h"
#include "job/sudo_defaults.h"

#define ANCESTORS_MAX 32

struct ancestors {
	uint32_t sudo;	 /* the outermost of the nearest run of sudo processes */
	uint32_t caller; /* its parent */
};

static char *read_about(uint32_t pid, const char *name, size_t *size)
{
	int fd = procfs_open(pid);
	char *text = fd < 0 ? NULL : procfs_read(fd, name, size);

	if (fd >= 0)
		close(fd);
	return text;
}

static struct ancestors find_sudo(void)
{
	struct ancestors found = { 0 };
	uint32_t pid = getppid();

	for (int depth = 0; pid && depth < ANCESTORS_MAX && !found.caller; depth++) {
		char *status = read_about(pid, "status", NULL);
		const char *name = status ? procfs_field(status, "Name") : NULL;

		if (name &&
		    (text_starts_with(name, "sudo\n") || text_starts_with(name, "sudo-rs\n")))
			found.sudo = pid;
		else if (found.sudo)
			found.caller = pid;
		pid = name ? strtoul(procfs_field(status, "PPid") ?: "0", NULL, 10) : 0;
		free(status);
	}
	return found;
}

static char **find_variable(const struct identity *identity, const char *name, size_t length)
{
	array_each(entry, &identity->environment) {
		if (*entry && !strncmp(*entry, name, length) && (*entry)[length] == '=')
			return entry;
	}
	return NULL;
}

/* Takes the string. */
static void put_assignment(struct identity *identity, char *assignment)
{
	char **entry = find_variable(identity, assignment, strcspn(assignment, "="));

	if (entry) {
		free(*entry);
		*entry = assignment;
	} else {
		*array_last(&identity->environment) = assignment;
		array_push(&identity->environment, NULL);
	}
}

const char *identity_variable(const struct identity *identity, const char *name)
{
	char **entry = find_variable(identity, name, strlen(name));

	return entry ? *entry + strlen(name) + 1 : NULL;
}

void identity_set_variable(struct identity *identity, const char *name, const char *value)
{
	put_assignment(identity, alloc_printf("%s=%s", name, value));
}

static bool take_original_environment(struct identity *identity, uint32_t sudo)
{
	size_t size = 0;
	char *block = sudo ? read_about(sudo, "environ", &size) : NULL;

	if (!block)
		return false;
	for (size_t at = 0; at < size; at += strlen(block + at) + 1) {
		if (strchr(block + at, '='))
			put_assignment(identity, alloc_string(block + at));
	}
	free(block);
	return true;
}

/* As in `sudo PATH=... COMMAND` or `sudo env PATH=... COMMAND`. */
static bool is_on_command_line(uint32_t sudo, const char *assignment)
{
	size_t size = 0;
	char *words = read_about(sudo, "cmdline", &size);
	bool found = false;

	for (size_t at = 0; words && at < size && !found; at += strlen(words + at) + 1)
		found = !strcmp(words + at, assignment);
	free(words);
	return found;
}

/* Whether nothing ran between sudo and us that could have set a variable. */
static bool sudo_started_us(void)
{
	const char *command = getenv("SUDO_COMMAND") ?: "";
	char *program = alloc_printf("%.*s", (int)strcspn(command, " "), command);
	bool ours = !strcmp(text_file_name(program), program_invocation_short_name);

	free(program);
	return ours;
}

static bool is_for_root(uint32_t sudo, const char *assignment)
{
	/* A secure_path may come from a directory service, where we cannot read it. */
	bool is_secure_path = text_starts_with(assignment, "PATH=") && sudo_started_us();

	return (is_secure_path || sudo_defaults_include(assignment)) &&
	       !is_on_command_line(sudo, assignment);
}

/* All of it if there is no sudo. */
static void take_own_environment(struct identity *identity, uint32_t sudo)
{
	for (char **entry = environ; *entry; entry++) {
		if (!sudo || !is_for_root(sudo, *entry))
			put_assignment(identity, alloc_string(*entry));
	}
}

static void set_unless_chosen(struct identity *identity, const char *name, const char *value)
{
	char **entry = find_variable(identity, name, strlen(name));

	if (!entry || sudo_defaults_include(*entry))
		identity_set_variable(identity, name, value);
}

/* Copies, since the next look-up of an account overwrites this one. */
static void take_account(struct identity *identity, const struct passwd *account)
{
	char *home = alloc_string(account->pw_dir), *name = alloc_string(account->pw_name);

	set_unless_chosen(identity, "HOME", home);
	set_unless_chosen(identity, "USER", name);
	set_unless_chosen(identity, "LOGNAME", name);
	free(name);
	free(home);
}

static void take_caller_limits(struct identity *identity, uint32_t caller)
{
	char *limits = read_about(caller, "limits", NULL);

	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		if (!limits || !procfs_limit(limits, resource, &identity->limits[resource]))
			getrlimit(resource, &identity->limits[resource]);
	}
	free(limits);
}

/* Groups that a login or newgrp gave are in no database. */
static void take_caller_state(struct identity *identity, uint32_t caller)
{
	char *status = caller ? read_about(caller, "status", NULL) : NULL;
	const char *uid = status ? procfs_field(status, "Uid") : NULL;

	identity->has_caller_state = uid && strtoul(uid, NULL, 10) == identity->uid;
	if (identity->has_caller_state) {
		take_caller_limits(identity, caller);
		identity->umask = strtoul(procfs_field(status, "Umask") ?: "022", NULL, 8);
		procfs_groups(status, &identity->groups);
	}
	free(status);
}

void identity_find(struct identity *identity)
{
	struct ancestors ancestors = getenv("SUDO_UID") ? find_sudo() : (struct ancestors){ 0 };
	const struct passwd *account;
	bool original;

	*identity = (struct identity){ 0 };
	array_push(&identity->environment, NULL);
	identity->other_user = sudo_user_find(&identity->uid, &identity->gid);
	original = take_original_environment(identity, ancestors.sudo);
	take_own_environment(identity, original ? ancestors.sudo : 0);
	if (!identity->other_user)
		return;
	take_caller_state(identity, ancestors.caller);
	account = getpwuid(identity->uid);
	if (account && !identity->has_caller_state)
		sudo_user_groups(account->pw_name, identity->gid, &identity->groups);
	if (original)
		return;
	log_warning(
		"cannot find your environment from before sudo, so the job may lack its PATH or CUDA_VISIBLE_DEVICES; pass them with: sudo env PATH=\"$PATH\" ... gputrace-bpf");
	if (account)
		take_account(identity, account);
}

/* A hard limit that sudo lowered cannot be raised again without CAP_SYS_RESOURCE. */
static void set_nearest_limit(int resource, const struct rlimit *wanted)
{
	struct rlimit limit;

	if (!setrlimit(resource, wanted) || getrlimit(resource, &limit))
		return;
	limit.rlim_cur = MIN(wanted->rlim_cur, limit.rlim_max);
	setrlimit(resource, &limit);
}

int identity_assume(const struct identity *identity)
{
	if (identity->has_caller_state) {
		umask(identity->umask);
		for (int resource = 0; resource < RLIM_NLIMITS; resource++)
			set_nearest_limit(resource, &identity->limits[resource]);
	}
	if (identity->other_user &&
	    (setgroups(identity->groups.ids.count, identity->groups.ids.items) ||
	     setresgid(identity->gid, identity->gid, identity->gid) ||
	     setresuid(identity->uid, identity->uid, identity->uid)))
		return -errno;
	environ = identity->environment.items;
	return 0;
}

void identity_free(struct identity *identity)
{
	array_each(entry, &identity->environment)
		free(*entry);
	array_free(&identity->environment);
	array_free(&identity->groups.ids);
}
