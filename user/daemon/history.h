// SPDX-License-Identifier: BSD-2-Clause
/*
 * One process's latest records, in the recording's own encoding, as a queue of compressed chunks.
 *
 * Records leave only from the old end, a chunk at a time. Each chunk begins with the process as it
 * was defined then, so what is left can always be read. Ids are those of the live stream.
 */
#pragma once

#include "model/record.h"

struct chunk_packer;
struct history;
struct history_reader;

/* What a history no longer has. */
struct history_losses {
	uint64_t aged_until_ns;	   /* it was old enough to go */
	uint64_t dropped_until_ns; /* it went before its time */
	uint64_t dropped_records;
};

/* Process 0 is for losses that may concern any. The packer is borrowed, and may be shared. */
struct history *history_new(uint32_t process, struct chunk_packer *packer);
void history_add(struct history *history, const struct record *record, uint64_t end_ns);
/* Lets go of what ended more than span_ns before its own latest record did. */
void history_age(struct history *history, uint64_t span_ns);
/* Compresses what it has gathered, if that is the greater part; else drops its oldest chunk. */
void history_shrink(struct history *history);

size_t history_bytes(const struct history *history);
/* Its latest definition; all zero for process 0. */
const struct process *history_process(const struct history *history);
struct history_losses history_losses(const struct history *history);
void history_free(struct history *history);

/* Reads from the oldest record on. The history may not change meanwhile. */
struct history_reader *history_reader_new(struct history *history);
/* False after the last. Pointers in the record hold until the next call. */
bool history_reader_next(struct history_reader *reader, struct record *record);
void history_reader_free(struct history_reader *reader);
