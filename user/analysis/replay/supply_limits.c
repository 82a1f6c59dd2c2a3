// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/supply_limits.h"

#include "analysis/replay/loader_delays.h"
#include "base/text.h"

#define SUPPLIERS_MAX 256
#define KINDS_MAX 64
#define PENDING_MAX 1024
#define FRAMES_SEARCHED_MAX 256
/* Another supplier takes the example's place once that has been silent for this long. */
#define SILENT_GAPS 2
#define SILENCE_MIN_NS (200 * NS_PER_MS)
/* Where the loop waited for more of a period than this, the arrivals keep its pace already. */
#define AWAITED_SHARE_MAX 0.05

/* The suppliers that run one function, as a pool's do. */
struct supplier_kind {
	uint32_t function, file;
	uint32_t site; /* stands for them all */
	bool is_needed;
	/* The one whose work stands for that of each, and the time of its last record. */
	uint32_t example;
	uint64_t example_ns;
	bool example_is_needed;
};

struct known_supplier {
	uint32_t tid;
	uint64_t time_ns; /* of its last record */
	/* As of the last time that the loop woke it. */
	uint32_t fence, consumer; /* the thread that the fence was taken from; 0 if none yet */
	double awaited_ns;
	double work_ns; /* since then */
};

void supply_limits_add(struct supply_limits *limits, const struct supply *supply)
{
	if (limits->pending.count < PENDING_MAX)
		array_push(&limits->pending, *supply);
}

/* The function that a thread or process was started on. A fork keeps its parent's frames too. */
static uint32_t entry_frame(const struct catalog *catalog, uint32_t stack)
{
	for (int left = FRAMES_SEARCHED_MAX; left-- && catalog_frame(catalog, stack)->caller;) {
		uint32_t caller = catalog_frame(catalog, stack)->caller;
		const char *file = catalog_text(catalog, catalog_frame(catalog, caller)->file);
		const char *function =
			catalog_text(catalog, catalog_frame(catalog, caller)->function);

		if ((text_ends_with(file, "/threading.py") ||
		     text_ends_with(file, "multiprocessing/process.py")) &&
		    (!strcmp(function, "run") || text_starts_with(function, "_bootstrap")))
			break;
		stack = caller;
	}
	return stack;
}

/* NULL if there are too many. */
static struct supplier_kind *obtain_kind(struct supply_limits *limits,
					 const struct catalog *catalog, uint32_t stack)
{
	uint32_t entry = stack ? entry_frame(catalog, stack) : 0;
	const struct frame *frame = entry ? catalog_frame(catalog, entry) : &(struct frame){ 0 };

	array_each(kind, &limits->kinds) {
		if (kind->function == frame->function && kind->file == frame->file)
			return kind;
	}
	if (limits->kinds.count == KINDS_MAX)
		return NULL;
	array_push(&limits->kinds,
		   (struct supplier_kind){ frame->function, frame->file,
					   catalog_site_of(catalog, entry),
					   loader_delay_is_worker(catalog, entry) });
	return array_last(&limits->kinds);
}

static struct known_supplier *obtain_supplier(struct supply_limits *limits,
					      struct schedule *schedule,
					      const struct supply *supply)
{
	struct known_supplier *oldest = limits->suppliers.items;
	struct known_supplier added = { supply->supplier, .time_ns = supply->time_ns };

	array_each(known, &limits->suppliers) {
		if (known->tid == added.tid)
			return known;
		oldest = known->time_ns < oldest->time_ns ? known : oldest;
	}
	if (limits->suppliers.count < SUPPLIERS_MAX) {
		added.fence = schedule_new_fence(schedule);
		array_push(&limits->suppliers, added);
		return array_last(&limits->suppliers);
	}
	added.fence = oldest->fence;
	*oldest = added;
	return oldest;
}

/*
 * One that the loop has just waited for is known from its start, as in each new epoch. And only
 * such a one has records while nobody wakes it.
 */
