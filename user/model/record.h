// SPDX-License-Identifier: BSD-2-Clause
/*
 * The records that every source yields and every consumer reads.
 *
 * A stream of records opens with TRACE and closes with END. Strings, frames, processes, GPUs and
 * streams are numbered from 1, each kind by itself, and defined in order before their first use;
 * 0 means none. A process or stream may be defined again, to update it.
 *
 * Calls come in the order in which they began, over all processes, each with the device
 * operations that it caused. The source does the waiting and matching that this takes, so
 * consumers never look ahead. Times are nanoseconds on one clock, below TIME_MAX_NS.
 *
 * Each type is a struct here and an entry in record.def, from which all else that must know its
 * fields is made. Recordings store every field and enum; docs/reference/formats.md says how they
 * may grow.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "cuda_calls.h"

#define TIME_MAX_NS (1ULL << 62)
#define STRING_MAX 65535
#define CALL_OPS_MAX (1 << 18)
#define RANK_NONE UINT32_MAX

enum trace_source {
	SOURCE_LIVE,
	SOURCE_KINETO,
	SOURCE_NSIGHT,
	SOURCE_COUNT,
};

struct trace {
	uint64_t start_ns;
	uint64_t start_unix_ns; /* 0 if unknown */
	uint32_t source;
};

struct string {
	uint32_t id;
	const char *text; /* any bytes but NUL, at most STRING_MAX */
};

enum frame_kind {
	FRAME_PYTHON,
	FRAME_NATIVE,
	FRAME_OPERATOR,	      /* a framework's operator, such as aten::item */
	FRAME_RANGE,	      /* an NVTX range or a record_function label */
	FRAME_UNKNOWN_RANGES, /* stands for any number of ranges that were lost, or for none */
	/* These stand between the parts of a stack that was put together from several. */
	FRAME_CAPTURED, /* within it is the stack that captured a graph's node */
	FRAME_FORWARD,	/* within it, up to FRAME_BACKWARD, is that of a forward operation */
	FRAME_BACKWARD, /* within it is an autograd node */
	FRAME_KIND_COUNT,
};

/* A stack is named by its innermost frame. */
struct frame {
	uint32_t id;
	uint32_t caller; /* an earlier frame, or 0 */
	uint32_t kind;
	uint32_t function; /* string */
	uint32_t file;	   /* string, or 0 */
	uint32_t line;
};

/* What a frame's line said while it was traced. Optional; it may come for each process. */
struct source_line {
	uint32_t file; /* string */
	uint32_t line;
	const char *text; /* as a string's */
};

enum process_flag {
	PROCESS_JOINED_LATE = 1 << 0, /* it may have queued work before start_ns */
	PROCESS_DEVICE_TIMES = 1 << 1,
	/* In live views only: until it is cleared, its calls keep no order with other processes'.
	 */
	PROCESS_BEHIND = 1 << 2,
	PROCESS_SAMPLED = 1 << 3, /* its launches were watched only in windows */
	/* Only a part of its trace is left. */
	PROCESS_EXCERPT = 1 << 4,  /* which stands for the whole only if it holds a loop */
	PROCESS_FRAGMENT = 1 << 5, /* which is less than a step */
	PROCESS_HAS_HOST = 1 << 6, /* without it host, boot_id and start_ticks are 0 */
	PROCESS_HAS_JOB = 1 << 7,  /* without it job and world_size are 0 */
	PROCESS_HAS_CONTAINER_NAME = 1 << 8,
	PROCESS_CLOCK_IN_DOUBT = 1 << 9,  /* compared with those of the other files of its job */
	PROCESS_ASYNC_LAUNCHES = 1 << 10, /* CUDA_LAUNCH_BLOCKING was seen not to be set */
	PROCESS_NO_PROBES = 1 << 11,	  /* so its threads' waits were only sampled */
};

