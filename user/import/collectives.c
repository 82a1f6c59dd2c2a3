// SPDX-License-Identifier: BSD-2-Clause
#include "import/collectives.h"

#include <libiberty/hashtab.h>

#include "base/text.h"
#include "import/collective_clocks.h"
#include "import/nccl_ranges.h"
#include "model/collective.h"

/* Far more than any message has, and little enough not to overflow. */
#define ELEMENTS_MAX (1LL << 56)

/* By c10::ScalarType's names. */
static uint64_t element_size(const char *type)
{
	static const struct {
		const char *prefix;
		uint64_t size;
	} types[] = { { "Float8", 1 }, { "Float4", 1 }, { "Float", 4 }, { "BFloat16", 2 },
		      { "Half", 2 },   { "Double", 8 }, { "Long", 8 },	{ "Int", 4 },
		      { "Short", 2 },  { "Byte", 1 },	{ "Char", 1 },	{ "Bool", 1 } };

	for (size_t i = 0; i < LENGTH_OF(types); i++) {
		if (text_starts_with(type, types[i].prefix))
			return types[i].size;
	}
	return 0;
}

/* Groups that were split from one can share a name, so their ranks count too. */
static uint64_t communicator_of(const struct chrome_event *kernel)
{
	const char *name = chrome_text(kernel, FIELD_GROUP_NAME);
	const char *ranks = chrome_text(kernel, FIELD_GROUP_RANKS);

	if (!*name)
		return 0;
	return (uint64_t)iterative_hash(name, strlen(name), 0) << 32 |
	       iterative_hash(ranks, strlen(ranks), 0) | 1;
}

static int64_t number_below(const struct chrome_event *event, enum chrome_field field,
			    int64_t limit, int64_t fallback)
{
	int64_t number = chrome_number(event, field, -1);

	return number >= 0 && number < limit ? number : fallback;
}

void collectives_take_arguments(struct profile *profile, struct table *table,
				const struct chrome_event *kernel)
{
	struct collective what;

	if (!chrome_has(kernel, FIELD_COLLECTIVE))
		return;
	what = (struct collective){
		.communicator = communicator_of(kernel),
		.bytes = number_below(kernel, FIELD_ELEMENTS, ELEMENTS_MAX, 0) *
			 element_size(chrome_text(kernel, FIELD_ELEMENT_TYPE)),
		.operation = collective_named(chrome_text(kernel, FIELD_COLLECTIVE)),
		.size = number_below(kernel, FIELD_GROUP_SIZE, RANK_NONE, 0),
		.peer = RANK_NONE,
	};
	/* A group counts all its sends and receives as one sequence, which no two ranks share. */
	if (collective_is_pairwise(what.operation))
		what.peer = number_below(
			kernel, what.operation == COLLECTIVE_SEND ? FIELD_TO_RANK : FIELD_FROM_RANK,
			RANK_NONE, RANK_NONE);
	else if (what.operation)
		what.sequence = number_below(kernel, FIELD_SEQUENCE, INT64_MAX, 0);
	array_push(&table->collectives,
		   (struct table_collective){ what, chrome_number(kernel, FIELD_CORRELATION, 0) });
	profile->rows++;
}

static const struct profile_kernel *kernel_named(struct profile *profile, uint32_t name)
{
	struct profile_kernel *kernel = array_at(&profile->kernels, name);

	if (!kernel->is_known && name)
		kernel->communicates = collective_of_kernel(
			string_pool_text(&profile->strings, name), &kernel->operation);
	kernel->is_known = true;
	return kernel;
}

static void key_by_operation(struct profile *profile, struct table *table)
{
	__typeof__(table->collectives) by_op = { 0 };

	array_sort(&table->collectives, table_collective_compare);
	array_each(op, &table->ops) {
		const struct profile_kernel *kernel = kernel_named(profile, op->name);
		const struct table_collective *given;
		struct table_collective entry = { .what.peer = RANK_NONE };

		if (!kernel->communicates)
			continue;
		given = op->correlation ? table_find_collective(table, op->correlation) : NULL;
		entry = given ? *given : entry;
		entry.key = op - table->ops.items;
		entry.what.operation = entry.what.operation ?: kernel->operation;
		array_push(&by_op, entry);
	}
	array_free(&table->collectives);
	table->collectives = by_op;
}

/* An all-to-all runs as the kernel of sends and receives. Only PyTorch's range tells it apart. */
static void name_by_ranges(const struct profile *profile, struct table *table)
{
	size_t budget = table->calls.count; /* real ranges do not overlap */

	array_each(span, &table->spans) {
		const char *label = string_pool_text(&profile->strings, span->name);

		if (!text_starts_with(label, "nccl:") ||
		    collective_named(label) != COLLECTIVE_ALL_TO_ALL)
			continue;
		for (size_t i = array_bisect(call, &table->calls, call->start_ns < span->start_ns);
		     budget && i < table->calls.count; i++, budget--) {
			const struct table_call *call = &table->calls.items[i];
			struct table_collective *entry =
				call->op_count == 1 ? table_find_collective(table, call->first_op) :
						      NULL;

			if (call->start_ns > span->end_ns)
				break;
			if (entry && call->tid == span->tid && !entry->what.operation)
				entry->what.operation = COLLECTIVE_ALL_TO_ALL;
		}
	}
}

void collectives_assign(struct profile *profile, struct table *table, struct job_file *file)
{
	key_by_operation(profile, table);
	nccl_ranges_assign(table);
	if (table->collectives.count)
		name_by_ranges(profile, table);
	array_each(entry, &table->collectives) {
		const struct table_op *op = &table->ops.items[entry->key];
		struct collective what = entry->what;

		what.place = entry->has_place ? what.place : table->rank;
		if (!(op->flags & OP_UNTIMED))
			collective_clocks_note(file, &what, table->pid, op->start_ns, op->end_ns);
	}
}