static bool is_example(struct supplier_kind *kind, const struct known_supplier *own,
		       const struct supply *supply)
{
	bool is_new = own->time_ns == supply->time_ns && !(supply->flags & SUPPLY_WOKEN);
	bool is_needed = supply->flags & SUPPLY_NEEDED;
	uint64_t silence_ns = time_since(supply->time_ns, kind->example_ns);

	if (kind->example && kind->example != own->tid && !is_new &&
	    (kind->example_is_needed || !is_needed) &&
	    silence_ns < SILENT_GAPS * time_since(supply->time_ns, own->time_ns) + SILENCE_MIN_NS)
		return false;
	kind->example = own->tid;
	kind->example_ns = supply->time_ns;
	kind->example_is_needed = is_needed;
	return true;
}

static struct delay_part part_of(const struct catalog *catalog, const struct supply *supply,
				 const struct supplier_kind *kind, uint64_t work_ns)
{
	bool is_worker = loader_delay_is_worker(catalog, supply->stack);
	struct idle_piece piece = { .cause = is_worker ? IDLE_DATA_LOADER : IDLE_LOCK,
				    .holder_stack = supply->stack };

	return (struct delay_part){ { kind->is_needed ? DELAY_SUPPLY : DELAY_POSSIBLE_SUPPLY,
				      kind->site },
				    piece.cause,
				    idle_sites_holder(catalog, &piece),
				    .counts = true,
				    .start_ns = time_since(supply->time_ns, supply->work_ns / 2),
				    .supplying_ns = work_ns,
				    .at_full_queue = supply->flags & SUPPLY_QUEUE_FULL };
}

static void hold_until_done(const struct supply_limits *limits, const struct known_supplier *known,
			    struct supply_point point, struct task *task)
{
	double period_ns = schedule_time(point.schedule, point.thread->fence) -
			   schedule_time(point.schedule, known->fence);

	if (!known->consumer ||
	    limits->awaited_ns - known->awaited_ns >= period_ns * AWAITED_SHARE_MAX ||
	    host_threads_run_beside(point.threads, point.thread->tid, known->consumer))
		return;
	task->fence = known->fence;
	task->length_ns = MIN(known->work_ns, period_ns);
}

bool supply_limits_apply(struct supply_limits *limits, const struct supply *supply,
			 struct supply_point point, struct delay_part *part, size_t *index)
{
	struct host_thread *own = host_threads_find(point.threads, supply->supplier);
	struct supplier_kind *kind = obtain_kind(limits, point.catalog, supply->stack);
	uint32_t thread = point.thread->fence;
	double now_ns = schedule_time(point.schedule, thread);
	struct known_supplier *known;
	struct task *task;

	if (own)
		own->fills_queue |= supply->flags & SUPPLY_QUEUE_FULL;
	if (!kind || (own && !own->minor))
		return false;
	kind->is_needed |= supply->flags & SUPPLY_NEEDED;
	known = obtain_supplier(limits, point.schedule, supply);
	*part = part_of(point.catalog, supply, kind,
			is_example(kind, known, supply) ? supply->work_ns : 0);
	known->time_ns = supply->time_ns;
	known->work_ns += (double)supply->work_ns;
	*index = point.schedule->tasks.count;
	task = host_thread_add_task(point.thread, point.schedule, thread, now_ns, now_ns);
	task->kind = TASK_DELAY;
	if (!(supply->flags & SUPPLY_WOKEN))
		return true;
	if (kind->is_needed)
		hold_until_done(limits, known, point, task);
	schedule_assign(point.schedule, known->fence, thread);
	known->consumer = point.thread->tid;
	known->awaited_ns = limits->awaited_ns;
	known->work_ns = 0;
	return true;
}

void supply_limits_forget(struct supply_limits *limits, struct schedule *schedule)
{
	array_each(known, &limits->suppliers)
		schedule_drop_fence(schedule, known->fence);
	limits->suppliers.count = 0;
}

void supply_limits_free(struct supply_limits *limits)
{
	array_free(&limits->suppliers);
	array_free(&limits->kinds);
	array_free(&limits->pending);
}
