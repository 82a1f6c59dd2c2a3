// SPDX-License-Identifier: BSD-2-Clause
/*
 * Names launches by what the probes saw. A handle's name holds only until anything happens that
 * could have freed the handle, or an event that could have said so is lost.
 */
#pragma once

#include "kernel_lookups.h"
#include "model/definer.h"

struct kernel_names {
	struct map handles;
	uint32_t drops_seen;
};

/* The libcudart launch that a thread has begun. */
struct runtime_launch {
	uint32_t kernel; /* string, or 0 */
	uint32_t drops_seen;
	uint32_t grid[3];
	uint16_t block[3];
};

/* drops is the number of probe events lost so far. */
void kernel_names_take_lookup(struct kernel_names *names, struct definer *definer,
			      const struct probe_lookup *event, uint32_t drops);

/* A driver launch's kernel, as a string; or 0. It uses up the thread's libcudart launch. */
uint32_t kernel_names_find(struct kernel_names *names, struct runtime_launch *begun,
			   const struct probe_call *launch, uint32_t drops);

void kernel_names_free(struct kernel_names *names);

/* Which native functions are kernels' host stubs. All zero to begin with. */
struct host_stubs {
	struct map known;
};

/* Without debug information, only its name shows that a function is a kernel's host stub. */
uint32_t host_stubs_skip(struct host_stubs *stubs, const struct definer *definer, uint32_t stack,
			 uint32_t kernel);
void host_stubs_free(struct host_stubs *stubs);
