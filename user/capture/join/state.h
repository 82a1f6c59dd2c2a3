// SPDX-License-Identifier: BSD-2-Clause
/* Shared by the parts of the join, and by nothing else. */
#pragma once

#include <sys/queue.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/pool.h"
#include "capture/join/claims.h"
#include "capture/join/handles.h"
#include "capture/join/join.h"
#include "capture/join/kernel_names.h"
#include "capture/join/ranges.h"
#include "model/cuda_call.h"

/* A loop asks about one object at least this often; a watchdog asks about each once or twice. */
#define POLL_LOOP_REPEATS 3

enum entry_type {
	ENTRY_CALL,
	ENTRY_LOSS,
	ENTRY_GAP, /* where a loss that was already told lies in a backlog */
	ENTRY_RANGE,
	ENTRY_THREAD_END,
	ENTRY_PROCESS_END,
};

struct op_list {
	struct op *items; /* points to `single` while that is enough */
	uint32_t count;
	uint32_t context_id; /* CUPTI's, of the first */
	bool forced;	     /* one came from the last flush */
	struct op single;
};

struct queued_call {
	struct call call;
	struct raw_handles handles;
	struct op_list ops;
	uint64_t probe_ns;
	uint64_t waiter;     /* as its stack's */
	uint64_t over_by_ns; /* it had returned by then; 0 until we know */
	struct entry *next_unlogged;
	struct claim claim;
	uint32_t drops_before; /* by the probes */
	uint16_t api;
	uint16_t shown_api;
	bool awaits_return;
	bool awaits_log;
	bool stream_unreadable;
	bool resolved;
	bool seen_open; /* by join_open_waits, when it last looked */
	bool set_aside; /* out of the queue until it returns */
};

struct entry {
	STAILQ_ENTRY(entry) link;
	enum entry_type type;
	struct join_process *process;
	struct join_thread *thread;
	union {
		struct queued_call queued;
		struct loss loss;
		struct held_range *range;
		uint64_t end_ns;
	};
};

/* Lives until its ENTRY_THREAD_END leaves the queue. */
struct join_thread {
	uint32_t tid, kernel_tid, inner_tid;
	char name[THREAD_NAME_SIZE + 1];
	bool defined;
	uint32_t stack_serial; /* of its last PROBE_STACK */
	struct resolved_stack stack;
	struct runtime_launch runtime_launch;
	uint32_t range_gaps_made_good; /* how many there had been when its ranges were last known */
	struct entry *latest;	       /* its last call, while that is still held */
	struct entry *first_unlogged, *last_unlogged; /* calls that a log record may yet claim */
	struct thread_contexts contexts;
};

struct thread_slot {
	uint32_t tid;
	struct join_thread *thread;
};

/* Device records that came before their call's log record, or whose call we never saw. */
struct parking_place {
	uint32_t correlation;
	struct parked_ops *parked;
};

struct parked_ops {
	struct join_process *process; /* NULL once claimed */
	uint32_t correlation;
	uint64_t start_ns; /* of the earliest */
	struct op_list ops;
};

STAILQ_HEAD(entry_queue, entry);

/* What a process that has fallen behind the others still holds. */
struct backlog {
	LIST_ENTRY(join_process) link;
	struct entry_queue entries;
	size_t count;
	struct heap parked;
	/* The last of its calls that did more than poll. */
	uint32_t working_tid;
	uint64_t working_ns;
};

/* Lives until its ENTRY_PROCESS_END leaves the queue. */
struct join_process {
	struct join *join;
	LIST_ENTRY(join_process) link;
	struct process definition; /* id 0 until its first call is emitted */
	char *name, *caveat, *container, *pod, *host;
	bool changed;
	bool late;
	bool ended;
	bool gap;	   /* a window has begun, and has had no call yet */
	bool missed_calls; /* perhaps, before it was defined */
	struct map threads, threads_by_inner_tid;
	struct claims claims;
	struct map parking;
	struct handles handles;
	struct ranges ranges;
	struct kernel_names kernel_names;
	bool names_unwatched;
	struct backlog backlog;

	uint64_t agent_expected_ns; /* 0 if it has no agent */
	uint64_t damaged;	    /* records from it that made no sense, not yet reported */
	bool agent_gone;	    /* nothing more will come from it */
	struct agent_report agent;  /* the last one that was complete */
	uint64_t last_drop_ns;	    /* when its agent last reported a lost record */
	uint64_t drops_unmatched;   /* lost records that no call has yet been found to lack */
	uint64_t latest_op_end_ns;  /* among those emitted */
	ARRAY(uint32_t) name_ids;   /* by the agent's slot */
	ARRAY(char) partial_name;
	ARRAY(struct gpu) gpus; /* by ordinal: what its agent has said of each */
};

struct join {
	struct definer definer;
	thread_reader *read_thread;
	void *reader_context;
	struct pool entries;
	struct entry_queue queue;
	size_t queued; /* there and in the backlogs */
	LIST_HEAD(, join_process) processes;
	LIST_HEAD(, join_process) behind;
	bool keeps_current;
	bool is_snapshot;
	uint64_t horizon_ns;
	uint64_t passed_ns; /* the front of the queue has come this far */
	struct heap parked; /* by when they began */
	uint64_t start_ns;
	uint64_t latest_start_ns;
	uint64_t progress_ns;
	uint64_t agent_time_limit_ns; /* later times in an agent's record are wrong */
	uint64_t end_ns;	      /* TIME_NEVER until the trace stops */
	uint32_t drops_seen;
	uint64_t table_drops_seen;
	uint64_t last_drop_ns;
	struct join_progress progress;
	uint32_t api_names[API_ROWS_MAX];
};

/* Entries wait so long that they leave the cache, and are then mostly visited in their order. */
static inline __attribute__((always_inline)) void entry_prefetch_next(const struct entry *entry)
{
	prefetch(STAILQ_NEXT(entry, link), sizeof(*entry));
}

/* intake.c */
struct entry *entry_append(struct join *join, enum entry_type type, struct join_process *process);
/* Ends a call whose return the kernel knows of though no event told it. Returns whether it did. */
bool intake_peek_return(struct entry *entry, bool stopping);

/* match.c */
void match_await_log(struct entry *entry);
/* No log record will claim this call, the oldest of its thread that one could. */
void match_give_up_log(struct entry *entry);
void match_forget_call(struct entry *entry);
void match_forget_process(struct join_process *process);
void op_list_free(struct op_list *list);

/* emit.c */
void emit_parked(struct parked_ops *parked);
/* Returns whether the entry has left its queue's front. forced takes it as it is. */
bool emit_entry(struct entry *entry, bool forced);
/* Says that a process has fallen behind at this entry; with NULL, that it has caught up. */
void emit_behind(struct join_process *process, const struct entry *oldest);
uint32_t emit_api_name(struct join *join, unsigned int api);