struct process {
	uint32_t id;
	uint32_t pid;
	uint32_t flags;
	uint32_t rank;
	uint32_t name;	    /* string */
	uint32_t container; /* string, or 0 */
	uint32_t pod;	    /* string: Kubernetes' NAMESPACE/NAME, or the pod's uid; or 0 */
	uint32_t caveat;    /* string: why device times are missing, and the remedy; or 0 */
	uint64_t start_ns;
	uint64_t end_ns;       /* 0 while it runs; once set, no record of the process follows */
	uint32_t call_cost_ns; /* the probes' estimate of their cost for its average call, or 0 */
	/* What tells it from a process with the same pid in another file. Each is 0 if unknown. */
	uint32_t host;	      /* string */
	uint64_t boot_id;     /* the first half of the kernel's */
	uint64_t start_ticks; /* from that boot to its fork, as /proc/PID/stat has it */
	uint32_t job;	      /* string: the id that its scheduler or launcher gave its job; or 0 */
	uint32_t world_size;  /* how many ranks its job has; 0 if unknown */
	uint32_t container_name; /* string: as its pod's specification has it; or 0 */
	uint32_t unused;
};

/* It has no padding. */
static inline bool process_equals(const struct process *a, const struct process *b)
{
	return !memcmp(a, b, sizeof(*a));
}

/* Optional: a call may name a thread that was never defined. */
struct thread {
	uint32_t process;
	uint32_t tid;
	uint32_t name; /* string */
};

enum gpu_flag {
	GPU_UNDER_MPS = 1 << 0,
};

struct gpu {
	uint32_t id;
	uint32_t process;
	uint32_t ordinal; /* as that process numbers its devices */
	uint32_t uuid;	  /* string, or 0; a MIG slice's own. The same in every process */
	uint32_t flags;
};

enum stream_kind {
	STREAM_UNKNOWN,
	STREAM_LEGACY,
	STREAM_BLOCKING,
	STREAM_NON_BLOCKING,
	STREAM_KIND_COUNT,
};

/* In seen_created. A green context that was seen made holds no work from before the trace. */
#define STREAM_HAS_PARENT 2

/* One life of a stream: a handle that is used again after a destroy is another stream. */
struct stream {
	uint32_t id;
	uint32_t process;
	uint32_t context; /* any number that tells the process's contexts apart */
	uint32_t kind;
	uint32_t seen_created; /* so it held no work before the trace */
	uint32_t parent; /* of a green context's stream: the context that it is a part of; or 0 */
	uint64_t handle; /* for display */
};

enum op_kind {
	OP_KERNEL,
	OP_COPY,
	OP_MEMSET,
	OP_KIND_COUNT,
};

enum op_flag {
	OP_UNTIMED = 1 << 0,	  /* its record had no usable times; both are 0 */
	OP_PAGEABLE = 1 << 1,	  /* a copy from or to pageable host memory */
	OP_BEFORE_TRACE = 1 << 2, /* launched before the trace began */
	OP_OWN_STACK = 1 << 3,	  /* a graph's node whose capture was seen; never with the above */
};

/*
 * A device operation. One with no call is a record of its own, which should come before the
 * first call that began after it started. With OP_BEFORE_TRACE and a stream it joins that
 * stream's queue there and then; any other only shows that the GPU was busy.
 */
struct op {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t bytes;
	uint32_t gpu;
	uint32_t device_stream;	 /* CUPTI's number; a graph's nodes differ from their launch's */
	union {			 /* 0 without either flag */
		uint32_t stream; /* with OP_BEFORE_TRACE */
		uint32_t stack;	 /* with OP_OWN_STACK, in place of its call's */
	};
	uint32_t correlation;
	uint32_t name; /* string: a kernel's name, mangled or not; 0 for copies and memsets */
	uint8_t kind;
	uint8_t flags;
	uint8_t direction;
};

