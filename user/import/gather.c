// SPDX-License-Identifier: BSD-2-Clause
#include "import/gather.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "base/open_files.h"
#include "base/text.h"
#include "import/readers.h"
#include "import/recognise.h"
#include "import/unpack.h"

static const char *keep_path(struct gathering *gathering, const char *path)
{
	array_push(&gathering->paths, alloc_string(path));
	return *array_last(&gathering->paths);
}

static enum omission_kind loss_of(enum input_fault fault)
{
	return fault == FAULT_CUT_SHORT ? OMISSION_CUT_SHORT : OMISSION_UNREADABLE;
}

static int omit(struct gathering *gathering, enum omission_kind kind, const struct input *input,
		const char *why)
{
	omissions_add(&gathering->omissions, kind, input->path, why);
	return 0;
}

/* A stray file that was asked for by name is a mistake, and not something to pass over. */
static int omit_stray(struct gathering *gathering, const struct input *input, bool found,
		      const char *why)
{
	if (found)
		return omit(gathering, OMISSION_STRAY, input, why);
	log_error("%s %s", input->path, why);
	return -EINVAL;
}

static int gather_other(struct gathering *gathering, struct input *input, bool found)
{
	const char *profile = recognise_other_profile(input);
	const char *spoilt = input->why ?: recognise_spoilt_file(input);
	bool ends_early = input->fault ? input->fault == FAULT_CUT_SHORT : !input->chunk_size;

	if (profile)
		return omit(gathering, OMISSION_OF_NO_USE, input, profile);
	if (recognise_name(input->path) == NAME_OTHER && (found || !spoilt))
		return omit_stray(gathering, input, found, spoilt ?: NOT_A_TRACE);
	return omit(gathering, ends_early ? OMISSION_CUT_SHORT : OMISSION_UNREADABLE, input,
		    spoilt ?: NOT_A_TRACE);
}

/* Whether a file that gave no calls is one of the job's. */
static int account_for(struct gathering *gathering, const struct reading *reading, bool found)
{
	const struct input *input = reading->input;
	enum name_kind kind = recognise_name(input->path);
	/* Other programs' JSON may be invalid by our rules, but it ends, and it unpacks. */
	bool is_trace = reading->is_profile || !found || kind == NAME_TRACE ||
			(kind == NAME_DATA && !reading->is_other_json);

	if (input->fault)
		return omit(gathering, is_trace ? loss_of(input->fault) : OMISSION_STRAY, input,
			    input->why);
	if (reading->is_profile)
		return omit(gathering, OMISSION_OF_NO_USE, input, reading->why_no_calls);
	return omit_stray(gathering, input, found, reading->why_no_calls);
}

static int gather_tables(struct gathering *gathering, struct input *input, bool found)
{
	enum trace_source source = input->format == FORMAT_JSON ? SOURCE_KINETO : SOURCE_NSIGHT;
	struct profile *profile = &gathering->profile;
	struct reading reading = { profile, input, gathering->quiet };
	size_t first = profile->tables.count;
	int error;

	input->path = keep_path(gathering, input->path);
	error = source == SOURCE_KINETO ? kineto_read(&reading) : nsight_read(&reading);
	if (error)
		return error;
	if (input->fault || reading.refusal)
		profile_keep_first_tables(profile, first);
	if (reading.refusal) {
		omit(gathering, OMISSION_OF_NO_USE, input, reading.refusal);
		free(reading.refusal);
		return 0;
	}
	if (!profile_drop_idle_tables(profile, first))
		return account_for(gathering, &reading, found);
	if (first && source != profile->source) {
		log_error("%s and %s are from different profilers; read them one at a time",
			  profile->tables.items[0]->path, input->path);
		return -EINVAL;
	}
	profile->source = source;
	if (reading.has_more)
		omit(gathering, OMISSION_UNREADABLE, input,
		     "has another trace after its first, which was not read; give the files that were joined, or an archive of them");
	return 0;
}

static int gather_recording(struct gathering *gathering, struct input *input, bool found)
{
	uint64_t size;
	int fd;
	FILE *file;

	/* Each stays open, and a folder of dumps may hold thousands. */
	if (gathering->recordings.count == 1)
		open_files_raise_limit();
	fd = input_keep(input, &size);
	if (fd < 0)
		return omit(gathering, OMISSION_UNREADABLE, input, input->why);
	file = fdopen(fd, "r");
	if (!file) {
		close(fd);
		return omit(gathering, OMISSION_UNREADABLE, input, "cannot be read: out of memory");
	}
	array_push(&gathering->recordings,
		   (struct found_recording){ file, keep_path(gathering, input->path), !found });
	return 0;
}

static void keep_first_recordings(struct gathering *gathering, size_t count)
{
	while (gathering->recordings.count > count)
		fclose(gathering->recordings.items[--gathering->recordings.count].file);
}

static int gather_input(struct gathering *gathering, struct input *input, bool found);

static bool is_in_clutter(const char *name)
{
	for (; name; name = strchr(name, '/') ? strchr(name, '/') + 1 : NULL) {
		if (recognise_clutter(name))
			return true;
	}
	return false;
}

