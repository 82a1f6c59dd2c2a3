// SPDX-License-Identifier: BSD-2-Clause
#include "capture/probes/attachment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/procfs.h"
#include "capture/probes/launch_links.h"
#include "capture/probes/link_sharing.h"
#include "capture/probes/shared_links.h"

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

struct attacher {
	enum attach_mode mode;
	struct probes *probes;
	bool for_agents;
	struct shared_links *shared;  /* NULL while none are shared */
	struct link_sharing *sharing; /* for ATTACH_PER_PROCESS */
	LIST_HEAD(, attachment) attachments;
};

struct library {
	uint64_t device, inode;
	bool runtime;
	bool lacks_names;
	uint64_t linked_ns;
	struct probe_links own;
	struct launch_links launches; /* not among those */
	struct shared_library *shared;
	uint64_t real_inode; /* by which links are shared */
	int real_inode_error;
};

struct attachment {
	LIST_ENTRY(attachment) link;
	struct attacher *attacher;
	uint32_t pid;
	int proc_fd;
	ARRAY(struct library) libraries;
	struct probe_links names, collectives, agent;
	struct nccl_library nccl;
	struct gated_links gated;
	bool apart; /* it had links of its own when sharing began */
	bool no_return_probes;
	bool failed;
};

struct attachment *attachment_new(struct attacher *attacher, uint32_t pid, int proc_fd)
{
	struct attachment *attachment = alloc_new(struct attachment);

	*attachment = (struct attachment){ .attacher = attacher, .pid = pid, .proc_fd = proc_fd };
	LIST_INSERT_HEAD(&attacher->attachments, attachment, link);
	return attachment;
}

struct attachment_status attachment_status(const struct attachment *attachment)
{
	struct attachment_status status = { .no_return_probes = attachment->no_return_probes,
					    .failed = attachment->failed };

	array_each(library, &attachment->libraries) {
		if (library->runtime)
			continue;
		status.has_driver = true;
		status.driver_linked_ns = MAX(status.driver_linked_ns, library->linked_ns);
	}
	return status;
}

struct link_owner attachment_owner(const struct attachment *attachment)
{
	return (struct link_owner){ attachment->attacher->probes, attachment->pid,
				    attachment->gated.owner.gate };
}

struct gated_links *attachment_gated_links(struct attachment *attachment)
{
	return &attachment->gated;
}

void attachment_fail(struct attachment *attachment, int error)
{
	if (error == -ESRCH || error == -ENOENT || attachment->failed)
		return;
	attachment->failed = true;
	log_error(
		"cannot set probes in process %u: %s; its calls are missing. Check that the kernel has CONFIG_UPROBE_EVENTS, and `ulimit -n`",
		attachment->pid, strerror(-error));
}

static void fail_to_open(struct attachment *attachment, bool runtime, int error)
{
	if (error == -EACCES && !attachment->failed) {
		attachment->failed = true;
		log_error(
			"cannot set probes in process %u, so its calls are missing. Its %s cannot be read: " MAPPED_FILE_REFUSED,
			attachment->pid, runtime ? "libcudart" : "libcuda");
	}
	attachment_fail(attachment, error);
}

/* This and the next return false if the library is to be passed over. */
static bool link_own(struct attachment *attachment, int fd, struct library *library, bool returns)
{
	struct link_owner owner = attachment_owner(attachment);
	struct probe_sites found = { 0 };
	int error = probe_sites_find(fd, library->runtime, &found);

	if (error)
		return false;
	log_debug("process %u: %zu functions in its %s", attachment->pid, found.sites.count,
		  library->runtime ? "libcudart" : "libcuda");
	if (attachment->attacher->for_agents && !library->runtime)
		launch_links_take_sites(&library->launches, fd, &found);
	error = links_add_calls(owner, fd, &found, &library->own, returns ? &library->own : NULL);
	error = error ?: launch_links_set(&library->launches, owner);
	if (error)
		attachment_fail(attachment, error);
	array_free(&found.sites);
	return true;
}

static bool link_shared(struct attachment *attachment, int fd, struct library *library)
{
	int error = library->real_inode_error ?:
			    shared_links_use(attachment->attacher->shared, fd, library->real_inode,
					     library->runtime, &library->shared);

	if (error && error != -ENOEXEC)
		attachment_fail(attachment, error);
	return !error;
}

static bool may_share(const struct attachment *attachment)
{
	return attachment->attacher->shared && !attachment->apart;
}

/* How this library of this process is attached to. Finds its real inode, where that matters. */
static enum attach_mode mode_for(const struct attachment *attachment, int fd,
				 struct library *library)
{
	struct attacher *attacher = attachment->attacher;
	bool asks = attacher->sharing && may_share(attachment);