enum call_flag {
	CALL_ASYNC = 1 << 0,	   /* a copy or memset with Async in its name */
	CALL_NO_END = 1 << 1,	   /* its return was not seen: end_ns is start_ns, result 0 */
	CALL_UNFINISHED = 1 << 2,  /* still in progress at end_ns, when its trace ended */
	CALL_CAPTURED = 1 << 3,	   /* went into a graph under capture: nothing ran */
	CALL_OPS_MISSING = 1 << 4, /* it may have caused operations that have no record */
	CALL_UNRESOLVED = 1 << 5,  /* what it acted on is unknown; only these may come late */
	CALL_INFERRED = 1 << 6,	   /* its stream or event is deduced, not recorded */
	CALL_POLL_LOOP = 1 << 7,   /* a run of polls that asked about one object again and again */
	CALL_CORRELATED = 1 << 8,  /* correlation is valid */
	/*
	 * Not in the source: a launch, event record or stream wait that the device's records show
	 * to have been made. It orders work, and is neither counted nor shown.
	 */
	CALL_IMPLIED = 1 << 9,
	/* The daemon watches most calls only in windows. */
	CALL_AFTER_UNSEEN = 1 << 10,   /* calls may have gone by unseen just before it */
	CALL_OUTSIDE_WINDOW = 1 << 11, /* and while it ran */
	CALL_LOADED_MODULE = 1 << 12,  /* a profiler saw CUDA load a module or kernel inside it */
	CALL_MET_FULL_QUEUE = 1 << 13, /* CUPTI saw it wait for room in the command buffer */
};

struct call {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t object; /* the function, graph, event or destination; any unique number will do */
	uint64_t bytes;	 /* copied, set or allocated; a kernel's dynamic shared memory */
	uint32_t process;
	uint32_t tid;
	uint32_t api; /* string, without _v2, _ptsz or _ptds */
	uint32_t stack;
	uint32_t kernel; /* string: what a launch with no device record launched; or 0 */
	uint32_t correlation;
	uint32_t context; /* for calls that act on a whole context */
	uint32_t stream;  /* 0 for calls that have none */
	uint32_t result;  /* CUDA's; for a run of polls, the last one's */
	uint32_t count;	  /* 1, or the polls folded into this call */
	uint32_t grid[3];
	uint32_t block[3];
	uint16_t flags;
	uint8_t kind;
	uint8_t direction; /* of a copy, where the function's name tells it */
	uint32_t op_count;
	const struct op *ops;
};

/* Whether it started a kernel or a graph. */
static inline bool call_is_launch(const struct call *call)
{
	return (call->kind == CALL_LAUNCH || call->kind == CALL_GRAPH_LAUNCH) && !call->result &&
	       !(call->flags & CALL_CAPTURED);
}

enum range_flag {
	RANGE_OVERLAPS = 1 << 0,   /* it need not nest with the other ranges of its thread */
	RANGE_UNFINISHED = 1 << 1, /* still open at end_ns, when its trace ended */
};

/*
 * An NVTX range, for display: the calls made inside it have it in their stacks. Ranges keep no
 * order with calls. Of two that nest and begin at the same time, the outer comes first.
 */
struct range {
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t process;
	uint32_t tid;
	uint32_t name; /* string */
	uint32_t flags;
};

/* Moves of managed memory in one direction, added up. They keep no order with calls. */
struct migration {
	uint64_t start_ns; /* of the first */
	uint64_t busy_ns;
	uint64_t bytes;
	uint64_t prefetched_bytes; /* those that the program asked for */
	uint32_t process;
	uint32_t direction;
};

static inline bool migration_is_sound(const struct migration *migration)
{
	return (migration->direction == COPY_TO_DEVICE || migration->direction == COPY_TO_HOST) &&
	       migration->prefetched_bytes <= migration->bytes;
}

enum evidence_kind {
	EVIDENCE_OPEN_WAIT,
	EVIDENCE_LAUNCH,   /* one of its process's last before the open wait above; latest first */
	EVIDENCE_POSITION, /* where a rank's main thread was; it had made no call for age_ns */
	EVIDENCE_KIND_COUNT,
};

