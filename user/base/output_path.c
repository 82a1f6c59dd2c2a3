// SPDX-License-Identifier: BSD-2-Clause
#include "base/output_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/sudo_user.h"
#include "base/text.h"

#define OUTPUT_MODE 0600
#define OPEN_FLAGS (O_WRONLY | O_CLOEXEC | O_NOCTTY)
#define START_SIZE 4096
/* Leaves room for a draft's ending. */
#define DRAFT_STEM_MAX (NAME_MAX - 32)

struct output_path {
	const struct output_kind *kind;
	char *given;
	char name[PATH_MAX]; /* the file's own, if a link was given */
	char *old, *draft;
	int fd, draft_fd;
	struct stat status;
	bool created;
	bool has_earlier;
	bool drafting; /* the draft is there, and ours to remove */
	bool as_root;
	uid_t uid; /* whom root acts for then */
	gid_t gid;
};

/* What is at a name now. */
struct sighting {
	const char *path;
	struct stat status;
	char start[START_SIZE + 1];
	size_t size;
};

static int act(const struct output_path *claim, rights_action *action, void *argument)
{
	return claim->as_root ? action(argument) : sudo_user_run(action, argument);
}

static bool is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int find_name(struct output_path *claim)
{
	struct stat link;
	char own_path[32];

	if (lstat(claim->given, &link) || !S_ISLNK(link.st_mode)) {
		snprintf(claim->name, sizeof(claim->name), "%s", claim->given);
		return 0;
	}
	snprintf(own_path, sizeof(own_path), "/proc/self/fd/%d", claim->fd);
	return readlink(own_path, claim->name, sizeof(claim->name) - 1) < 0 ? -errno : 0;
}

static int open_given(void *argument)
{
	struct output_path *claim = argument;

	claim->fd = open(claim->given, OPEN_FLAGS | O_CREAT | O_EXCL, OUTPUT_MODE);
	claim->created = claim->fd >= 0;
	if (!claim->created && errno == EEXIST)
		claim->fd = open(claim->given,
				 OPEN_FLAGS | (claim->as_root ? O_NOFOLLOW | O_NONBLOCK : 0));
	if (claim->fd < 0 || fstat(claim->fd, &claim->status))
		return -errno;
	if (claim->as_root && !claim->created &&
	    (!S_ISREG(claim->status.st_mode) || claim->status.st_uid != claim->uid))
		return -EACCES;
	return find_name(claim);
}

/*
 * Root's rights are used only for someone who has a root shell anyway, through no link, and only
 * on a new file or on that user's own.
 */
static bool turn_to_root(struct output_path *claim, int error)
{
	if (error != -EACCES || claim->as_root || sudo_ran_us() ||
	    !sudo_user_find(&claim->uid, &claim->gid))
		return false;
	if (claim->fd >= 0)
		close(claim->fd);
	memset(claim->name, 0, sizeof(claim->name));
	claim->as_root = true;
	return true;
}

/* For writing too, so that a file which was made read-only stays as it is. */
static int look(void *argument)
{
	struct sighting *seen = argument;
	ssize_t size;
	int fd;

	if (lstat(seen->path, &seen->status))
		return -errno;
	if (!S_ISREG(seen->status.st_mode))
		return 0;
	fd = open(seen->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0)
		return -errno;
	size = fstat(fd, &seen->status) ? -1 : read(fd, seen->start, START_SIZE);
	size = size < 0 ? -errno : size;
	close(fd);
	seen->size = MAX(size, 0);
	return (int)MIN(size, 0);
}

/* Returns 1 for an output of ours, 0 for nothing, and -EEXIST for anything else. */
static int examine(const struct output_path *claim, const char *path)
{
	struct sighting seen = { path };
	int error = act(claim, look, &seen);

	if (error)
		return error == -ENOENT ? 0 : error;
	if (claim->as_root && seen.status.st_uid != claim->uid)
		return -EACCES;
	if (!S_ISREG(seen.status.st_mode))
		return -EEXIST;
	return !seen.size ? 0 : claim->kind->recognise(seen.start, seen.size) ? 1 : -EEXIST;
}

