// SPDX-License-Identifier: BSD-2-Clause
/*
 * A byte that picks the command, then either a whole recording or one chunk laid bare: a u32, the
 * size of its shape column, and both columns. A bare chunk is given its checksums and compression
 * here, and is mutated mostly record by record.
 */
#include "model/fields.h"
#include "recording/chunk.h"
#include "recording/reader.h"
#include "support/fuzz.h"

#define BARE_HEADER_SIZE (1 + sizeof(uint32_t))

struct records {
	ARRAY(struct record) list;
	ARRAY(void *) owned; /* their texts and operations */
	unsigned int seed;
};

static bool is_bare(const uint8_t *data, size_t size)
{
	return size >= BARE_HEADER_SIZE && !recording_recognise(data + 1, size - 1);
}

static void fill_column(struct column *column, const uint8_t *bytes, size_t size)
{
	array_reserve(&column->bytes, size + 1);
	memcpy(column->bytes.items, bytes, size);
	column->bytes.count = size;
}

static struct codec codec_of(const uint8_t *data, size_t size)
{
	struct codec codec = { 0 };
	uint32_t shape_size;

	memcpy(&shape_size, data + 1, sizeof(shape_size));
	size -= BARE_HEADER_SIZE;
	shape_size = MIN(shape_size, size);
	fill_column(&codec.shape, data + BARE_HEADER_SIZE, shape_size);
	fill_column(&codec.time, data + BARE_HEADER_SIZE + shape_size, size - shape_size);
	return codec;
}

static const char *write_packed(const uint8_t *data, size_t size)
{
	static struct chunk_packer packer;
	struct recording_header start = { RECORDING_MAGIC, RECORDING_VERSION };
	struct codec codec = codec_of(data, size);
	FILE *file = fopen(scratch_path("in.gtrace"), "we");
	struct chunk_header header;

	require(file && chunk_pack(&packer, &codec, &header));
	fwrite(&start, sizeof(start), 1, file);
	fwrite(&header, sizeof(header), 1, file);
	fwrite(packer.packed.items, header.packed_size, 1, file);
	require(!fclose(file));
	codec_free(&codec);
	return scratch_path("in.gtrace");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (is_bare(data, size))
		run_command_on(write_packed(data, size), data[0]);
	else if (size)
		run_command_on(scratch_write("in.gtrace", data + 1, size - 1), data[0]);
	return 0;
}

static void *own_copy(struct records *records, const void *bytes, size_t size, size_t room)
{
	array_push(&records->owned, alloc_zeroed(size + room));
	return size ? memcpy(*array_last(&records->owned), bytes, size) :
		      *array_last(&records->owned);
}

static void decode(struct records *records, const uint8_t *data, size_t size)
{
	struct codec codec = codec_of(data, size);
	struct record record;

	while (codec.shape.read < codec.shape.bytes.count && codec_decode(&codec, &record)) {
		const char **text = record_text(&record);

		if (text)
			*text = own_copy(records, *text, strlen(*text), 1);
		if (record.type == RECORD_CALL)
			record.call.ops = own_copy(records, record.call.ops,
						   record.call.op_count * sizeof(struct op),
						   sizeof(struct op));
		array_push(&records->list, record);
	}
	codec_free(&codec);
}

static size_t encode(const struct records *records, uint8_t *data, size_t size, size_t max_size)
{
	struct codec codec = { 0 };
	uint32_t shape_size;

	array_each(record, &records->list)
		codec_encode(&codec, record);
	shape_size = codec.shape.bytes.count;
	if (shape_size && BARE_HEADER_SIZE + shape_size + codec.time.bytes.count <= max_size) {
		uint8_t *at = mempcpy(data + 1, &shape_size, sizeof(shape_size));

		at = mempcpy(at, codec.shape.bytes.items, shape_size);
		size = (uint8_t *)mempcpy(at, codec.time.bytes.items, codec.time.bytes.count) -
		       data;
	}
	codec_free(&codec);
	return size;
}

static size_t pick(struct records *records, size_t count)
{
	return rand_r(&records->seed) % count;
}

static void mutate_call(struct records *records, struct call *call)
{
	struct op *ops = (struct op *)call->ops;

	if (!call->op_count || pick(records, 2))
		mutate_fields(call, offsetof(struct call, op_count), &records->seed);
	else if (pick(records, 4))
		mutate_fields(&ops[pick(records, call->op_count)], sizeof(*ops), &records->seed);
	else if (pick(records, 2))
		call->op_count--;
	else
		ops[call->op_count++] = ops[0];
}

static void mutate_record(struct records *records, struct record *record)
{
	const char **text = record_text(record);

	if (text) {
		size_t length = strlen(*text), room = 32;
		char *longer = own_copy(records, *text, length, room + 1);

		longer[LLVMFuzzerMutate((uint8_t *)longer, length, length + room)] = '\0';
		*text = longer;
	} else if (record->type == RECORD_CALL) {
		mutate_call(records, &record->call);
	} else {
		mutate_fields(&record->process, sizeof(record->process), &records->seed);
	}
}

static void mutate_records(struct records *records)
{
	size_t count = records->list.count, at = pick(records, count), to = pick(records, count);
	struct record record = records->list.items[at];

	switch (pick(records, 10)) {
	case 0:
		array_remove(&records->list, at, 1);
		break;
	case 1:
		array_extend(&records->list);
		memmove(&records->list.items[to + 1], &records->list.items[to],
			(count - to) * sizeof(record));
		records->list.items[to] = record;
		break;
	default:
		mutate_record(records, &records->list.items[at]);
	}
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	struct records records = { .seed = seed };

	if (is_bare(data, size) && pick(&records, 8))
		decode(&records, data, size);
	if (!records.list.count) {
		size = LLVMFuzzerMutate(data, size, max_size);
	} else if (!pick(&records, 8)) {
		data[0] = pick(&records, 256);
	} else {
		mutate_records(&records);
		size = encode(&records, data, size, max_size);
	}
	array_each(memory, &records.owned)
		free(*memory);
	array_free(&records.owned);
	array_free(&records.list);
	return size;
}
