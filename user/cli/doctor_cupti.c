// SPDX-License-Identifier: BSD-2-Clause
#include "cli/doctor_cupti.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "agent_channel.h"
#include "base/maps.h"
#include "base/procfs.h"
#include "base/text.h"
#include "capture/source/file_rights.h"
#include "cupti_places.h"

#define FOLDERS_MAX 256
#define SYSTEM_FOLDERS "/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64"

struct folders {
	ARRAY(char *) paths;
	size_t on_library_path; /* the first so many */
};

/* The first mapped path that holds the text. */
static char *find_path(int proc_fd, const char *text, bool begins_name)
{
	const struct maps_entry *entry;
	char *found = NULL;
	struct maps maps;

	maps_open(&maps, proc_fd);
	while (!found && (entry = maps_next(&maps))) {
		const char *path = entry->path;

		if (*path == '/' && (begins_name ? text_starts_with(text_file_name(path), text) :
						   strstr(path, text) != NULL))
			found = alloc_string(path);
	}
	maps_close(&maps);
	return found;
}

char *doctor_find_mapped(int proc_fd, const char *name)
{
	return find_path(proc_fd, name, true);
}

/* Without root we look only at our user's processes, and can take on nobody's rights. */
static int open_as_process(const struct file_rights *rights, const char *path)
{
	return geteuid() ? procfs_open_regular(AT_FDCWD, path, O_RDONLY) :
			   file_rights_open(rights, path);
}

static void add_search_path(struct folders *folders, const char *list)
{
	while (*(list += strspn(list, ":"))) {
		int length = (int)strcspn(list, ":");

		array_push(&folders->paths, alloc_printf("%.*s", length, list));
		list += length;
	}
}

static void add_below(struct folders *folders, const char *base, const char *const *names,
		      size_t count)
{
	for (size_t i = 0; i < count; i++)
		array_push(&folders->paths, strcmp(names[i], ".") ?
						    alloc_printf("%s/%s", base, names[i]) :
						    alloc_string(base));
}

/* The loader's cache ends with its libraries' paths, as plain strings. */
static void add_cached(struct folders *folders, const struct file_rights *rights)
{
	int fd = open_as_process(rights, "/etc/ld.so.cache");
	char own_path[32], *cache;
	size_t size = 0;

	if (fd < 0)
		return;
	snprintf(own_path, sizeof(own_path), "/proc/self/fd/%d", fd);
	cache = procfs_read(AT_FDCWD, own_path, &size);
	for (size_t at = 0; at < size; at += strlen(cache + at) + 1) {
		const char *name = strstr(cache + at, "/libcupti.so");

		if (name && cache[at] == '/' && folders->paths.count < FOLDERS_MAX)
			array_push(&folders->paths,
				   alloc_printf("%.*s", (int)(name - cache - at), cache + at));
	}
	free(cache);
	close(fd);
}

static void list_folders(struct folders *folders, int proc_fd, const struct file_rights *rights,
			 const char *runtime_folder)
{
	size_t size = 0;
	char *environment = procfs_read(proc_fd, "environ", &size);

	add_search_path(folders, procfs_variable(environment, size, "LD_LIBRARY_PATH") ?: "");
	add_cached(folders, rights);
	add_search_path(folders, SYSTEM_FOLDERS);
	folders->on_library_path = folders->paths.count;
	if (runtime_folder)
		add_below(folders, runtime_folder, cupti_near_runtime,
			  LENGTH_OF(cupti_near_runtime));
	for (size_t i = 0; i < LENGTH_OF(python_folders); i++) {
		char *module = find_path(proc_fd, python_folders[i], false);

		if (!module)
			continue;
		*strstr(module, python_folders[i]) = '\0';
		add_below(folders, module, cupti_near_python, LENGTH_OF(cupti_near_python));
		free(module);
	}
	add_below(folders, procfs_variable(environment, size, "CUDA_HOME") ?: CUPTI_DEFAULT_TOOLKIT,
		  cupti_in_toolkit, LENGTH_OF(cupti_in_toolkit));
	free(environment);
}

static char *find_in(const struct folders *folders, size_t count, const struct file_rights *rights,
		     const char *soname)
{
	for (size_t i = 0; i < count; i++) {
		char *path = alloc_printf("%s/%s", folders->paths.items[i], soname);
		int fd = open_as_process(rights, path);

		if (fd >= 0) {
			close(fd);
			return path;
		}
		free(path);
	}
	return NULL;
}

char *doctor_find_cupti(int proc_fd)
{
	char *found = doctor_find_mapped(proc_fd, "libcupti") ?:
			      doctor_find_mapped(proc_fd, "memfd:" AGENT_CUPTI_MEMFD_NAME);
	char *runtime, *fitting = NULL;
	struct folders folders = { 0 };
	struct file_rights rights;

	if (found || !file_rights_take(&rights, proc_fd))
		return found;
	runtime = doctor_find_mapped(proc_fd, "libcudart");
	if (runtime) {
		const char *version = strstr(text_file_name(runtime), ".so.");

		fitting = version ? alloc_printf("libcupti%.6s", version) : NULL;
		*strrchr(runtime, '/') = '\0';
	}
	list_folders(&folders, proc_fd, &rights, runtime);
	if (fitting)
		found = find_in(&folders, folders.paths.count, &rights, fitting);
	for (size_t i = 0; !found && i < LENGTH_OF(cupti_sonames); i++)
		found = find_in(&folders, folders.on_library_path, &rights, cupti_sonames[i]);
	for (size_t i = 0; !found && i < LENGTH_OF(cupti_sonames); i++)
		found = find_in(&folders, folders.paths.count, &rights, cupti_sonames[i]);
	array_each(folder, &folders.paths)
		free(*folder);
	array_free(&folders.paths);
	file_rights_free(&rights);
	free(fitting);
	free(runtime);
	return found;
}
