// SPDX-License-Identifier: BSD-2-Clause
#include "agent/ranges.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/channel.h"
#include "base/clock.h"
#include "base/macros.h"

#define DEPTH_MAX 128
#define STARTED_MAX 1024

struct open_range {
	uint64_t id;
	uint64_t start_ns;
	uint32_t domain;
	int level;
	uint32_t name_length;
	char name[AGENT_RANGE_NAME_MAX];
};

struct thread_ranges {
	uint32_t tid;
	uint32_t generation; /* the one that has been told all that is open here */
	uint64_t changed_ns;
	uint64_t pushes;
	uint64_t given_up;    /* pushed, and not yet popped */
	uint64_t given_up_id; /* the outermost of those */
	uint32_t depth;
	struct open_range stack[DEPTH_MAX];
};

static pthread_key_t thread_key;
static bool in_use;
static __thread struct thread_ranges *own;

/* Also keeps a range's end from overtaking its repetition in the ring. */
static pthread_mutex_t started_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t starts;
static uint32_t started_slots_used;
/* Ranges that were given up, and whose end the tracer awaits. */
static uint32_t started_ends_awaited;
static struct started_range {
	struct thread_ranges *owner; /* NULL once that thread is gone */
	struct open_range range;     /* id 0 in a free slot */
} started[STARTED_MAX];

static uint32_t wanted_generation(void)
{
	const struct agent_channel *shared = LOAD(channel);

	return shared ? LOAD(shared->range_generation) : 0;
}

static void tell_open(const struct thread_ranges *thread, const struct open_range *range)
{
	size_t pieces = (range->name_length + AGENT_NAME_PIECE - 1) / AGENT_NAME_PIECE;
	uint64_t position;

	if (!thread->generation)
		return;
	if (!ring_claim(&channel->ranges, pieces + 1, &position)) {
		__atomic_fetch_add(&channel->ranges.dropped, 1, __ATOMIC_RELEASE);
		return;
	}
	for (size_t offset = 0; offset < range->name_length; offset += AGENT_NAME_PIECE) {
		struct agent_record record = { .type = AGENT_RECORD_RANGE_NAME,
					       .name = { 0, offset, range->name_length } };

		memcpy(record.name.piece, range->name + offset,
		       MIN(range->name_length - offset, AGENT_NAME_PIECE));
		ring_commit(&channel->ranges, position++, &record);
	}
	ring_commit(&channel->ranges, position,
		    &(struct agent_record){ .type = AGENT_RECORD_RANGE_OPEN,
					    .range = { range->id, range->start_ns,
						       thread->changed_ns, thread->tid,
						       thread->generation, range->name_length,
						       .pthread = pthread_self() } });
}

static void tell_close(uint64_t id, uint64_t time_ns, uint32_t flags)
{
	if (wanted_generation())
		ring_put(&channel->ranges,
			 &(struct agent_record){
				 .type = AGENT_RECORD_RANGE_CLOSE,
				 .range = { id, .time_ns = time_ns, .flags = flags } });
}

static void repeat_all(struct thread_ranges *thread)
{
	for (uint32_t i = 0; i < thread->depth; i++)
		tell_open(thread, &thread->stack[i]);
	pthread_mutex_lock(&started_lock);
	for (uint32_t i = 0; i < started_slots_used; i++) {
		if (started[i].range.id && started[i].owner == thread)
			tell_open(thread, &started[i].range);
	}
	pthread_mutex_unlock(&started_lock);
}

void ranges_catch_up(void)
{
	struct thread_ranges *thread = own;
	uint32_t generation = thread ? wanted_generation() : 0;

	if (!thread || thread->generation == generation)
		return;
	thread->generation = generation;
	repeat_all(thread);
}

/* No two changes of a thread share a time, so that their order can be told from it. */
static uint64_t note_change(struct thread_ranges *thread)
{
	uint64_t now_ns = clock_now_ns();

	return thread->changed_ns = MAX(now_ns, thread->changed_ns + 1);
}

static struct thread_ranges *own_ranges(void)
{
	if (!own) {
		int saved_errno = errno;

		own = calloc(1, sizeof(*own));
		if (own) {
			own->tid = syscall(SYS_gettid);
			pthread_setspecific(thread_key, own);
		}
		errno = saved_errno;
	}
	ranges_catch_up();
	return own;
}

static void open_range(struct thread_ranges *thread, struct open_range *range, uint64_t id,
		       const char *name)
{
	range->id = id;
	range->name_length = strnlen(name, sizeof(range->name));
	memcpy(range->name, name, range->name_length);
	range->start_ns = note_change(thread);
	tell_open(thread, range);
}

static void remove_pushed(struct thread_ranges *thread, uint32_t index, uint32_t flags)
{
	struct open_range *range = &thread->stack[index];
	uint32_t inner = --thread->depth - index;

	tell_close(range->id, note_change(thread), flags | (inner ? AGENT_RANGE_OVERLAPS : 0));
	memmove(range, range + 1, inner * sizeof(*range));
}

