// SPDX-License-Identifier: BSD-2-Clause
/*
 * Handles are addresses in one table, so a bad one can be refused. The handle freed last is the
 * next of its type to be handed out, which is the worst case for a tracer that keys on handles.
 */
#include "driver/driver.h"

#define MAX_HANDLES (1 << 20)

struct slot {
	enum handle_type type;
	void *object; /* in a free slot, the next free one */
};

static struct slot slots[MAX_HANDLES];
static struct slot *free_slots[HANDLE_TYPE_COUNT];
static size_t first_valid, used;

void *handle_new(enum handle_type type, void *object)
{
	struct slot *slot = free_slots[type];

	if (slot)
		free_slots[type] = slot->object;
	else if (used < MAX_HANDLES)
		slot = &slots[used++];
	else
		die("more than %d handles are in use", MAX_HANDLES);
	*slot = (struct slot){ type, object };
	return slot;
}

/* Needs no lock, provided that the caller does not free the handle meanwhile. */
void *handle_object(const void *handle, enum handle_type type)
{
	uintptr_t offset = (uintptr_t)handle - (uintptr_t)slots;
	size_t index = offset / sizeof(struct slot);

	if (offset % sizeof(struct slot) || index < first_valid || index >= MAX_HANDLES)
		return NULL;
	return slots[index].type == type ? slots[index].object : NULL;
}

void handle_free(void *handle)
{
	struct slot *slot = handle;

	slot->object = free_slots[slot->type];
	free_slots[slot->type] = slot;
	slot->type = HANDLE_FREE;
}

void handles_forget(void)
{
	first_valid = used;
	memset(free_slots, 0, sizeof(free_slots));
}
