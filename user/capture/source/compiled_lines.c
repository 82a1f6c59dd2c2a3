// SPDX-License-Identifier: BSD-2-Clause
#include "capture/source/compiled_lines.h"

#include "base/text.h"
#include "capture/source/inductor_cache.h"
#include "model/compiled_names.h"
#include "model/plumbing.h"

struct generated_file {
	uint32_t file;
	struct found_entry found;
	struct frame checked; /* the last frame that it was found under */
	bool fits;
};

struct compiled_lines {
	struct source_owner *owner;
	struct definer *definer;
	struct inductor_cache cache;
	struct map files;
	struct map stacks; /* of struct extended_stack */
	/* Functions whose entries served another too, so that their backward graphs may be
	 * either's. */
	struct map shared_roots;
};

struct extended_stack {
	uint32_t plain, extended;
};

struct root_key {
	uint32_t file, function;
};

static const char *text_of(const struct compiled_lines *lines, uint32_t string)
{
	return string_pool_text(&lines->definer->strings, string);
}

static uint32_t plain_function(struct compiled_lines *lines, const char *prefix, const char *name)
{
	char *plain = compiled_plain_function(name), *whole = alloc_printf("%s%s", prefix, plain);
	uint32_t string = definer_string(lines->definer, whole);

	free(whole);
	free(plain);
	return string;
}

static struct frame frame_of(struct compiled_lines *lines, const struct inductor_entry *entry,
			     const struct source_location *location, const char *prefix)
{
	return (struct frame){
		.kind = FRAME_PYTHON,
		.function = plain_function(
			lines, prefix, string_pool_text(&entry->strings, location->key.function)),
		.file = definer_string(lines->definer,
				       string_pool_text(&entry->strings, location->key.file)),
		.line = location->current_line,
	};
}

/*
 * The function that was compiled. It has no file if that is one of PyTorch's, as a Sequential's
 * is: the user's frame then lies beyond Dynamo's wrapper too, and not only that of the graph.
 */
static struct frame compiled_frame(const struct compiled_lines *lines, uint32_t stack)
{
	for (int wrappers = 0; stack && wrappers < 2;) {
		struct frame frame = definer_frame_at(lines->definer, stack);
		const char *path = text_of(lines, frame.file);

		if (frame.file && plumbing_owner(path) != CODE_PLUMBING)
			return (struct frame){ 0,	   0,	      FRAME_PYTHON, frame.function,
					       frame.file, frame.line };
		wrappers += text_ends_with(path, "torch/_dynamo/eval_frame.py");
		stack = frame.caller;
	}
	return (struct frame){ .kind = FRAME_OPERATOR };
}

static bool was_compiled_from(struct compiled_lines *lines, const struct found_entry *found,
			      struct frame running)
{
	const struct inductor_entry *entry = &found->entry;
	bool has_seen_file = string_pool_find(
		&lines->definer->strings, string_pool_text(&entry->strings, entry->root->key.file));
	struct frame root;

	if (!running.file)
		return found->is_new || has_seen_file;
	root = frame_of(lines, entry, entry->root, "");
	return root.file == running.file &&
	       root.function == plain_function(lines, "", text_of(lines, running.function)) &&
	       inductor_lines_share_function(lines->owner, text_of(lines, root.file),
					     text_of(lines, root.function), running.line,
					     root.line ?: running.line);
}

static struct root_key root_of(struct compiled_lines *lines, const struct inductor_entry *entry)
{
	struct frame root = frame_of(lines, entry, entry->root, "");

	return (struct root_key){ root.file, root.function };
}

/* Whether the entry has the lines of the code that is running, and not of its twin. */
static bool fits(struct compiled_lines *lines, struct generated_file *file, uint32_t caller)
{
	const struct inductor_entry *entry = &file->found.entry;
	struct frame running = compiled_frame(lines, caller);
	struct root_key root;

	if (!entry->root)
		return file->found.is_new;
	if (entry->is_backward) {
		root = root_of(lines, entry);
		return !map_find(&lines->shared_roots, &root);
	}
	if (file->checked.id && file->checked.file == running.file &&
	    file->checked.function == running.function && file->checked.line == running.line)
		return file->fits;
	file->checked = running;
	file->checked.id = caller;
	file->fits = was_compiled_from(lines, &file->found, running);
	if (!file->fits) {
		root = root_of(lines, entry);
		map_obtain(&lines->shared_roots, &root, struct root_key);
	}
	return file->fits;
}

