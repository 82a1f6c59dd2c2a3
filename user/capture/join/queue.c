// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/queue.h"

#include "base/clock.h"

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
	TAILQ_NEXT(entry, link) = NULL;
	if (queue->last_inserted && queue->last_inserted->time_ns <= time_ns)
		TAILQ_NEXT(queue->last_inserted, link) = entry;
	else
		heap_push(&queue->inserted, time_ns, entry);
	queue->last_inserted = entry;
}

static struct entry *pop_inserted(struct queue *queue, uint64_t until_ns)
{
	struct entry *entry = heap_pop_until(&queue->inserted, until_ns);
	struct entry *next = entry ? TAILQ_NEXT(entry, link) : NULL;

	if (next)
		heap_push(&queue->inserted, next->time_ns, next);
	else if (entry == queue->last_inserted)
		queue->last_inserted = NULL;
	return entry;
}

/*
 * The first entry, from this one on, that is later than a time; or NULL. The queue is held back for
 * spans, so those belong near its front; the agents' calls belong near its end.
 */
static struct entry *first_later(struct queue *queue, struct entry *from, uint64_t time_ns)
{
	struct entry *later = NULL;

	if (!from ||
	    time_since(time_ns, from->time_ns) < time_since(queue_tail_ns(queue), time_ns)) {
		for (; from && from->time_ns <= time_ns; from = TAILQ_NEXT(from, link))
			entry_prefetch_ahead(from);
		return from;
	}
	for (struct entry *earlier = TAILQ_LAST(&queue->entries, entry_list);
	     earlier && earlier->time_ns > time_ns; earlier = TAILQ_PREV(earlier, entry_list, link))
		later = earlier;
	return later;
}

/* Each search from the end halves the time that is left, so no order makes it quadratic. */
void queue_sort_in(struct queue *queue, uint64_t until_ns)
{
	struct entry *entry, *later = queue_front(queue);

	while ((entry = pop_inserted(queue, until_ns))) {
		later = first_later(queue, later, entry->time_ns);
		if (later)
			TAILQ_INSERT_BEFORE(later, entry, link);
		else
			TAILQ_INSERT_TAIL(&queue->entries, entry, link);
	}
}
