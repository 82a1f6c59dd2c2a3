// SPDX-License-Identifier: BSD-2-Clause
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "import/import.h"

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int add_directory(struct import_list *list, const char *directory)
{
	size_t before = list->files.count;
	struct dirent **entries;
	int count = scandir(directory, &entries, is_visible, versionsort);

	if (count < 0) {
		int error = errno;

		log_error("cannot list %s: %s; check its permissions", directory, strerror(error));
		return -error;
	}
	for (int i = 0; i < count; i++) {
		char *path =
			alloc_printf("%s%s%s", directory, text_ends_with(directory, "/") ? "" : "/",
				     entries[i]->d_name);
		struct stat status;

		if (!stat(path, &status) && S_ISREG(status.st_mode))
			array_push(&list->files, (struct import_file){ path, true });
		else
			free(path);
		free(entries[i]);
	}
	free(entries);
	if (list->files.count > before)
		return 0;
	log_error("%s holds no files; give the directory that the traces are directly in",
		  directory);
	return -ENOENT;
}

int import_list_add(struct import_list *list, const char *path)
{
	struct stat status;

	if (!stat(path, &status) && S_ISDIR(status.st_mode))
		return add_directory(list, path);
	array_push(&list->files, (struct import_file){ alloc_string(path) });
	return 0;
}

void import_list_free(struct import_list *list)
{
	array_each(file, &list->files)
		free(file->path);
	array_free(&list->files);
}
