// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/tap.h"

#include <errno.h>
#include <stdio.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/outfile.h"
#include "base/text.h"
#include "model/cuda_call.h"

#define COMPRESSION_LEVEL 9

bool tap_is_on;

static struct {
	FILE *stream;
	char *text;
	size_t size;
	ARRAY(bool) strings_told;
	ARRAY(bool) frames_told;
	ARRAY(char) raw; /* the pieces so far of one of CUPTI's records */
	uint64_t buffer_offset;
	uint64_t lines_left_out;
} tap;

void tap_turn_on(void)
{
	tap.stream = open_memstream(&tap.text, &tap.size);
	if (!tap.stream)
		abort();
	fputs(TAP_MAGIC, tap.stream);
	tap_is_on = true;
}

void tap_note(enum tap_kind kind, uint32_t process, const void *object, const char *text)
{
	if (!tap_is_on)
		return;
	if (kind != TAP_CUT && ftell(tap.stream) > TAP_TEXT_MAX - (1 << 20)) {
		tap.lines_left_out++;
		return;
	}
	fprintf(tap.stream, "%s %lu %u", tap_layouts[kind].word, clock_now_ns(), process);
	for (const struct tap_field *field = tap_layouts[kind].fields; field->size; field++) {
		uint64_t value = 0;

		memcpy(&value, (const char *)object + field->offset, field->size);
		fprintf(tap.stream, " %lu", value);
	}
	if (text)
		fprintf(tap.stream, "\t%.*s", (int)strcspn(text, "\n"), text);
	fputc('\n', tap.stream);
}

void tap_start(uint64_t start_ns)
{
	for (size_t row = 0; tap_is_on && row < cuda_call_count; row++)
		tap_note(TAP_API, 0, &(struct tap_numbers){ 2 * row }, cuda_calls[row].symbol);
	tap_numbers(TAP_START, 0, start_ns);
}

void tap_probe_event(uint32_t process, const struct probe_header *event)
{
	char name[THREAD_NAME_SIZE + 1] = "";

	if (event->type == PROBE_CALL) {
		tap_note(TAP_CALL, process, event, NULL);
	} else if (event->type == PROBE_RETURN) {
		tap_note(TAP_RETURN, process, event, NULL);
	} else if (event->type == PROBE_THREAD_EXIT) {
		tap_note(TAP_THREAD_EXIT, process, event, NULL);
	} else if (event->type == PROBE_THREAD) {
		memcpy(name, ((const struct probe_thread *)event)->name, THREAD_NAME_SIZE);
		tap_note(TAP_THREAD, process, event, name);
	}
}

/* A directory may be named after its user. */
static void tell_string(const struct definer *definer, uint32_t id, bool is_path)
{
	const char *text = id ? string_pool_text(&definer->strings, id) : NULL;

	if (!text || array_get(&tap.strings_told, id))
		return;
	*array_at(&tap.strings_told, id) = true;
	tap_note(TAP_STRING, 0, &(struct tap_numbers){ id }, is_path ? text_file_name(text) : text);
}

void tap_stack(uint32_t process, const struct definer *definer, const struct probe_stack *event,
	       uint32_t innermost)
{
	ARRAY(struct frame) untold = { 0 };

	for (uint32_t id = innermost; id && !array_get(&tap.frames_told, id);
	     id = array_last(&untold)->caller) {
		*array_at(&tap.frames_told, id) = true;
		array_push(&untold, definer_frame_at(definer, id));
		array_last(&untold)->id = id;
	}
	array_reverse(&untold);
	array_each(frame, &untold) {
		tell_string(definer, frame->function, false);
		tell_string(definer, frame->file, true);
		tap_note(TAP_FRAME, 0, frame, NULL);
	}
	array_free(&untold);
	tap_numbers(event->header.flags & PROBE_BY_AGENT ? TAP_AGENT_STACK : TAP_STACK, process,
		    event->header.tid, event->serial, innermost);
}

static void tell_raw_record(uint32_t process, const struct agent_raw *last)
{
	char *text = alloc_resize(NULL, 2 * (size_t)last->length + 2, 1), *end = text;

	for (size_t i = 0; i < last->record_size; i++)
		end += sprintf(end, "%02x", (uint8_t)tap.raw.items[i]);
	*end = '\0';
	if (last->length > last->record_size)
		sprintf(end, " %.*s", last->length - last->record_size,
			tap.raw.items + last->record_size);
	if (last->flags & AGENT_RAW_FIRST)
		tap.buffer_offset = 0;
	tap_note(TAP_CUPTI_RECORD, process,
		 &(struct tap_numbers){ tap.buffer_offset, !!(last->flags & AGENT_RAW_FORCED) },
		 text);
	tap.buffer_offset += last->record_size;
	free(text);
}

static void take_raw_piece(uint32_t process, const struct agent_raw *raw)
{
	if (!raw->offset)
		tap.raw.count = 0;
	if (raw->offset != tap.raw.count || raw->record_size > raw->length)
		return;
	array_at(&tap.raw, raw->offset + sizeof(raw->piece) - 1);
	memcpy(tap.raw.items + raw->offset, raw->piece, sizeof(raw->piece));
	if (tap.raw.count >= raw->length)
		tell_raw_record(process, raw);
}

void tap_agent_record(uint32_t process, const struct agent_record *record)
{
	if (record->type == AGENT_RECORD_CALL)
		tap_note(TAP_LOG, process, &record->call, NULL);
	else if (record->type == AGENT_RECORD_ENTRY)
		tap_note(TAP_ENTRY, process, &record->entry, NULL);
	else if (record->type == AGENT_RECORD_LAUNCH)
		tap_note(TAP_LAUNCH, process, &record->entry, NULL);
	else if (record->type == AGENT_RECORD_POLLS)
		tap_note(TAP_POLLS, process, &record->polls, NULL);
	else if (record->type == AGENT_RECORD_RAW)
		take_raw_piece(process, &record->raw);
}

void tap_agent_report(uint32_t process, const struct agent_report *report, bool complete,
		      uint64_t damaged)
{
	char logged[sizeof(report->logged) + 1] = "";

	for (size_t api = 0; api < 2 * cuda_call_count; api++)
		logged[api] = report->logged[api] ? '1' : '0';
	tap_note(TAP_REPORT, process, report, logged);
	tap_numbers(TAP_REPORTED, process, complete, damaged);
}

static bool is_capture(const void *start, size_t size)
{
	const uint32_t magic = ZSTD_MAGICNUMBER;

	return size >= sizeof(magic) && !memcmp(start, &magic, sizeof(magic));
}

int tap_save(const char *path)
{
	static const struct output_kind kind = { "a raw capture", is_capture };
	struct outfile *file = outfile_open(path, &kind);
	size_t size;
	char *packed;

	if (!file)
		return -EIO;
	if (tap.lines_left_out) {
		tap_numbers(TAP_CUT, 0, tap.lines_left_out);
		log_warning(
			"the raw capture %s is full at %d MiB of text, so it lacks the last %lu events; capture a shorter run",
			path, TAP_TEXT_MAX >> 20, tap.lines_left_out);
	}
	fflush(tap.stream);
	size = ZSTD_compressBound(tap.size);
	packed = alloc_resize(NULL, size, 1);
	size = ZSTD_compress(packed, size, tap.text, tap.size, COMPRESSION_LEVEL);
	if (ZSTD_isError(size))
		outfile_fail(file, -ENOMEM);
	else
		outfile_write(file, packed, size);
	free(packed);
	outfile_publish(file);
	return outfile_close(file);
}