static uint32_t add_locations(struct compiled_lines *lines, const struct inductor_entry *entry,
			      const struct generated_line *line, uint32_t stack)
{
	struct source_location *const *locations = &entry->listed.items[line->stack.first];
	const struct source_location *innermost = locations[line->stack.count - 1];
	struct frame frame;

	for (uint32_t i = 0; i < line->stack.count; i++) {
		frame = frame_of(lines, entry, locations[i], "");
		frame.caller = stack;
		if (frame.line)
			stack = definer_frame(lines->definer, frame);
	}
	for (uint32_t i = line->fused.count; i--;) {
		const struct source_location *other = entry->listed.items[line->fused.first + i];

		if (other == innermost || !other->current_line)
			continue;
		frame = frame_of(lines, entry, other, FUSED_PREFIX);
		frame.caller = stack;
		stack = definer_frame(lines->definer, frame);
	}
	return stack;
}

static uint32_t extend(struct compiled_lines *lines, struct frame plain, uint32_t stack)
{
	struct generated_file *file = map_find(&lines->files, &plain.file);
	struct definer *definer = lines->definer;
	const struct inductor_entry *entry;
	const struct generated_line *line;

	if (!file) {
		file = map_obtain(&lines->files, &plain.file, struct generated_file);
		file->found = inductor_cache_load(&lines->cache, lines->owner,
						  text_of(lines, plain.file));
	}
	entry = &file->found.entry;
	line = inductor_entry_line(entry, plain.line);
	if (!line ||
	    !entry->listed.items[line->stack.first + line->stack.count - 1]->current_line ||
	    !fits(lines, file, plain.caller))
		return stack;
	if (!entry->is_backward)
		return add_locations(lines, entry, line, stack);
	stack = add_locations(lines, entry, line, definer_joint(definer, stack, FRAME_FORWARD));
	return definer_frame(definer,
			     (struct frame){ 0, definer_joint(definer, stack, FRAME_BACKWARD),
					     FRAME_OPERATOR,
					     definer_string(definer, COMPILED_BACKWARD_NODE) });
}

uint32_t compiled_lines_add(struct source_owner *owner, struct definer *definer, uint32_t stack)
{
	struct compiled_lines *lines = owner->compiled ?: alloc_new(struct compiled_lines);
	const struct extended_stack *known = NULL;
	ARRAY(uint32_t) unknown = { 0 };

	owner->compiled = lines;
	lines->owner = owner;
	lines->definer = definer;
	for (; stack && !(known = map_find(&lines->stacks, &stack));
	     stack = definer_frame_at(definer, stack).caller)
		array_push(&unknown, stack);
	for (stack = known ? known->extended : 0; unknown.count;) {
		uint32_t id = unknown.items[--unknown.count];
		struct frame plain = definer_frame_at(definer, id), moved = plain;
		const char *path = text_of(lines, plain.file);

		moved.caller = stack;
		stack = definer_frame(definer, moved);
		/* The file is imported, and loads its kernels, before its entry is written. */
		if (*path == '/' && plumbing_is_generated(path) &&
		    strcmp(text_of(lines, plain.function), "<module>") != 0)
			stack = extend(lines, plain, stack);
		map_obtain(&lines->stacks, &id, struct extended_stack)->extended = stack;
	}
	array_free(&unknown);
	return stack;
}

void compiled_lines_free(struct compiled_lines *lines)
{
	struct generated_file *file;

	if (!lines)
		return;
	map_each(file, &lines->files)
		inductor_entry_free(&file->found.entry);
	inductor_cache_free(&lines->cache);
	map_free(&lines->files);
	map_free(&lines->stacks);
	map_free(&lines->shared_roots);
	free(lines);
}