// NOLINTNEXTLINE(misc-no-recursion): INPUT_DEPTH_MAX bounds it
static int gather_member(struct gathering *gathering, struct input *member)
{
	if (++gathering->files > IMPORT_FILES_MAX) {
		log_error("%s holds more than %d files; pack the traces by themselves",
			  member->outer->path, IMPORT_FILES_MAX);
		return -E2BIG;
	}
	if (is_in_clutter(member->path + strlen(member->outer->path)))
		return 0;
	return gather_input(gathering, member, true);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int gather_archive(struct gathering *gathering, struct input *archive,
			  struct unpacker *unpacker)
{
	const struct gathering before = *gathering;
	struct input *member;
	int error = 0;

	while (!error && (member = unpacker_next(unpacker)))
		error = gather_member(gathering, member);
	if (error)
		return error;
	input_drain(archive);
	/* A compression's checksum comes last, and does not say which file is wrong. */
	if (archive->fault == FAULT_UNREADABLE) {
		profile_keep_first_tables(&gathering->profile, before.profile.tables.count);
		omissions_keep_first(&gathering->omissions, before.omissions.list.count);
		keep_first_recordings(gathering, before.recordings.count);
		return omit(gathering, OMISSION_UNREADABLE, archive, archive->why);
	}
	if (unpacker_fault(unpacker))
		return omit(
			gathering, loss_of(unpacker_fault(unpacker)), archive,
			unpacker_fault(unpacker) == FAULT_CUT_SHORT ?
				"is cut short, so any later files in it are missing; copy it again from its source" :
				"is damaged, so any later files in it are missing; copy it again from its source");
	if (gathering->profile.tables.count == before.profile.tables.count &&
	    gathering->omissions.list.count == before.omissions.list.count &&
	    gathering->recordings.count == before.recordings.count)
		return omit(gathering, OMISSION_OF_NO_USE, archive,
			    "holds no files but hidden ones; pack the traces by themselves");
	return 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int gather_packed(struct gathering *gathering, struct input *input, bool found)
{
	struct unpacker *unpacker;
	int error;

	/* Checkpoints, wheels and NumPy's arrays are archives too. */
	if (found && format_is_archive(input->format) && recognise_name(input->path) == NAME_OTHER)
		return omit(gathering, OMISSION_STRAY, input, NOT_A_TRACE);
	unpacker = unpacker_new(input);
	error = format_is_archive(input->format) ?
			gather_archive(gathering, input, unpacker) :
			gather_input(gathering, unpacker_next(unpacker), found);
	unpacker_free(unpacker);
	return error;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int gather_input(struct gathering *gathering, struct input *input, bool found)
{
	if (input->format == FORMAT_OTHER || input->fault == FAULT_UNREADABLE)
		return gather_other(gathering, input, found);
	if (format_is_packed(input->format))
		return gather_packed(gathering, input, found);
	if (input->format == FORMAT_RECORDING)
		return gather_recording(gathering, input, found);
	return gather_tables(gathering, input, found);
}

static int gather_file(struct gathering *gathering, const struct import_file *file)
{
	struct input input;
	int error;

	if (file->list_error) {
		char *why = alloc_printf("cannot be listed: %s; check its permissions",
					 strerror(file->list_error));

		omissions_add(&gathering->omissions, OMISSION_UNREADABLE, file->path, why);
		free(why);
		return 0;
	}
	if (file->is_copy)
		lseek(file->fd, 0, SEEK_SET);
	input_open(&input, file->path, file->fd);
	error = gather_input(gathering, &input, file->found);
	input_close(&input);
	return error;
}

/* A recording that merely lies beside a profiler's files was most likely exported from them. */
static void leave_out_exports(struct gathering *gathering)
{
	size_t kept = 0;

	array_each(recording, &gathering->recordings) {
		if (recording->named) {
			gathering->recordings.items[kept++] = *recording;
			continue;
		}
		omissions_add(
			&gathering->omissions, OMISSION_OF_NO_USE, recording->path,
			"is a recording among a profiler's files, and may have been made from them; name it to have it read");
		fclose(recording->file);
	}
	gathering->recordings.count = kept;
}

int gather_files(struct gathering *gathering, const struct import_list *list)
{
	int error = 0;

	for (size_t i = 0; !error && i < list->files.count; i++) {
		if (list->files.count > 1)
			log_status("Reading file %zu of %zu", i + 1, list->files.count);
		error = gather_file(gathering, &list->files.items[i]);
	}
	if (error)
		return error;
	if (gathering->profile.tables.count) {
		leave_out_exports(gathering);
	} else if (!gathering->recordings.count) {
		omissions_explain_failure(&gathering->omissions);
		return -ENODATA;
	}
	return 0;
}

void gathering_free(struct gathering *gathering)
{
	keep_first_recordings(gathering, 0);
	array_free(&gathering->recordings);
	profile_free(&gathering->profile);
	omissions_free(&gathering->omissions);
	array_each(path, &gathering->paths)
		free(*path);
	array_free(&gathering->paths);
}
