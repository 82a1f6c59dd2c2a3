// SPDX-License-Identifier: BSD-2-Clause
#include "output/wording.h"

#include <stdio.h>

#include "base/text.h"
#include "model/plumbing.h"

#define SHORT_ID_WIDTH 12

/* Every package has an __init__.py, so that name alone says nothing. */
static const char *short_path(const char *path)
{
	const char *name = text_file_name(path), *slash;

	if (name == path || !text_starts_with(name, "__") || !text_ends_with(name, "__.py"))
		return name;
	slash = memrchr(path, '/', name - 1 - path);
	return slash ? slash + 1 : path;
}

char *wording_location(const struct catalog *catalog, const struct site *site)
{
	const char *path = catalog_text(catalog, site->file);
	char *cell = plumbing_notebook_cell(path), *text;

	if (cell)
		text = alloc_printf("cell %s:%u", cell, site->line);
	else if (site->line)
		text = alloc_printf("%s:%u", short_path(path), site->line);
	else
		text = alloc_string(short_path(path));
	free(cell);
	return text;
}

static char *describe_place(const struct catalog *catalog, const struct site *site)
{
	char *location = wording_location(catalog, site);
	char *text = alloc_printf("%s%s%s", location, *location ? " " : "",
				  catalog_text(catalog, site->function));

	free(location);
	return text;
}

char *wording_site(const struct catalog *catalog, uint32_t id)
{
	return describe_place(catalog, catalog_site(catalog, id));
}

char *wording_fused(const struct catalog *catalog, uint32_t fused)
{
	char *text = alloc_string("");

	for (int left = FUSED_MAX; fused && left--; fused = catalog_site(catalog, fused)->fused) {
		if (*text)
			alloc_append(&text, ", ");
		alloc_append_new(&text, wording_location(catalog, catalog_site(catalog, fused)));
	}
	return text;
}

char *wording_frame(const struct catalog *catalog, uint32_t id)
{
	const struct frame *frame = catalog_frame(catalog, id);

	return describe_place(catalog, &(struct site){ frame->function, frame->file, frame->line });
}

char *wording_process(const struct catalog *catalog, uint32_t id)
{
	const struct process *process = catalog_process(catalog, id);
	char *rank = process->rank == RANK_NONE ? alloc_string("") :
						  alloc_printf(", rank %u", process->rank);
	const char *container = catalog_text(catalog, process->container);
	uint32_t host = catalog->has_several_hosts ? process->host : 0;
	char *text =
		alloc_printf("%s (pid %u%s%s%s%s%.*s%s%s)", catalog_text(catalog, process->name),
			     process->pid, host ? " on " : "", catalog_text(catalog, host), rank,
			     process->container ? ", container " : "",
			     (int)text_prefix_length(container, SHORT_ID_WIDTH), container,
			     process->pod ? ", pod " : "", catalog_text(catalog, process->pod));

	free(rank);
	return text;
}

char *wording_thread(const struct catalog *catalog, uint32_t process, uint32_t tid)
{
	const char *name = catalog_thread_name(catalog, process, tid);

	if (tid == catalog_process(catalog, process)->pid)
		return alloc_string("the main thread");
	return name ? alloc_printf("thread %u (%s)", tid, name) : alloc_printf("thread %u", tid);
}

struct unit_text wording_rank(const struct catalog *catalog, uint32_t id)
{
	const struct process *process = catalog_process(catalog, id);
	bool ranked = process->rank != RANK_NONE;
	struct unit_text name;

	snprintf(name.text, sizeof(name.text), "%s %u", ranked ? "rank" : "pid",
		 ranked ? process->rank : process->pid);
	return name;
}

const char *wording_cause(const struct wait_origin *origin)
{
	if (origin->direction == COPY_TO_HOST)
		return "copy to host";
	if (origin->direction == COPY_TO_DEVICE)
		return "copy to device";
	switch (origin->cause) {
	case WAIT_POLLING:
		return "polling";
	case WAIT_QUEUE_FULL:
		return "queue full";
	case WAIT_BLOCKING_LAUNCH:
		return "blocking launch";
	case WAIT_HOST_FUNCTION:
		return "waiting for it to run";
	case WAIT_IMPLICIT:
		return "held up by running work";
	default:
		return NULL;
	}
}

const char *wording_rest(enum grouping by, enum subject subject)
{
	static const char *const unnamed[GROUPING_COUNT] = {
		[BY_LINE] = "no call site",	    [BY_KERNEL] = "no name",
		[BY_RANGE] = "outside any range",   [BY_THREAD] = "no thread",
		[BY_MODULE] = "outside any module", [BY_OPERATOR] = "no operator was seen",
	};

	switch (subject) {
	case SUBJECT_WORK:
		return unnamed[by];
	case SUBJECT_WORK_BEFORE_TRACE:
		return "launched before the trace";
	case SUBJECT_WORK_WITHOUT_LAUNCH:
		return "no launch was seen";
	case SUBJECT_UNKNOWN_RANGE:
		return "range unknown";
	case SUBJECT_UNKNOWN_MODULE:
		return "module unknown: backward or compiled";
	case SUBJECT_IDLE:
		return "the host was not seen";
	default:
		return part_labels[subject];
	}
}