/* Returns whether there is an output to keep as FILE.old, or why *obstacle is in the way. */
static int check_replaceable(const struct output_path *claim, const char **obstacle)
{
	int found = examine(claim, *obstacle = claim->name);

	if (found <= 0 || !claim->kind->keeps_old)
		return MIN(found, 0);
	found = examine(claim, *obstacle = claim->old);
	return found < 0 ? found : 1;
}

static int create_draft(void *argument)
{
	struct output_path *claim = argument;
	int fd = open(claim->draft, OPEN_FLAGS | O_CREAT | O_EXCL, OUTPUT_MODE);

	if (fd < 0)
		return -errno;
	/* Only root can keep the owner, and only root would have changed it. */
	if (!geteuid() && fchown(fd, claim->status.st_uid, claim->status.st_gid))
		errno = 0;
	return fd;
}

static int remove_file(void *path)
{
	return unlink(path) ? -errno : 0;
}

static int try_draft(struct output_path *claim)
{
	int fd = act(claim, create_draft, claim);

	if (fd < 0)
		return fd;
	close(fd);
	return act(claim, remove_file, claim->draft);
}

static void name_companions(struct output_path *claim)
{
	const char *file = text_file_name(claim->name);

	free(claim->old);
	free(claim->draft);
	claim->old = alloc_printf("%s.old", claim->name);
	claim->draft = alloc_printf("%.*s.%lx.part",
				    (int)(file - claim->name + MIN(strlen(file), DRAFT_STEM_MAX)),
				    claim->name, clock_read_ns(CLOCK_REALTIME));
}

/* A file system that has no locks is no reason to refuse. */
static bool is_locked_by_another(int fd)
{
	return flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
}

static int take(struct output_path *claim, const char **obstacle)
{
	int error = act(claim, open_given, claim);

	*obstacle = claim->given;
	if (error)
		return claim->as_root && error == -ELOOP ? -EACCES : error;
	if (claim->as_root && claim->created && fchown(claim->fd, claim->uid, claim->gid))
		log_warning("%s stays root's: %s", claim->given, strerror(errno));
	if (!S_ISREG(claim->status.st_mode))
		return S_ISBLK(claim->status.st_mode) ? -EEXIST : 0;
	if (is_locked_by_another(claim->fd)) {
		claim->created = false;
		return -EWOULDBLOCK;
	}
	name_companions(claim);
	claim->has_earlier = claim->status.st_size > 0;
	error = claim->has_earlier ? check_replaceable(claim, obstacle) : 0;
	if (error < 0 || !claim->has_earlier)
		return error;
	*obstacle = claim->draft;
	return try_draft(claim);
}

static void explain_refusal(const struct output_path *claim, const char *obstacle, int error)
{
	if (error == -EWOULDBLOCK)
		log_error(
			"%s is already being written, by another gputrace-bpf or as another output; give -o another name",
			claim->given);
	else if (obstacle == claim->draft)
		log_error(
			"cannot replace %s, since no new file can be made beside it: %s; give -o a path in a directory that you can write to",
			claim->given, strerror(-error));
	else if (obstacle == claim->old)
		log_error(
			"cannot keep the previous %s as %s: %s; move that away, or give -o another name",
			claim->given, claim->old,
			error == -EEXIST ? "a file of that name was not written by gputrace-bpf" :
					   strerror(-error));
	else if (error == -EEXIST)
		log_error(
			"%s exists and is not %s that gputrace-bpf wrote, so it is left alone; give -o another name",
			claim->given, claim->kind->name);
	else
		log_error("cannot write %s: %s; give -o a path that you can write to", claim->given,
			  strerror(-error));
}

