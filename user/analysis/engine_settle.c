// SPDX-License-Identifier: BSD-2-Clause
/* Tells of waits and of the GPUs' spans, once it is known what else those GPUs ran. */
#include "analysis/engine_state.h"

/* A GPU that this process sees under the same UUID as another one does; or NULL. */
static const struct gpu *same_gpu(struct engine *engine, uint32_t process, const struct gpu *theirs)
{
	array_each(id, &process_of(engine, process)->gpus) {
		const struct gpu *gpu = catalog_gpu(engine->catalog, *id);

		if (gpu->uuid && gpu->uuid == theirs->uuid)
			return gpu;
	}
	return NULL;
}

/* Notes when a neighbour had work on a GPU, and takes that out of the time that was queued. */
static void add_neighbour(struct engine *engine, const struct gpu *ours, const struct gpu *theirs)
{
	struct gpu_timeline *timeline = &engine->gpus.items[theirs->id];
	struct piece_list before = engine->resolved;

	engine->resolved = engine->spare;
	engine->resolved.pieces.count = 0;
	array_each(piece, &before.pieces) {
		bool concerned = piece->activity.op.gpu == ours->id &&
				 piece->part != PART_UNEXPLAINED && piece->part != PART_DRIVER;

		if (concerned)
			neighbours_find(timeline, piece, theirs->process,
					(ours->flags | theirs->flags) & GPU_UNDER_MPS,
					&engine->shared);
		if (concerned && piece->part == PART_QUEUED)
			gpu_timeline_resolve(timeline, piece, &engine->resolved);
		else
			piece_list_add(&engine->resolved, piece, piece->start_ns, piece->end_ns);
	}
	engine->spare = before;
}

static void add_neighbours(struct engine *engine, struct wait *wait)
{
	engine->shared.spans.count = 0;
	array_each(other, &engine->running) {
		if (*other == wait->place.process || !process_of(engine, wait->place.process))
			continue;
		array_each(id, &process_of(engine, *other)->gpus) {
			const struct gpu *theirs = catalog_gpu(engine->catalog, *id);
			const struct gpu *ours = same_gpu(engine, wait->place.process, theirs);

			if (ours)
				add_neighbour(engine, ours, theirs);
		}
	}
	neighbours_sort(&engine->shared);
	wait->shared = engine->shared.spans.items;
	wait->shared_count = engine->shared.spans.count;
}

/* What else a process ran is known only as far as the calls of its other threads have come. */
static void doubt_queued_time(const struct engine_process *process, struct open_wait *open)
{
	if (!process || !process->behind || map_count(&process->threads) < 2)
		return;
	array_each(piece, &open->split.timeline.pieces) {
		if (piece->part == PART_QUEUED && piece->end_ns > process->now_ns)
			*piece = (struct piece){ piece->start_ns, piece->end_ns, PART_UNEXPLAINED };
	}
}

static void tell_wait(struct engine *engine, struct open_wait *open)
{
	struct piece_list *resolved = &engine->resolved;
	struct wait *wait = &open->wait;

	doubt_queued_time(process_of(engine, wait->place.process), open);
	resolved->pieces.count = 0;
	array_each(piece, &open->split.timeline.pieces) {
		if (piece->part == PART_QUEUED)
			gpu_timeline_resolve(&engine->gpus.items[piece->activity.op.gpu], piece,
					     resolved);
		else
			piece_list_add(resolved, piece, piece->start_ns, piece->end_ns);
	}
	add_neighbours(engine, wait);
	latency_doubt_queued(resolved, open->own_start_ns, open->own_latency_ns);
	wait->pieces = resolved->pieces.items;
	wait->piece_count = resolved->pieces.count;
	wait->outstanding = open->split.outstanding.items;
	wait->outstanding_count = open->split.outstanding.count;
	wait->last = open->split.last;
	wait->inferred |= open->split.inferred;
	engine->observer->wait(engine->observer, wait);

	/* A full queue leaves the GPU with work, and a thread that only waits would not refill it.
	 */
	if (wait->last.serial && open->feeds_gpu && wait->place.cause != WAIT_QUEUE_FULL)
		gpu_timeline_note_drain(&engine->gpus.items[wait->last.op.gpu], &wait->place,
					wait->end_ns);
	split_retire(&engine->splitter, &open->split);
	free(open);
}

static uint64_t unsure_until_ns(const struct engine_process *process)
{
	const struct work_graph *graph = &process->order.graph;

	return graph->untimed_open ? TIME_NEVER : graph->untimed_until_ns;
}

static void sweep_gpus(struct engine *engine, const struct engine_process *process,
		       uint64_t final_ns, uint64_t needed_from_ns)
{
	if (process->behind && final_ns != TIME_NEVER) {
		final_ns = MIN(final_ns, time_since(process->now_ns, SETTLE_NS));
		needed_from_ns = MIN(needed_from_ns, final_ns);
	}
	array_each(gpu, &process->gpus)
		gpu_timeline_sweep(&engine->gpus.items[*gpu], engine->observer, final_ns,
				   unsure_until_ns(process), needed_from_ns);
}

void engine_settle(struct engine *engine, uint64_t final_ns)
{
	uint64_t needed_from_ns = final_ns;
	struct open_wait *open;

	while ((open = heap_pop_until(&engine->open_waits, final_ns)))
		tell_wait(engine, open);
	array_each(entry, &engine->open_waits.entries)
		needed_from_ns =
			MIN(needed_from_ns, ((struct open_wait *)entry->item)->wait.start_ns);

	for (size_t i = 0; i < engine->running.count; i++) {
		uint32_t id = engine->running.items[i];
		struct engine_process *process = process_of(engine, id);
		uint64_t end_ns = catalog_process(engine->catalog, id)->end_ns;
		bool over = final_ns == TIME_NEVER || (end_ns && end_ns < needed_from_ns);

		sweep_gpus(engine, process, over ? TIME_NEVER : final_ns, needed_from_ns);
		if (!over)
			continue;
		end_ns = end_ns ?: engine->catalog->end_ns ?: engine->now_ns;
		array_each(gpu, &process->gpus) {
			gpu_timeline_finish(&engine->gpus.items[*gpu], engine->observer,
					    MIN(unsure_until_ns(process), end_ns));
			gpu_timeline_free(&engine->gpus.items[*gpu]);
		}
		order_free(&process->order);
		hold_history_free(&process->history);
		map_free(&process->threads);
		array_free(&process->gpus);
		free(process);
		engine->processes.items[id] = NULL;
		array_remove(&engine->running, i--, 1);
	}
	engine->observer->settled(engine->observer, needed_from_ns);
}
