// SPDX-License-Identifier: BSD-2-Clause
#include "capture/host/container.h"

#include <glob.h>
#include <stdio.h>

#include "base/macros.h"
#include "base/procfs.h"
#include "base/text.h"

#define HEX_DIGITS "0123456789abcdef"
#define POD_MARK "pod"

/* ID, docker-ID.scope, cri-containerd-ID.scope, crio-ID, libpod-ID.scope or SLICE:RUNTIME:ID. */
static void find_id(const char *name, struct container *container)
{
	size_t end = strlen(name) - (text_ends_with(name, ".scope") ? strlen(".scope") : 0);
	const char *id;

	/* conmon supervises a container from outside it. */
	if (end < CONTAINER_ID_LENGTH || strstr(name, "-conmon-"))
		return;
	id = name + end - CONTAINER_ID_LENGTH;
	if (strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH && (id == name || strchr("-:", id[-1])))
		snprintf(container->id, sizeof(container->id), "%s", id);
}

/* podUID, or kubepods-besteffort-podUID.slice with underscores. A static pod's has no dashes. */
static void find_pod(const char *name, struct container *container)
{
	for (const char *uid = name; (uid = strstr(uid, POD_MARK));) {
		size_t length;

		uid += strlen(POD_MARK);
		length = strspn(uid, HEX_DIGITS "-_");
		if (length != POD_UID_LENGTH && length != POD_UID_LENGTH - strlen("----"))
			continue;
		for (size_t i = 0; i < length; i++)
			container->pod_uid[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
		container->pod_uid[length] = '\0';
	}
}

struct container container_parse(const char *cgroups)
{
	char *copy = alloc_string(cgroups), *lines = copy;
	struct container found = { 0 };

	/* On cgroup v1 there is a line for each hierarchy, and a runtime need not use them all. */
	for (char *line; !found.id[0] && (line = strsep(&lines, "\n"));) {
		found = (struct container){ 0 };
		for (const char *name; (name = strsep(&line, "/"));) {
			find_id(name, &found);
			find_pod(name, &found);
		}
	}
	free(copy);
	return found.id[0] ? found : (struct container){ 0 };
}

struct container container_of_process(int proc_fd)
{
	char *cgroups = procfs_read(proc_fd, "cgroup", NULL);
	struct container found = container_parse(cgroups ?: "");

	free(cgroups);
	return found;
}

/* The name of the first file in /var/log that the three parts match together; or NULL. */
static char *find_log(const char *before, const char *key, const char *after)
{
	/* The second is the host's root, to a tracer that is in a container itself. */
	static const char *const roots[] = { "", "/proc/1/root" };
	char *name = NULL;

	for (size_t i = 0; i < LENGTH_OF(roots) && !name; i++) {
		char *pattern = alloc_printf("%s/var/log/%s%s%s", roots[i], before, key, after);
		glob_t found = { 0 };

		if (!glob(pattern, 0, NULL, &found))
			name = alloc_string(text_file_name(found.gl_pathv[0]));
		globfree(&found);
		free(pattern);
	}
	return name;
}

/* The kubelet keeps a pod's logs in NAMESPACE_NAME_UID, and neither name may hold a "_". */
char *container_pod(const struct container *container)
{
	char *name;

	if (!*container->pod_uid)
		return NULL;
	name = find_log("pods/*_*_", container->pod_uid, "");
	if (!name)
		return alloc_string(container->pod_uid);
	*strrchr(name, '_') = '\0';
	*strchr(name, '_') = '/';
	return name;
}

/* It links to a container's log from POD_NAMESPACE_CONTAINER-ID.log. */
char *container_name(const struct container *container)
{
	char *link =
		*container->pod_uid ? find_log("containers/*_*_*-", container->id, ".log") : NULL;
	char *name;

	if (!link)
		return NULL;
	*strrchr(link, '-') = '\0';
	name = alloc_string(strrchr(link, '_') + 1);
	free(link);
	return name;
}
