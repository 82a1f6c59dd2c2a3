// SPDX-License-Identifier: BSD-2-Clause
/* The Perfetto export, written as the analysis runs; docs/reference/perfetto.md describes it. */
#include "output/output.h"
#include "output/perfetto/backlog.h"
#include "output/perfetto/collectives.h"
#include "output/perfetto/detail.h"
#include "output/perfetto/gaps.h"
#include "output/perfetto/host_stacks.h"
#include "output/perfetto/marks.h"
#include "output/perfetto/queue_depth.h"
#include "output/perfetto/size_warning.h"

/*
 * One long wait keeps the trace from settling while other threads go on. What ended this long ago
 * is written anyway: its own wait has long been told, and at worst an arrow is left out.
 */
#define PENDING_MAX_NS NS_PER_S
/* So small a share of the size limit is written at once, so most exports need no temporary file. */
#define UNSPOOLED_SHARE 10

/* From a process's first call to its last. */
struct extent {
	bool has_calls;
	uint64_t start_ns, end_ns;
};

struct perfetto {
	struct output output;
	struct output_context context;
	struct encoder encoder;
	struct tracks tracks;
	struct slices slices;
	struct backlog backlog;
	struct queue_depth depth;
	struct gaps gaps;
	struct host_stacks stacks;
	struct marks marks;
	struct collective_tracks collectives;
	uint64_t size_limit;
	ARRAY(struct extent) extents; /* by process id */
	uint64_t first_call_ns, latest_call_ns;
};

static struct perfetto *perfetto_of(struct observer *observer)
{
	return container_of(observer, struct perfetto, output.observer);
}

static void add_call(struct observer *observer, const struct call *call, uint64_t first_serial)
{
	struct perfetto *perfetto = perfetto_of(observer);
	struct extent *extent = array_at(&perfetto->extents, call->process);

	if (!extent->has_calls) {
		encoder_admit(&perfetto->encoder, call->process);
		*extent = (struct extent){ true, call->start_ns };
	}
	extent->end_ns = MAX(extent->end_ns, call->end_ns);
	perfetto->first_call_ns = MIN(perfetto->first_call_ns, call->start_ns);
	perfetto->latest_call_ns = MAX(perfetto->latest_call_ns, call->start_ns);
	backlog_add_call(&perfetto->backlog, call, first_serial);

	/* Work that runs after the selection is never told, but it is in the queue. */
	for (uint32_t i = 0; i < call->op_count; i++) {
		if (call->ops[i].start_ns >= view_to_ns(perfetto->context.view))
			queue_depth_add(&perfetto->depth, call->ops[i].gpu, call->start_ns,
					TIME_NEVER);
	}
}

static void add_op(struct observer *observer, const struct activity *activity,
		   const struct call *launch)
{
	struct perfetto *perfetto = perfetto_of(observer);
	const struct op *op = &activity->op;
	uint64_t shift_ns = backlog_add_op(&perfetto->backlog, activity, launch);
	uint64_t from_ns = view_from_ns(perfetto->context.view), queued_ns = op->start_ns;

	if (launch)
		queued_ns = launch->start_ns;
	else if (activity->api && from_ns)
		queued_ns = MIN(queued_ns, from_ns);
	queue_depth_add(&perfetto->depth, op->gpu, queued_ns, op->end_ns + shift_ns);
}

static void add_wait(struct observer *observer, const struct wait *wait)
{
	backlog_add_wait(&perfetto_of(observer)->backlog, wait);
}

static void add_gpu_spans(struct observer *observer, const struct gpu_span *spans, size_t count)
{
	for (size_t i = 0; i < count; i++)
		gaps_add(&perfetto_of(observer)->gaps, &spans[i]);
}

static void add_idle(struct observer *observer, const struct idle_piece *piece)
{
	gaps_add_cause(&perfetto_of(observer)->gaps, piece);
}

static void add_thread_span(struct observer *observer, const struct thread_span *span)
{
	host_stacks_add(&perfetto_of(observer)->stacks, span);
}

static void add_range(struct observer *observer, const struct range *range)
{
	struct perfetto *perfetto = perfetto_of(observer);

	slices_write_range(&perfetto->slices, tracks_range(&perfetto->tracks, range), range);
}

/* A loss outside the selection goes to its edge, so as not to stretch the picture. */
static void add_loss(struct observer *observer, const struct loss *loss)
{
	struct perfetto *perfetto = perfetto_of(observer);
	const struct view *view = perfetto->context.view;
	struct span shown = view_clip(view, view->catalog->trace.start_ns, TIME_NEVER);

	if (loss->count)
		slices_write_loss(&perfetto->slices, tracks_losses(&perfetto->tracks), loss,
				  MIN(MAX(loss->time_ns, shown.start_ns), shown.end_ns));
}

