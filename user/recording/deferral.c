// SPDX-License-Identifier: BSD-2-Clause
#include "recording/deferral.h"

#include "base/clock.h"
#include "base/fifo.h"
#include "recording/chunk.h"

#define RECORDS_PER_CLOCK_READ 256

struct deferred_chunk {
	struct chunk_header header;
	void *packed;
};

/* Those that wait are, oldest first, the rest of `reading`, the chunks, and `writing`. */
struct deferral {
	struct sink sink;
	struct sink *next;
	uint64_t deadline_ns;
	size_t passed, length;
	struct codec reading, writing;
	FIFO(struct deferred_chunk) chunks;
	size_t bytes, bytes_max;
	struct chunk_packer packer;
};

static void pack(struct deferral *deferral)
{
	struct deferred_chunk *chunk = fifo_extend(&deferral->chunks);

	if (!chunk_pack(&deferral->packer, &deferral->writing, &chunk->header))
		alloc_give_up();
	chunk->packed = memcpy(alloc_resize(NULL, chunk->header.packed_size, 1),
			       deferral->packer.packed.items, chunk->header.packed_size);
	deferral->bytes += chunk->header.packed_size;
}

static void unpack_oldest(struct deferral *deferral)
{
	struct deferred_chunk chunk;

	if (!fifo_length(&deferral->chunks))
		pack(deferral);
	chunk = fifo_pop(&deferral->chunks);
	if (!chunk_unpack(&deferral->packer, &chunk.header, chunk.packed, &deferral->reading))
		alloc_give_up();
	deferral->bytes -= chunk.header.packed_size;
	free(chunk.packed);
}

static void pass_oldest(struct deferral *deferral)
{
	struct record record;

	if (codec_is_read(&deferral->reading))
		unpack_oldest(deferral);
	deferral->length--;
	if (!codec_decode(&deferral->reading, &record))
		abort(); /* it never left our memory */
	deferral->next->put(deferral->next, &record);
}

static bool is_out_of_time(struct deferral *deferral)
{
	return ++deferral->passed % RECORDS_PER_CLOCK_READ == 0 &&
	       deferral->deadline_ns != TIME_NEVER && clock_now_ns() >= deferral->deadline_ns;
}

static void deferral_put(struct sink *sink, const struct record *record)
{
	struct deferral *deferral = container_of(sink, struct deferral, sink);

	if (likely(!deferral->length && !is_out_of_time(deferral))) {
		deferral->next->put(deferral->next, record);
		return;
	}
	deferral->length++;
	codec_encode(&deferral->writing, record);
	if (codec_size(&deferral->writing) >= CHUNK_TARGET_SIZE)
		pack(deferral);
	while (deferral->bytes > deferral->bytes_max)
		pass_oldest(deferral);
}

struct deferral *deferral_new(struct sink *next, size_t bytes_max)
{
	struct deferral *deferral = alloc_new(struct deferral);

	*deferral = (struct deferral){
		{ deferral_put }, next, TIME_NEVER, .bytes_max = bytes_max, .packer.hurries = true
	};
	return deferral;
}

struct sink *deferral_sink(struct deferral *deferral)
{
	return &deferral->sink;
}

void deferral_set_deadline(struct deferral *deferral, uint64_t deadline_ns)
{
	deferral->deadline_ns = deadline_ns;
}

void deferral_catch_up(struct deferral *deferral)
{
	deferral->passed = 0;
	while (deferral->length && !is_out_of_time(deferral))
		pass_oldest(deferral);
}

size_t deferral_length(const struct deferral *deferral)
{
	return deferral->length;
}

void deferral_free(struct deferral *deferral)
{
	while (fifo_length(&deferral->chunks))
		free(fifo_pop(&deferral->chunks).packed);
	fifo_free(&deferral->chunks);
	codec_free(&deferral->reading);
	codec_free(&deferral->writing);
	chunk_packer_free(&deferral->packer);
	free(deferral);
}
