// SPDX-License-Identifier: BSD-2-Clause
/*
 * What one process did and when, so that a span which is chosen only at the end can be added up.
 * It is exact until it fills. From then on each topic has one entry per slot of time, and the
 * slots double in length whenever it fills again.
 */
#pragma once

#include "analysis/timeline.h"
#include "base/array.h"
#include "base/map.h"

enum topic_kind {
	TOPIC_WORK,   /* device operations */
	TOPIC_LAUNCH, /* launches, while there are no device times */
	TOPIC_WAIT,   /* of threads that feed the GPU */
	TOPIC_COPY,   /* calls that copy */
	TOPIC_MEMORY, /* calls that allocate or free */
	TOPIC_DELAY,  /* see delays.c */
	TOPIC_LEGACY, /* work that the legacy stream's ordering held back */
	TOPIC_IDLE,   /* see idle_rows.h: name is the holder, detail the cause, flags its flags */
	TOPIC_COLLECTIVE, /* detail is what it was late by, and direction its operation */
	TOPIC_UNKNOWN	  /* spans in which work with no times may have run */
};

/* Each kind of topic has its own amounts, after its length. */
enum amount {
	AMOUNT_NS,

	/* Of work: what it adds to the time in which any GPU of the process did such work. */
	WORK_BUSY = 1,
	WORK_NOT_COPYING, /* computing or communicating */
	WORK_COMPUTING,
	/* The idle time before it, by its reason. */
	WORK_GAP_LAUNCHING,
	WORK_GAP_MIDDLING, /* either of those beside it, by how often such gaps come */
	WORK_GAP_HOST,
	WORK_GAP_NEIGHBOUR,   /* it was awaited, and another process's work was seen on its GPU */
	WORK_GAP_UNEXPLAINED, /* it had been launched, or the host waited for something unseen */
	WORK_MIDDLING_GAPS,   /* a count */
	AMOUNT_COUNT,

	WAIT_IDLE_AFTER = 1,
	WAIT_CALLS,
	WAIT_BESIDE_NEIGHBOUR,
	WAIT_BEHIND_NEIGHBOUR,
	WAIT_HOST_AFTER, /* without device times: until the host waits again */

	COPY_BYTES = 1,
	COPY_PAGEABLE, /* a count */
	COPY_DEVICE_NS,

	/* Of a collective. Its length is its waiting, with no other work beside it. */
	COLLECTIVE_LATE_NS = 1,
	COLLECTIVE_TRANSFER_NS, /* with no other work beside it either */
	COLLECTIVE_LAST_BY_NS,
};

enum topic_flag {
	TOPIC_PAGEABLE = 1 << 0,
	TOPIC_IN_GRAPH = 1 << 1,
	TOPIC_FIRST_MEETING = 1 << 2,
};

struct topic_key {
	uint32_t site;
	uint32_t name;	   /* string: the kernel or the API; of a copy and its sync, the sync's */
	uint32_t copy_api; /* string: of such a pair. A nameless launch has its function here */
	uint8_t kind;
	uint8_t detail; /* the kind of operation or call, or the wait's cause */
	uint8_t direction;
	uint8_t flags;
};

struct tally {
	uint64_t count;
	uint64_t amounts[AMOUNT_COUNT];
};

/* In order, and apart. */
struct span_list {
	ARRAY(struct span) spans;
};

struct topic {
	struct topic_key key;
	uint32_t id;
	uint32_t last_entry; /* its index, plus one */
	bool is_collective;
	bool syncs_device;
	bool follows_host_function; /* so the host did not come late to its line */
	/* Of a copy and its sync: the copy's calls, and where they are added up if their lines
	 * differ. */
	const struct topic *copies;
	struct topic *joined_to;
	uint64_t launches, blocks; /* of its kernels and their grids, over the whole trace */
	/* Of idle time: the end of the last gap that it was in, and its longest piece. */
	uint64_t last_gap_end_ns, longest_ns;
	uint32_t stack;
	uint64_t stack_lead_ns; /* of waits: see topic_note_stack() */
	/* Set by journal_add_up. */
	struct tally sum;
	uint64_t worst_at_ns, worst_ns;
};

struct journal {
	struct map by_key;
	struct topic *recent[256];    /* spares most look-ups there */
	ARRAY(struct topic *) topics; /* in the order that they came */
	ARRAY(struct journal_entry) entries;
	/* For each entry. A journal has one of the two, by how it is added to. */
	ARRAY(struct tally) tallies;
	ARRAY(struct length_tally) lengths;
	uint64_t slot_ns; /* a power of two; 0 while it is exact */
	uint64_t first_ns, last_ns;
};

struct topic *journal_find_topic(struct journal *journal, const struct topic_key *key);

static inline struct topic *journal_topic(struct journal *journal, const struct topic_key *key)
{
	struct topic **recent =
		&journal->recent[(key->site * 31 + key->name) % LENGTH_OF(journal->recent)];

	if (unlikely(!*recent || memcmp(&(*recent)->key, key, sizeof(*key)) != 0))
		*recent = journal_find_topic(journal, key);
	return *recent;
}

void journal_add(struct journal *journal, struct topic *topic, uint64_t time_ns,
		 const struct tally *tally);
/* For a journal whose tallies are all only a count and a length, at far less cost. */
void journal_add_length(struct journal *journal, struct topic *topic, uint64_t time_ns,
			uint64_t count, uint64_t ns);
/*
 * Sets each topic's sum to what began within one of the spans. Waits, idle time and the gaps before
 * work are clipped instead.
 */
void journal_add_up(struct journal *journal, const struct span_list *within);
void journal_free(struct journal *journal);

/* One line can be reached in several ways. A stack that has most of its time ends up as its own. */
static inline void topic_note_stack(struct topic *topic, uint32_t stack, uint64_t ns)
{
	if (stack == topic->stack) {
		topic->stack_lead_ns += ns;
	} else if (ns < topic->stack_lead_ns) {
		topic->stack_lead_ns -= ns;
	} else {
		topic->stack = stack;
		topic->stack_lead_ns = ns - topic->stack_lead_ns;
	}
}

static inline void tally_add(struct tally *restrict sum, const struct tally *restrict more)
{
	sum->count += more->count;
#pragma GCC unroll 16
	for (int i = 0; i < AMOUNT_COUNT; i++)
		sum->amounts[i] += more->amounts[i];
}

#define journal_each(topic, journal, wanted_kind)                                       \
	for (size_t at_##topic = 0; at_##topic < (journal)->topics.count; at_##topic++) \
		if (((topic) = (journal)->topics.items[at_##topic])->key.kind == (wanted_kind))