/* What was known of a stall at a dump, or when a tracer was killed. It may predate the trace. */
struct evidence {
	uint64_t start_ns;
	uint64_t age_ns;
	uint32_t kind;
	uint32_t process;
	uint32_t tid;
	uint32_t api; /* string */
	uint32_t stack;
	uint32_t kernel; /* string, or 0 */
};

enum loss_cause {
	LOSS_PROBE_RING_FULL,
	LOSS_THREAD_TABLE_FULL,
	LOSS_AGENT_RING_FULL,
	LOSS_AGENT_RING_DAMAGED,
	LOSS_CUPTI_DROPPED,
	LOSS_INVALID_DEVICE_TIMES,
	LOSS_DEVICE_RECORD_MISSING,
	LOSS_UNFINISHED_AT_END,
	LOSS_WAIT_WITHOUT_END,
	LOSS_INPUT_CUT_SHORT,
	LOSS_MALFORMED_EVENT,
	LOSS_STREAM_UNREADABLE,
	LOSS_RANGE,
	LOSS_STACK_OR_NAME,
	LOSS_CAPTURE_UNSEEN,
	LOSS_QUEUES_FORGOTTEN,
	LOSS_CALL_SET_ASIDE,
	LOSS_AGENT_CALLS,
	LOSS_HISTORY_CUT,
	LOSS_PROCESS_UNTRACED,
	LOSS_INPUT_UNREADABLE,
	LOSS_PROCESS_LATE,
	LOSS_DEVICE_RECORD_UNMATCHED,
	LOSS_GRAPH_NODES,
	LOSS_CUPTI_RESTARTED,
	LOSS_SCHEDULER_EVENT,
	LOSS_EVENTS_FORGOTTEN,
	LOSS_NCCL_CALL,
	LOSS_PROCESS_LEFT_OUT,
	LOSS_CAUSE_COUNT,
};

struct loss {
	uint64_t time_ns;
	uint64_t count;
	uint32_t cause;
	uint32_t process; /* 0 if it may concern any */
};

/* No later call began before time_ns. */
struct progress {
	uint64_t time_ns;
};

struct end {
	uint64_t time_ns;
};

/*
 * The time between two periods in which a process was recorded: nothing is known of it, and it
 * counts towards nothing. It comes in the order of its start, as a call does.
 */
struct gap {
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t process;
};

/*
 * These come in pairs, around records that are copies of what a live trace could not yet put in
 * order: what lies behind a long wait, and each wait that is still open, as a CALL_UNFINISHED call.
 * The real ones follow in due course, so the copies count only if the stream is cut short. Only
 * recordings hold them: see recording/provisional.h.
 */
struct provisional {
	uint32_t begins;
};

enum thread_status {
	THREAD_RUNNING,
	THREAD_COLLECTING, /* running Python's garbage collector */
	THREAD_RUNNABLE,   /* ready to run, with no CPU */
	THREAD_THROTTLED,  /* the same, because its cgroup had used up its quota */
	THREAD_GIL,
	THREAD_LOCK, /* waiting for another thread or process */
	THREAD_IO,   /* blocked on a file or socket */
	THREAD_SLEEP,
	THREAD_PAGE_FAULT,
	THREAD_NO_REQUEST, /* the chain of its wakers ends at a socket that the job serves */
	THREAD_UNSEEN,	   /* only its stack is known, as in another profiler's trace */
	THREAD_BLOCKED,	   /* for a reason that was not seen */
	THREAD_STATUS_COUNT,
};

enum thread_span_flag {
	SPAN_HOLDER_COLLECTING = 1 << 0, /* the holder was collecting garbage */
	SPAN_HOLDER_STARTING = 1 << 1,	 /* nobody had waited for the holder's new process yet */
	SPAN_HOLDER_AWAITED_US = 1 << 2, /* the holder had been waiting for the waiter's process */
	/* The wakers end at a thread of its process that was blocked with no frame but CUDA's. */
	SPAN_HOLDER_IS_DRIVER = 1 << 3,
	/* To or from autograd's thread: the cause is what the waker did, or else unknown. */
	SPAN_HANDS_OVER = 1 << 4,
};

