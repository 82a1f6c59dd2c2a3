// SPDX-License-Identifier: BSD-2-Clause
/* A communication kernel on its way from its launch to its split, and the rank that ran it. */
#pragma once

#include "ranks/collectives.h"
#include "ranks/rank_clock.h"

struct spent {
	uint64_t ns[SPENT_COUNT];
};

struct rank {
	uint32_t process;
	struct collective_totals totals;
	struct rank_clock clock;
};

struct kernel {
	struct collective_split split;
	struct rank *rank;
	uint32_t gpu;	    /* of which a process may have several in one communicator */
	struct span placed; /* its span on the clock that the ranks share */
	struct spent at_start, at_end;
	struct spent since_met; /* from its rank's last collective on that communicator */
	uint32_t references;	/* by whatever may still find a counterpart of it */
	uint32_t count;
	struct collective what[]; /* at least one */
};

/* What the ways of matching share. */
struct splitting {
	const struct catalog *catalog;
	ARRAY(struct rank *) ranks; /* by process id */
	ARRAY(struct split_listener *) listeners;
	uint64_t serials;
};

/* Both belong to one collective. If the other arrived while it ran, it waited until then. */
void kernel_meet(struct splitting *splitting, struct kernel *kernel, const struct kernel *other);
/* With its last reference goes the kernel, once it is added up and told. */
void kernel_release(struct splitting *splitting, struct kernel *kernel);

/* The process that stands for all that collectives have tied to this one. */
uint32_t rank_job(const struct splitting *splitting, uint32_t process);
/* Whether a kernel that it ran then would be in the trace. */
bool rank_was_recorded(const struct splitting *splitting, const struct rank *rank,
		       uint64_t time_ns);
