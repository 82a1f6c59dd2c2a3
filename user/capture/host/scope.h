// SPDX-License-Identifier: BSD-2-Clause
/* Which processes -a, --container or --cgroup stands for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct scope;

/* With both NULL, every process. Logs and returns NULL if there is no such container or cgroup. */
struct scope *scope_new(const char *container_prefix, const char *cgroup);

enum scope_verdict {
	SCOPE_INSIDE,
	SCOPE_OUTSIDE,
	SCOPE_UNKNOWN, /* it ended before we could look */
};

enum scope_verdict scope_judge(struct scope *scope, uint32_t pid);

/* Whether the container has stopped, or the cgroup has been removed. */
bool scope_has_ended(struct scope *scope);

/* As in "every CUDA process of ...". */
const char *scope_name(const struct scope *scope);
void scope_free(struct scope *scope);
