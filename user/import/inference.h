// SPDX-License-Identifier: BSD-2-Clause
/* What infer.c shares with polls.c. */
#pragma once

#include "import/queues.h"

struct inferred_thread {
	uint32_t tid;
	uint32_t last_stream; /* 0 until it has queued work */
};

/* The latest record of an event, where the file gives both its event and its stream. */
struct recorded_event {
	uint64_t event;
	struct point point;
};

struct inference {
	struct table *table;
	struct queues queues;
	struct map threads;
	struct map events;
	uint32_t last_stream;
	uint32_t last_with_ops; /* a call */
	unsigned int captures;	/* in progress */
	bool has_synced;
};

/* Judges the run of polls that begins with this call, and folds it if it is one. */
void polls_fold(struct inference *inference, struct table_call *first);
