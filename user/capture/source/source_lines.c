// SPDX-License-Identifier: BSD-2-Clause
#include "capture/source/source_lines.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/mapped_file.h"
#include "base/procfs.h"
#include "capture/source/compiled_lines.h"
#include "model/plumbing.h"
#include "model/source_text.h"

struct seen_line {
	struct line_key {
		uint32_t file, line;
	} key;
};

struct source_lines {
	struct sink sink;
	struct sink *next;
	struct definer *definer;
	struct map owners;
	ARRAY(char *) paths;	      /* by string id; NULL for all but absolute paths */
	ARRAY(struct frame) frames;   /* by id */
	ARRAY(uint32_t) pids;	      /* by process id */
	ARRAY(bool) generated_files;  /* by string id */
	ARRAY(bool) generated_stacks; /* by id: those with a frame in such a file */
	bool has_generated;
	ARRAY(struct op) ops;
};

static bool keep_strings;

void source_lines_keep_strings(bool keep)
{
	keep_strings = keep;
}

/* 0 if unknown. */
static uint64_t start_unix_ns(int proc_fd)
{
	uint64_t boot_ns = procfs_start_boot_ns(proc_fd);

	return boot_ns ? clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME) + boot_ns :
			 0;
}

/* A file that changed after the code was loaded, or compiled, may have another line there now. */
static bool is_current(const struct source_owner *owner, const struct frame *frame,
		       const struct stat *file)
{
	return source_owner_started_after(owner, file) &&
	       (frame->kind != FRAME_NATIVE || file_time_ns(file->st_mtim) <= owner->built_unix_ns);
}

static char *read_statement(struct source_owner *owner, const struct frame *frame, const char *path)
{
	struct file_text file;
	char *statement = NULL;

	if (!source_owner_read(owner, path, SOURCE_SIZE_MAX, &file))
		return NULL;
	if (file.status.st_size <= SOURCE_SIZE_MAX && is_current(owner, frame, &file.status))
		statement = source_statement_at(file.text, frame->line, source_language_of(path),
						keep_strings);
	free(file.text);
	return statement;
}

static void add_line(struct source_lines *lines, struct source_owner *owner,
		     const struct frame *frame)
{
	const char *path = *array_at(&lines->paths, frame->file);
	struct line_key key = { frame->file, frame->line };
	char *text;

	if (!path || !frame->line || owner->spent_bytes > READ_BUDGET_BYTES ||
	    map_find(&owner->lines_seen, &key))
		return;
	map_obtain(&owner->lines_seen, &key, struct seen_line);
	text = read_statement(owner, frame, path);
	if (text)
		sink_put(lines->next, SOURCE_LINE,
			 .source_line = { frame->file, frame->line, text });
	free(text);
}

/* Samples come to thousands of a framework's lines, which are seldom a site and cost a read each.
 */
static void add_sampled_stack(struct source_lines *lines, uint32_t process, uint32_t stack)
{
	struct source_owner *owner = map_find(&lines->owners, array_at(&lines->pids, process));

	for (uint32_t id = stack; owner && id && !*array_at(&owner->frames_sampled, id) &&
				  owner->spent_bytes < READ_BUDGET_BYTES / 2;
	     id = lines->frames.items[id].caller) {
		const char *path = *array_at(&lines->paths, lines->frames.items[id].file);

		owner->frames_sampled.items[id] = true;
		if (path && plumbing_owner(path) != CODE_PLUMBING)
			add_line(lines, owner, &lines->frames.items[id]);
	}
}

static void add_span(struct source_lines *lines, const struct thread_span *span)
{
	add_sampled_stack(lines, span->process, span->stack);
	add_sampled_stack(lines, span->process, span->holder);
}

/* Every frame, since --user-code can make any of them the site. */
static void add_stack(struct source_lines *lines, uint32_t process, uint32_t stack)
{
	struct source_owner *owner = map_find(&lines->owners, array_at(&lines->pids, process));

	for (uint32_t id = stack; owner && id && !*array_at(&owner->frames_seen, id);
	     id = lines->frames.items[id].caller) {
		owner->frames_seen.items[id] = true;
		add_line(lines, owner, &lines->frames.items[id]);
	}
}

static void forget(struct source_lines *lines, struct source_owner *owner)
{
	file_rights_free(&owner->rights);
	close(owner->proc_fd);
	array_free(&owner->frames_seen);
	array_free(&owner->frames_sampled);
	map_free(&owner->lines_seen);
	compiled_lines_free(owner->compiled);
	map_delete(&lines->owners, owner);
}

/* An open root keeps a container's file system from being unmounted. */
static void forget_ended(struct source_lines *lines, uint64_t now_ns)
{
	struct source_owner *owner;

	map_each(owner, &lines->owners) {
		if (owner->end_ns && owner->end_ns < now_ns)
			forget(lines, owner);
	}
}

