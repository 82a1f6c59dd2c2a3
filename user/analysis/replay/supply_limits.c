// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/supply_limits.h"

#include "analysis/replay/loader_delays.h"

#define SUPPLIERS_MAX 256
#define PENDING_MAX 1024
/* Where the loop waited for more of a period than this, the arrivals keep its pace already. */
#define AWAITED_SHARE_MAX 0.05

/* As of its last record. */
struct known_supplier {
	uint32_t tid, site;
	uint32_t fence, consumer; /* the thread that the fence was taken from */
	uint64_t time_ns;
	double awaited_ns;
};

void supply_limits_add(struct supply_limits *limits, const struct supply *supply)
{
	if (limits->pending.count < PENDING_MAX)
		array_push(&limits->pending, *supply);
}

static struct known_supplier *obtain_supplier(struct supply_limits *limits,
					      struct schedule *schedule, uint32_t tid)
{
	struct known_supplier *oldest = limits->suppliers.items;

	array_each(known, &limits->suppliers) {
		if (known->tid == tid)
			return known;
		oldest = known->time_ns < oldest->time_ns ? known : oldest;
	}
	if (limits->suppliers.count < SUPPLIERS_MAX) {
		array_push(&limits->suppliers,
			   (struct known_supplier){ tid, .fence = schedule_new_fence(schedule) });
		return array_last(&limits->suppliers);
	}
	*oldest = (struct known_supplier){ tid, .fence = oldest->fence };
	return oldest;
}

/* Those at one line that have had a record within this one's last two periods, itself included. */
static uint32_t count_peers(const struct supply_limits *limits, const struct known_supplier *own,
			    uint64_t now_ns)
{
	uint64_t since_ns = time_since(own->time_ns, time_since(now_ns, own->time_ns));
	uint32_t peers = 0;

	array_each(other, &limits->suppliers)
		peers += other->site == own->site && other->time_ns >= since_ns;
	return peers;
}

static struct delay_part part_of(const struct catalog *catalog, const struct supply *supply,
				 uint32_t site, uint64_t work_ns)
{
	bool is_worker = loader_delay_is_worker(catalog, supply->waits_at);
	struct idle_piece piece = { .cause = is_worker ? IDLE_DATA_LOADER : IDLE_LOCK,
				    .holder_stack = supply->works_at ?: supply->waits_at };

	return (struct delay_part){ { DELAY_SUPPLY, site },
				    piece.cause,
				    idle_sites_holder(catalog, &piece),
				    .is_first = true,
				    .start_ns = supply->time_ns,
				    .supplying_ns = work_ns };
}

bool supply_limits_apply(struct supply_limits *limits, const struct supply *supply,
			 struct supply_point point, struct delay_part *part)
{
	const struct host_thread *own = host_threads_find(point.threads, supply->supplier);
	struct schedule *schedule = point.schedule;
	uint32_t thread = point.thread->fence;
	double now_ns = schedule_time(schedule, thread), period_ns, work_ns;
	struct known_supplier *known;
	bool holds;

	if (own && !own->minor)
		return false;
	known = obtain_supplier(limits, schedule, supply->supplier);
	known->site = catalog_site_of(point.catalog, supply->waits_at);
	period_ns = now_ns - schedule_time(schedule, known->fence);
	work_ns = MIN((double)supply->work_ns, period_ns);
	holds = known->consumer && work_ns > 0 &&
		limits->awaited_ns - known->awaited_ns < period_ns * AWAITED_SHARE_MAX &&
		!host_threads_run_beside(point.threads, point.thread->tid, known->consumer);
	if (holds) {
		struct task *task =
			host_thread_add_task(point.thread, schedule, thread, now_ns, now_ns);

		task->kind = TASK_DELAY;
		task->fence = known->fence;
		task->length_ns = work_ns;
		*part = part_of(point.catalog, supply, known->site,
				(uint64_t)work_ns /
					MAX(count_peers(limits, known, supply->time_ns), 1));
	}
	schedule_assign(schedule, known->fence, thread);
	known->consumer = point.thread->tid;
	known->time_ns = supply->time_ns;
	known->awaited_ns = limits->awaited_ns;
	return holds;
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
	array_free(&limits->pending);
}
