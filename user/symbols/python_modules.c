// SPDX-License-Identifier: BSD-2-Clause
/*
 * A module's children are in the dict `_modules` in its own dict. The process runs on while we
 * read, so a name is given only to the very address that the stack had.
 *
 * A module may be called with nothing around it that holds it, as when a checkpoint is recomputed.
 * So its last holder is remembered, and asked again.
 */
#include "symbols/python_modules.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"

#define ENTRIES_MAX 4096
#define SEARCHED_MAX 1024
/* Lists and dicts of modules are not called, so they stand between two that are. */
#define LEVELS_MAX 4
#define KEPT_MAX 65536
/* Module.__init__ sets `_modules` among these. */
#define FIRST_ATTRIBUTES 64
/* A model can be changed, or freed and another made in its place. */
#define TRUSTED_FOR_NS NS_PER_S
#define HOLDERS_MAX 64
#define CLASS_NAME_MAX 128
/* A program may make models for ever. */
#define NUMBERED_MAX 256

struct item {
	uint64_t key, value;
	uint32_t name; /* the key's text, once read */
};

typedef ARRAY(struct item) item_list;

struct holder {
	uint64_t address;
	item_list children;
	uint32_t class_name; /* once read */
};

/* What stays known of a module between reads. */
struct known_module {
	uint64_t module;
	uint64_t holder;     /* or 0 */
	uint32_t class_name; /* under which it was numbered as a model; or 0 */
	uint32_t number;
};

struct reader {
	struct python_modules *modules;
	const struct python_image *image;
	int memory_fd; /* negative until it is needed */
};

/* A module that the search has reached. */
struct reached {
	uint64_t address;
	struct item *item; /* in its parent; NULL for the first */
	size_t parent;
	unsigned int level;
};

static bool read_bytes(struct reader *reader, uint64_t address, void *to, size_t size)
{
	if (reader->memory_fd < 0)
		reader->memory_fd = openat(reader->image->proc_fd, "mem", O_RDONLY | O_CLOEXEC);
	return pread(reader->memory_fd, to, size, (off_t)address) == (ssize_t)size;
}

static uint64_t read_word(struct reader *reader, uint64_t address)
{
	uint64_t word;

	return read_bytes(reader, address, &word, sizeof(word)) ? word : 0;
}

static item_list read_dict(struct reader *reader, uint64_t dict)
{
	uint64_t keys = read_word(reader, dict + PYTHON_DICT_KEYS), *words;
	uint64_t values = read_word(reader, dict + PYTHON_DICT_VALUES);
	uint64_t count = read_word(reader, keys + PYTHON_KEYS_COUNT);
	uint8_t head[PYTHON_KEYS_KIND + 1];
	item_list items = { 0 };
	size_t width;

	if (!count || count > ENTRIES_MAX || !read_bytes(reader, keys, head, sizeof(head)))
		return items;
	/* Each entry ends with its key and value. Only keys that are not all strings have hashes.
	 */
	width = head[PYTHON_KEYS_KIND] == PYTHON_KEYS_GENERAL ? 3 : 2;
	words = alloc_resize(NULL, count * width, sizeof(*words));
	keys += PYTHON_KEYS_INDICES + (1ULL << head[PYTHON_KEYS_LOG2_INDEX_BYTES] % 64);
	if (read_bytes(reader, keys, words, count * width * sizeof(*words))) {
		for (size_t i = 1; i <= count; i++)
			array_push(&items,
				   (struct item){ words[i * width - 2], words[i * width - 1] });
	}
	/* An instance shares its keys with the others of its class. */
	if (values &&
	    read_bytes(reader, values + PYTHON_FIRST_VALUE(reader->image->binary->version), words,
		       items.count * sizeof(*words))) {
		for (size_t i = 0; i < items.count; i++)
			items.items[i].value = words[i];
	}
	free(words);
	return items;
}

static const char *name_of(struct reader *reader, struct item *item)
{
	struct string_pool *names = &reader->modules->names;
	char *text = item->name ? NULL : python_text_read(reader->image, item->key);

	if (text)
		item->name = string_pool_add(names, text, strlen(text));
	free(text);
	return string_pool_text(names, item->name);
}

static uint64_t find_children(struct reader *reader, const item_list *attributes)
{
	struct python_modules *modules = reader->modules;

	array_each(item, attributes) {
		/* A deleted attribute leaves a null key. */
		if (item->key && item->key == modules->children_key)
			return item->value;
	}
	/* An unpickled module has a string of its own. */
	for (size_t i = 0; i < MIN(attributes->count, FIRST_ATTRIBUTES); i++) {
		if (strcmp(name_of(reader, &attributes->items[i]), "_modules") != 0)
			continue;
		modules->children_key = attributes->items[i].key;
		return attributes->items[i].value;
	}
	return 0;
}

static struct holder *read_holder(struct reader *reader, uint64_t module)
{
	struct holder *holder = map_find(&reader->modules->holders, &module);
	item_list attributes;

	if (holder)
		return holder;
	holder = map_obtain(&reader->modules->holders, &module, struct holder);
	attributes = read_dict(reader, read_word(reader, module + PYTHON_MANAGED_DICT));
	holder->children = read_dict(reader, find_children(reader, &attributes));
	reader->modules->children_read += 1 + holder->children.count;
	array_free(&attributes);
	return holder;
}

