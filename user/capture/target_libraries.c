// SPDX-License-Identifier: BSD-2-Clause
/* A target's CUDA libraries: probes of its own, ones that the host shares, or the daemon's. */
#include "capture/target_parts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/procfs.h"

#define SYSTEM_LIBRARY_PATH \
	"/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/local/cuda/lib64"

static const struct {
	const char *name;
	bool runtime;
} likely_libraries[] = {
	{ "libcuda.so.1", false },
	{ "libcudart.so.13", true },
	{ "libcudart.so.12", true },
};

bool target_has_driver(const struct target *target)
{
	array_each(library, &target->libraries) {
		if (!library->runtime)
			return true;
	}
	return false;
}

bool target_linked_driver_after(const struct target *target, uint64_t time_ns)
{
	array_each(library, &target->libraries) {
		if (!library->runtime && library->linked_ns > time_ns)
			return true;
	}
	return false;
}

static struct linked_library *find_linked(const struct target *target, const struct stat *file)
{
	array_each(library, &target->libraries) {
		if (library->device == file->st_dev && library->inode == file->st_ino)
			return library;
	}
	return NULL;
}

/* CUPTI names kernels itself. Where it has worked in this job, it will most likely work again. */
static bool needs_names(const struct target *target)
{
	bool starting = target->wants_agent || target_agent_is(target, AGENT_ASLEEP);

	return !target_is_gated(target) && !target->report.active_from_ns &&
	       !(starting && target->context->started_with_agent &&
		 target->context->cupti_has_started);
}

bool target_lacks_names(const struct target *target)
{
	array_each(library, &target->libraries) {
		if (!library->named)
			return needs_names(target);
	}
	return false;
}

void target_note_link_failure(struct target *target, int error)
{
	/* The process ended under our hands. */
	if (error == -ESRCH || error == -ENOENT || target->link_error)
		return;
	target->link_error = error;
	log_error(
		"cannot set probes in process %u: %s; its calls are missing. Check that the kernel has CONFIG_UPROBE_EVENTS, and `ulimit -n`",
		target->pid, strerror(-error));
}

static int link_own(struct target *target, int fd, struct linked_library *library, bool returns)
{
	struct probe_sites found = { 0 };
	int error = probe_sites_find(fd, library->runtime, &found);

	if (error)
		return error;
	error = probes_link(target->context->probes, target->pid, fd, &found, returns,
			    &library->links);
	if (error)
		target_note_link_failure(target, error);
	log_debug("process %u: %zu functions in its %s", target->pid, found.sites.count,
		  library->runtime ? "libcudart" : "libcuda");
	array_free(&found.sites);
	return 0;
}

/* This and the next return whether the process may have called the library unseen. */
static bool link_library(struct target *target, int fd, struct linked_library library, bool returns)
{
	if (link_own(target, fd, &library, returns))
		return false;
	library.linked_ns = clock_now_ns();
	array_push(&target->libraries, library);
	if (!library.runtime && target->context->sharing)
		link_sharing_count_process(target->context->sharing);
	return true;
}

static bool share_library(struct target *target, int fd, struct linked_library library)
{
	int error = shared_links_use(target->context->shared_links, fd, library.runtime,
				     &library.shared);

	if (error && error != -ENOEXEC)
		target_note_link_failure(target, error);
	if (error)
		return false;
	library.linked_ns = shared_library_linked_ns(library.shared);
	array_push(&target->libraries, library);
	return !shared_library_predates(library.shared, target->proc_fd);
}

static bool may_share(const struct target *target, int fd)
{
	struct link_sharing *sharing = target->context->sharing;

	return target_shares_links(target) && (!sharing || link_sharing_allows(sharing, fd));
}

void target_keep_own_links(struct target *target)
{
	target->linked_apart = target->libraries.count;
	if (target->linked_apart)
		probes_keep_apart(target->context->probes, target->pid);
}

void target_replace_shared_links(struct target *target)
{
	array_each(library, &target->libraries) {
		if (!library->shared)
			continue;
		link_own(target, shared_library_fd(library->shared), library, true);
		shared_library_leave(library->shared);
		library->shared = NULL;
	}
}

/* Takes the descriptor. */
static void keep_library(struct target *target, int fd, bool runtime)
{
	struct stat file;

	if (mapped_file_identify(fd, "", &file) || find_linked(target, &file)) {
		close(fd);
		return;
	}
	array_push(&target->libraries,
		   (struct linked_library){ file.st_dev, file.st_ino, runtime });
	watch_add_library(&target->watch_links, fd, runtime);
	target->late = true;
}

/* Takes the descriptor. Returns whether it is a driver that the process may have called unseen. */
static bool probe_library(struct target *target, int fd, bool runtime, bool filtered)
{
	struct probes *probes = target->context->probes;
	bool shares = may_share(target, fd), unseen = false;
	bool returns = probes_may_return(probes, filtered || shares);
	struct linked_library *linked;
	struct stat file = { 0 };

	if (!mapped_file_identify(fd, "", &file) && !find_linked(target, &file)) {
		struct linked_library library = { file.st_dev, file.st_ino, runtime };

		unseen = shares ? share_library(target, fd, library) :
				  link_library(target, fd, library, returns);
	}
	linked = find_linked(target, &file);
	target->no_return_probes |= linked && !linked->named && !returns;
	if (linked && !linked->named && needs_names(target)) {
		linked->named = true;
		probes_link_names(probes, target->pid, fd, runtime, returns, &target->name_links);
	}
	close(fd);
	return unseen && !runtime;
}

static int open_on_path(const char *search_path, const char *name)
{
	int fd = -ENOENT;

	for (const char *rest = search_path; fd < 0 && *rest; rest += strspn(rest, ":")) {
		int length = (int)strcspn(rest, ":");
		char *path = alloc_printf("%.*s/%s", length, rest, name);

		fd = procfs_open_regular(AT_FDCWD, path, O_RDONLY);
		free(path);
		rest += length;
	}
	return fd;
}

void target_link_likely(struct target *target, const char *library_path)
{
	/* We cannot know what filter it will install, and must assume one. */
	if (!probes_may_return(target->context->probes, true))
		return;
	for (size_t i = 0; i < LENGTH_OF(likely_libraries); i++) {
		int fd = open_on_path(library_path ?: "", likely_libraries[i].name);

		if (fd < 0)
			fd = open_on_path(SYSTEM_LIBRARY_PATH, likely_libraries[i].name);
		if (fd >= 0)
			probe_library(target, fd, likely_libraries[i].runtime, true);
	}
}

static void note_refusal(struct target *target, bool runtime)
{
	if (target->link_error)
		return;
	target->link_error = -EACCES;
	log_error(
		"cannot set probes in process %u, so its calls are missing. Its %s cannot be read: " MAPPED_FILE_REFUSED,
		target->pid, runtime ? "libcudart" : "libcuda");
}

void target_link_library(struct target *target, const struct mapped_library *library, bool filtered)
{
	int fd = mapped_file_open(target->proc_fd, library->file.text);

	if (fd == -EACCES)
		note_refusal(target, library->runtime);
	else if (fd < 0)
		target_note_link_failure(target, fd);
	else if (target_is_gated(target))
		keep_library(target, fd, library->runtime);
	else
		target->late |= probe_library(target, fd, library->runtime, filtered);
}
