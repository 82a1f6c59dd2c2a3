// SPDX-License-Identifier: BSD-2-Clause
#include "ranks/kernel.h"

uint32_t rank_job(const struct splitting *splitting, uint32_t process)
{
	struct rank *const *ranks = splitting->ranks.items;

	while (ranks[process]->totals.job != process) {
		uint32_t *next = &ranks[process]->totals.job;

		process = *next = ranks[*next]->totals.job;
	}
	return process;
}

bool rank_was_recorded(const struct splitting *splitting, const struct rank *rank, uint64_t time_ns)
{
	return time_ns >= catalog_process(splitting->catalog, rank->process)->start_ns &&
	       !catalog_unrecorded_ns(splitting->catalog, rank->process, time_ns, time_ns + 1);
}

void kernel_meet(struct splitting *splitting, struct kernel *kernel, const struct kernel *other)
{
	uint64_t waiting_ns = time_since(MIN(other->placed.start_ns, kernel->placed.end_ns),
					 kernel->placed.start_ns);
	uint32_t own = rank_job(splitting, kernel->split.process);
	uint32_t others = rank_job(splitting, other->split.process);

	splitting->ranks.items[MAX(own, others)]->totals.job = MIN(own, others);
	if (waiting_ns > kernel->split.waiting_ns) {
		kernel->split.waiting_ns = waiting_ns;
		kernel->split.awaited = other->split.process;
	}
}

void kernel_release(struct splitting *splitting, struct kernel *kernel)
{
	const struct collective_split *split = &kernel->split;
	struct collective_totals *totals = &kernel->rank->totals;

	if (--kernel->references)
		return;
	totals->count++;
	totals->ns += span_length_ns(split->span);
	totals->largest_size = MAX(totals->largest_size, kernel->what->size);
	if (split->serial) {
		totals->matched++;
		totals->waiting_ns += split->waiting_ns;
		totals->transfer_ns += span_length_ns(split->span) - split->waiting_ns;
	}
	if (split->awaited && split->awaited != split->process)
		splitting->ranks.items[split->awaited]->totals.caused_ns += split->waiting_ns;
	array_each(listener, &splitting->listeners)
		(*listener)->split(*listener, split);
	free(kernel);
}
