// SPDX-License-Identifier: BSD-2-Clause
/* The ground truth: what really ran and who really waited for it, as GPUSIM_TRUTH/PID.jsonl. */
#include <inttypes.h>
#include <limits.h>
#include <stdio_ext.h>
#include <sys/stat.h>

#include "driver/driver.h"

static FILE *file;

static const char *const kind_names[] = {
	[ACTIVITY_KERNEL] = "kernel",
	[ACTIVITY_COPY] = "copy",
	[ACTIVITY_MEMSET] = "memset",
	[ACTIVITY_HOST] = "host",
};

void truth_open(void)
{
	const char *directory = knob_text("GPUSIM_TRUTH");
	static char buffer[1 << 16];
	char path[PATH_MAX];

	if (!directory)
		return;
	mkdir(directory, 0777);
	snprintf(path, sizeof(path), "%s/%d.jsonl", directory, getpid());
	file = fopen(path, "we");
	if (!file)
		die("cannot write %s: %m", path);
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
}

bool truth_enabled(void)
{
	return file;
}

/* A forked child must not write out what its parent has buffered. */
void truth_forget(void)
{
	if (!file)
		return;
	__fpurge(file);
	fclose(file);
	file = NULL;
}

static void write_name(const char *name)
{
	if (!name) {
		fputs("null", file);
		return;
	}
	putc_unlocked('"', file);
	for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
		if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
			fprintf(file, "\\u%04x", *c);
		else
			putc_unlocked(*c, file);
	}
	putc_unlocked('"', file);
}

void truth_op(const struct op *op)
{
	const struct activity *activity = &op->activity;

	if (!file || !op->id)
		return;
	fprintf(file,
		"{\"type\":\"op\",\"id\":%" PRIu64
		",\"correlation_id\":%u,\"kind\":\"%s\",\"name\":",
		op->id, activity->correlation_id, kind_names[activity->what.kind]);
	write_name(activity->what.name);
	fprintf(file,
		",\"device\":%u,\"stream\":%u,\"tid\":%d,\"start_ns\":%" PRIu64
		",\"end_ns\":%" PRIu64 "}\n",
		activity->device, activity->stream_id, op->tid, activity->start_ns,
		(uint64_t)activity->end_ns);
}

static int compare_ids(const void *a, const void *b)
{
	uintptr_t left = (uintptr_t)(*(void *const *)a), right = (uintptr_t)(*(void *const *)b);

	return (left > right) - (left < right);
}

/* A call that was held more than once still makes one wait. */
void truth_wait(struct call *call)
{
	struct list *ids = &call->awaited_ids;

	if (file) {
		fprintf(file,
			"{\"type\":\"wait\",\"api\":\"%s\",\"tid\":%d,\"correlation_id\":%u,"
			"\"start_ns\":%" PRIu64 ",\"end_ns\":%" PRIu64 ",\"awaited\":[",
			call->api->symbol, call->tid, call->seen.correlation_id, call->start_ns,
			now_ns());
		if (ids->count)
			qsort(ids->items, ids->count, sizeof(void *), compare_ids);
		for (size_t i = 0; i < ids->count; i++)
			if (!i || ids->items[i] != ids->items[i - 1])
				fprintf(file, "%s%" PRIuPTR, i ? "," : "",
					(uintptr_t)ids->items[i]);
		fputs("]}\n", file);
	}
	list_free(ids);
}

static void write_counts(void)
{
	const char *separator = "";

	fputs("{\"type\":\"calls\",\"counts\":{", file);
	for_each_api(row) {
		if (!(*row)->calls)
			continue;
		fprintf(file, "%s\"%s\":%" PRIu64, separator, (*row)->symbol, (*row)->calls);
		separator = ",";
	}
	fputs("}}\n", file);
}

/* Runs after the program's atexit handlers, so their calls are counted. */
__attribute__((destructor)) static void truth_close(void)
{
	struct timespec deadline = to_timespec(now_ns() + NS_PER_SECOND);

	/* A signal handler may call exit() while its own thread holds the lock. */
	if (!file || pthread_mutex_clocklock(&driver_lock, CLOCK_MONOTONIC, &deadline))
		return;
	write_counts();
	if (fclose(file))
		die("cannot write the ground truth: %m");
	file = NULL;
	pthread_mutex_unlock(&driver_lock);
}
