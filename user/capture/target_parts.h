// SPDX-License-Identifier: BSD-2-Clause
/* Shared by target.c, target_agent.c and target_libraries.c, and by nothing else. */
#pragma once

#include "capture/host/program.h"
#include "capture/target.h"

static inline bool target_is_gated(const struct target *target)
{
	return target->context->probes && probes_are_gated(target->context->probes);
}

static inline bool target_shares_links(const struct target *target)
{
	return target->context->shared_links && !target->linked_apart;
}

void target_update_caveat(struct target *target);
void target_find_agent(struct target *target);
/* Reads what the agent left, and ends the lease. */
void target_close_agent(struct target *target, bool writers_gone);

/* filtered says whether the process has a seccomp filter. */
void target_link_library(struct target *target, const struct mapped_library *library,
			 bool filtered);
/* Whether it has a library whose kernels neither CUPTI nor any probe will name. */
bool target_lacks_names(const struct target *target);
void target_note_link_failure(struct target *target, int error);
bool target_linked_driver_after(const struct target *target, uint64_t time_ns);