static void note_path(struct source_lines *lines, const struct string *path)
{
	*array_at(&lines->paths, path->id) = alloc_string(path->text);
	if (plumbing_is_generated(path->text))
		*array_at(&lines->generated_files, path->id) = lines->has_generated = true;
}

static void note_frame(struct source_lines *lines, const struct frame *frame)
{
	*array_at(&lines->frames, frame->id) = *frame;
	if (array_get(&lines->generated_files, frame->file) ||
	    array_get(&lines->generated_stacks, frame->caller))
		*array_at(&lines->generated_stacks, frame->id) = true;
}

static void add_compiled_lines(struct source_lines *lines, struct call *call)
{
	struct source_owner *owner =
		map_find(&lines->owners, array_at(&lines->pids, call->process));

	if (!owner)
		return;
	if (array_get(&lines->generated_stacks, call->stack))
		call->stack = compiled_lines_add(owner, lines->definer, call->stack);
	if (call->kind != CALL_GRAPH_LAUNCH)
		return;
	array_reserve(&lines->ops, call->op_count);
	for (uint32_t i = 0; i < call->op_count; i++) {
		struct op *op = &lines->ops.items[i];

		*op = call->ops[i];
		if ((op->flags & OP_OWN_STACK) && array_get(&lines->generated_stacks, op->stack))
			op->stack = compiled_lines_add(owner, lines->definer, op->stack);
	}
	call->ops = lines->ops.items;
}

static void source_lines_put(struct sink *sink, const struct record *record)
{
	struct source_lines *lines = container_of(sink, struct source_lines, sink);
	struct record extended;

	if (unlikely(lines->has_generated) && record->type == RECORD_CALL) {
		extended = *record;
		add_compiled_lines(lines, &extended.call);
		record = &extended;
	}
	if (record->type == RECORD_STRING && record->string.text[0] == '/')
		note_path(lines, &record->string);
	else if (record->type == RECORD_FRAME)
		note_frame(lines, &record->frame);
	else if (record->type == RECORD_PROCESS)
		*array_at(&lines->pids, record->process.id) = record->process.pid;
	else if (record->type == RECORD_CALL && record->call.stack)
		add_stack(lines, record->call.process, record->call.stack);
	else if (record->type == RECORD_THREAD_SPAN)
		add_span(lines, &record->thread_span);
	else if (record->type == RECORD_SUPPLY)
		add_sampled_stack(lines, record->supply.process, record->supply.stack);
	else if (record->type == RECORD_PROGRESS)
		forget_ended(lines, record->time_ns);
	lines->next->put(lines->next, record);
}

struct source_lines *source_lines_new(struct sink *next)
{
	struct source_lines *lines = alloc_new(struct source_lines);

	lines->sink.put = source_lines_put;
	lines->next = next;
	return lines;
}

void source_lines_set_definer(struct source_lines *lines, struct definer *definer)
{
	lines->definer = definer;
}

struct sink *source_lines_sink(struct source_lines *lines)
{
	return &lines->sink;
}

void source_lines_add_process(struct source_lines *lines, uint32_t pid, int proc_fd)
{
	struct source_owner *owner = map_find(&lines->owners, &pid);
	struct file_rights rights;
	struct stat executable;

	if (!file_rights_take(&rights, proc_fd))
		return;
	/* Calls from before an exec of su may still be queued, so only root may become another. */
	if (owner && owner->rights.user.uid && owner->rights.user.uid != rights.user.uid) {
		file_rights_free(&rights);
		return;
	}
	if (owner) {
		file_rights_free(&owner->rights);
		close(owner->proc_fd);
	}
	owner = map_obtain(&lines->owners, &pid, struct source_owner);
	owner->rights = rights;
	owner->proc_fd = fcntl(proc_fd, F_DUPFD_CLOEXEC, 0);
	owner->end_ns = 0;
	owner->started_unix_ns = start_unix_ns(proc_fd) ?: owner->started_unix_ns;
	if (!mapped_file_stat(proc_fd, "exe", &executable))
		owner->built_unix_ns = file_time_ns(executable.st_mtim);
}

void source_lines_end_process(struct source_lines *lines, uint32_t pid, uint64_t end_ns)
{
	struct source_owner *owner = map_find(&lines->owners, &pid);

	if (owner)
		owner->end_ns = end_ns;
}

void source_lines_free(struct source_lines *lines)
{
	struct source_owner *owner;

	if (!lines)
		return;
	map_each(owner, &lines->owners)
		forget(lines, owner);
	map_free(&lines->owners);
	array_each(path, &lines->paths)
		free(*path);
	array_free(&lines->paths);
	array_free(&lines->frames);
	array_free(&lines->pids);
	array_free(&lines->generated_files);
	array_free(&lines->generated_stacks);
	array_free(&lines->ops);
	free(lines);
}
