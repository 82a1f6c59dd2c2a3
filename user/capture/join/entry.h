// SPDX-License-Identifier: BSD-2-Clause
/*
 * What travels through the join's queue. A call has this one form from when a source first tells
 * of it until it is a record: each later event fills in more of it.
 */
#pragma once

#include <sys/queue.h>

#include "capture/join/correlations.h"
#include "capture/join/handles.h"
#include "capture/join/op_list.h"

/* For the small steps that every call takes, where calling them would be most of the work. */
#define PER_CALL static inline __attribute__((always_inline))

enum entry_type {
	ENTRY_CALL,
	ENTRY_ORPHAN_OPS, /* device records of one correlation id that no call has */
	ENTRY_LOSS,	  /* with no process if it may concern any */
	ENTRY_LOSS_AGAIN, /* where such a loss lies in a backlog */
	ENTRY_RANGE,
	ENTRY_SPAN,
	ENTRY_SUPPLY,
	ENTRY_PROCESS_END,
};

/* Who first told of a call. */
enum call_source {
	FROM_PROBE,
	FROM_AGENT_ENTRY, /* it had no probe */
	FROM_AGENT_EXIT,  /* whatever should have told of its entry did not */
};

enum provisional_copy {
	COPY_NOT_WRITTEN,
	COPY_WRITTEN_WITHOUT_OPS,
	COPY_WRITTEN_WHOLE,
};

struct pending_call {
	struct call call;
	struct raw_handles handles;
	struct join_thread *thread;
	uint64_t entered_ns; /* as its source said; call.start_ns may be later, to keep the order */
	uint64_t over_by_ns; /* it had returned by then; 0 until we know */
	uint64_t waiter;     /* as its stack's */
	uint32_t drops_before; /* by the probes */
	uint32_t handle_gaps;  /* of its process's handles, when it was resolved */
	uint32_t ranges;       /* the innermost frame of those around it */
	uint32_t order_key;    /* from its log */
	uint32_t capture;      /* that made the graph that it launches, if that is known */
	uint16_t api, shown_api;
	uint8_t source;
	bool awaits_return;
	bool awaits_log; /* the agent's record of its exit */
	bool resolved;
	bool has_ranges : 1;
	bool shows_device_times : 1;
	bool stream_unreadable : 1;
	bool capture_unseen : 1;
	bool after_lost_calls : 1; /* perhaps, though no record of a loss may say so yet */
	bool matched_by_order : 1; /* or found to have no match */
	bool seen_open : 1;	   /* when open waits were last listed */
	bool told_twice : 1;	   /* by a probe, and then by the agent */
	bool is_repeat : 1;	   /* another entry is the same call, so this one is dropped */
	bool set_aside : 1;	   /* out of the queue until it returns */
};

struct entry {
	TAILQ_ENTRY(entry) link;
	const void *ahead; /* one that was made a little later, or its freed memory */
	uint64_t time_ns;  /* its position in the queue */
	struct join_process *process;
	uint8_t type;
	uint8_t provisional;
	bool ops_forced; /* one came from CUPTI's last flush */
	struct correlation_link correlation;
	struct op_list ops;
	union {
		struct pending_call pending;
		struct loss loss;
		struct thread_span span;
		struct supply supply;
		struct tracked_range *range;
		uint64_t end_ns;
	};
};

/* Entries wait so long that they leave the cache, and are then mostly visited in their order. */
PER_CALL void entry_prefetch_ahead(const struct entry *entry)
{
	prefetch(entry->ahead, sizeof(*entry));
}
