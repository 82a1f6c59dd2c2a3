// SPDX-License-Identifier: BSD-2-Clause
#include "ranks/matching.h"

#include <sys/queue.h>

#include "model/collective.h"
#include "ranks/meetings.h"

/* Ends that are one instant differ by this, and by this share of a long transfer. */
#define TOGETHER_NS (200 * NS_PER_US)
#define TOGETHER_SHARE 20
/* How long after a collective's first end we wait for the rest, where nothing else limits that. */
#define STRAGGLING_NS NS_PER_S
#define ROOT_AHEAD_NS (30 * NS_PER_S)
#define OPEN_KERNELS_MAX (1 << 18)
/* How far one rank may be behind in a communicator's collectives. */
#define SEARCHED_MAX 1024

/* One collective, with its kernel on each rank so far. */
struct instance {
	TAILQ_ENTRY(instance) link;
	struct communicator *communicator; /* NULL once it is split */
	uint64_t serial;
	ARRAY(struct kernel *) kernels; /* the first ended first */
};

struct communicator {
	struct communicator_key {
		uint64_t id;
		uint64_t program; /* with no id, in a live trace: a host may run several jobs */
	} key;
	TAILQ_HEAD(instances, instance) open;
};

struct member {
	struct member_key {
		const struct communicator *communicator;
		uint64_t gpu;
	} key;
	uint64_t serial;    /* of the last collective that it joined */
	struct spent spent; /* by the end of that */
};

static uint64_t together_ns(const struct kernel *kernel)
{
	return TOGETHER_NS + span_length_ns(kernel->placed) / TOGETHER_SHARE;
}

static bool belongs(const struct splitting *splitting, const struct instance *instance,
		    const struct kernel *kernel)
{
	const struct kernel *first = instance->kernels.items[0];
	const struct collective *a = first->what, *b = kernel->what;
	uint64_t end_ns = first->placed.end_ns;
	uint64_t slack_ns = MAX(rank_clock_slack_ns(&kernel->rank->clock, end_ns),
				rank_clock_slack_ns(&first->rank->clock, end_ns));

	if (a->operation != b->operation ||
	    (a->sequence && b->sequence && a->sequence != b->sequence))
		return false;
	if (collective_has_root(a->operation))
		return rank_was_recorded(splitting, kernel->rank, end_ns);
	if (kernel->placed.start_ns > end_ns + slack_ns)
		return false;
	if (a->communicator && a->operation)
		return true;
	return (a->operation || first->split.name == kernel->split.name) &&
	       kernel->placed.end_ns <=
		       end_ns + slack_ns + MIN(together_ns(first), together_ns(kernel));
}

static int by_start(const void *a, const void *b)
{
	const struct kernel *left = *(struct kernel *const *)a, *right = *(struct kernel *const *)b;

	return ORDER_OF(left->placed.start_ns, right->placed.start_ns) ?:
		       ORDER_OF(left->split.process, right->split.process);
}

/* One thing must account for half of the delay. */
static unsigned int spent_more_on(const struct kernel *late, const struct kernel *usual)
{
	unsigned int most = SPENT_UNTOLD;
	uint64_t most_ns = late->split.late_ns / 2;

	for (unsigned int i = 0; i < SPENT_COUNT; i++) {
		uint64_t more_ns = time_since(late->since_met.ns[i], usual->since_met.ns[i]);

		if (more_ns > most_ns) {
			most = i;
			most_ns = more_ns;
		}
	}
	return most;
}

static void split_together(struct splitting *splitting, struct instance *instance)
{
	struct kernel **kernels = instance->kernels.items;
	size_t count = instance->kernels.count;
	uint64_t usual_end_ns = kernels[(count - 1) / 2]->placed.end_ns;
	const struct kernel *usual;
	struct kernel *last;

	array_sort(&instance->kernels, by_start);
	usual = kernels[(count - 1) / 4];
	last = kernels[count - 1];
	for (size_t i = 0; i < count; i++) {
		kernel_meet(splitting, kernels[i], last);
		kernels[i]->split.late_ns =
			time_since(kernels[i]->placed.start_ns, usual->placed.start_ns);
		if (collective_ends_together(last->what->operation))
			rank_clock_follow_drift(
				&kernels[i]->rank->clock, usual_end_ns,
				(int64_t)(kernels[i]->placed.end_ns - usual_end_ns));
	}
	last->split.last_by_ns =
		count > 1 ? last->placed.start_ns - kernels[count - 2]->placed.start_ns : 0;
	last->split.late_by = spent_more_on(last, usual);
	meetings_tell(splitting, kernels, count, NULL);
}