static void write_settled(struct observer *observer, uint64_t time_ns)
{
	struct perfetto *perfetto = perfetto_of(observer);

	time_ns = MAX(time_ns, time_since(perfetto->latest_call_ns, PENDING_MAX_NS));
	backlog_write(&perfetto->backlog, time_ns);
	gaps_write(&perfetto->gaps);
	queue_depth_write(&perfetto->depth, time_ns);
}

static void write_caveats(struct perfetto *perfetto)
{
	const struct view *view = perfetto->context.view;

	for (uint32_t id = 1; id < perfetto->extents.count; id++) {
		const struct process *process = catalog_process(view->catalog, id);
		const struct extent *extent = &perfetto->extents.items[id];
		struct span shown = view_clip(view, extent->start_ns, extent->end_ns);

		if (!extent->has_calls ||
		    (!process->caveat && (process->flags & PROCESS_DEVICE_TIMES)))
			continue;
		slices_write_caveat(&perfetto->slices,
				    tracks_add(&perfetto->tracks, id, "Device times missing"),
				    process, shown.start_ns, shown.end_ns);
	}
}

static void write_open_waits(struct perfetto *perfetto)
{
	const struct view *view = perfetto->context.view;
	const struct catalog *catalog = view->catalog;

	array_each(wait, &catalog->evidence) {
		const struct extent *extent = array_at(&perfetto->extents, wait->process);
		struct span traced = view_clip(
			view, catalog_process(catalog, wait->process)->start_ns, catalog->end_ns);
		struct span shown = span_clip(
			(struct span){ wait->start_ns, wait->start_ns + wait->age_ns }, traced);

		if (wait->kind == EVIDENCE_OPEN_WAIT && extent->has_calls && span_length_ns(shown))
			slices_write_open_wait(
				&perfetto->slices,
				tracks_add(&perfetto->tracks, wait->process, "Still waiting"),
				wait - catalog->evidence.items, shown.start_ns, shown.end_ns);
	}
}

/* The END record has settled everything. */
static void perfetto_finish(struct output *output)
{
	struct perfetto *perfetto = container_of(output, struct perfetto, output);
	uint64_t whole_size;

	gaps_finish(&perfetto->gaps);
	host_stacks_finish(&perfetto->stacks);
	whole_size = detail_release(
		&perfetto->context, &perfetto->tracks, perfetto->size_limit,
		(struct span){ perfetto->encoder.spooled_from_ns, perfetto->latest_call_ns });
	write_caveats(perfetto);
	write_open_waits(perfetto);
	array_each(process, &perfetto->context.summary->processes) {
		if (*process)
			marks_write(&perfetto->marks, &perfetto->tracks,
				    advice_of(perfetto->context.advice, (*process)->id));
	}
	tracks_finish(&perfetto->tracks);
	size_warning_check(&perfetto->context, perfetto->encoder.file, perfetto->size_limit,
			   whole_size, perfetto->first_call_ns, perfetto->latest_call_ns);
}

static void perfetto_free(struct output *output)
{
	struct perfetto *perfetto = container_of(output, struct perfetto, output);

	queue_depth_free(&perfetto->depth);
	backlog_free(&perfetto->backlog);
	gaps_free(&perfetto->gaps);
	host_stacks_free(&perfetto->stacks);
	slices_free(&perfetto->slices);
	tracks_free(&perfetto->tracks);
	encoder_free(&perfetto->encoder);
	marks_free(&perfetto->marks);
	collective_tracks_free(&perfetto->collectives);
	array_free(&perfetto->extents);
	free(perfetto);
}

struct output *perfetto_new(const struct output_context *context, struct outfile *file)
{
	struct perfetto *perfetto = alloc_new(struct perfetto);

	perfetto->output = (struct output){ .observer = { .call = add_call,
							  .op = add_op,
							  .wait = add_wait,
							  .gpu_spans = add_gpu_spans,
							  .loss = add_loss,
							  .range = add_range,
							  .thread_span = add_thread_span,
							  .idle = add_idle,
							  .settled = write_settled },
					    .finish = perfetto_finish,
					    .free = perfetto_free };
	perfetto->context = *context;
	perfetto->encoder = (struct encoder){ .file = file, .trace = &context->catalog->trace };
	perfetto->tracks = (struct tracks){ &perfetto->encoder, context->catalog };
	perfetto->slices = (struct slices){ &perfetto->encoder, context->catalog };
	perfetto->backlog = (struct backlog){ context->view, &perfetto->tracks, &perfetto->slices };
	perfetto->gaps = (struct gaps){ &perfetto->tracks, &perfetto->slices };
	perfetto->stacks = (struct host_stacks){ &perfetto->tracks, &perfetto->slices };
	perfetto->depth.tracks = &perfetto->tracks;
	perfetto->first_call_ns = TIME_NEVER;
	perfetto->size_limit = size_limit();
	if (!context->full)
		perfetto->encoder.spool_from_bytes = perfetto->size_limit / UNSPOOLED_SHARE + 1;
	collective_tracks_init(&perfetto->collectives, &perfetto->tracks,
			       context->advice->collector.collectives);
	return &perfetto->output;
}
