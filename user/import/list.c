// SPDX-License-Identifier: BSD-2-Clause
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "import/import.h"
#include "import/recognise.h"

struct folder_id {
	uint64_t device, inode;
};

struct known_folder {
	struct folder_id key;
};

struct search {
	struct import_list *list;
	struct map folders;
	ARRAY(char *) links; /* to folders */
	size_t entries;
};

static int is_wanted(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
	       !recognise_clutter(entry->d_name);
}

static void add_found(struct search *search, const char *path, int list_error)
{
	array_push(&search->list->files,
		   (struct import_file){ alloc_string(path), true, list_error, -1 });
}

static void search_folder(struct search *search, const char *folder);

/* Pipes and devices could block, and are no traces. A broken link may have been one. */
static void search_entry(struct search *search, const char *path) // NOLINT(misc-no-recursion)
{
	struct stat status;

	if (stat(path, &status) || S_ISREG(status.st_mode))
		add_found(search, path, 0);
	else if (S_ISDIR(status.st_mode) && !lstat(path, &status) && S_ISLNK(status.st_mode))
		array_push(&search->links, alloc_string(path));
	else if (S_ISDIR(status.st_mode))
		search_folder(search, path);
}

/* Each folder is searched once, however many links lead to it. */
static bool is_new(struct search *search, const char *folder)
{
	size_t before = map_count(&search->folders);
	struct stat status;

	if (stat(folder, &status))
		return true;
	map_obtain(&search->folders, (&(struct folder_id){ status.st_dev, status.st_ino }),
		   struct known_folder);
	return map_count(&search->folders) > before;
}

static void search_folder(struct search *search, const char *folder) // NOLINT(misc-no-recursion)
{
	struct dirent **entries;
	int count;

	if (!is_new(search, folder))
		return;
	count = scandir(folder, &entries, is_wanted, versionsort);
	if (count < 0) {
		add_found(search, folder, errno);
		return;
	}
	search->entries += count;
	for (int i = 0; i < count; i++) {
		char *path = alloc_printf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/",
					  entries[i]->d_name);

		if (search->entries <= IMPORT_FILES_MAX)
			search_entry(search, path);
		free(path);
		free(entries[i]);
	}
	free(entries);
}

static int add_folder(struct import_list *list, const char *folder)
{
	struct search search = { list };
	size_t before = list->files.count;

	search_folder(&search, folder);
	/* Last, so that a folder goes by its own name and not by a link's, such as "latest". */
	for (size_t i = 0; i < search.links.count; i++) {
		search_folder(&search, search.links.items[i]);
		free(search.links.items[i]);
	}
	array_free(&search.links);
	map_free(&search.folders);
	if (search.entries > IMPORT_FILES_MAX) {
		log_error("%s holds more than %d files; give the folder that the traces are in",
			  folder, IMPORT_FILES_MAX);
		return -E2BIG;
	}
	if (list->files.count > before)
		return 0;
	log_error("%s holds no files; give the folder that the traces are in", folder);
	return -ENOENT;
}

static int add_standard_input(struct import_list *list)
{
	array_each(file, &list->files) {
		if (file->fd == STDIN_FILENO) {
			log_error("- is standard input, which can be given only once");
			return -EINVAL;
		}
	}
	if (isatty(STDIN_FILENO)) {
		log_error("- is standard input, which is a terminal; pipe a trace into it");
		return -EINVAL;
	}
	array_push(&list->files,
		   (struct import_file){ alloc_string("standard input"), .fd = STDIN_FILENO });
	return 0;
}

int import_list_add(struct import_list *list, const char *path)
{
	struct stat status;

	if (!strcmp(path, "-"))
		return add_standard_input(list);
	if (stat(path, &status)) {
		int error = errno;

		log_error("cannot read %s: %s; check the path and its permissions", path,
			  strerror(error));
		return -error;
	}
	if (S_ISDIR(status.st_mode))
		return add_folder(list, path);
	array_push(&list->files, (struct import_file){ alloc_string(path), .fd = -1 });
	return 0;
}

int import_list_copy_pipes(struct import_list *list)
{
	array_each(file, &list->files) {
		struct input input;
		struct stat status;
		uint64_t size;

		if (file->found ||
		    (file->fd < 0 && (stat(file->path, &status) || S_ISREG(status.st_mode))))
			continue;
		input_open(&input, file->path, file->fd);
		file->fd = input_keep(&input, &size);
		file->is_copy = file->fd >= 0;
		if (!file->is_copy)
			log_error("%s %s", file->path, input.why);
		input_close(&input);
		if (!file->is_copy)
			return -EIO;
	}
	return 0;
}

void import_list_free(struct import_list *list)
{
	array_each(file, &list->files) {
		if (file->is_copy)
			close(file->fd);
		free(file->path);
	}
	array_free(&list->files);
}