/* Those that only receive wait for the root. Any other waits for the last that came as it ran. */
static void split_rooted(struct splitting *splitting, struct instance *instance)
{
	enum collective_operation operation = instance->kernels.items[0]->what->operation;
	struct kernel *sender = NULL;

	array_sort(&instance->kernels, by_start);
	array_each(kernel, &instance->kernels) {
		if ((*kernel)->what->peer != RANK_NONE &&
		    (*kernel)->what->peer == (*kernel)->what->place &&
		    (operation == COLLECTIVE_BROADCAST || operation == COLLECTIVE_SCATTER))
			sender = *kernel;
	}
	array_each(entry, &instance->kernels) {
		struct kernel *kernel = *entry, *awaited = sender;
		size_t arrived = array_bisect(other, &instance->kernels,
					      (*other)->placed.start_ns <= kernel->placed.end_ns);

		if (!sender || kernel == sender)
			awaited = instance->kernels.items[arrived - 1];
		kernel_meet(splitting, kernel, instance->kernels.items[0]);
		kernel_meet(splitting, kernel, awaited);
		awaited->split.late_ns = MAX(awaited->split.late_ns, kernel->split.waiting_ns);
	}
	meetings_tell(splitting, instance->kernels.items, instance->kernels.count, sender);
}

static void split(struct matching *matching, struct splitting *splitting, struct instance *instance)
{
	bool is_matched = instance->kernels.count > 1;

	TAILQ_REMOVE(&instance->communicator->open, instance, link);
	instance->communicator = NULL;
	if (is_matched && collective_has_root(instance->kernels.items[0]->what->operation))
		split_rooted(splitting, instance);
	else if (is_matched)
		split_together(splitting, instance);
	matching->open_kernels -= instance->kernels.count;
	array_each(kernel, &instance->kernels) {
		(*kernel)->split.serial = is_matched ? instance->serial : 0;
		kernel_release(splitting, *kernel);
	}
	array_free(&instance->kernels);
}

static void expire(struct matching *matching, struct splitting *splitting, uint64_t now_ns)
{
	struct instance *instance;

	while ((instance = heap_pop_until(&matching->deadlines,
					  matching->open_kernels > OPEN_KERNELS_MAX ? TIME_NEVER :
										      now_ns))) {
		if (instance->communicator)
			split(matching, splitting, instance);
		free(instance);
	}
}

static uint64_t patience_ns(const struct kernel *first)
{
	if (collective_has_root(first->what->operation))
		return ROOT_AHEAD_NS;
	if (first->what->communicator && first->what->operation)
		return STRAGGLING_NS;
	return together_ns(first) + rank_clock_slack_ns(&first->rank->clock, first->placed.end_ns);
}

static struct instance *begin_instance(struct matching *matching, struct splitting *splitting,
				       struct communicator *communicator,
				       const struct kernel *first)
{
	struct instance *instance = alloc_new(struct instance);

	instance->communicator = communicator;
	instance->serial = ++splitting->serials;
	TAILQ_INSERT_TAIL(&communicator->open, instance, link);
	heap_push(&matching->deadlines, first->placed.end_ns + patience_ns(first), instance);
	return instance;
}

/* The oldest that it belongs to, of those after its rank's last. */
static struct instance *find_instance(const struct splitting *splitting,
				      struct communicator *communicator,
				      const struct member *member, const struct kernel *kernel)
{
	struct instance *instance, *found = NULL;
	size_t searched = 0;

	TAILQ_FOREACH_REVERSE(instance, &communicator->open, instances, link)
	{
		if (instance->serial <= member->serial || searched++ == SEARCHED_MAX)
			break;
		if (belongs(splitting, instance, kernel))
			found = instance;
	}
	return found;
}

static struct communicator *communicator_of(struct matching *matching,
					    const struct catalog *catalog,
					    const struct kernel *kernel)
{
	struct communicator_key key = { kernel->what->communicator };
	struct communicator *communicator;

	if (!key.id && catalog->trace.source == SOURCE_LIVE)
		key.program = catalog_process(catalog, kernel->split.process)->name;
	communicator = map_obtain(&matching->communicators, &key, struct communicator);
	if (TAILQ_EMPTY(&communicator->open))
		TAILQ_INIT(&communicator->open);
	return communicator;
}

void matching_add(struct matching *matching, struct splitting *splitting, struct kernel *kernel,
		  const struct spent *spent)
{
	struct communicator *communicator = communicator_of(matching, splitting->catalog, kernel);
	struct member_key key = { communicator, kernel->gpu };
	struct member *member = map_obtain(&matching->members, &key, struct member);
	struct instance *instance;

	expire(matching, splitting, time_since(kernel->placed.end_ns, 1));
	instance = find_instance(splitting, communicator, member, kernel) ?:
			   begin_instance(matching, splitting, communicator, kernel);
	for (unsigned int i = 0; i < SPENT_COUNT; i++)
		kernel->since_met.ns[i] = time_since(kernel->at_start.ns[i], member->spent.ns[i]);
	kernel->split.is_first = !member->serial;
	member->serial = instance->serial;
	member->spent = *spent;
	kernel->references++;
	matching->open_kernels++;
	array_push(&instance->kernels, kernel);
	if (instance->kernels.count == kernel->what->size)
		split(matching, splitting, instance);
}

void matching_finish(struct matching *matching, struct splitting *splitting)
{
	expire(matching, splitting, TIME_NEVER);
	heap_free(&matching->deadlines);
	map_free(&matching->members);
	map_free(&matching->communicators);
}
