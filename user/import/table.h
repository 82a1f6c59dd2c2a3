// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the importers read from a file, one table per process. A file lists its events in no
 * useful order, so all of them are held, compactly, until the stages in stages.h have sorted and
 * joined them. Strings are ids in the profile's pool, and times are on the file's own clock.
 */
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "model/record.h"
#include "model/string_pool.h"

/* Within these bounds no sum or difference of two times overflows. */
#define TABLE_TIME_MIN_NS (-(1LL << 59))
#define TABLE_TIME_MAX_NS (3LL << 60)
#define PROFILE_ROWS_MAX 500000000
/* A device, context or stream that the file does not give. */
#define CUPTI_ID_UNKNOWN UINT32_MAX

/* CUPTI's numbers for a stream. */
struct cupti_ids {
	uint32_t device, context, stream;
};

struct table_stream {
	struct cupti_ids ids;
	uint32_t context; /* from 1 within the table */
	enum stream_kind kind;
	bool direct; /* the program used it, which it may not have if only a graph's nodes did */
	uint32_t id; /* in the records; 0 until defined there */
};

/* What one stage tells a later one of a call. */
enum import_flag {
	IMPORT_RESULT_KNOWN = 1 << 0,
	IMPORT_DROPPED = 1 << 1, /* a second view of another call, or a poll folded into one */
	IMPORT_IN_OPERATOR = 1 << 2,
	IMPORT_POLL_JUDGED = 1 << 3,
	IMPORT_AFTER_UNSEEN = 1 << 4, /* its work sat behind work that has no record */
};

/* Streams and other calls are named by their index plus one; 0 means none or unknown. */
struct table_call {
	int64_t start_ns, end_ns;
	uint64_t event; /* any number that tells events apart */
	uint32_t tid;
	uint32_t api;
	uint32_t correlation;
	uint32_t result;
	uint32_t count;
	uint32_t stream, context;
	uint32_t stack;
	uint32_t first_op, op_count;
	uint32_t next;	       /* the thread's next call that is not CALL_OTHER */
	uint32_t awaited;      /* it waits for that call's stream, as it stood after that call */
	uint32_t last_awaiter; /* the last call that awaits this one */
	uint16_t flags;	       /* enum call_flag */
	uint8_t kind;
	uint8_t import_flags;
};

struct table_op {
	int64_t start_ns, end_ns;
	uint64_t bytes; /* a kernel's dynamic shared memory */
	uint32_t stream;
	uint32_t correlation;
	uint32_t name;
	uint32_t grid[3];
	uint16_t block[3];
	uint8_t kind, flags, direction;
	bool has_call;
};

#define SAMPLE_IN_PYTHON "<Python>"

/* From the outermost to the innermost, where two begin and end together. */
enum span_kind {
	SPAN_PYTHON,	 /* "file(line): function" */
	SPAN_CALL_STACK, /* the same, several with semicolons between, innermost first */
	SPAN_RANGE,
	SPAN_OPERATOR,
	/* These two are leaves, which no call's stack holds. */
	SPAN_OS_CALL,
	SPAN_SAMPLE, /* named as a call stack is, or SAMPLE_IN_PYTHON; its end is not known */
};

/* Something that a host thread was inside of. */
struct table_span {
	int64_t start_ns, end_ns;
	uint32_t tid;
	uint32_t name;
	uint8_t kind;
	bool is_autograd_node;
	uint16_t status; /* enum thread_status, if its name tells of one other than running */
	uint32_t position;
};

/* An autograd node has the number of the last forward operator that began with it. */
struct table_sequence {
	uint64_t number;
	uint32_t position; /* of the span */
};

/* A struct thread_span to be. */
struct table_doing {
	int64_t start_ns, end_ns;
	uint32_t tid, stack, status, waker_tid;
};

/* What a synchronisation or event record tells of the call with its correlation id. */
struct table_link {
	uint64_t event;
	struct cupti_ids ids;
	uint32_t correlation;
};

/* While CUDA loaded a module or a kernel, inside some call. */
struct table_load {
	int64_t start_ns, end_ns;
};

struct table_collective {
	struct collective what;
	uint32_t key;	/* its kernel's correlation id; after collectives_assign, its index */
	bool has_place; /* else its peers are named by their ranks in the job, as PyTorch does */
};

/* A call of NCCL's API. */
struct table_nccl_range {
	int64_t start_ns, end_ns;
	struct collective what;
	uint32_t tid;
	int nesting; /* 1 where a group starts, and -1 where it ends */
};

struct table_thread {
	uint32_t tid, name;
};

struct interval {
	int64_t start_ns, end_ns;
};

