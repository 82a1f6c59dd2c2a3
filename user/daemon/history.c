// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/history.h"

#include "base/fifo.h"
#include "recording/chunk.h"

/* Small, since every process has one open, and a dump unpacks one of each. */
#define OPEN_CHUNK_BYTES (30 << 10)

struct packed_chunk {
	struct chunk_header header;
	uint32_t records;
	uint64_t end_ns; /* nothing in it, or before it, ended later */
	uint8_t packed[];
};

struct history {
	struct chunk_packer *packer;
	struct process process;
	FIFO(struct packed_chunk *) chunks;
	size_t chunk_bytes;
	struct codec open;
	uint32_t open_records;
	uint64_t latest_ns;
	struct history_losses losses;
};

struct history_reader {
	const struct history *history;
	size_t next_chunk;
	struct codec codec;
};

struct history *history_new(uint32_t process, struct chunk_packer *packer)
{
	struct history *history = alloc_new(struct history);

	history->packer = packer;
	history->process.id = process;
	return history;
}

static size_t open_bytes(const struct history *history)
{
	return history->open.shape.bytes.capacity + history->open.time.bytes.capacity;
}

static size_t size_of(const struct chunk_header *header)
{
	return sizeof(struct packed_chunk) + header->packed_size;
}

static void note_dropped(struct history *history, uint32_t records, uint64_t end_ns)
{
	history->losses.dropped_records += records;
	history->losses.dropped_until_ns = MAX(history->losses.dropped_until_ns, end_ns);
}

static void pack_open_chunk(struct history *history)
{
	struct chunk_header header;

	if (!history->open_records)
		return;
	if (chunk_pack(history->packer, &history->open, &header)) {
		struct packed_chunk *chunk = alloc_zeroed(size_of(&header));

		chunk->header = header;
		chunk->records = history->open_records;
		chunk->end_ns = history->latest_ns;
		memcpy(chunk->packed, history->packer->packed.items, header.packed_size);
		fifo_push(&history->chunks, chunk);
		history->chunk_bytes += size_of(&header);
	} else {
		note_dropped(history, history->open_records, history->latest_ns);
	}
	history->open_records = 0;
	codec_free(&history->open);
}

/* Counted from the oldest; NULL past the last. */
static const struct packed_chunk *chunk_at(const struct history *history, size_t index)
{
	return index < fifo_length(&history->chunks) ? *fifo_at(&history->chunks, index) : NULL;
}

static void remove_oldest(struct history *history)
{
	struct packed_chunk *chunk = fifo_pop(&history->chunks);

	history->chunk_bytes -= size_of(&chunk->header);
	free(chunk);
}

void history_add(struct history *history, const struct record *record, uint64_t end_ns)
{
	struct codec *open = &history->open;

	if (record->type == RECORD_PROCESS)
		history->process = record->process;
	if (!history->open_records++ && history->process.id)
		codec_encode(open, &(struct record){ RECORD_PROCESS, .process = history->process });
	codec_encode(open, record);
	history->latest_ns = MAX(history->latest_ns, end_ns);
	if (codec_size(open) >= OPEN_CHUNK_BYTES || history->process.end_ns)
		pack_open_chunk(history);
}

void history_age(struct history *history, uint64_t span_ns)
{
	const struct packed_chunk *chunk;

	/* Only as a chunk fills: a watchdog's few calls must not age what led up to a hang. */
	if (history->open_records || history->process.end_ns)
		return;
	while ((chunk = chunk_at(history, 0)) && chunk->end_ns + span_ns < history->latest_ns) {
		history->losses.aged_until_ns = chunk->end_ns;
		remove_oldest(history);
	}
}

void history_shrink(struct history *history)
{
	const struct packed_chunk *oldest = chunk_at(history, 0);

	if (!oldest || open_bytes(history) > history->chunk_bytes) {
		pack_open_chunk(history);
		return;
	}
	note_dropped(history, oldest->records, oldest->end_ns);
	remove_oldest(history);
}

size_t history_bytes(const struct history *history)
{
	return history->chunk_bytes + open_bytes(history);
}

const struct process *history_process(const struct history *history)
{
	return &history->process;
}

struct history_losses history_losses(const struct history *history)
{
	return history->losses;
}

void history_free(struct history *history)
{
	while (fifo_length(&history->chunks))
		remove_oldest(history);
	fifo_free(&history->chunks);
	codec_free(&history->open);
	free(history);
}

struct history_reader *history_reader_new(struct history *history)
{
	struct history_reader *reader = alloc_new(struct history_reader);

	pack_open_chunk(history);
	reader->history = history;
	return reader;
}

bool history_reader_next(struct history_reader *reader, struct record *record)
{
	struct codec *codec = &reader->codec;

	if (codec_is_read(codec)) {
		const struct packed_chunk *chunk = chunk_at(reader->history, reader->next_chunk);

		if (!chunk ||
		    !chunk_unpack(reader->history->packer, &chunk->header, chunk->packed, codec))
			return false;
		reader->next_chunk++;
	}
	return codec_decode(codec, record);
}

void history_reader_free(struct history_reader *reader)
{
	codec_free(&reader->codec);
	free(reader);
}
