// SPDX-License-Identifier: BSD-2-Clause
/* Puts stacks into the ring of calls, ahead of the call that they are of. */
#pragma once

#include "agent/channel.h"
#include "base/macros.h"

/* Threads that can take a stack of one kind at once. Memory is touched only as it is used. */
#define STACK_WORKSPACES 64

/* What the walks keep for each thread. Its time is that of the call in progress. */
struct stack_sender {
	struct thread_state state;
	uint64_t time_ns;
	uint32_t workspace;    /* the one to try first */
	uint32_t walked_epoch; /* the interpreter's, at its last walk of Python frames */
	uint32_t recalls_left; /* until an autograd thread looks at all threads again */
	bool is_first_thread;
	bool dropped; /* something of this call's stack */
};

static inline uint64_t current_thread_pointer(void)
{
	return (uintptr_t)__builtin_thread_pointer();
}

/* Returns whether there was room. The calls themselves matter more, and keep a quarter. */
static inline bool stack_sender_send_record(struct stack_sender *sender, struct agent_stack stack,
					    const void *bytes)
{
	size_t size = stack.size, pieces = (size + AGENT_STACK_PIECE - 1) / AGENT_STACK_PIECE;
	struct agent_ring *ring = &channel->calls;
	int64_t used = (int64_t)(LOAD(ring->head) - LOAD(ring->tail) + pieces);
	uint64_t position;

	if (used > AGENT_RING_SLOTS / 4 * 3 || !ring_claim(ring, 1 + pieces, &position)) {
		sender->dropped = true;
		return false;
	}
	stack.time_ns = sender->time_ns;
	stack.tid = sender->state.tid;
	stack.thread_pointer = current_thread_pointer();
	ring_commit(ring, position++,
		    &(struct agent_record){ .type = AGENT_RECORD_STACK, .stack = stack });
	for (size_t done = 0; done < size; done += AGENT_STACK_PIECE) {
		struct agent_record piece = { .type = AGENT_RECORD_STACK_PIECE };

		memcpy(piece.stack_piece, (const char *)bytes + done,
		       MIN(size - done, (size_t)AGENT_STACK_PIECE));
		ring_commit(ring, position++, &piece);
	}
	return true;
}

static inline bool stack_sender_send(struct stack_sender *sender, enum stack_kind kind,
				     uint64_t key, const void *bytes, size_t size)
{
	return stack_sender_send_record(
		sender, (struct agent_stack){ .key = key, .size = size, .kind = kind }, bytes);
}

struct workspace_use {
	bool taken __attribute__((aligned(64)));
};

static inline bool workspace_try_claim(struct workspace_use *use)
{
	return !__atomic_exchange_n(&use->taken, true, __ATOMIC_ACQUIRE);
}

/* Sets sender->workspace to one that is now its own. False if all are taken; it never waits. */
static inline bool stack_sender_claim(struct stack_sender *sender, struct workspace_use *uses)
{
	for (int tries = 0; tries < STACK_WORKSPACES; tries++) {
		if (workspace_try_claim(&uses[sender->workspace]))
			return true;
		sender->workspace = (sender->workspace + 1) % STACK_WORKSPACES;
	}
	sender->dropped = true;
	return false;
}

static inline void stack_sender_release(struct stack_sender *sender, struct workspace_use *uses)
{
	STORE(uses[sender->workspace].taken, false);
}
