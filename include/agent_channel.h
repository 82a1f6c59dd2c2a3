// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The sealed memfd that the agent shares with a tracer. A tracer holds the lease by a write lock
 * on its own open file description, so the kernel ends the lease when the tracer dies. The traced
 * program can write anything here: the tracer copies a value out before it checks it.
 */
#pragma once

#include <stdbool.h>

#include "cuda_calls.h"
#include "native_unwind.h"
#include "python_events.h"

#define AGENT_MEMFD_NAME "gputrace-agent"
/* For every field that the other side may be using. */
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

#define AGENT_MAGIC 0x746e656761747067ULL
/* Raise it when this file changes. The table of calls has a fingerprint of its own. */
#define AGENT_PROTOCOL 17

/*
 * Names an abstract datagram socket that exists while a tracer wants each cuInit to wait for it.
 * A tracer with no probes also listens under that name, and each agent connects to it once.
 */
#define AGENT_BEACON_VARIABLE "GPUTRACE_BEACON"

/* A tracer that has it set saves a raw capture there. A job must have it too, with any value. */
#define AGENT_RAW_VARIABLE "GPUTRACE_RAW_CAPTURE"

/* An injected agent's verdict when it is to be tried again later. */
#define AGENT_TOO_EARLY "it had not initialised CUDA"

#define AGENT_CUPTI_MEMFD_NAME "gputrace-cupti"

/*
 * For a library that is loaded by its descriptor. A program that has closed stdout would print into
 * a low one. And a debugger later opens the same path as its own: a low number is one of its
 * pipes, on which it hangs with the program stopped.
 */
#define AGENT_LIBRARY_FD_MIN 48

#define AGENT_RING_SLOTS (1 << 17)
#define AGENT_NAME_SLOTS 4096
#define AGENT_NAME_PIECE 48
#define AGENT_NAME_MAX 8192
#define AGENT_RANGE_NAME_MAX 240
#define AGENT_FILE_NAME_SIZE 64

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
	TROUBLE_CHANNEL_CLOSED,
	TROUBLE_GAVE_WAY,      /* to the job's own tool, once every record had been delivered */
	TROUBLE_RECORDS_TAKEN, /* by a tool whose calls were not intercepted */
};

/* As cuptiGetVersion gives them. Before 12.6, finalizing can crash a program that has graphs. */
#define CUPTI_VERSION_11_8 18
#define CUPTI_VERSION_12_4 22
#define CUPTI_VERSION_12_6 24

/* Whether the tracer has a libcupti to give. One that is already mapped comes before either. */
enum agent_cupti_offer {
	OFFER_NONE,
	OFFER_LAST_RESORT,
	OFFER_PREFERRED,
};

enum agent_record_type {
	AGENT_RECORD_CALL = 1,
	AGENT_RECORD_OP,
	AGENT_RECORD_NAME,
	AGENT_RECORD_STREAM,
	AGENT_RECORD_RANGE_NAME, /* a piece, as for a kernel, of the name of the next to open */
	AGENT_RECORD_RANGE_OPEN,
	AGENT_RECORD_RANGE_CLOSE,
	AGENT_RECORD_GPU,
	AGENT_RECORD_ENTRY,
	AGENT_RECORD_OVERHEAD,
	AGENT_RECORD_RAW,
	AGENT_RECORD_STACK,
	AGENT_RECORD_STACK_PIECE,
	AGENT_RECORD_LAUNCH, /* the entry of a call whose probe may be off */
	AGENT_RECORD_MIGRATION,
	AGENT_RECORD_POLLS,
};

/*
 * The probes on calls that only enqueue, which are launches for short. Whoever stops telling of
 * those calls does so only after the other has begun, so for a moment both tell.
 */
enum launch_probes {
	LAUNCH_PROBES_ON,
	LAUNCH_PROBES_STAY_ON,
	/* From here on the agent tells. */
	LAUNCH_PROBES_OFF,     /* set by the tracer, which then removes them */
	LAUNCH_PROBES_WANTED,  /* by the agent, which goes on until they are back */
	LAUNCH_PROBES_OVERDUE, /* the same, but CUPTI may have ended its callbacks already */
	LAUNCH_PROBES_BACK,    /* set by the tracer, once it has set them again */
};

/*
 * Work that has one order key runs in the order of its calls: that of a stream, or the launches of
 * an executable graph. A call's key and its records' come from CUPTI's ids, and 0 is none.
 */
#define AGENT_KEY_OF_GRAPH (1U << 31)

