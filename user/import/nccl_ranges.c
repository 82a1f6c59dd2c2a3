// SPDX-License-Identifier: BSD-2-Clause
#include "import/nccl_ranges.h"

#include "model/collective.h"

/* A communicator, as its process's calls that make or end it describe it. */
struct membership {
	uint64_t communicator;
	uint32_t size, place;
};

struct assignment {
	struct table *table;
	struct map memberships;
	ARRAY(struct collective) group;
	__typeof__(((struct table *)NULL)->collectives) more; /* a kernel's, after its first */
	size_t budget;					      /* real ranges do not overlap */
};

void nccl_ranges_add(struct profile *profile, struct table *table, const char *name,
		     struct table_span span, struct collective what)
{
	int nesting = !strcmp(name, "ncclGroupStart") - !strcmp(name, "ncclGroupEnd");

	/* PyTorch's own ranges begin with nccl: too. */
	if (what.communicator || what.bytes)
		what.operation = collective_named(name);
	if (!nesting && !what.operation && !what.size)
		return;
	array_push(&table->nccl_ranges, (struct table_nccl_range){ span.start_ns, span.end_ns, what,
								   span.tid, nesting });
	profile->rows++;
}

static int by_thread_and_start(const void *a, const void *b)
{
	const struct table_nccl_range *left = a, *right = b;

	return ORDER_OF(left->tid, right->tid) ?: ORDER_OF(left->start_ns, right->start_ns);
}

/* That of the first communication kernel that was launched within the range; or NULL. */
static struct table_collective *first_launched(struct assignment *assignment,
					       const struct table_nccl_range *range)
{
	const struct table *table = assignment->table;

	for (size_t i = array_bisect(call, &table->calls, call->start_ns < range->start_ns);
	     assignment->budget && i < table->calls.count; i++, assignment->budget--) {
		const struct table_call *call = &table->calls.items[i];
		struct table_collective *entry =
			call->op_count == 1 ? table_find_collective(table, call->first_op) : NULL;

		if (call->start_ns > range->end_ns)
			break;
		if (entry && call->tid == range->tid)
			return entry;
	}
	return NULL;
}

/* A group with several communicators launches a kernel for each, in an order that is NCCL's. */
static void assign_group(struct assignment *assignment, const struct table_nccl_range *last)
{
	struct collective *group = assignment->group.items;
	const struct membership *own = map_find(&assignment->memberships, &group->communicator);
	struct table_collective *entry = first_launched(assignment, last);
	size_t count;

	array_each(what, &assignment->group) {
		if (what->communicator != group->communicator)
			return;
		what->size = own ? own->size : 0;
		what->place = own ? own->place : RANK_NONE;
	}
	if (!entry || entry->has_place)
		return;
	count = collective_group_simplify(group, assignment->group.count);
	/* With no rank of its own, a send has no counterpart, and may be part of an all-to-all. */
	if (collective_is_pairwise(group->operation) && group->place == RANK_NONE) {
		*group = (struct collective){ .communicator = group->communicator,
					      .bytes = collective_group_bytes(group, count),
					      .place = RANK_NONE,
					      .peer = RANK_NONE };
		count = 1;
	}
	*entry = (struct table_collective){ *group, entry->key, .has_place = true };
	for (size_t i = 1; i < count; i++)
		array_push(&assignment->more,
			   (struct table_collective){ group[i], entry->key, .has_place = true });
}

static void note_memberships(struct assignment *assignment)
{
	array_each(range, &assignment->table->nccl_ranges) {
		const struct collective *what = &range->what;

		if (what->communicator && what->place < what->size)
			*map_obtain(&assignment->memberships, &what->communicator,
				    struct membership) =
				(struct membership){ what->communicator, what->size, what->place };
	}
}

void nccl_ranges_assign(struct table *table)
{
	struct assignment assignment = { table, .budget = 16 * table->calls.count };
	uint32_t tid = 0;
	int depth = 0;

	note_memberships(&assignment);
	array_sort(&table->nccl_ranges, by_thread_and_start);
	array_each(range, &table->nccl_ranges) {
		if (range->tid != tid)
			assignment.group.count = depth = 0;
		tid = range->tid;
		depth = MAX(depth + range->nesting, 0);
		if (range->what.operation)
			array_push(&assignment.group, range->what);
		if (depth || !assignment.group.count)
			continue;
		assign_group(&assignment, range);
		assignment.group.count = 0;
	}
	array_each(entry, &assignment.more)
		array_push(&table->collectives, *entry);
	array_sort(&table->collectives, table_collective_compare);
	array_free(&assignment.more);
	array_free(&assignment.group);
	map_free(&assignment.memberships);
	array_free(&table->nccl_ranges);
}
