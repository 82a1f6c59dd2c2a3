// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/unreturned.h"

#include "model/cuda_call.h"
#include "model/last_launches.h"

/* Any trace of a running job may end inside a wait. */
#define STUCK_MIN_NS (2 * NS_PER_S)
#define STUCK_FACTOR 2

struct process_calls {
	struct last_launches launches;
	uint64_t longest_ns; /* of those that returned */
	bool was_listed;     /* by the recording itself */
};

static void note_stuck(struct unreturned *calls, const struct process_calls *process,
		       const struct call *call)
{
	struct evidence found[1 + LAST_LAUNCHES];
	size_t count = last_launches_evidence(&process->launches, call, call->end_ns, found);

	for (size_t i = 0; i < count; i++)
		array_push(&calls->found, found[i]);
}

static void take_call(struct observer *observer, const struct resolved_call *resolved)
{
	struct unreturned *calls = container_of(observer, struct unreturned, observer);
	const struct call *call = resolved->call;
	struct process_calls *process = array_at(&calls->processes, call->process);
	uint64_t ns = call->end_ns - call->start_ns;

	if (likely(!(call->flags & CALL_UNFINISHED)))
		process->longest_ns = MAX(process->longest_ns, resolved->is_wait ? ns : 0);
	else if (resolved->feeds_gpu && ns >= STUCK_MIN_NS &&
		 ns / STUCK_FACTOR > process->longest_ns)
		note_stuck(calls, process, call);
	if (call_is_launch(call) && !(call->flags & CALL_IMPLIED))
		last_launches_add(&process->launches, call);
}

void unreturned_init(struct unreturned *calls)
{
	*calls = (struct unreturned){ .observer.resolved = take_call };
}

/* A later period of the process shows that it went on. */
static bool is_in_last_period(const struct catalog *catalog, const struct evidence *wait)
{
	const struct gap *gap;

	for (size_t i = 0; (gap = catalog_gap(catalog, wait->process, i)); i++) {
		if (gap->end_ns > wait->start_ns)
			return false;
	}
	return true;
}

void unreturned_report(struct unreturned *calls, struct catalog *catalog)
{
	bool is_news = false;

	array_each(found, &calls->found)
		calls->processes.items[found->process].was_listed =
			catalog_has_open_wait(catalog, found->process);
	array_each(found, &calls->found) {
		if (found->kind == EVIDENCE_OPEN_WAIT)
			is_news = !calls->processes.items[found->process].was_listed &&
				  is_in_last_period(catalog, found);
		if (is_news)
			array_push(&catalog->evidence, *found);
	}
}

void unreturned_free(struct unreturned *calls)
{
	array_each(process, &calls->processes)
		last_launches_free(&process->launches);
	array_free(&calls->processes);
	array_free(&calls->found);
}
