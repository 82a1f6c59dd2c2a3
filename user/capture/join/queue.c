// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/queue.h"

void queue_init(struct queue *queue)
{
	*queue = (struct queue){ 0 };
	TAILQ_INIT(&queue->entries);
}

void queue_free(struct queue *queue)
{
	heap_free(&queue->inserted);
	pool_free(&queue->pool);
}

void queue_insert(struct queue *queue, struct entry *entry, uint64_t time_ns)
{
	entry->time_ns = time_ns;
	queue->latest_ns = MAX(queue->latest_ns, time_ns);
	heap_push(&queue->inserted, time_ns, entry);
}

/* One pass back to the earliest and one forward, so no order of times makes it quadratic. */
void queue_sort_in(struct queue *queue, uint64_t until_ns)
{
	struct entry *entry = heap_pop_until(&queue->inserted, until_ns), *later = NULL;
	struct entry *earlier = TAILQ_LAST(&queue->entries, entry_list);

	for (; entry && earlier && earlier->time_ns > entry->time_ns;
	     earlier = TAILQ_PREV(earlier, entry_list, link))
		later = earlier;
	for (; entry; entry = heap_pop_until(&queue->inserted, until_ns)) {
		while (later && later->time_ns <= entry->time_ns)
			later = TAILQ_NEXT(later, link);
		if (later)
			TAILQ_INSERT_BEFORE(later, entry, link);
		else
			TAILQ_INSERT_TAIL(&queue->entries, entry, link);
	}
}