	if (asks || attacher->mode == ATTACH_PER_LIBRARY)
		library->real_inode_error =
			probes_real_inode(attacher->probes, fd, &library->real_inode);
	return asks && !library->real_inode_error &&
			       link_sharing_allows(attacher->sharing, library->real_inode) ?
		       ATTACH_PER_LIBRARY :
		       attacher->mode;
}

/* Returns whether the process may have called it unseen. */
static bool add_library(struct attachment *attachment, int fd, struct library library,
			bool filtered)
{
	struct attacher *attacher = attachment->attacher;
	enum attach_mode mode = mode_for(attachment, fd, &library);
	bool unseen = true;

	if (mode == ATTACH_PER_PROCESS || mode == ATTACH_PER_LIBRARY) {
		/* Shared probes reach every process, and so any seccomp filter. */
		bool returns =
			probes_may_return(attacher->probes, filtered || mode == ATTACH_PER_LIBRARY);

		if (mode == ATTACH_PER_PROCESS ? !link_own(attachment, fd, &library, returns) :
						 !link_shared(attachment, fd, &library))
			return false;
		attachment->no_return_probes |= !returns;
		library.lacks_names = true;
	}
	switch (mode) {
	case ATTACH_PER_PROCESS:
		library.linked_ns = clock_now_ns();
		break;
	case ATTACH_PER_LIBRARY:
		library.linked_ns = shared_library_linked_ns(library.shared);
		unseen = !shared_library_predates(library.shared, attachment->proc_fd);
		break;
	case ATTACH_GATED:
		gated_links_add_library(&attachment->gated, fd, library.runtime);
		break;
	case ATTACH_AGENT_ONLY:
		break;
	}
	array_push(&attachment->libraries, library);
	return unseen;
}

static struct library *find_library(const struct attachment *attachment, const struct stat *file)
{
	array_each(library, &attachment->libraries) {
		if (library->device == file->st_dev && library->inode == file->st_ino)
			return library;
	}
	return NULL;
}

