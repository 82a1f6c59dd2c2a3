// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/summary.h"

#include "model/cuda_call.h"

static struct summary *summary_of(struct observer *observer)
{
	return container_of(observer, struct summary, observer);
}

static struct process_total *add_process(struct summary *summary, uint32_t id)
{
	struct process_total *total = alloc_new(struct process_total);

	total->id = id;
	return *array_at(&summary->processes, id) = total;
}

static inline struct process_total *process_of(struct summary *summary, uint32_t id)
{
	return array_get(&summary->processes, id) ?: add_process(summary, id);
}

static inline struct thread_total *thread_of(struct process_total *process, uint32_t tid)
{
	return map_obtain(&process->threads, &tid, struct thread_total);
}

static struct origin_total *origin_of(struct summary *summary, struct wait_origin key)
{
	struct process_total *process = process_of(summary, key.process);

	key.stack = catalog_site_of(summary->catalog, key.stack);
	if (thread_of(process, key.tid)->feeds_gpu)
		key.tid = 0;
	return map_obtain(&process->origins, &key, struct origin_total);
}

static void count_call(struct observer *observer, const struct resolved_call *resolved)
{
	struct summary *summary = summary_of(observer);
	const struct call *call = resolved->call;
	struct process_total *process;

	if (!view_shows_call(summary->view, call))
		return;
	process = process_of(summary, call->process);
	process->first_call_ns = process->first_call_ns ?: call->start_ns;
	process->calls += call->count;
	process->failed_calls += call->result && call->result != CUDA_RESULT_NOT_READY;
	map_obtain(&process->apis, &call->api, struct api_total)->count += call->count;
	if (call->kind == CALL_GRAPH_LAUNCH && call->op_count && call->stack)
		process->replays_without_capture += !(call->ops->flags & OP_OWN_STACK);
	if (resolved->feeds_gpu)
		thread_of(process, call->tid)->feeds_gpu = true;
	if (!resolved->is_wait && (call->kind == CALL_LOAD || (call->flags & CALL_LOADED_MODULE)))
		process->module_loading_ns +=
			span_length_ns(view_clip(summary->view, call->start_ns, call->end_ns));
}

static void count_op(struct observer *observer, const struct activity *activity,
		     const struct call *launch)
{
	struct summary *summary = summary_of(observer);
	struct process_total *process =
		process_of(summary, catalog_gpu(summary->catalog, activity->op.gpu)->process);

	process->ops++;
	if (catalog_op_communicates(summary->catalog, &activity->op, NULL)) {
		process->collectives++;
		process->collective_ns += activity->op.end_ns - activity->op.start_ns;
	}
	process->gpu_ns += view_length_ns(summary->view, &activity->op);
	process->ops_without_launch += !activity->api && !(activity->op.flags & OP_BEFORE_TRACE);
}

static void add_work(struct work_totals *totals, const struct work_key *key, uint64_t ns,
		     uint64_t count)
{
	struct work_total *total = map_obtain(&totals->by_key, key, struct work_total);

	total->ns += ns;
	total->count += count;
}

struct work_key summary_work_key(struct catalog *catalog, const struct activity *activity)
{
	return (struct work_key){
		.label = activity_has_name(activity) ? catalog_op_label(catalog, &activity->op) :
						       catalog_text(catalog, activity->api),
		.site = catalog_provenance_of(catalog, activity->stack)->work,
		.before_trace = !!(activity->op.flags & OP_BEFORE_TRACE),
	};
}

static void note_if_worst(struct summary *summary, const struct wait *wait, bool feeds_gpu)
{
	if ((ORDER_OF(feeds_gpu, summary->worst_feeds_gpu) ?:
							     ORDER_OF(wait->end_ns - wait->start_ns,
								      summary->worst_end_ns - summary->worst_start_ns)) <= 0)
		return;
	summary->worst_start_ns = wait->start_ns;
	summary->worst_end_ns = wait->end_ns;
	summary->worst_feeds_gpu = feeds_gpu;
}

/* An operation that runs on into the next wait of the same row is still one operation. */
static uint64_t counted_serial(struct thread_total *thread, const struct origin_total *origin,
			       const struct wait *wait)
{
	bool ends_pair = wait_origin_is_paired(&wait->origin) && wait->origin.cause == WAIT_SYNC &&
			 thread->last_origin && thread->last_origin->key.cause == WAIT_COPY &&
			 thread->last_origin->key.stack == origin->key.stack;
	uint64_t serial = ends_pair || thread->last_origin == origin ? thread->last_serial : 0;

	thread->last_origin = origin;
	thread->last_serial = wait->absorbed_count ?
				      wait->absorbed[wait->absorbed_count - 1].activity->serial :
				      0;
	return serial;
}

