// SPDX-License-Identifier: BSD-2-Clause
#include "ranks/collectives.h"

#include "model/collective.h"
#include "ranks/matching.h"
#include "ranks/pairs.h"
#include "ranks/unseen_hangs.h"

struct collectives {
	struct observer observer;
	struct catalog *catalog;
	const struct view *view;
	struct splitting splitting;
	struct map launched; /* kernels that have not started, by their serials */
	struct heap running; /* the others, by their ends on the clock that the ranks share */
	struct matching matching;
	struct pairs pairs;
	struct positions positions;
	bool is_finished;
	/* Of the call in hand. */
	const struct collective *announced;
	size_t announced_count;
	uint64_t first_serial, end_serial;
};

/* A rank with its work, which is taken in the order of its starts. */
struct rank_work {
	struct rank rank;
	struct heap running; /* its kernels, by their ends on its own clock */
	struct spent spent;
	uint64_t busy_until_ns, computing_until_ns, communicating_until_ns;
	uint64_t communicating_ns, busy_ns;
};

struct launched_kernel {
	uint64_t serial;
	struct kernel *kernel;
};

static struct collectives *collectives_from(struct observer *observer)
{
	return container_of(observer, struct collectives, observer);
}

static inline struct rank_work *work_of(struct rank *rank)
{
	return container_of(rank, struct rank_work, rank);
}

static inline struct rank *rank_of(struct collectives *collectives, uint32_t process)
{
	struct rank **slot = array_at(&collectives->splitting.ranks, process), *rank = *slot;

	if (unlikely(!rank)) {
		rank = *slot = &alloc_new(struct rank_work)->rank;
		rank->process = rank->totals.job = process;
		rank->clock.corrected_at_ns =
			catalog_process(collectives->catalog, process)->start_ns;
	}
	return rank;
}

static void take_resolved(struct observer *observer, const struct resolved_call *resolved)
{
	struct collectives *collectives = collectives_from(observer);

	positions_take_call(&collectives->positions, collectives->catalog, resolved);
	if (likely(!collectives->catalog->collectives.count))
		return;
	collectives->announced = catalog_collectives(collectives->catalog, resolved->call,
						     &collectives->announced_count);
	collectives->first_serial = resolved->first_serial;
	collectives->end_serial = resolved->first_serial + resolved->call->op_count;
}

static void take_thread_span(struct observer *observer, const struct thread_span *span)
{
	positions_take_span(&collectives_from(observer)->positions, span);
}

/* Its records, and how many they are. */
static size_t find_announced(const struct collectives *collectives, uint64_t serial,
			     const struct collective **found)
{
	const struct collective *all = collectives->announced;
	uint64_t op = serial - collectives->first_serial;
	size_t count = serial < collectives->end_serial ? collectives->announced_count : 0;
	size_t first = bisect(i, 0, count, all[i].op < op);
	size_t after = bisect(i, first, count, all[i].op <= op);

	if (after > first)
		*found = &all[first];
	return after - first;
}

static __attribute__((noinline)) struct kernel *
kernel_new(struct collectives *collectives, struct rank *rank, const struct activity *activity,
	   struct span span, enum collective_operation by_name)
{
	const struct collective unknown = { .operation = by_name,
					    .place = RANK_NONE,
					    .peer = RANK_NONE };
	const struct collective *what = &unknown;
	size_t announced = find_announced(collectives, activity->serial, &what);
	size_t count = what == &unknown ? 1 : announced;
	struct kernel *kernel = alloc_zeroed(sizeof(*kernel) + count * sizeof(*what));

	kernel->split = (struct collective_split){ rank->process,     activity->stack,
						   activity->op.name, what->operation,
						   .span = span,      .late_by = SPENT_NOT_LAST };
	kernel->rank = rank;
	kernel->gpu = activity->op.gpu;
	kernel->references = 1;
	kernel->count = count;
	for (size_t i = 0; i < count; i++) {
		kernel->what[i] = what[i];
		kernel->split.bytes += what[i].bytes;
	}
	return kernel;
}

