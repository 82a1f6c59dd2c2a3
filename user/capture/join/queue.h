// SPDX-License-Identifier: BSD-2-Clause
/*
 * Entries in the order of their times. The probes' ring is in that order already, so its entries
 * are appended. Each agent keeps an order of its own, so theirs are inserted, and take their
 * positions at the next queue_sort_in.
 */
#pragma once

#include "base/heap.h"
#include "base/pool.h"
#include "capture/join/entry.h"

struct queue {
	TAILQ_HEAD(entry_list, entry) entries;
	/* The first of each run that came in order. The rest of it hangs on their links. */
	struct heap inserted;
	struct entry *last_inserted; /* NULL once it is sorted in */
	uint64_t latest_ns;	     /* of any entry that it has had */
	struct pool pool;
	size_t allocated; /* entries that were made and not yet freed, wherever they are */
};

void queue_init(struct queue *queue);
void queue_free(struct queue *queue);

/* It is zeroed, and in no queue yet. The process may be NULL. */
static inline struct entry *queue_new_entry(struct queue *queue, enum entry_type type,
					    struct join_process *process)
{
	struct entry *entry = pool_take(&queue->pool, sizeof(*entry));

	memset(entry, 0, sizeof(*entry));
	entry->ahead = pool_ahead(&queue->pool);
	entry->type = type;
	entry->process = process;
	queue->allocated++;
	return entry;
}

static inline void queue_free_entry(struct queue *queue, struct entry *entry)
{
	queue->allocated--;
	pool_give(&queue->pool, entry);
}

/* The time of its last entry, apart from those that are not yet sorted in; or 0. */
static inline uint64_t queue_tail_ns(const struct queue *queue)
{
	const struct entry *last = TAILQ_LAST(&queue->entries, entry_list);

	return last ? last->time_ns : 0;
}

/* A time before the last entry's counts as that one. */
static inline void queue_append(struct queue *queue, struct entry *entry, uint64_t time_ns)
{
	entry->time_ns = MAX(time_ns, queue_tail_ns(queue));
	queue->latest_ns = MAX(queue->latest_ns, entry->time_ns);
	TAILQ_INSERT_TAIL(&queue->entries, entry, link);
}

void queue_insert(struct queue *queue, struct entry *entry, uint64_t time_ns);
/* For the entries that were inserted up to this time. */
void queue_sort_in(struct queue *queue, uint64_t until_ns);

/* NULL if it is empty. */
static inline struct entry *queue_front(const struct queue *queue)
{
	return TAILQ_FIRST(&queue->entries);
}

/* The entry must be at its front. */
static inline void queue_remove_front(struct queue *queue, struct entry *entry)
{
	struct entry *next = TAILQ_NEXT(entry, link);

	/* TAILQ_REMOVE does this too, but through a pointer that the analyzer cannot follow. */
	TAILQ_FIRST(&queue->entries) = next;
	TAILQ_REMOVE(&queue->entries, entry, link);
}
