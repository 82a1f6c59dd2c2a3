// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The sealed memfd that the agent shares with a tracer. A tracer holds the lease by a write lock
 * on its own open file description, so the kernel ends the lease when the tracer dies. The traced
 * program can write anything here: the tracer copies a value out before it checks it.
 */
#pragma once

#include "cuda_calls.h"

#define AGENT_MEMFD_NAME "gputrace-agent"
#define AGENT_MAGIC 0x746e656761747067ULL
/* Raise it when this file changes. The table of calls has a fingerprint of its own. */
#define AGENT_PROTOCOL 1

/* Names an abstract socket that exists while a tracer wants each cuInit held for it. */
#define AGENT_BEACON_VARIABLE "GPUTRACE_BEACON"

#define AGENT_RING_SLOTS (1 << 17)
#define AGENT_NAME_SLOTS 4096
#define AGENT_NAME_PIECE 48
#define AGENT_NAME_MAX 8192

enum agent_state {
	AGENT_ASLEEP,
	AGENT_ACTIVE,
	AGENT_STOPPED, /* nothing more will come for this request; trouble says if it ended badly */
};

enum agent_trouble {
	TROUBLE_NONE,
	TROUBLE_NO_CUPTI,
	TROUBLE_CUPTI_TOO_OLD,
	TROUBLE_CUPTI_TAKEN,
	TROUBLE_CUPTI_REFUSED,
	TROUBLE_CUPTI_FATAL,
	TROUBLE_FORKED,
};

enum agent_record_type {
	AGENT_RECORD_CALL = 1,
	AGENT_RECORD_OP,
	AGENT_RECORD_NAME,
	AGENT_RECORD_STREAM,
};

/* One per driver call, written at its exit callback. */
struct agent_call {
	__u64 previous_exit_ns; /* of this thread, even if that record was dropped */
	__u64 enter_ns;
	__u64 exit_ns;
	__u64 context;
	__u32 tid;
	__u32 correlation;
	__u32 result;
	__u32 api;
};

enum agent_op_kind {
	AGENT_OP_KERNEL,
	AGENT_OP_COPY,
	AGENT_OP_MEMSET,
};

struct agent_op {
	__u64 start_ns;
	__u64 end_ns;
	__u64 bytes;
	__u32 correlation;
	__u32 device;
	__u32 context_id;
	__u32 stream_id;
	__u32 name_slot; /* AGENT_NAME_SLOTS if it has none */
	__u8 kind;
	__u8 direction;
	__u8 pageable;
	__u8 forced; /* from the last flush, which hands over unfinished records too */
};

/* A name comes in consecutive pieces, and holds for its slot until the slot is named again. */
struct agent_name {
	__u16 slot;
	__u16 offset;
	__u16 length; /* of the whole name */
	__u16 padding;
	char piece[AGENT_NAME_PIECE];
};

struct agent_stream {
	__u32 context_id;
	__u32 stream_id;
	__u32 non_blocking;
};

struct agent_record {
	__u32 commit; /* its position + 1, stored last */
	__u32 type;
	union {
		struct agent_call call;
		struct agent_op op;
		struct agent_name name;
		struct agent_stream stream;
	};
};

/* Many writers, one reader. A writer that finds it full counts a drop and goes on. */
struct agent_ring {
	__u64 head __attribute__((aligned(64)));
	__u64 dropped;
	__u64 tail __attribute__((aligned(64)));
	struct agent_record slots[AGENT_RING_SLOTS] __attribute__((aligned(64)));
};

struct agent_channel {
	__u64 magic;
	__u32 protocol;
	__u32 table_fingerprint;
	__u32 pid; /* as the process sees it: a child holds its parent's memfd until it runs */

	/* Written by the tracer. The futex `request` counts up; an odd value asks for tracing. */
	__u32 request;
	__u32 no_finalize;

	/* Written by the agent. All of it is about the odd request in `answered`. */
	__u32 answered;
	__u32 state;
	__u32 trouble;
	__u32 cupti_result;
	__u32 held; /* it started before cuInit returned, so no work can have gone unseen */
	__u64 active_from_ns;
	__u64 active_until_ns;
	__u64 delivered_until_ns; /* CUPTI has returned every buffer that it had by then */
	__u64 cupti_dropped;
	__u8 logged[API_ROWS_MAX * 2]; /* by API number: whether it has a callback */

	struct agent_ring calls;
	struct agent_ring device;
};

_Static_assert(sizeof(struct agent_record) == 64, "one cache line");