static int find_innermost(const struct thread_ranges *thread, uint32_t domain)
{
	int index = (int)thread->depth - 1;

	while (index >= 0 && thread->stack[index].domain != domain)
		index--;
	return index;
}

/* Giving up the outermost leaves every pop with either its own range or none. */
static void give_up_pushed(struct thread_ranges *thread)
{
	bool is_first = !thread->given_up++;

	if (is_first)
		thread->given_up_id = thread->stack[0].id;
	remove_pushed(thread, 0, AGENT_RANGE_GIVEN_UP | (is_first ? AGENT_RANGE_END_FOLLOWS : 0));
}

int ranges_push(uint32_t domain, const char *name)
{
	struct thread_ranges *thread = own_ranges();
	struct open_range *range;
	int outer;

	if (!thread)
		return -1;
	if (thread->depth == DEPTH_MAX)
		give_up_pushed(thread);
	outer = find_innermost(thread, domain);
	range = &thread->stack[thread->depth++];
	range->domain = domain;
	range->level = outer < 0 ? 0 : (thread->stack[outer].level + 1U) & INT32_MAX;
	open_range(thread, range, (uint64_t)thread->tid << 32 | (uint32_t)++thread->pushes, name);
	return range->level;
}

int ranges_pop(uint32_t domain)
{
	struct thread_ranges *thread = own_ranges();
	int index = thread ? find_innermost(thread, domain) : -1, level;

	if (index < 0) {
		if (thread && thread->given_up && !--thread->given_up)
			tell_close(thread->given_up_id, note_change(thread), 0);
		return -1;
	}
	level = thread->stack[index].level;
	remove_pushed(thread, index, 0);
	return level;
}

/* A free slot, or else the oldest range's. */
static uint32_t take_started_slot(void)
{
	bool end_follows = started_ends_awaited < STARTED_MAX;
	uint32_t oldest = 0;

	for (uint32_t i = 0; i < started_slots_used; i++) {
		if (!started[i].range.id)
			return i;
		if (started[i].range.id < started[oldest].range.id)
			oldest = i;
	}
	if (started_slots_used < STARTED_MAX)
		return started_slots_used++;
	started_ends_awaited += end_follows;
	tell_close(started[oldest].range.id, clock_now_ns(),
		   AGENT_RANGE_GIVEN_UP | (end_follows ? AGENT_RANGE_END_FOLLOWS : 0));
	return oldest;
}

uint64_t ranges_start(const char *name)
{
	struct thread_ranges *thread = own_ranges();
	uint32_t slot;
	uint64_t id;

	if (!thread)
		return 0;
	pthread_mutex_lock(&started_lock);
	slot = take_started_slot();
	id = AGENT_RANGE_STARTED | (++starts * STARTED_MAX + slot);
	started[slot].owner = thread;
	open_range(thread, &started[slot].range, id, name);
	pthread_mutex_unlock(&started_lock);
	return id;
}

void ranges_end(uint64_t id)
{
	struct open_range *range = &started[id % STARTED_MAX].range;

	ranges_catch_up();
	pthread_mutex_lock(&started_lock);
	if (id && range->id == id) {
		tell_close(id, clock_now_ns(), AGENT_RANGE_OVERLAPS);
		range->id = 0;
	} else if ((id & AGENT_RANGE_STARTED) && started_ends_awaited) {
		tell_close(id, clock_now_ns(), 0);
		started_ends_awaited--;
	}
	pthread_mutex_unlock(&started_lock);
}

static void disown_started(const struct thread_ranges *thread)
{
	for (uint32_t i = 0; i < started_slots_used; i++) {
		if (!thread || started[i].owner == thread)
			started[i].owner = NULL;
	}
}

static void end_thread(void *memory)
{
	struct thread_ranges *thread = memory;

	while (thread->depth)
		remove_pushed(thread, thread->depth - 1, AGENT_RANGE_UNFINISHED);
	if (thread->given_up)
		tell_close(thread->given_up_id, note_change(thread), 0);
	pthread_mutex_lock(&started_lock);
	disown_started(thread);
	pthread_mutex_unlock(&started_lock);
	own = NULL;
	free(thread);
}

/* The child goes on inside the ranges that its thread had pushed. */
static void continue_in_child(void)
{
	pthread_mutex_init(&started_lock, NULL);
	disown_started(NULL);
	if (!own)
		return;
	own->tid = syscall(SYS_gettid);
	own->generation = 0;
}

bool ranges_are_used(void)
{
	return LOAD(in_use);
}

int ranges_init(void)
{
	STORE(in_use, true);
	return pthread_key_create(&thread_key, end_thread) ?:
		       pthread_atfork(NULL, NULL, continue_in_child);
}