static void count_wait(struct observer *observer, const struct wait *wait)
{
	struct summary *summary = summary_of(observer);
	struct process_total *process = process_of(summary, wait->origin.process);
	struct thread_total *thread = thread_of(process, wait->origin.tid);
	struct origin_total *origin = origin_of(summary, wait->origin);
	uint64_t duration_ns = wait->end_ns - wait->start_ns;
	uint64_t counted = counted_serial(thread, origin, wait);

	origin->count++;
	origin->calls += wait->calls;
	origin->inferred += wait->inferred;
	origin->blocked_ns += duration_ns;
	thread->blocked_ns += duration_ns;
	process->blocked_ns += duration_ns;
	for (int part = 0; part < PART_COUNT; part++) {
		origin->part_ns[part] += wait->part_ns[part];
		thread->part_ns[part] += wait->part_ns[part];
		process->part_ns[part] += wait->part_ns[part];
	}
	for (size_t i = 0; i < wait->absorbed_count; i++) {
		struct work_key key =
			summary_work_key(summary->catalog, wait->absorbed[i].activity);

		add_work(&origin->absorbed, &key, wait->absorbed[i].ns,
			 wait->absorbed[i].activity->serial != counted);
		if (catalog_op_communicates(summary->catalog, &wait->absorbed[i].activity->op,
					    NULL))
			process->communication_ns += wait->absorbed[i].ns;
	}
	for (size_t i = 0; i < wait->outstanding_count; i++) {
		struct work_key key = summary_work_key(summary->catalog, &wait->outstanding[i]);

		key.site =
			catalog_provenance_of(summary->catalog, wait->outstanding[i].stack)->line;
		add_work(&origin->outstanding, &key, 0, 1);
	}
	process->overlap_ns += wait->overlap_ns;
	for (size_t i = 0; i < wait->neighbour_count; i++)
		neighbour_merge(map_obtain(&process->neighbours, &wait->neighbours[i].process,
					   struct neighbour),
				&wait->neighbours[i]);
	note_if_worst(summary, wait, thread->feeds_gpu);
}

static inline uint64_t recorded_ns(const struct summary *summary, uint32_t process,
				   struct span span)
{
	return span_length_ns(span) -
	       catalog_unrecorded_ns(summary->catalog, process, span.start_ns, span.end_ns);
}

/* Idle time is what is left over. */
static void count_gpu_spans(struct observer *observer, const struct gpu_span *spans, size_t count)
{
	struct summary *summary = summary_of(observer);
	const struct catalog *catalog = summary->catalog;
	const struct gpu *device = catalog_gpu(catalog, spans->gpu);
	struct process_total *process = process_of(summary, device->process);
	struct gpu_total *gpu = map_obtain(&process->gpus, &device->ordinal, struct gpu_total);
	const struct process *definition = catalog_process(catalog, process->id);
	/* Work can outlast the trace. Such spans are told last, when the end is known. */
	uint64_t end_ns = definition->end_ns ?: catalog->end_ns;
	struct span traced = view_clip(summary->view, definition->start_ns, end_ns ?: TIME_NEVER);

	/* Work from before an attach leaves no record. */
	if (!gpu->seen && catalog->trace.source == SOURCE_LIVE &&
	    (definition->flags & PROCESS_JOINED_LATE))
		gpu->unknown_ns =
			recorded_ns(summary, process->id,
				    span_clip((struct span){ 0, spans->start_ns }, traced));
	gpu->seen = true;
	gpu->uuid = device->uuid;
	for (const struct gpu_span *span = spans; span < spans + count; span++) {
		if (span->state != GPU_IDLE)
			*(span->state == GPU_BUSY ? &gpu->busy_ns : &gpu->unknown_ns) +=
				recorded_ns(summary, process->id,
					    span_clip((struct span){ span->start_ns, span->end_ns },
						      traced));
		else if (span->after)
			origin_of(summary, *span->after)->idle_after_ns += span->after_ns;
	}
}

static void count_loss(struct observer *observer, const struct loss *loss)
{
	struct summary *summary = summary_of(observer);

	summary->lost[loss->cause] += loss->count;
	if (loss->process)
		process_of(summary, loss->process)->lost += loss->count;
	else
		summary->lost_by_any += loss->count;
}

static void count_migration(struct observer *observer, const struct migration *migration)
{
	struct migration_total *total =
		&process_of(summary_of(observer), migration->process)->migrations;

	*(migration->direction == COPY_TO_DEVICE ? &total->to_device_bytes :
						   &total->to_host_bytes) += migration->bytes;
	total->prefetched_bytes += migration->prefetched_bytes;
	total->busy_ns += migration->busy_ns;
}

void summary_init(struct summary *summary, struct catalog *catalog, const struct view *view)
{
	*summary = (struct summary){
		.observer = { .resolved = count_call,
			      .op = count_op,
			      .wait = count_wait,
			      .gpu_spans = count_gpu_spans,
			      .migration = count_migration,
			      .loss = count_loss },
		.catalog = catalog,
		.view = view,
	};
}

static void merge_work(struct work_totals *into, const struct work_totals *from)
{
	const struct work_total *total;

	map_each(total, &from->by_key)
		add_work(into, &total->key, total->ns, total->count);
}