/* Only for a module that is known to be alive. Paths are parted by dots, and labels by spaces. */
static const char *class_of(struct reader *reader, uint64_t module)
{
	struct holder *holder = read_holder(reader, module);
	struct string_pool *names = &reader->modules->names;
	uint64_t type, at;
	char name[CLASS_NAME_MAX] = "";

	if (holder->class_name)
		return string_pool_text(names, holder->class_name);
	type = read_word(reader,
			 module + PYTHON_OBJECT_TYPE(&reader->image->binary->version->layout));
	at = read_word(reader, type + PYTHON_TYPE_NAME);
	if (!read_bytes(reader, at, name, sizeof(name) - 1))
		read_bytes(reader, at, name, MIN(sizeof(name) - 1, PYTHON_PAGE - at % PYTHON_PAGE));
	for (char *mark = name; (mark = strpbrk(mark, ". "));)
		*mark = '_';
	if (!*name)
		strcpy(name, "Module");
	holder->class_name = string_pool_add(names, name, strlen(name));
	return string_pool_text(names, holder->class_name);
}

static char *path_to(struct reader *reader, const struct reached *all, const struct reached *last)
{
	char *path = NULL;

	for (; last->item; last = &all[last->parent]) {
		const char *name = name_of(reader, last->item);
		char *rest = path;

		path = *name ? alloc_printf("%s%s%s", name, rest ? "." : "", rest ?: "") : NULL;
		free(rest);
		if (!path)
			break;
	}
	return path;
}

static char *search(struct reader *reader, uint64_t outer, uint64_t inner)
{
	ARRAY(struct reached) queue = { 0 };
	char *path = NULL;

	array_push(&queue, (struct reached){ outer });
	for (size_t i = 0; !path && i < queue.count && queue.items[i].level < LEVELS_MAX &&
			   reader->modules->children_read <= 2 * KEPT_MAX;
	     i++) {
		const item_list *children = &read_holder(reader, queue.items[i].address)->children;

		array_each(child, children) {
			struct reached next = { child->value, child, i, queue.items[i].level + 1 };

			if (!path && child->value == inner)
				path = path_to(reader, queue.items, &next);
			else if (queue.count < SEARCHED_MAX)
				array_push(&queue, next);
		}
	}
	array_free(&queue);
	return path;
}

/* Its class, with a number from the second of that class. */
static char *name_model(struct reader *reader, uint64_t module)
{
	struct python_modules *modules = reader->modules;
	struct known_module *known = map_obtain(&modules->known, &module, struct known_module);
	const char *name = class_of(reader, module);
	uint32_t class_name = string_pool_add(&modules->classes, name, strlen(name));

	if (known->class_name != class_name) {
		known->class_name = class_name;
		known->number = ++*array_at(&modules->models_of_class, class_name);
	}
	if (known->number > NUMBERED_MAX)
		return alloc_printf("%s#many", name);
	return known->number > 1 ? alloc_printf("%s#%u", name, known->number) : alloc_string(name);
}

/* The module's name in the holder that it was last found in; NULL if it is no longer there. */
static char *name_in_holder(struct reader *reader, uint64_t module, uint64_t *holder)
{
	struct known_module *known = map_find(&reader->modules->known, &module);
	char *name = known && known->holder ? search(reader, known->holder, module) : NULL;

	if (name)
		*holder = known->holder;
	else if (known)
		known->holder = 0;
	return name;
}

/* Frees both. */
static char *join_path(char *outer, char *inner)
{
	char *path = alloc_printf("%s.%s", outer, inner);

	free(outer);
	free(inner);
	return path;
}

static char *path_of(struct reader *reader, uint64_t module)
{
	char *path = name_in_holder(reader, module, &module), *name;

	if (!path)
		return NULL;
	for (int i = 0; i < HOLDERS_MAX && (name = name_in_holder(reader, module, &module)); i++)
		path = join_path(name, path);
	return join_path(name_model(reader, module), path);
}

static bool note_if_held(struct reader *reader, uint64_t holder, uint64_t module)
{
	char *name = search(reader, holder, module);
	struct known_module *known;

	if (!name)
		return false;
	free(name);
	known = map_obtain(&reader->modules->known, &module, struct known_module);
	reader->modules->models_placed += known->class_name && !known->holder;
	known->holder = holder;
	return true;
}

static void forget_what_was_read(struct python_modules *modules)
{
	struct holder *holder;

	map_each(holder, &modules->holders)
		array_free(&holder->children);
	map_free(&modules->holders);
	string_pool_free(&modules->names);
	modules->children_read = modules->children_key = 0;
}

struct module_place python_modules_place(struct python_modules *modules,
					 const struct python_image *image, const uint64_t *callers,
					 size_t caller_count, uint64_t module)
{
	struct reader reader = { modules, image, -1 };
	uint64_t now_ns = clock_now_ns();
	struct module_place place = { 0 };

	if (now_ns - modules->read_ns > TRUSTED_FOR_NS || modules->children_read > KEPT_MAX) {
		forget_what_was_read(modules);
		modules->read_ns = now_ns;
	}
	if (map_count(&modules->known) > KEPT_MAX)
		map_free(&modules->known);
	while (caller_count && !note_if_held(&reader, callers[caller_count - 1], module))
		caller_count--;
	place.path = path_of(&reader, module);
	if (place.path)
		place.class_name = alloc_string(class_of(&reader, module));
	if (reader.memory_fd >= 0)
		close(reader.memory_fd);
	return place;
}

bool python_modules_is_held(const struct python_modules *modules, uint64_t module)
{
	const struct known_module *known = map_find(&modules->known, &module);

	return known && known->holder;
}

void python_modules_free(struct python_modules *modules)
{
	forget_what_was_read(modules);
	map_free(&modules->known);
	string_pool_free(&modules->classes);
	array_free(&modules->models_of_class);
}