/* Takes the descriptor. Returns whether it is a driver that the process may have called unseen. */
static bool add_file(struct attachment *attachment, int fd, bool runtime, bool filtered, bool names)
{
	struct library *library = NULL;
	bool unseen = false;
	struct stat file;

	if (!mapped_file_identify(fd, "", &file)) {
		unseen = !find_library(attachment, &file) &&
			 add_library(attachment, fd,
				     (struct library){ file.st_dev, file.st_ino, runtime },
				     filtered);
		library = find_library(attachment, &file);
	}
	if (names && library && library->lacks_names) {
		library->lacks_names = false;
		links_add_names(attachment_owner(attachment), fd, runtime,
				!attachment->no_return_probes, &attachment->names);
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

void attachment_add_likely(struct attachment *attachment, const char *library_path)
{
	/* We cannot know what filter it will install, and must assume one. */
	if (!probes_may_return(attachment->attacher->probes, true))
		return;
	for (size_t i = 0; i < LENGTH_OF(likely_libraries); i++) {
		int fd = open_on_path(library_path ?: "", likely_libraries[i].name);

		if (fd < 0)
			fd = open_on_path(SYSTEM_LIBRARY_PATH, likely_libraries[i].name);
		if (fd >= 0)
			add_file(attachment, fd, likely_libraries[i].runtime, true, true);
	}
}

/* Processes come and go too fast for links of their own while others are shared. */
static void add_nccl(struct attachment *attachment, const struct mapped_libraries *mapped)
{
	const struct attacher *attacher = attachment->attacher;

	if (!attacher->probes || !mapped->list.count ||
	    (attacher->sharing && may_share(attachment)) ||
	    !nccl_library_find(&attachment->nccl, attachment->proc_fd, mapped))
		return;
	if (attacher->mode == ATTACH_GATED)
		gated_links_set_nccl(&attachment->gated, &attachment->nccl, attachment->proc_fd);
	else
		nccl_library_link(&attachment->nccl, attachment_owner(attachment),
				  &attachment->collectives);
}

bool attachment_add_mapped(struct attachment *attachment, const struct mapped_libraries *mapped,
			   bool filtered, bool names)
{
	bool unseen = false;

	array_each(library, &mapped->list) {
		int fd = mapped_file_open(attachment->proc_fd, library->file.text);

		if (fd >= 0)
			unseen |= add_file(attachment, fd, library->runtime, filtered, names);
		else if (attachment->attacher->probes)
			fail_to_open(attachment, library->runtime, fd);
	}
	add_nccl(attachment, mapped);
	return unseen;
}

void attachment_remove_names(struct attachment *attachment)
{
	probe_links_close(&attachment->names);
}

bool attachment_may_remove_launches(const struct attachment *attachment)
{
	bool any = false;

	array_each(library, &attachment->libraries) {
		if (!library->runtime && !library->launches.sites.sites.count)
			return false;
		any |= !library->runtime;
	}
	return any && !attachment->failed;
}

bool attachment_probe_agent(struct attachment *attachment, uint64_t thread_marker)
{
	return attachment->agent.fds.count ||
	       !launch_links_add_marker(attachment_owner(attachment), attachment->proc_fd,
					thread_marker, &attachment->agent);
}

void attachment_remove_launches(struct attachment *attachment)
{
	array_each(library, &attachment->libraries)
		probe_links_close(&library->launches.links);
}

void attachment_restore_launches(struct attachment *attachment)
{
	array_each(library, &attachment->libraries) {
		int error;

		if (!library->launches.sites.sites.count || library->launches.links.fds.count)
			continue;
		error = launch_links_set(&library->launches, attachment_owner(attachment));
		if (error)
			attachment_fail(attachment, error);
		library->linked_ns = clock_now_ns();
	}
}

static void forget_nccl(struct attachment *attachment)
{
	probe_links_close(&attachment->collectives);
	nccl_library_free(&attachment->nccl);
}

void attachment_detach(struct attachment *attachment)
{
	array_each(library, &attachment->libraries) {
		probe_links_close(&library->own);
		launch_links_free(&library->launches);
		shared_library_leave(library->shared);
		library->shared = NULL;
	}
	attachment_remove_names(attachment);
	probe_links_close(&attachment->agent);
	gated_links_end(&attachment->gated);
	forget_nccl(attachment);
}

/* Links outlive an exec, but they belong to the thread that led the process. */
bool attachment_exec(struct attachment *attachment, bool new_leader)
{
	if (new_leader || attachment->attacher->mode != ATTACH_PER_PROCESS ||
	    may_share(attachment)) {
		attachment_detach(attachment);
		array_free(&attachment->libraries);
	}
	probe_links_close(&attachment->agent);
	attachment_restore_launches(attachment);
	forget_nccl(attachment);
	return attachment->libraries.count;
}

void attachment_free(struct attachment *attachment)
{
	attachment_detach(attachment);
	array_free(&attachment->libraries);
	LIST_REMOVE(attachment, link);
	free(attachment);
}

struct attach_traits attach_traits_of(enum attach_mode mode)
{
	static const struct attach_traits traits[] = {
		[ATTACH_PER_PROCESS] = { .has_probes = true, .keeps_own_links = true },
		[ATTACH_PER_LIBRARY] = { .has_probes = true },
		[ATTACH_GATED] = { .has_probes = true,
				   .has_gates = true,
				   .traces_in_windows = true,
				   .is_background = true },
		[ATTACH_AGENT_ONLY] = { .has_probes = false },
	};

	return traits[mode];
}

struct attacher *attacher_new(enum attach_mode mode, struct probes *probes, bool for_agents)
{
	struct attacher *attacher = alloc_new(struct attacher);

	*attacher = (struct attacher){ mode, probes, for_agents };
	if (mode == ATTACH_PER_LIBRARY)
		attacher->shared = shared_links_new(probes);
	else if (mode == ATTACH_PER_PROCESS)
		attacher->sharing = link_sharing_new(probes);
	return attacher;
}

static void begin_sharing(struct attacher *attacher)
{
	struct attachment *attachment;

	LIST_FOREACH(attachment, &attacher->attachments, link)
	{
		attachment->apart = attachment->libraries.count;
		if (attachment->apart)
			probes_keep_apart(attacher->probes, attachment->pid);
	}
	attacher->shared = shared_links_new(attacher->probes);
}

static void replace_shared_links(struct attachment *attachment)
{
	array_each(library, &attachment->libraries) {
		if (!library->shared)
			continue;
		link_own(attachment, shared_library_fd(library->shared), library, true);
		shared_library_leave(library->shared);
		library->shared = NULL;
	}
}

void attacher_remove_shared(struct attacher *attacher)
{
	shared_links_free(attacher->shared);
	attacher->shared = NULL;
}

void attacher_count_process(struct attacher *attacher)
{
	if (attacher->sharing)
		link_sharing_count_process(attacher->sharing);
}

void attacher_poll(struct attacher *attacher)
{
	enum sharing_change change =
		attacher->sharing ? link_sharing_poll(attacher->sharing) : SHARING_UNCHANGED;
	struct attachment *attachment;

	if (change == SHARING_BEGINS)
		begin_sharing(attacher);
	if (change == SHARING_ENDS) {
		log_debug("an untraced process uses our job's libraries, so no links are shared");
		LIST_FOREACH(attachment, &attacher->attachments, link)
		replace_shared_links(attachment);
		attacher_remove_shared(attacher);
	}
	if (attacher->shared)
		shared_links_release_unused(attacher->shared, clock_now_ns());
}

void attacher_free(struct attacher *attacher)
{
	if (!attacher)
		return;
	attacher_remove_shared(attacher);
	link_sharing_free(attacher->sharing);
	free(attacher);
}