void origin_total_merge(struct origin_total *into, const struct origin_total *from)
{
	into->count += from->count;
	into->calls += from->calls;
	into->inferred += from->inferred;
	into->blocked_ns += from->blocked_ns;
	into->idle_after_ns += from->idle_after_ns;
	for (int part = 0; part < PART_COUNT; part++)
		into->part_ns[part] += from->part_ns[part];
	merge_work(&into->absorbed, &from->absorbed);
	merge_work(&into->outstanding, &from->outstanding);
}

void origin_totals_free(struct map *origins)
{
	struct origin_total *origin;

	map_each(origin, origins) {
		map_free(&origin->absorbed.by_key);
		map_free(&origin->outstanding.by_key);
	}
	map_free(origins);
}

static void process_total_free(struct process_total *process)
{
	if (!process)
		return;
	map_free(&process->apis);
	map_free(&process->threads);
	map_free(&process->gpus);
	map_free(&process->neighbours);
	origin_totals_free(&process->origins);
	free(process);
}

/* A thread that waited before its first launch feeds the GPU all the same. */
static void fold_feeding_threads(struct process_total *process)
{
	struct map folded = { 0 };
	struct origin_total *origin;

	map_each(origin, &process->origins) {
		struct wait_origin key = origin->key;

		if (key.tid && thread_of(process, key.tid)->feeds_gpu)
			key.tid = 0;
		origin_total_merge(map_obtain(&folded, &key, struct origin_total), origin);
	}
	origin_totals_free(&process->origins);
	process->origins = folded;
}

/* A dump may hold none of the daemon's windows, and then no thread is known to only wait. */
static void assume_feeders(struct process_total *process)
{
	struct thread_total *thread;

	map_each(thread, &process->threads) {
		if (thread->feeds_gpu)
			return;
	}
	map_each(thread, &process->threads)
		thread->feeds_gpu = true;
}

/* A process that was stuck before the trace began has made no call, but is shown too. */
static bool has_evidence(const struct summary *summary, uint32_t id)
{
	uint32_t pid = summary->view->selection.pid;

	array_each(evidence, &summary->catalog->evidence) {
		if (evidence->process == id)
			return !pid || catalog_process(summary->catalog, id)->pid == pid;
	}
	return false;
}

void summary_finish(struct summary *summary)
{
	array_each(evidence, &summary->catalog->evidence)
		process_of(summary, evidence->process);
	for (uint32_t id = 1; id < summary->view->callers.count; id++) {
		if (view_cuts_into_process(summary->view, id))
			process_of(summary, id);
	}
	array_each(entry, &summary->processes) {
		struct process_total *process = *entry;
		const struct process *definition;
		struct span shown;

		if (process && !process->calls && !has_evidence(summary, process->id) &&
		    !view_cuts_into_process(summary->view, process->id)) {
			process_total_free(process);
			*entry = process = NULL;
		}
		if (!process)
			continue;
		definition = catalog_process(summary->catalog, process->id);
		shown = view_life_of(summary->view, process->id);
		process->start_ns = shown.start_ns;
		process->end_ns = shown.start_ns + span_length_ns(shown);
		process->duration_ns = recorded_ns(
			summary, process->id, (struct span){ process->start_ns, process->end_ns });
		if (definition->flags & PROCESS_SAMPLED)
			assume_feeders(process);
		fold_feeding_threads(process);
	}
}

uint64_t summary_probe_cost_ns(const struct summary *summary, const struct process_total *process)
{
	return process->calls * catalog_process(summary->catalog, process->id)->call_cost_ns;
}

uint64_t summary_lost_total(const struct summary *summary)
{
	uint64_t total = 0;

	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		total += summary->lost[cause];
	return total;
}

void *summary_sorted(const struct map *map, int (*compare)(const void *, const void *))
{
	void **objects = alloc_resize(NULL, map_count(map), sizeof(void *));
	size_t count = 0;
	void *object;

	map_each(object, map)
		objects[count++] = object;
	qsort(objects, count, sizeof(void *), compare);
	return objects;
}

int origin_total_compare(const void *a, const void *b)
{
	const struct origin_total *left = *(const struct origin_total *const *)a;
	const struct origin_total *right = *(const struct origin_total *const *)b;

	return ORDER_OF(right->blocked_ns, left->blocked_ns) ?:
		       memcmp(&left->key, &right->key, sizeof(left->key));
}

int thread_total_compare(const void *a, const void *b)
{
	const struct thread_total *left = *(const struct thread_total *const *)a;
	const struct thread_total *right = *(const struct thread_total *const *)b;

	return ORDER_OF(right->blocked_ns, left->blocked_ns) ?: ORDER_OF(left->tid, right->tid);
}

int gpu_total_compare(const void *a, const void *b)
{
	return ORDER_OF((*(const struct gpu_total *const *)a)->ordinal,
			(*(const struct gpu_total *const *)b)->ordinal);
}

void summary_free(struct summary *summary)
{
	array_each(process, &summary->processes)
		process_total_free(*process);
	array_free(&summary->processes);
}