/* What whole_span.h needs to know of a file, should it turn out to be cut short. */
struct table_cut {
	bool took_cuda_events;
	int64_t last_call_end_ns; /* in the order of the file, as are the next two */
	uint32_t last_op_of;	  /* the correlation id of an operation that came after that call */
	uint64_t thread_switches; /* between calls that were made at about one time */
	struct interval host;	  /* of the operators, labels and Python calls */
	bool host_is_whole;	  /* they all came before the first call */
	ARRAY(struct interval) steps; /* the profiler's own */
	uint32_t step_tid;
};

struct table {
	const char *path;
	uint32_t pid, rank, world_size, name, host;
	int64_t clock_base_ns; /* Unix time at the clock's zero; 0 if unknown */
	int64_t start_ns, end_ns;
	const char *why_no_ops; /* should there be none: the cause and the remedy */
	char *caveat;		/* that holds though it has device times; or NULL */
	uint32_t flags;		/* enum process_flag */
	struct table_cut cut;
	uint64_t lost[LOSS_CAUSE_COUNT];
	ARRAY(struct table_call) calls;
	ARRAY(struct table_op) ops;
	ARRAY(struct table_span) spans, leaves;
	ARRAY(struct table_sequence) sequences; /* in the order of their positions */
	bool has_autograd_nodes;
	ARRAY(struct table_doing) doings;
	ARRAY(struct table_link) links;
	ARRAY(struct table_load) loads;
	ARRAY(struct table_collective) collectives;
	ARRAY(struct table_nccl_range) nccl_ranges;
	ARRAY(struct table_thread) threads;
	ARRAY(struct table_stream) streams;
	uint32_t context_count;
	struct map by_cupti_ids;
};

/* What the table of traced functions says of one name. */
struct profile_api {
	uint32_t plain_name; /* 0 until looked up */
	struct call_spec spec;
};

/* What a name says of a kernel. */
struct profile_kernel {
	bool is_known, communicates;
	enum collective_operation operation;
};

/* All the files of one job. */
struct profile {
	enum trace_source source;
	struct string_pool strings;
	ARRAY(struct profile_api) apis;	      /* by string id */
	ARRAY(struct profile_kernel) kernels; /* the same */
	ARRAY(struct table *) tables;
	uint64_t rows;
};

struct table *profile_add_table(struct profile *profile, const char *path);
void profile_keep_first_tables(struct profile *profile, size_t count);
/* Frees the tables from this index on that hold no call. Returns how many are left of them. */
size_t profile_drop_idle_tables(struct profile *profile, size_t first);
void profile_free(struct profile *profile);

/* Longer text is cut at STRING_MAX. The empty string is 0. */
uint32_t profile_string(struct profile *profile, const char *text, size_t length);
/* A program's name, without any directory or arguments. */
uint32_t profile_program_name(struct profile *profile, const char *command);
/* Logs and returns true once the profile holds more events than it may. */
bool profile_is_too_large(const struct profile *profile, const char *path);

/* call.api may have any suffix. Sets the call's kind, flags and count from the rest. */
void table_add_call(struct profile *profile, struct table *table, struct table_call call);
void table_add_op(struct profile *profile, struct table *table, struct table_op op,
		  struct cupti_ids ids);
void table_add_span(struct profile *profile, struct table *table, struct table_span span);
void table_add_link(struct profile *profile, struct table *table, struct table_link link);

/* These two make do with ids whose device, or whose context too, is wrong. */
uint32_t table_find_stream(const struct table *table, struct cupti_ids ids);
uint32_t table_find_context(const struct table *table, struct cupti_ids ids);
/* The stream with exactly these ids, new if need be. */
uint32_t table_obtain_stream(struct table *table, struct cupti_ids ids);

/* By thread, and then the outermost first. */
int table_span_compare(const void *a, const void *b);
/* By key, which is the order that the next two need. */
int table_collective_compare(const void *a, const void *b);
/* The first collective with this key or a later one; or NULL. */
struct table_collective *table_collective_from(const struct table *table, uint32_t key);
/* The first with this very key; or NULL. */
struct table_collective *table_find_collective(const struct table *table, uint32_t key);

/* Stretches the time that the process was watched. */
void table_cover(struct table *table, int64_t start_ns, int64_t end_ns);

static inline bool table_time_is_sane(int64_t time_ns)
{
	return time_ns > TABLE_TIME_MIN_NS && time_ns < TABLE_TIME_MAX_NS;
}

static inline struct table_stream *table_stream(const struct table *table, uint32_t stream)
{
	return &table->streams.items[stream - 1];
}

static inline struct table_call *table_call(const struct table *table, uint32_t call)
{
	return &table->calls.items[call - 1];
}

static inline uint32_t table_call_number(const struct table *table, const struct table_call *call)
{
	return call - table->calls.items + 1;
}
