// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/stacks.h"

#include "base/alloc.h"

struct stacks {
	struct definer *definer;
	int proc_fd;
};

struct stacks *stacks_new(struct definer *definer, int proc_fd)
{
	struct stacks *stacks = alloc_new(struct stacks);

	stacks->definer = definer;
	stacks->proc_fd = proc_fd;
	return stacks;
}

uint32_t stacks_resolve(struct stacks *stacks, const struct probe_stack *event)
{
	switch (event->kind) {
	default:
		return 0;
	}
}

void stacks_free(struct stacks *stacks)
{
	free(stacks);
}
