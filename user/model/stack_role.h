// SPDX-License-Identifier: BSD-2-Clause
/* What a stack says that its thread was engaged in, by the frameworks' files and labels. */
#pragma once

#include "base/array.h"
#include "model/record.h"

enum frame_role {
	FRAME_ROLE_NONE,
	ROLE_LOADING,	 /* a framework's data loader */
	ROLE_RESTARTING, /* the same, as it starts or stops its workers */
	ROLE_COMPILING,
	ROLE_BACKWARD, /* a node of PyTorch's autograd, with no Python frame around it */
};

struct stack_role {
	uint32_t entry; /* the outermost frame of that role */
	uint8_t role;
	bool has_python, has_operator;
};

/* All zero knows no stack. */
struct stack_roles {
	ARRAY(struct stack_role) stacks;
	ARRAY(uint64_t) marks; /* by string id: a bit for each row of the table that it matches */
};

struct catalog;

void stack_role_add_frame(struct catalog *catalog, const struct frame *frame);
void stack_roles_free(struct stack_roles *roles);

/* Stack 0 has no role. */
struct stack_role catalog_role_of(const struct catalog *catalog, uint32_t stack);

/* What each worker process of PyTorch's DataLoader runs. */
#define LOADER_WORKER_FUNCTION "_worker_loop"

static inline bool role_is_loader(enum frame_role role)
{
	return role == ROLE_LOADING || role == ROLE_RESTARTING;
}