struct output_path *output_path_claim(const char *path, const struct output_kind *kind)
{
	struct output_path *claim = alloc_new(struct output_path);
	const char *obstacle;
	int error;

	claim->kind = kind;
	claim->given = alloc_string(path);
	claim->fd = claim->draft_fd = -1;
	error = take(claim, &obstacle);
	if (turn_to_root(claim, error))
		error = take(claim, &obstacle);
	if (!error)
		return claim;
	explain_refusal(claim, obstacle, error);
	output_path_release(claim);
	return NULL;
}

/* The job itself may have written there since. */
static int is_still_empty(void *argument)
{
	const struct output_path *claim = argument;
	struct stat now;

	return !stat(claim->given, &now) && is_same(&now, &claim->status) && !now.st_size;
}

static int make_private(void *argument)
{
	const struct output_path *claim = argument;

	return fchmod(claim->fd, OUTPUT_MODE) ? -errno : 0;
}

int output_path_begin(struct output_path *claim)
{
	int error;

	if (!S_ISREG(claim->status.st_mode))
		return claim->fd;
	if (act(claim, is_still_empty, claim) > 0) {
		claim->has_earlier = false;
		error = claim->created ? 0 : act(claim, make_private, claim);
		if (error)
			log_warning("%s keeps its old mode: %s", claim->given, strerror(-error));
		return claim->fd;
	}
	claim->draft_fd = act(claim, create_draft, claim);
	claim->drafting = claim->draft_fd >= 0;
	if (claim->drafting)
		flock(claim->draft_fd, LOCK_EX | LOCK_NB);
	return claim->draft_fd;
}

bool output_path_has_earlier(const struct output_path *claim)
{
	return claim->has_earlier;
}

static int rename_draft(void *argument)
{
	const struct output_path *claim = argument;

	return rename(claim->draft, claim->name) ? -errno : 0;
}

static int rename_keeping_old(void *argument)
{
	const struct output_path *claim = argument;
	int error = rename(claim->name, claim->old) ? -errno : 0;

	if (!error && (error = rename_draft(argument)))
		rename(claim->old, claim->name);
	return error;
}

int output_path_publish(struct output_path *claim)
{
	const char *obstacle;
	int result;

	if (!claim->drafting)
		return 0;
	claim->drafting = claim->has_earlier = false;
	result = check_replaceable(claim, &obstacle);
	if (result >= 0) {
		obstacle = claim->name;
		result = act(claim, result ? rename_keeping_old : rename_draft, claim);
	}
	if (result)
		log_error("cannot replace %s: %s; the new output is %s instead", obstacle,
			  result == -EEXIST ? "another program has written it meanwhile" :
					      strerror(-result),
			  claim->draft);
	return result;
}

void output_path_take_back(struct output_path *claim)
{
	if (S_ISREG(claim->status.st_mode) && claim->draft_fd < 0 && ftruncate(claim->fd, 0))
		log_warning("%s is incomplete, and cannot be emptied: %s", claim->given,
			    strerror(errno));
}

bool output_path_affects(const struct output_path *claim, const char *path)
{
	struct stat theirs, old;

	if (!S_ISREG(claim->status.st_mode) || stat(path, &theirs))
		return false;
	return is_same(&theirs, &claim->status) ||
	       (claim->has_earlier && claim->kind->keeps_old && !stat(claim->old, &old) &&
		is_same(&theirs, &old));
}

void output_path_release(struct output_path *claim)
{
	if (claim->draft_fd >= 0)
		close(claim->draft_fd);
	if (claim->drafting)
		act(claim, remove_file, claim->draft);
	if (claim->created && act(claim, is_still_empty, claim) > 0)
		act(claim, remove_file, claim->given);
	if (claim->fd >= 0)
		close(claim->fd);
	free(claim->given);
	free(claim->old);
	free(claim->draft);
	free(claim);
}
