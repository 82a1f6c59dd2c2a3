// SPDX-License-Identifier: BSD-2-Clause
/*
 * The state of a process's streams as its calls are replayed in order, and the evidence that the
 * device's times give about what a call or an operation waited for. What comes after what is the
 * order's to say (resolve/order.h): it is given each call as soon as that has been filled in.
 */
#pragma once

#include "import/table.h"
#include "resolve/finish_times.h"
#include "resolve/order.h"

/* How far a device's clock may be from the host's, and how late a woken thread may return. */
#define EVIDENCE_SKEW_NS ((int64_t)(20 * NS_PER_US))
#define EVIDENCE_WAKE_UP_NS ((int64_t)(100 * NS_PER_US))
#define LONG_AGO_NS TABLE_TIME_MIN_NS

/* Where in a stream, just after a launch, an event may have been recorded. */
struct position {
	int64_t done_ns;
	uint32_t call; /* 0 if there is no such position */
};

struct queue {
	uint32_t order_point;
	uint32_t tail;	    /* the last launch with device times */
	uint32_t last_wait; /* the last call that made it wait for an event of unknown origin */
	bool tail_is_position;
	ARRAY(struct position) positions;
};

struct queues {
	struct table *table;
	struct order order;
	struct finish_times finish_times; /* from LONG_AGO_NS */
	int64_t launch_end_ns;		  /* of the work that is being queued */
	int64_t all_done_ns;
	bool has_records;   /* older profilers leave out cudaEventRecord */
	uint32_t last_wait; /* as in struct queue, for waits on an unknown stream */
	struct map events;
	ARRAY(struct queue) streams;	  /* by stream */
	ARRAY(uint32_t) without_position; /* streams whose tail is not yet a position */
	ARRAY(uint32_t) recent;		  /* streams by their last launch, the latest first */
};

void queues_init(struct queues *queues, struct table *table);
void queues_free(struct queues *queues);
struct queue *queues_get(struct queues *queues, uint32_t stream);

/* When all that a stream has been given so far had run, as far as is known. */
int64_t queues_done_ns(struct queues *queues, uint32_t stream);

/* The first start and the last end of a call's operations. False if none has times. */
bool queues_op_times(const struct table *table, const struct table_call *call, int64_t *start_ns,
		     int64_t *end_ns);

/* Queues a launch, and has it await another stream's work that is seen to have delayed it. */
void queues_launch(struct queues *queues, struct table_call *call);
/* Queues an event record or a stream wait, whose stream and event the file gives. */
void queues_add_event_call(struct queues *queues, const struct table_call *call);
/* The same for a record, which is then that event's latest. */
void queues_record_event(struct queues *queues, const struct table_call *call);
/* Where an event was last recorded; NULL if the file does not say. */
const struct position *queues_find_event(const struct queues *queues, uint64_t event);
/* An event may have been recorded now, on any stream. */
void queues_allow_event(struct queues *queues);

/* The position that was reached last within this span of time. */
struct position queues_find_position(struct queues *queues, int64_t from_ns, int64_t to_ns);
/* The stream that drained last within this span of time, or 0. */
uint32_t queues_find_drained(struct queues *queues, int64_t from_ns, int64_t to_ns);
/* When all that was queued in a context had run. Context 0 stands for all of them. */
int64_t queues_context_done(struct queues *queues, uint32_t context);

void queues_set_awaited(struct queues *queues, struct table_call *call, uint32_t awaited);
