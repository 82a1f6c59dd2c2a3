// SPDX-License-Identifier: BSD-2-Clause
/* CACHE/ab/cab....py is the code of some CACHE/fxgraph/xy/fxy.../HASH, which names it. */
#include "capture/source/inductor_cache.h"

#include "base/text.h"

/* What follows the fields that we read is mostly compiled kernels. */
#define ENTRY_SIZE_MAX (32 << 20)
#define CLOCK_SLACK_S 2

struct directory {
	uint32_t path;
	time_t listed_at;
};

struct entry_path {
	struct entry_key {
		uint32_t directory, name;
	} key;
	uint32_t path; /* from the directory */
};

/* Each without the space around it. */
struct file_lines {
	uint32_t file;
	char *text;
	ARRAY(const char *) lines; /* none if the process may have loaded others */
};

static uint32_t name_of(struct inductor_cache *cache, const char *text, size_t length)
{
	return string_pool_add(&cache->names, text, length);
}

static void list_new_entries(struct inductor_cache *cache, struct source_owner *owner,
			     uint32_t path)
{
	struct directory *directory = map_obtain(&cache->directories, &path, struct directory);
	struct file_listing listing = { .depth = 2, .since = directory->listed_at };

	directory->listed_at = time(NULL) - CLOCK_SLACK_S;
	if (!source_owner_list(owner, string_pool_text(&cache->names, path), &listing))
		return;
	for (size_t i = 0; i < listing.count; i++) {
		const struct listed_file *file = &listing.files[i];
		struct inductor_fields fields =
			inductor_fields_find(file->head, sizeof(file->head));
		struct entry_key key = { path, name_of(cache, fields.key.start ?: "",
						       fields.key.length) };

		map_obtain(&cache->entry_paths, &key, struct entry_path)->path =
			name_of(cache, file->path, strlen(file->path));
		array_free(&fields.line_map);
	}
	free(listing.files);
}

/* A new string, or NULL. */
static char *find_entry(struct inductor_cache *cache, struct source_owner *owner, const char *path)
{
	const char *name = text_file_name(path);
	const struct entry_path *found;
	struct entry_key key;
	char *directory;

	if (name - path < (int)strlen("/ab/") || name[-(int)strlen("/ab/")] != '/')
		return NULL;
	directory = alloc_printf("%.*s/fxgraph", (int)(name - path - strlen("/ab/")), path);
	key = (struct entry_key){ name_of(cache, directory, strlen(directory)),
				  name_of(cache, name, strcspn(name, ".")) };
	free(directory);
	if (!map_find(&cache->entry_paths, &key))
		list_new_entries(cache, owner, key.directory);
	found = map_find(&cache->entry_paths, &key);
	return found ? alloc_printf("%s%s", string_pool_text(&cache->names, key.directory),
				    string_pool_text(&cache->names, found->path)) :
		       NULL;
}

static void read_lines(struct file_lines *lines, struct source_owner *owner, const char *path)
{
	struct file_text file;
	char *line;

	if (*path != '/' || !source_owner_read(owner, path, SOURCE_SIZE_MAX, &file))
		return;
	lines->text = file.text;
	while (source_owner_started_after(owner, &file.status) &&
	       (line = strsep(&file.text, "\n"))) {
		for (size_t end = strlen(line); end && strchr(" \t\r", line[end - 1]);)
			line[--end] = '\0';
		array_push(&lines->lines, line + strspn(line, " \t"));
	}
	owner->spent_bytes += lines->lines.count * sizeof(*lines->lines.items);
}

static void free_lines(struct file_lines *lines)
{
	array_free(&lines->lines);
	free(lines->text);
}

/* A line that an edit has moved is found again by its text, if no other has the same. */
static uint32_t line_with(struct source_owner *owner, const struct file_lines *file, uint32_t line,
			  const char *text)
{
	uint32_t found = 0;

	if (!*text || owner->spent_bytes > READ_BUDGET_BYTES)
		return 0;
	if (line - 1 < file->lines.count && !strcmp(file->lines.items[line - 1], text))
		return line;
	owner->spent_bytes += file->lines.count * sizeof(*file->lines.items);
	for (uint32_t i = 0; i < file->lines.count; i++) {
		if (strcmp(file->lines.items[i], text) != 0)
			continue;
		if (found)
			return 0;
		found = i + 1;
	}
	return found;
}

static void find_current_lines(struct inductor_entry *entry, struct source_owner *owner)
{
	struct map files = { 0 };
	struct file_lines *file;
	struct source_location *location;

	map_each(location, &entry->locations) {
		file = map_find(&files, &location->key.file);
		if (!file) {
			file = map_obtain(&files, &location->key.file, struct file_lines);
			read_lines(file, owner,
				   string_pool_text(&entry->strings, location->key.file));
		}
		location->current_line =
			line_with(owner, file, location->key.line,
				  string_pool_text(&entry->strings, location->text));
	}
	map_each(file, &files)
		free_lines(file);
	map_free(&files);
}

struct found_entry inductor_cache_load(struct inductor_cache *cache, struct source_owner *owner,
				       const char *generated_path)
{
	char *path = find_entry(cache, owner, generated_path);
	struct found_entry found = { 0 };
	struct file_text file;
	struct source_location *location;

	if (path && source_owner_read(owner, path, ENTRY_SIZE_MAX, &file)) {
		inductor_entry_parse(&found.entry, file.text, file.size);
		free(file.text);
		owner->spent_bytes += found.entry.lines.count * sizeof(*found.entry.lines.items) +
				      found.entry.listed.count * sizeof(struct source_location *);
		/* A copy of a cache may keep its files' times, or not: only the text tells. */
		find_current_lines(&found.entry, owner);
		found.is_new = file_time_ns(file.status.st_mtim) > owner->started_unix_ns;
	}
	map_each(location, &found.entry.locations) {
		if (found.is_new && !location->current_line)
			location->current_line = location->key.line;
	}
	free(path);
	return found;
}

bool inductor_lines_share_function(struct source_owner *owner, const char *path,
				   const char *function, uint32_t first_line, uint32_t other_line)
{
	char *definition = alloc_printf("def %s(", function);
	struct file_lines file = { 0 };
	int between = 0;

	read_lines(&file, owner, path);
	/* A function's first line is that of its decorator. */
	if (first_line - 1 < file.lines.count && *file.lines.items[first_line - 1] == '@' &&
	    first_line < other_line)
		between--;
	for (size_t i = MIN(first_line, other_line);
	     i < MIN(MAX(first_line, other_line), file.lines.count); i++)
		between += text_starts_with(file.lines.items[i], definition);
	free_lines(&file);
	free(definition);
	return between <= 0;
}

void inductor_cache_free(struct inductor_cache *cache)
{
	string_pool_free(&cache->names);
	map_free(&cache->directories);
	map_free(&cache->entry_paths);
}
