// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/ranks.h"

/* A rank stands out from a tenth beyond the others, if that is a hundredth of the run. */
#define CLEAR_MARGIN 10
#define WORTHWHILE_SHARE 100
#define RANKS_MAX (1 << 20)

struct measured {
	uint64_t value;
	const struct process_total *member;
};

/* Imported files were given as one job's, whatever each calls its program. */
bool ranks_are_alike(const struct catalog *catalog, const struct process *a,
		     const struct process *b)
{
	bool imported_ranks = catalog->trace.source != SOURCE_LIVE && a->rank != RANK_NONE &&
			      b->rank != RANK_NONE;

	if ((a->flags ^ b->flags) & PROCESS_DEVICE_TIMES)
		return false;
	if (imported_ranks)
		return true;
	if (a->job && b->job && a->job != b->job && a->host == b->host)
		return false;
	if (a->rank == RANK_NONE && a->container != b->container)
		return false;
	/* A launcher is not one of its workers, and a program that execs itself is not two ranks.
	 */
	return a->name == b->name && (a->rank == RANK_NONE) == (b->rank == RANK_NONE) &&
	       a->start_ns < (b->end_ns ?: TIME_NEVER) && b->start_ns < (a->end_ns ?: TIME_NEVER);
}

static void add_member(struct rank_groups *found, const struct catalog *catalog,
		       const struct process_total *process)
{
	const struct process *definition = catalog_process(catalog, process->id);
	struct rank_group *home = NULL;
	size_t at;

	array_each(group, &found->groups) {
		if (!home &&
		    ranks_are_alike(catalog, catalog_process(catalog, group->members.items[0]->id),
				    definition))
			home = group;
	}
	if (!home)
		home = array_at(&found->groups, found->groups.count);
	array_push(&home->members, process);
	for (at = home->members.count - 1;
	     at &&
	     catalog_process(catalog, home->members.items[at - 1]->id)->rank > definition->rank;
	     at--)
		home->members.items[at] = home->members.items[at - 1];
	home->members.items[at] = process;
}

static int by_value(const void *a, const void *b)
{
	const struct measured *left = a, *right = b;

	return ORDER_OF(left->value, right->value) ?: ORDER_OF(left->member->id, right->member->id);
}

static struct measured *measure_sorted(const struct rank_group *group, rank_measure *measure,
				       const void *context)
{
	struct measured *all = alloc_resize(NULL, group->members.count, sizeof(*all));

	for (size_t i = 0; i < group->members.count; i++)
		all[i] = (struct measured){ measure(group->members.items[i], context),
					    group->members.items[i] };
	qsort(all, group->members.count, sizeof(*all), by_value);
	return all;
}

static uint64_t median_of(const struct measured *sorted, size_t count)
{
	return (sorted[(count - 1) / 2].value + sorted[count / 2].value) / 2;
}

struct spread rank_group_spread(const struct rank_group *group, rank_measure *measure,
				const void *context)
{
	struct measured *sorted = measure_sorted(group, measure, context);
	size_t last = group->members.count - 1;
	struct spread spread = { sorted[0].value, median_of(sorted, last + 1), sorted[last].value,
				 sorted[0].member, sorted[last].member };

	free(sorted);
	return spread;
}

uint64_t rank_blocked_ns(const struct process_total *member, const void *unused)
{
	const struct thread_total *thread;
	uint64_t blocked_ns = 0;

	map_each(thread, &member->threads)
		blocked_ns += thread->feeds_gpu ? thread->blocked_ns : 0;
	return blocked_ns;
}

static uint64_t gpu_ns(const struct process_total *member, const void *unused)
{
	return member->step_ns ? member->step_gpu_ns : member->gpu_ns;
}

/* Those that have steps. If none has, their totals will do, unless one was cut short. */
static struct rank_group comparable_members(const struct rank_group *group,
					    const struct catalog *catalog)
{
	struct rank_group comparable = { 0 };
	bool has_steps = false, are_whole = true;

	array_each(member, &group->members) {
		has_steps |= (*member)->step_ns != 0;
		are_whole &= !(*member)->lost && !catalog_failure(catalog, (*member)->id);
	}
	array_each(member, &group->members) {
		if (has_steps ? (*member)->step_ns != 0 : are_whole)
			array_push(&comparable.members, *member);
	}
	return comparable;
}

/* Against its nearest rival, so that of two equally slow ranks neither takes all the blame. */
static void find_most_gpu_time(struct rank_group *group, const struct rank_group *comparable)
{
	size_t others = comparable->members.count - 1;
	struct measured *sorted = measure_sorted(comparable, gpu_ns, NULL), *most = &sorted[others];
	uint64_t lead_ns = most->value - most[-1].value;

	if (lead_ns > most[-1].value / CLEAR_MARGIN &&
	    lead_ns > (most->member->step_ns ?: most->member->duration_ns) / WORTHWHILE_SHARE) {
		group->evidence = LAG_GPU_TIME;
		group->slowest = most->member;
		group->slowest_ns = most->value;
		group->others_ns = median_of(sorted, others);
	}
	free(sorted);
}

static void find_slowest(struct rank_group *group, const struct catalog *catalog)
{
	/* The work that one is still waiting for has no times, and may be the most. */
	bool communicates = false, still_waits = false;
	struct rank_group comparable = comparable_members(group, catalog);

	array_each(member, &group->members) {
		communicates |= (*member)->collectives != 0;
		still_waits |= catalog_has_open_wait(catalog, (*member)->id);
		if ((*member)->is_waited_for)
			group->slowest = *member;
	}
	if (group->slowest)
		group->evidence = communicates ? LAG_COLLECTIVES : LAG_IDLE_CAUSES;
	else if (!communicates && !still_waits && comparable.members.count > 1)
		find_most_gpu_time(group, &comparable);
	array_free(&comparable.members);
}

uint32_t rank_group_missing(const struct rank_group *group, const struct summary *summary,
			    struct rank_numbers *missing)
{
	uint32_t size = 0, next = 0;

	array_each(member, &group->members) {
		const struct process *process = catalog_process(summary->catalog, (*member)->id);

		if (process->rank >= RANKS_MAX || summary->view->selection.pid)
			return 0;
		size = MAX(size, MIN(process->world_size, RANKS_MAX));
		if ((*member)->collectives)
			size = MAX(size, process->rank + 1);
	}
	/* Another program may be a rank of the same job. */
	for (size_t i = 0; i <= group->members.count && size > summary->catalog->processes.count;
	     i++) {
		uint32_t rank =
			i < group->members.count ?
				catalog_process(summary->catalog, group->members.items[i]->id)
					->rank :
				size;

		for (; next < MIN(rank, size); next++)
			array_push(&missing->numbers, next);
		next = rank + 1;
	}
	return size;
}

void rank_groups_find(struct rank_groups *found, const struct summary *summary)
{
	array_each(process, &summary->processes) {
		if (*process)
			add_member(found, summary->catalog, *process);
	}
	array_each(group, &found->groups) {
		if (group->members.count > 1)
			find_slowest(group, summary->catalog);
	}
}

void rank_groups_free(struct rank_groups *found)
{
	array_each(group, &found->groups)
		array_free(&group->members);
	array_free(&found->groups);
}
