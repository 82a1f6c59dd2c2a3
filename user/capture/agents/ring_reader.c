// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agents/ring_reader.h"

#define BATCH_RECORDS 128
#define SLOTS_AHEAD 16
#define BUSY_FROM_ONE_IN 16
/* 128 MB, over all agents. */
#define SPILLED_MAX (1 << 21)

static size_t spilled_in_all;

static size_t spilled_unread(const struct ring_reader *reader)
{
	return fifo_length(&reader->spilled);
}

static struct agent_record take_spilled(struct ring_reader *reader)
{
	spilled_in_all--;
	return fifo_pop(&reader->spilled);
}

static bool copy_slot(const struct ring_reader *reader, uint64_t position,
		      struct agent_record *copy)
{
	const struct agent_record *slot = &reader->ring->slots[position % AGENT_RING_SLOTS];

	/* The slots were written on another core. */
	__builtin_prefetch(&reader->ring->slots[(position + SLOTS_AHEAD) % AGENT_RING_SLOTS]);
	if (LOAD(slot->commit) != (uint32_t)position + 1)
		return false;
	*copy = *slot;
	/* Or the compiler could read the slot again after a field was checked. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return true;
}

static void spill(struct spillable *spillable)
{
	struct ring_reader *reader = container_of(spillable, struct ring_reader, spillable);
	uint64_t next = reader->tail + spilled_unread(reader), head = LOAD(reader->ring->head);
	struct agent_record copy;

	if (head - next < AGENT_RING_SLOTS / SPILL_FROM_ONE_IN || head - next > AGENT_RING_SLOTS)
		return;
	for (; next != head && spilled_in_all < SPILLED_MAX && copy_slot(reader, next, &copy);
	     next++, spilled_in_all++) {
		fifo_push(&reader->spilled, copy);
		/* Touching new memory can make this nearly as slow as the writers are fast. */
		if (next % BATCH_RECORDS == 0)
			STORE(reader->ring->tail, next);
	}
	STORE(reader->ring->tail, next);
}

static void forget_spilled(struct ring_reader *reader)
{
	spilled_in_all -= spilled_unread(reader);
	fifo_free(&reader->spilled);
}

void ring_reader_start(struct ring_reader *reader, struct agent_ring *ring)
{
	ring_reader_stop(reader);
	*reader = (struct ring_reader){ .spillable.spill = spill, .ring = ring };
	reader->tail = reader->mark = LOAD(ring->head);
	STORE(ring->tail, reader->tail);
	spill_add_ring(&reader->spillable);
}

void ring_reader_mark(struct ring_reader *reader)
{
	reader->mark = LOAD(reader->ring->head);
}

bool ring_reader_is_busy(const struct ring_reader *reader)
{
	return reader->mark - reader->tail >= AGENT_RING_SLOTS / BUSY_FROM_ONE_IN;
}

static void free_read_slots(struct ring_reader *reader)
{
	STORE(reader->ring->tail, reader->tail + spilled_unread(reader));
	if (!spilled_unread(reader))
		forget_spilled(reader);
}

static size_t copy_batch(struct ring_reader *reader, bool writers_gone, struct agent_record *batch,
			 uint64_t *damaged)
{
	size_t count = 0;

	if (reader->mark - reader->tail > AGENT_RING_SLOTS + spilled_unread(reader)) {
		++*damaged;
		reader->tail = reader->mark;
		forget_spilled(reader);
	}
	for (; reader->tail != reader->mark && count < BATCH_RECORDS; reader->tail++) {
		if (spilled_unread(reader))
			batch[count++] = take_spilled(reader);
		else if (copy_slot(reader, reader->tail, &batch[count]))
			count++;
		else if (writers_gone)
			++*damaged;
		else
			break;
	}
	free_read_slots(reader);
	return count;
}

bool ring_reader_read(struct ring_reader *reader, bool writers_gone, agent_record_handler *handler,
		      void *context, uint64_t *damaged)
{
	struct agent_record batch[BATCH_RECORDS];
	size_t count = BATCH_RECORDS;

	while (count == BATCH_RECORDS && reader->tail != reader->mark) {
		spill_lock();
		count = copy_batch(reader, writers_gone, batch, damaged);
		spill_unlock();
		for (size_t i = 0; i < count; i++)
			handler(context, &batch[i]);
	}
	return reader->tail == reader->mark;
}

/* 0 for one that belongs with the record before it. */
static uint64_t written_ns(const struct agent_record *record)
{
	switch (record->type) {
	case AGENT_RECORD_CALL:
		return record->call.exit_ns;
	case AGENT_RECORD_ENTRY:
	case AGENT_RECORD_LAUNCH:
		return record->entry.time_ns;
	case AGENT_RECORD_STACK:
		return record->stack.time_ns;
	default:
		return 0;
	}
}

static size_t copy_batch_before(struct ring_reader *reader, uint64_t time_ns,
				struct agent_record *batch)
{
	size_t count = 0;

	for (; count < BATCH_RECORDS; count++) {
		bool spilled = spilled_unread(reader);

		if (spilled)
			batch[count] = *fifo_at(&reader->spilled, 0);
		else if (!copy_slot(reader, reader->tail, &batch[count]))
			break;
		if (written_ns(&batch[count]) >= time_ns)
			break;
		if (spilled)
			take_spilled(reader);
		reader->mark += reader->mark == reader->tail;
		reader->tail++;
	}
	if (count)
		free_read_slots(reader);
	return count;
}

void ring_reader_read_before(struct ring_reader *reader, uint64_t time_ns,
			     agent_record_handler *handler, void *context)
{
	/* A program that writes false times must not keep us here. */
	size_t left = AGENT_RING_SLOTS + SPILLED_MAX, count = BATCH_RECORDS;
	struct agent_record batch[BATCH_RECORDS];

	for (; count == BATCH_RECORDS && left; left -= BATCH_RECORDS) {
		spill_lock();
		count = copy_batch_before(reader, time_ns, batch);
		spill_unlock();
		for (size_t i = 0; i < count; i++)
			handler(context, &batch[i]);
	}
}

void ring_reader_stop(struct ring_reader *reader)
{
	spill_remove_ring(&reader->spillable);
	spill_lock();
	forget_spilled(reader);
	spill_unlock();
}
