// SPDX-License-Identifier: BSD-2-Clause
/*
 * What can be asked of, and done to, a record of any type. All of it is made from record.def, whose
 * entries use the words that are declared here. Code that calls these needs no case for a new type.
 */
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "model/record.h"

enum id_kind {
	ID_STRING,
	ID_FRAME,
	ID_PROCESS,
	ID_GPU,
	ID_STREAM,
	ID_KIND_COUNT,
};

enum id_use {
	ID_REQUIRED,	  /* names an earlier definition */
	ID_OPTIONAL,	  /* the same, or 0 */
	ID_NEW,		  /* the record defines the next of that kind */
	ID_NEW_OR_UPDATE, /* the same, or it defines an earlier one again */
};

enum time_coding {
	/* A record's start, or its one instant. */
	TIME_PLAIN,
	TIME_ORDERED, /* a stream is in the order of these; stored as a difference from the last */
	TIME_HOST,    /* stored as a difference from that too */
	TIME_DEVICE,  /* stored as a difference from the last TIME_DEVICE_END */
	/* Its end. */
	TIME_END, /* stored as a length, as is the next */
	TIME_DEVICE_END,
	TIME_END_OR_ZERO,
	TIME_DURATION, /* the field holds the length */
	/* On another clock, so it is left alone. */
	TIME_UNIX,
};

static inline bool time_is_start(enum time_coding coding)
{
	return coding < TIME_END;
}

/* What becomes of a record when its stream is cut down to a span of time. */
enum cut_rule {
	CUT_AS_DEFINITION, /* it stays, since later records rest on it */
	CUT_NEVER,
	CUT_IF_BEFORE,
	CUT_IF_OUTSIDE,	 /* and otherwise it stays whole */
	CUT_BY_CLIPPING, /* the part inside stays */
};

/* Whose a record is, and when. What it does not have is 0. */
struct record_extent {
	enum cut_rule cut;
	uint32_t process;
	uint32_t gpu; /* which tells the process of a record that names none */
	bool ordered; /* start_ns is its place in the stream */
	uint64_t start_ns, end_ns;
};

struct record_extent record_extent(const struct record *record);
/* Applies its type's cut_rule for the span, and returns whether it stays. */
bool record_cut(struct record *record, uint64_t from_ns, uint64_t to_ns);
/* The field with the text that it borrows, or NULL. */
const char **record_text(struct record *record);

/* Moves records into another stream. Set the first three; the rest is zero. */
struct renumbering {
	/* Never asked about 0, nor about the id that a definition gives. */
	uint32_t (*new_id)(struct renumbering *renumbering, enum id_kind kind, uint32_t old_id);
	/* Optional: told of each thread that a record names, with its process's old id. */
	void (*uses_thread)(struct renumbering *renumbering, uint32_t process, uint32_t tid);
	uint64_t shift_ns;
	ARRAY(struct op) ops;
};

/* A call's operations are copied, and hold until the next call is renumbered. */
void record_renumber(struct record *record, struct renumbering *renumbering);
void renumbering_free(struct renumbering *renumbering);
