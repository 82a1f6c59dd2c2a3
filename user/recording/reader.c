// SPDX-License-Identifier: BSD-2-Clause
#include "recording/reader.h"

#include <errno.h>

#include "base/log.h"
#include "base/units.h"
#include "model/validator.h"
#include "recording/chunk.h"
#include "recording/provisional.h"

struct recording_reader {
	FILE *file;
	const char *path;
	bool quiet;
	enum read_result result; /* so far */
	enum {
		READING,
		OWES_LOSS,
		OWES_END,
		FINISHED
	} state;
	struct record record;
	struct codec codec;
	struct validator validator;
	struct provisional_tail tail;
	struct chunk_packer packer;
	ARRAY(uint8_t) packed;
};

bool recording_recognise(const void *start, size_t size)
{
	return size && !memcmp(start, RECORDING_MAGIC, MIN(size, sizeof(RECORDING_MAGIC)));
}

static enum read_result read_chunk(struct recording_reader *reader)
{
	struct chunk_header header;

	if (fread(&header, sizeof(header), 1, reader->file) != 1)
		return READ_CUT_SHORT;
	if (header.check != chunk_header_check(&header) || !header.shape_size ||
	    !header.packed_size || header.packed_size > 2 * CHUNK_MAX_SIZE ||
	    (size_t)header.shape_size + header.time_size > CHUNK_MAX_SIZE)
		return READ_DAMAGED;
	array_reserve(&reader->packed, header.packed_size);
	if (fread(reader->packed.items, header.packed_size, 1, reader->file) != 1)
		return READ_CUT_SHORT;
	return chunk_unpack(&reader->packer, &header, reader->packed.items, &reader->codec) ?
		       READ_WHOLE :
		       READ_DAMAGED;
}

static enum read_result read_header(FILE *file, const char *path)
{
	struct recording_header header;
	size_t size = fread(&header, 1, sizeof(header), file);

	if (!recording_recognise(&header, size)) {
		log_error("%s is not a recording; make one with -o FILE.gtrace", path);
		return READ_FAILED;
	}
	if (size < sizeof(header))
		return READ_CUT_SHORT;
	if (!header.version)
		return READ_DAMAGED;
	if (header.version > RECORDING_VERSION) {
		log_error(
			"%s is in format version %u, and this program reads version %d; use a newer gputrace-bpf",
			path, header.version, RECORDING_VERSION);
		return READ_FAILED;
	}
	return READ_WHOLE;
}

static void tell_of_fault(const struct recording_reader *reader)
{
	const struct validator *seen = &reader->validator;
	struct unit_text span = units_duration(seen->latest_ns - seen->start_ns);
	bool damaged = reader->result == READ_DAMAGED;

	if (!seen->started)
		log_error(
			"%s is %s before its first whole chunk; copy it again from its source, or trace again",
			reader->path, damaged ? "damaged" : "cut short");
	else if (!reader->quiet && damaged)
		log_error(
			"%s is damaged, so only its first %s were read; copy it again from its source",
			reader->path, span.text);
	else if (!reader->quiet)
		log_warning(
			"%s is cut short (a killed tracer, a full disk or an unfinished copy); read its first %s, up to the last whole chunk",
			reader->path, span.text);
}

/* Returns whether the stream began, and has no END. */
static bool conclude(struct recording_reader *reader)
{
	if (reader->result == READ_WHOLE && !reader->quiet && getc(reader->file) != EOF)
		log_warning(
			"%s goes on after its end, and that part is left out; give recordings as separate files, and do not join them",
			reader->path);
	if (ferror(reader->file)) {
		log_error("cannot read %s: %s", reader->path, strerror(errno));
		reader->result = READ_DAMAGED;
	}
	if (reader->result == READ_FAILED || reader->validator.ended)
		return false;
	tell_of_fault(reader);
	if (!reader->validator.started)
		reader->result = READ_FAILED;
	return reader->validator.started;
}

/* Nothing follows an END. Any other last record has the provisional ones, a loss and END. */
static const struct record *next_after_last(struct recording_reader *reader)
{
	uint64_t end_ns = reader->validator.latest_ns;
	const struct record *copy;

	if (reader->state == READING) {
		reader->state = conclude(reader) ? OWES_LOSS : FINISHED;
		if (reader->state == OWES_LOSS)
			provisional_cut(&reader->tail);
	}
	copy = provisional_next(&reader->tail);
	if (copy || reader->state == FINISHED)
		return copy;
	if (reader->state++ == OWES_LOSS)
		reader->record =
			(struct record){ RECORD_LOSS, .loss = { end_ns, 1, LOSS_INPUT_CUT_SHORT } };
	else
		reader->record = (struct record){ RECORD_END, .time_ns = end_ns };
	return &reader->record;
}

static inline __attribute__((always_inline)) const struct record *
next_record(struct recording_reader *reader)
{
	struct codec *codec = &reader->codec;

	while (likely(reader->result == READ_WHOLE && !reader->validator.ended)) {
		if (unlikely(codec_is_read(codec))) {
			reader->result = read_chunk(reader);
		} else if (!codec_skip_optional(codec)) {
			if (!codec_decode(codec, &reader->record) ||
			    !validator_accept(&reader->validator, &reader->record))
				reader->result = READ_DAMAGED;
			else if (!provisional_take(&reader->tail, &reader->record))
				return &reader->record;
		}
	}
	return next_after_last(reader);
}

struct recording_reader *recording_open(FILE *file, const char *path, bool quiet)
{
	struct recording_reader *reader = alloc_new(struct recording_reader);

	*reader = (struct recording_reader){ file, path, quiet, read_header(file, path) };
	return reader;
}

const struct record *recording_next(struct recording_reader *reader)
{
	return next_record(reader);
}

enum read_result recording_close(struct recording_reader *reader)
{
	enum read_result result = reader->result;

	provisional_free(&reader->tail);
	chunk_packer_free(&reader->packer);
	codec_free(&reader->codec);
	validator_free(&reader->validator);
	array_free(&reader->packed);
	free(reader);
	return result;
}

enum read_result recording_read(FILE *file, const char *path, struct sink *sink, bool quiet)
{
	struct recording_reader *reader = recording_open(file, path, quiet);
	const struct record *record;

	while ((record = next_record(reader)))
		sink->put(sink, record);
	return recording_close(reader);
}
