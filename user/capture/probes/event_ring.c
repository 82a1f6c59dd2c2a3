// SPDX-License-Identifier: BSD-2-Clause
#include "capture/probes/event_ring.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "capture/probes/spill.h"

#define BATCH_BYTES (32 << 10)
#define KEPT_BYTES_MAX (8 * BATCH_BYTES)
#define SPILLED_RINGS_MAX 2

/* Each event follows a word with its size in words. */
struct events {
	ARRAY(uint64_t) words;
};

struct event_ring {
	struct spillable spillable;
	struct ring_buffer *buffer;
	size_t size, page_size;
	const volatile unsigned long *positions; /* its first two pages */
	unsigned long copy_until;
	size_t copy_words_max;
	struct events copied, handled;
};

static unsigned long consumer_position(const struct event_ring *ring)
{
	return ring->positions[0];
}

static unsigned long producer_position(const struct event_ring *ring)
{
	return ring->positions[ring->page_size / sizeof(unsigned long)];
}

static bool has_reached(const struct event_ring *ring, unsigned long position)
{
	return (long)(consumer_position(ring) - position) >= 0;
}

/* libbpf would go on for as long as events keep coming; an error is the only way to stop it. */
static int copy_event(void *context, void *event, size_t size)
{
	struct event_ring *ring = context;
	size_t words = howmany(size, sizeof(uint64_t)), at = ring->copied.words.count;

	array_reserve(&ring->copied.words, at + 1 + words);
	ring->copied.words.items[at] = words;
	memcpy(ring->copied.words.items + at + 1, event, size);
	ring->copied.words.count += 1 + words;
	return ring->copied.words.count >= ring->copy_words_max ||
			       has_reached(ring, ring->copy_until) ?
		       -EAGAIN :
		       0;
}

static void copy_out(struct event_ring *ring, unsigned long until, size_t bytes_max)
{
	ring->copy_until = until;
	ring->copy_words_max = bytes_max / sizeof(uint64_t);
	if (ring->copied.words.count < ring->copy_words_max)
		ring_buffer__consume(ring->buffer);
}

static void spill(struct spillable *spillable)
{
	struct event_ring *ring = container_of(spillable, struct event_ring, spillable);
	unsigned long until = producer_position(ring);

	if (until - consumer_position(ring) >= ring->size / SPILL_FROM_ONE_IN)
		copy_out(ring, until, SPILLED_RINGS_MAX * ring->size);
}

struct event_ring *event_ring_new(int map_fd, size_t size)
{
	struct event_ring *ring = alloc_new(struct event_ring);
	void *positions;
	int error;

	*ring = (struct event_ring){ .spillable.spill = spill,
				     .size = size,
				     .page_size = getpagesize() };
	ring->buffer = ring_buffer__new(map_fd, copy_event, ring, NULL);
	positions = ring->buffer ?
			    mmap(NULL, 2 * ring->page_size, PROT_READ, MAP_SHARED, map_fd, 0) :
			    MAP_FAILED;
	if (positions == MAP_FAILED) {
		error = errno;
		event_ring_free(ring);
		errno = error;
		return NULL;
	}
	ring->positions = positions;
	spill_add_ring(&ring->spillable);
	return ring;
}

int event_ring_wake_fd(const struct event_ring *ring)
{
	return ring_buffer__epoll_fd(ring->buffer);
}

static void handle(struct events *events, probe_handler *handler, void *context)
{
	const uint64_t *words = events->words.items;

	for (size_t at = 0; at < events->words.count; at += 1 + words[at])
		handler(context, (const void *)&words[at + 1]);
	events->words.count = 0;
	if (events->words.capacity * sizeof(*words) > (size_t)KEPT_BYTES_MAX)
		array_free(&events->words);
}

bool event_ring_drain(struct event_ring *ring, probe_handler *handler, void *context)
{
	unsigned long until = producer_position(ring);
	bool complete, any;

	do {
		struct events spare = ring->handled;

		spill_lock();
		copy_out(ring, until, BATCH_BYTES);
		complete = has_reached(ring, until);
		ring->handled = ring->copied;
		ring->copied = spare;
		spill_unlock();
		any = ring->handled.words.count;
		handle(&ring->handled, handler, context);
	} while (any && !complete);
	return complete;
}

void event_ring_free(struct event_ring *ring)
{
	if (!ring)
		return;
	spill_remove_ring(&ring->spillable);
	if (ring->positions)
		munmap((void *)ring->positions, 2 * ring->page_size);
	ring_buffer__free(ring->buffer);
	array_free(&ring->copied.words);
	array_free(&ring->handled.words);
	free(ring);
}