static inline __u32 agent_stream_key(__u32 context_id, __u32 stream_id)
{
	return (context_id << 20 ^ stream_id) & ~AGENT_KEY_OF_GRAPH;
}

/* The log of a driver call, written at its exit callback. */
struct agent_call {
	__u64 previous_exit_ns; /* of this thread, even if that record was dropped */
	__u64 enter_ns;
	__u64 exit_ns;
	__u64 context;
	__u32 tid;
	__u32 correlation;
	__u16 result;
	__u16 api;
	__u32 order_key;
	__u64 handle; /* the one that it made, or else its stream */
};

/*
 * A call's arguments, written at its enter callback. Where there are probes it is left out for the
 * most frequent calls, whose logs tell enough.
 */
struct agent_entry_event {
	__u64 time_ns;
	__u64 stream;
	__u64 object;
	__u64 size;
	__u32 tid;
	__u32 grid[3];
	__u16 block[3];
	__u16 api;
};

/*
 * With no probes: how far a run of polls has come, in the terms of struct probe_return. Its first
 * poll had an AGENT_RECORD_ENTRY. The next poll that returns this long after such a record sends
 * another, and so does the run's end. A run that has ended may go on to count ready polls.
 */
#define AGENT_POLLS_PERIOD_NS 200000ULL

struct agent_polls {
	__u64 call_ns;
	__u64 time_ns;
	__u64 handle;
	__u64 context;
	__u32 tid;
	__u32 count;
	__u32 repeats;
	__u32 other_count;
	__u16 other_api;
	__u16 result;
};

#define AGENT_STACK_PIECE 56
#define AGENT_STACK_COPY_MAX (32 << 10)
#define AGENT_STACK_MAX (sizeof(struct native_stack) + AGENT_STACK_COPY_MAX)
#define AGENT_STACK_BASES 32

/*
 * What the probes would send as a PROBE_STACK. Its bytes follow in consecutive pieces, and then
 * comes the entry of the call with this time. With no bytes, it names an earlier one by its key.
 * A native one with a key lies under that Python stack, and serves only to name an autograd node.
 */
struct agent_stack {
	__u64 time_ns;
	__u64 key;
	__u32 tid;
	__u16 size;
	__u16 kind;
	__u64 thread_pointer; /* by which the tracer finds its Python frames between calls */
	/* Unless 0, the bytes are changes to its base, which must be the copy of this time. */
	__u64 base_ns;
	__u32 base; /* from 1: under which the tracer keeps this native copy; or 0 */
};

struct agent_stack_change {
	__u32 index; /* of a 32-bit word */
	__u32 word;
};

/* Stands for the probes' serial number, which ties a stack to its call. */
static inline __u32 agent_stack_serial(__u64 time_ns)
{
	return (__u32)time_ns ?: 1;
}

enum agent_op_kind {
	AGENT_OP_KERNEL,
	AGENT_OP_COPY,
	AGENT_OP_MEMSET,
};

struct agent_op {
	__u64 start_ns;
	__u64 end_ns;
	__u64 bytes;
	__u64 graph_node; /* CUPTI's id for it */
	__u32 graph_id;	  /* 0 unless a graph's launch ran it */
	__u32 correlation;
	__u32 context_id;
	__u32 stream_id;
	__u16 device;
	__u16 name_slot; /* AGENT_NAME_SLOTS if it has none */
	__u8 kind;
	__u8 direction;
	__u8 pageable;
	__u8 forced; /* from the last flush, which hands over unfinished records too */
};

enum agent_overhead_kind {
	AGENT_OVERHEAD_QUEUE_FULL,
	AGENT_OVERHEAD_LOAD, /* of a module or a kernel */
};

/* What CUPTI says that the driver did inside a call. */
struct agent_overhead {
	__u64 start_ns;
	__u32 correlation;
	__u32 kind;
};

/* Several moves of managed memory in one direction, added up. */
struct agent_migration {
	__u64 start_ns; /* of the first */
	__u64 busy_ns;
	__u64 bytes;
	__u64 prefetched_bytes; /* those that the program asked for */
	__u32 direction;
};

/* A name comes in consecutive pieces, and holds for its slot until the slot is named again. */
struct agent_name {
	__u16 slot;
	__u16 offset;
	__u16 length; /* of the whole name */
	__u16 padding;
	char piece[AGENT_NAME_PIECE];
};

enum agent_raw_flag {
	AGENT_RAW_FIRST = 1 << 0, /* in its buffer */
	AGENT_RAW_FORCED = 1 << 1,
};

/* One of CUPTI's records as it came, and then its kernel's name, in consecutive pieces. */
struct agent_raw {
	__u16 record_size;
	__u16 offset;
	__u16 length; /* of both */
	__u16 flags;
	char piece[AGENT_NAME_PIECE];
};