static void take_op(struct observer *observer, const struct activity *activity,
		    const struct call *launch)
{
	struct collectives *collectives = collectives_from(observer);
	const struct op *op = &activity->op;
	enum collective_operation operation;

	if (!catalog_op_communicates(collectives->catalog, op, &operation))
		return;
	map_obtain(&collectives->launched, &activity->serial, struct launched_kernel)->kernel =
		kernel_new(
			collectives,
			rank_of(collectives, catalog_gpu(collectives->catalog, op->gpu)->process),
			activity, view_clip(collectives->view, op->start_ns, op->end_ns),
			operation);
}

/* Work that was taken counts whole in work->spent, though it may run on after this time. */
static struct spent spent_by(const struct rank_work *work, uint64_t time_ns)
{
	struct spent spent = work->spent;
	uint64_t *ns = spent.ns;
	uint64_t busy_ns = time_since(work->busy_ns, time_since(work->busy_until_ns, time_ns));

	ns[SPENT_COMPUTING] =
		time_since(ns[SPENT_COMPUTING], time_since(work->computing_until_ns, time_ns));
	ns[SPENT_COMMUNICATING] = time_since(busy_ns, ns[SPENT_COMPUTING]);
	return spent;
}

static void note_ends_until(struct rank_work *work, uint64_t time_ns)
{
	struct kernel *kernel;

	while ((kernel = heap_pop_until(&work->running, time_ns)))
		kernel->at_end = spent_by(work, kernel->split.span.end_ns);
}

static void take_idle(struct observer *observer, const struct idle_piece *piece)
{
	struct collectives *collectives = collectives_from(observer);
	struct rank_work *work;

	/* One process alone is late for nobody. */
	if (collectives->catalog->processes.count <= 1)
		return;
	work = work_of(rank_of(collectives, piece->process));
	note_ends_until(work, piece->start_ns);
	work->spent.ns[piece->cause] += piece->end_ns - piece->start_ns;
}

static __attribute__((noinline)) void
start_kernel(struct collectives *collectives, struct rank_work *work, const struct timeline_op *op)
{
	struct launched_kernel *launched = map_find(&collectives->launched, &op->serial);
	struct kernel *kernel;

	if (!launched)
		return;
	kernel = launched->kernel;
	map_delete(&collectives->launched, launched);
	work->communicating_ns += span_extend_union(&work->communicating_until_ns, op->span);
	kernel->at_start = spent_by(work, op->span.start_ns);
	heap_push(&work->running, op->span.end_ns, kernel);
	heap_push(&collectives->running,
		  MAX(rank_clock_to_shared(&work->rank.clock, op->span).end_ns, op->span.start_ns),
		  kernel);
}

static void take_started(struct observer *observer, const struct timeline_op *op)
{
	struct collectives *collectives = collectives_from(observer);
	struct rank_work *work = work_of(rank_of(collectives, op->process));

	if (unlikely(work->running.entries.count))
		note_ends_until(work, time_since(op->span.start_ns, 1));
	work->busy_ns += timeline_op_busy_ns(op);
	work->busy_until_ns = timeline_op_busy_until_ns(op);
	if (op->communicates)
		start_kernel(collectives, work, op);
	else
		work->spent.ns[SPENT_COMPUTING] +=
			span_extend_union(&work->computing_until_ns, op->span);
}

