// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/stacks.h"

#include "base/alloc.h"
#include "symbols/python_stacks.h"

struct stacks {
	struct definer *definer;
	int proc_fd;
	struct python_stacks *python; /* NULL if it has no interpreter that we know */
};

struct stacks *stacks_new(struct definer *definer, int proc_fd)
{
	struct stacks *stacks = alloc_new(struct stacks);

	stacks->definer = definer;
	stacks->proc_fd = proc_fd;
	return stacks;
}

void stacks_add_python(struct stacks *stacks, struct python_image image)
{
	stacks->python = python_stacks_new(stacks->definer, image);
}

uint32_t stacks_resolve(struct stacks *stacks, const struct probe_stack *event)
{
	switch (event->kind) {
	case STACK_PYTHON:
		return stacks->python ? python_stacks_resolve(stacks->python, event) : 0;
	case STACK_PYTHON_EXCERPT:
		if (stacks->python)
			python_stacks_take_excerpt(stacks->python, event);
		return 0;
	default:
		return 0;
	}
}

void stacks_free(struct stacks *stacks)
{
	python_stacks_free(stacks->python);
	free(stacks);
}