struct agent_stream {
	__u32 context_id;
	__u32 stream_id;
	__u32 non_blocking;
};

enum agent_gpu_flag {
	AGENT_GPU_MIG = 1 << 0, /* the UUID is a slice's */
	AGENT_GPU_MPS = 1 << 1,
};

/* Several may come for one device, each with a part of what is known. */
struct agent_gpu {
	__u32 device;
	__u32 flags;
	__u8 uuid[16]; /* all zero if this one does not tell */
};

/* In the id of a range that was started, not pushed. */
#define AGENT_RANGE_STARTED (1ULL << 63)

enum agent_range_flag {
	AGENT_RANGE_OVERLAPS = 1 << 0,	 /* it was not its thread's innermost */
	AGENT_RANGE_UNFINISHED = 1 << 1, /* its thread ended inside it */
	AGENT_RANGE_GIVEN_UP = 1 << 2,	 /* too many were open */
	AGENT_RANGE_END_FOLLOWS = 1
				  << 3, /* with that: its thread is inside it until another close */
};

/* A close has only id, time_ns and flags. */
struct agent_range {
	__u64 id;
	__u64 start_ns;
	__u64 time_ns; /* of this change; for a repeated open, of its thread's last */
	__u32 tid;
	__u32 generation;
	__u32 name_length;
	__u32 flags;
	__u64 pthread; /* as Python knows the thread */
};

struct agent_record {
	__u32 commit; /* its position + 1, stored last */
	__u32 type;
	union {
		struct agent_call call;
		struct agent_op op;
		struct agent_name name;
		struct agent_stream stream;
		struct agent_range range;
		struct agent_gpu gpu;
		struct agent_entry_event entry;
		struct agent_polls polls;
		struct agent_overhead overhead;
		struct agent_migration migration;
		struct agent_raw raw;
		struct agent_stack stack;
		__u8 stack_piece[AGENT_STACK_PIECE];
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
	__u32 no_probes; /* so every call needs an AGENT_RECORD_ENTRY */
	/* 0 for no NVTX ranges. A new value has each thread repeat those that it has open. */
	__u32 range_generation;
	__u32 api_records; /* CUPTI may give device records their ids only with those enabled */
	__u32 raw_records;
	__u32 cupti_offer; /* withdrawn if the copy fails */
	__u32 takes_stacks;
	__u32 has_python;  /* set once `python` is whole */
	__u32 maps_read;   /* the request after whose start the tracer last opened our libraries */
	__u32 names_nodes; /* so an autograd thread sends its native stack too */
	struct python_process python;

	/* Between tracers: the holder of the lease gives it up if asked, and another one asks. */
	__u32 lease_yields;
	__u32 lease_wanted;

	__u32 launch_probes; /* each side changes it only from the value that it expects */

	/* Set by the agent to an empty memfd, and cleared by the tracer once libcupti is in it. */
	__u32 cupti_fd;

	/* Where the function lies that each thread calls before it first tells of a launch. */
	__u64 thread_marker;

	/* Written by the agent, for good: what could keep a profiler of the job's from CUPTI. */
	__u32 cannot_intercept;
	__u32 has_other_cupti;
	char other_cupti[AGENT_FILE_NAME_SIZE]; /* the file that holds that copy */

	/* Written by the agent. All of it is about the odd request in `answered`. */
	__u32 answered;
	__u32 state;
	__u32 trouble;
	__u32 cupti_result;
	__u32 cupti_version;
	__u32 started_in_init; /* it started before cuInit returned, so no work can have gone unseen
				*/
	__u32 launches_are_async; /* and CUDA_LAUNCH_BLOCKING was not set then */
	__u64 active_from_ns;
	__u64 active_until_ns;
	__u64 delivered_until_ns; /* CUPTI has returned every buffer that it had by then */
	__u64 forced_flush_ns;	  /* calls that had returned by then have no more records to come */
	__u64 cupti_dropped;
	__u64 stacks_dropped;
	__u64 callbacks_ns; /* what its callbacks have taken so far, from a sample of them */
	__u32 cannot_read_memory;
	__u32 walks_python;
	__u8 logged[API_ROWS_MAX * 2]; /* by API number: whether it has a callback */

	struct agent_ring calls;
	struct agent_ring device;
	struct agent_ring ranges;	  /* works without CUPTI too */
	struct taught_rules taught_rules; /* written by the tracer */
};

_Static_assert(sizeof(struct agent_record) == 64, "one cache line");
