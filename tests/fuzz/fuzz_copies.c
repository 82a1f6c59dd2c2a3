// SPDX-License-Identifier: BSD-2-Clause
/*
 * Changes a native stack as the input says, and has the agent send a copy after each change. The
 * tracer must get every copy back as it was, and survive damage to the records.
 */
#include "agent/stack_copy.h"
#include "capture/agent_stacks.h"
#include "support/fuzz.h"

#define STEPS_MAX 64

enum action {
	CHANGE_BYTE,
	CHANGE_MANY,
	CHANGE_DEPTH,
	CHANGE_SIZE,
	LET_TIME_PASS,
	FILL_RING,
	DAMAGE_RECORD,
	ACTION_COUNT,
};

struct step {
	uint8_t action, value;
	uint16_t at;
} __attribute__((packed));

static struct agent_channel own_channel;
struct agent_channel *channel = &own_channel;

static struct {
	struct native_stack head;
	uint8_t bytes[AGENT_STACK_COPY_MAX];
} copy;

static const struct agent_record of_another_ring = { .type = AGENT_RECORD_OP };

static void ignore(struct sink *sink, const struct record *record)
{
}

static void change(struct step step, struct stack_sender *sender, size_t *size)
{
	size_t at = step.at % sizeof(copy.bytes);

	if (step.action == CHANGE_BYTE)
		copy.bytes[at] = step.value;
	else if (step.action == CHANGE_MANY)
		memset(copy.bytes, step.value, at);
	else if (step.action == CHANGE_DEPTH)
		copy.head.sp = step.value;
	else if (step.action == CHANGE_SIZE)
		*size = sizeof(copy.head) + at / 4 * 4;
	sender->time_ns += step.action == LET_TIME_PASS ? step.at * 4096UL + 1 : 1;
	channel->calls.head = 0;
	channel->calls.tail = step.action == FILL_RING ? -(uint64_t)AGENT_RING_SLOTS : 0;
}

static void play(const struct step *steps, size_t count, struct agent_stacks *stacks)
{
	struct stack_sender sender = { .state.tid = 1 };
	size_t size = sizeof(copy.head) + 4096;
	bool whole = true;

	for (size_t i = 0; i < count; i++) {
		struct step step = { steps[i].action % ACTION_COUNT, steps[i].value, steps[i].at };
		struct agent_ring *ring = &channel->calls;

		change(step, &sender, &size);
		require(stack_copy_send(&sender, 0, &copy.head, size) ==
			(step.action != FILL_RING));
		if (step.action == DAMAGE_RECORD) {
			((uint8_t *)ring->slots)[step.at % (ring->head * sizeof(*ring->slots))] =
				step.value;
			whole = false;
		}
		for (size_t slot = 0; slot < ring->head; slot++) {
			require(agent_stacks_take(stacks, &ring->slots[slot]) || !whole);
			require(!agent_stacks_take(stacks, &of_another_ring));
		}
		if (whole && ring->head)
			require(stacks->event->size == size &&
				!memcmp(stacks->event + 1, &copy, size));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint64_t traces;
	struct sink sink = { ignore };
	struct join *join = join_new(&sink, 1, NULL, NULL);
	struct binaries binaries = { 0 };
	struct agent_stacks stacks = { stacks_new(join_definer(join), &binaries, -1, NULL),
				       join_add_process(join, 1, 1) };

	memset(&copy, 0, sizeof(copy));
	copy.head.rule_owner = ++traces;
	join_set_sources(stacks.joined, -1, false);
	play((const void *)data, MIN(size / sizeof(struct step), (size_t)STEPS_MAX), &stacks);
	join_stop(join, 1);
	join_end_process(stacks.joined, 1);
	stacks_free(stacks.resolver);
	agent_stacks_free(&stacks);
	join_finish(join);
	return 0;
}
