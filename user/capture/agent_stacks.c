// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agent_stacks.h"

#include "base/alloc.h"
#include "base/clock.h"

static bool has_size_of_its_kind(const struct agent_stack *stack)
{
	size_t size = stack->size;

	switch (stack->kind) {
	case STACK_PYTHON:
		return !size || (size >= sizeof(struct python_stack) && size <= AGENT_STACK_MAX);
	case STACK_PYTHON_EXCERPT:
		return size >= sizeof(struct python_excerpt) &&
		       size <= sizeof(struct python_excerpt) + PYTHON_PAGE;
	case STACK_NATIVE:
	case STACK_NATIVE_RETURNS:
		return size >= sizeof(struct native_stack) && size <= AGENT_STACK_MAX;
	default:
		return false;
	}
}

static bool is_sound(const struct agent_stacks *stacks, const struct agent_stack *stack)
{
	const struct stack_base *base;

	if (stack->base ? stack->base > AGENT_STACK_BASES || stack->kind != STACK_NATIVE :
			  stack->base_ns)
		return false;
	if (!stack->base_ns)
		return has_size_of_its_kind(stack);
	base = &stacks->bases[stack->base - 1];
	return base->time_ns == stack->base_ns && stack->size && stack->size <= base->size;
}

/* Makes the event a whole copy, and keeps that for the next. */
static void follow_base(struct probe_stack *event, const struct agent_stack *header,
			struct stack_base *base)
{
	const struct agent_stack_change *changes = (const void *)(event + 1);
	uint32_t *words = base->bytes;

	base->time_ns = header->time_ns;
	if (!header->base_ns) {
		free(base->bytes);
		base->size = event->size;
		base->bytes = memcpy(alloc_zeroed(base->size), event + 1, base->size);
		return;
	}
	for (size_t i = 0; i < event->size / sizeof(*changes); i++) {
		if (changes[i].index < base->size / sizeof(*words))
			words[changes[i].index] = changes[i].word;
	}
	event->size = base->size;
	memcpy(event + 1, words, base->size);
}

static void pass_on(struct agent_stacks *stacks, struct resolved_stack resolved)
{
	stacks->last_frame = resolved.frame;
	stacks->last_ns = stacks->event->header.time_ns;
	join_stack(stacks->joined, stacks->event, resolved);
}

static bool begin_stack(struct agent_stacks *stacks, const struct agent_stack *stack)
{
	if (!is_sound(stacks, stack))
		return false;
	stacks->event = stacks->event ?: alloc_zeroed(sizeof(*stacks->event) + AGENT_STACK_MAX);
	*stacks->event = (struct probe_stack){
		.header = { .time_ns = stack->time_ns,
			    .tid = stack->tid,
			    .type = PROBE_STACK,
			    .flags = PROBE_BY_AGENT },
		.serial = agent_stack_serial(stack->time_ns),
		.size = stack->size,
		.kind = stack->kind,
	};
	stacks->missing = stack->size;
	stacks->header = *stack;
	/* A time to come would have the process's maps read again for each of its frames. */
	if (stack->size)
		stacks->event->header.time_ns = MIN(stack->time_ns, clock_now_ns());
	else
		pass_on(stacks, stacks_recall(stacks->resolver, stack->key));
	return true;
}

static void add_piece(struct agent_stacks *stacks, const uint8_t *piece)
{
	struct probe_stack *event = stacks->event;
	size_t size = MIN(stacks->missing, (size_t)AGENT_STACK_PIECE);
	const struct agent_stack *header = &stacks->header;
	struct resolved_stack resolved;

	memcpy((char *)(event + 1) + event->size - stacks->missing, piece, size);
	stacks->missing -= size;
	if (stacks->missing)
		return;
	if (header->base)
		follow_base(event, header, &stacks->bases[header->base - 1]);
	resolved = stacks_resolve(stacks->resolver, event);
	if (header->key && (event->kind == STACK_NATIVE || event->kind == STACK_NATIVE_RETURNS))
		resolved = stacks_recall_with_node(stacks->resolver, header->key, resolved.frame);
	if (event->kind != STACK_PYTHON_EXCERPT)
		pass_on(stacks, resolved);
}

bool agent_stacks_take(struct agent_stacks *stacks, const struct agent_record *record)
{
	if (record->type == AGENT_RECORD_STACK_PIECE && stacks->missing) {
		add_piece(stacks, record->stack_piece);
		return true;
	}
	/* The other rings are read in between, if the writer had not finished the pieces. */
	if (record->type != AGENT_RECORD_STACK)
		return false;
	stacks->missing = 0;
	return begin_stack(stacks, &record->stack);
}

void agent_stacks_free(struct agent_stacks *stacks)
{
	free(stacks->event);
	for (size_t i = 0; i < AGENT_STACK_BASES; i++)
		free(stacks->bases[i].bytes);
}