static void end_kernel(struct collectives *collectives, struct kernel *kernel)
{
	struct splitting *splitting = &collectives->splitting;
	struct collective_split *split = &kernel->split;

	note_ends_until(work_of(kernel->rank), split->span.end_ns);
	split->hidden_ns = MIN(time_since(kernel->at_end.ns[SPENT_COMPUTING],
					  kernel->at_start.ns[SPENT_COMPUTING]),
			       span_length_ns(split->span));
	kernel->placed = rank_clock_to_shared(&kernel->rank->clock, split->span);
	if (catalog_process(collectives->catalog, split->process)->flags & PROCESS_CLOCK_IN_DOUBT) {
		kernel_release(splitting, kernel);
		return;
	}
	if (collective_has_known_peer(kernel->what)) {
		for (uint32_t i = 0; i < kernel->count; i++) {
			if (collective_has_known_peer(&kernel->what[i]) &&
			    kernel->what[i].peer != kernel->what[i].place)
				pairs_add(&collectives->pairs, splitting, kernel, &kernel->what[i]);
		}
	} else {
		if (collective_is_pairwise(kernel->what->operation))
			*kernel->what =
				(struct collective){ .communicator = kernel->what->communicator };
		matching_add(&collectives->matching, splitting, kernel, &kernel->at_end);
	}
	kernel_release(splitting, kernel);
}

static void take_settled(struct observer *observer, uint64_t time_ns)
{
	struct collectives *collectives = collectives_from(observer);
	struct kernel *kernel;

	while ((kernel = heap_pop_until(&collectives->running, time_ns)))
		end_kernel(collectives, kernel);
	if (time_ns != TIME_NEVER)
		return;
	if (!collectives->is_finished) {
		positions_finish(&collectives->positions, collectives->catalog);
		unseen_hangs_add(&collectives->positions, collectives->catalog);
	}
	collectives->is_finished = true;
	matching_finish(&collectives->matching, &collectives->splitting);
	pairs_finish(&collectives->pairs, &collectives->splitting);
}

struct collectives *collectives_new(struct catalog *catalog, const struct view *view)
{
	struct collectives *collectives = alloc_new(struct collectives);

	*collectives = (struct collectives){ .observer = { .op = take_op,
							   .settled = take_settled,
							   .resolved = take_resolved,
							   .thread_span = take_thread_span,
							   .idle = take_idle,
							   .op_started = take_started },
					     .catalog = catalog,
					     .view = view,
					     .splitting.catalog = catalog };
	return collectives;
}

struct observer *collectives_observer(struct collectives *collectives)
{
	return &collectives->observer;
}

void collectives_add_listener(struct collectives *collectives, struct split_listener *listener)
{
	array_push(&collectives->splitting.listeners, listener);
}

struct collective_totals collectives_of(const struct collectives *collectives, uint32_t process)
{
	struct rank *rank = array_get(&collectives->splitting.ranks, process);
	struct collective_totals totals = { .job = process };
	const struct rank_work *work;

	if (!rank)
		return totals;
	work = work_of(rank);
	totals = rank->totals;
	totals.job = rank_job(&collectives->splitting, process);
	totals.hidden_ns =
		time_since(work->communicating_ns + work->spent.ns[SPENT_COMPUTING], work->busy_ns);
	totals.ends_compared = rank->clock.ends_compared;
	totals.end_error_ns = rank->clock.end_errors_ns / MAX(totals.ends_compared, 1);
	return totals;
}

struct hangs collectives_hangs(const struct collectives *collectives, const uint64_t *lost)
{
	return hangs_find(&collectives->positions, collectives->catalog, lost);
}

const struct rank_position *collectives_position_of(const struct collectives *collectives,
						    uint32_t process)
{
	static const struct rank_position unseen = { .status = THREAD_UNSEEN };

	return process < collectives->positions.by_process.count ?
		       &collectives->positions.by_process.items[process] :
		       &unseen;
}

void collectives_free(struct collectives *collectives)
{
	struct launched_kernel *launched;

	if (!collectives)
		return;
	map_each(launched, &collectives->launched)
		free(launched->kernel);
	collectives->splitting.listeners.count = 0;
	collectives->is_finished = true;
	take_settled(&collectives->observer, TIME_NEVER);
	array_each(rank, &collectives->splitting.ranks) {
		if (!*rank)
			continue;
		heap_free(&work_of(*rank)->running);
		free(work_of(*rank));
	}
	array_free(&collectives->splitting.ranks);
	array_free(&collectives->splitting.listeners);
	map_free(&collectives->launched);
	heap_free(&collectives->running);
	positions_free(&collectives->positions);
	free(collectives);
}