/*
 * What one thread did for a while. These come in the order of their start, among the calls,
 * and one thread's do not overlap. Of the time between them nothing is known.
 */
struct thread_span {
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t process;
	uint32_t tid;
	uint32_t status;
	uint32_t flags;
	uint32_t stack;	    /* or 0 */
	uint32_t holder;    /* stack: where the thread that it waited for spent that time; or 0 */
	uint32_t waker_tid; /* the thread of the same process that ended its wait; or 0 */
	uint32_t holder_peers; /* living processes forked together with the holder's; or 0 */
};

enum supply_flag {
	SUPPLY_WOKEN = 1 << 0,	    /* it was waiting at a queue, and the loop has just woken it */
	SUPPLY_NEEDED = 1 << 1,	    /* the loop takes what it makes */
	SUPPLY_QUEUE_FULL = 1 << 2, /* it was waiting to put that into the queue */
};

/* What a thread, of this or another process, has done for a process's loop. */
struct supply {
	uint64_t time_ns;
	uint64_t work_ns; /* since its last record; 0 in its first */
	uint32_t process;
	uint32_t supplier; /* that thread */
	uint32_t stack;	   /* of its longest stretch of work */
	uint32_t flags;
};

/* The program that followed "--", or a process that -p named, did not succeed. */
struct job_failure {
	uint32_t pid;
	uint32_t status; /* that it exited with; 0 if a signal ended it */
	uint32_t signal;
};

/* A process of the job that had used CUDA did not succeed. The job itself may yet. */
struct process_failure {
	uint32_t pid;
	uint32_t signal;
	uint32_t status;     /* that it exited with; 0 if a signal ended it */
	uint32_t after_stop; /* 1 if the job had been asked to stop by then */
};

enum collective_operation {
	COLLECTIVE_UNKNOWN,
	COLLECTIVE_ALL_REDUCE,
	COLLECTIVE_ALL_GATHER,
	COLLECTIVE_REDUCE_SCATTER,
	COLLECTIVE_ALL_TO_ALL,
	COLLECTIVE_BROADCAST,
	COLLECTIVE_REDUCE,
	COLLECTIVE_GATHER,
	COLLECTIVE_SCATTER,
	COLLECTIVE_SEND,
	COLLECTIVE_RECEIVE,
	COLLECTIVE_OPERATION_COUNT,
};

/*
 * What a communication kernel was asked to do. It comes just before its process's call that
 * launched the kernel. A kernel may have none, or one for each send and receive of a group.
 */
struct collective {
	uint64_t start_ns;     /* that call's */
	uint64_t communicator; /* a number that is the same on all its ranks; 0 if unknown */
	uint64_t sequence;     /* the same, of this collective on it */
	uint64_t bytes;	       /* 0 if unknown */
	uint32_t process;
	uint32_t op; /* the kernel's index among the call's operations */
	uint32_t operation;
	uint32_t size;	/* the communicator's ranks; 0 if unknown */
	uint32_t place; /* this rank's number, counted as the next is; or RANK_NONE */
	uint32_t peer;	/* the other side of a send or receive, or the root; or RANK_NONE */
};

/* One of a process's last calls of NCCL's API before a dump, whether or not its launch was seen. */
struct nccl_call {
	struct collective what; /* its sequence counts the calls of its channel; 0 if unknown */
	uint64_t age_ns;
};

enum record_type {
#define RECORD(TYPE, ...) RECORD_##TYPE,
#include "model/record.def"
};

/* Pointers in a record hold only until the sink returns. */
struct record {
	enum record_type type;
	union {
#define RECORD(TYPE, name, ...) struct name name;
#include "model/record.def"
		uint64_t time_ns; /* short for that of progress or end */
	};
};

struct sink {
	void (*put)(struct sink *sink, const struct record *record);
};

/* sink_put(sink, GPU, .gpu = gpu) */
#define sink_put(sink, record_type, ...) \
	(sink)->put(sink, &(struct record){ .type = RECORD_##record_type, __VA_ARGS__ })
