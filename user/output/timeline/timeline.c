// SPDX-License-Identifier: BSD-2-Clause
/* report --timeline: paints the selected span into a grid for each process. */
#include "model/cuda_call.h"
#include "output/timeline/drawing.h"

struct timeline {
	struct output output;
	struct output_context context;
	struct outfile *file;
	struct page page;
	struct map grids; /* they must not move, as their cells point into them */
};

static struct timeline *timeline_of(struct observer *observer)
{
	return container_of(observer, struct timeline, output.observer);
}

static struct grid *grid_of(struct timeline *timeline, uint32_t process)
{
	struct grid *grid = map_obtain(&timeline->grids, &process, struct grid);
	struct span shown = view_clip(timeline->context.view,
				      timeline->context.catalog->trace.start_ns, TIME_NEVER);

	grid->span.start_ns = shown.start_ns;
	grid->span.end_ns = MAX(shown.end_ns, shown.start_ns + 1);
	grid->columns = drawing_columns(&timeline->page);
	return grid;
}

static void add_call(struct observer *observer, const struct call *call, uint64_t first_serial)
{
	struct grid *grid = grid_of(timeline_of(observer), call->process);

	if (call_kind_runs_on_device(call->kind))
		grid_mark_launch(grid,
				 grid_row(grid, &(struct grid_row_key){ ROW_THREAD, 0, call->tid }),
				 call->start_ns);
}

static void add_op(struct observer *observer, const struct activity *activity,
		   const struct call *launch)
{
	struct timeline *timeline = timeline_of(observer);
	struct catalog *catalog = timeline->context.catalog;
	const struct op *op = &activity->op;
	const struct gpu *gpu = catalog_gpu(catalog, op->gpu);
	struct grid *grid = grid_of(timeline, gpu->process);
	struct legend_item *legend_item = grid_legend_item(
		grid, &(struct legend_item_key){ catalog_op_label(catalog, op),
						 catalog_site_of(catalog, activity->stack) });

	legend_item->count++;
	grid_paint(grid,
		   grid_row(grid,
			    &(struct grid_row_key){ ROW_STREAM, gpu->ordinal, op->device_stream }),
		   legend_item, op->start_ns, op->end_ns);
}

static void add_wait(struct observer *observer, const struct wait *wait)
{
	struct timeline *timeline = timeline_of(observer);
	const struct wait_origin *origin = &wait->origin;
	struct grid *grid = grid_of(timeline, origin->process);
	struct legend_item *legend_item = grid_legend_item(
		grid, &(struct legend_item_key){
			      NULL, catalog_site_of(timeline->context.catalog, origin->stack),
			      origin->sync_api ?: origin->api, origin->copy_api });

	if (wait_origin_is_paired(origin) && origin->cause != WAIT_SYNC)
		legend_item->paired_copies++;
	else
		legend_item->count++;
	grid_paint(grid, grid_row(grid, &(struct grid_row_key){ ROW_THREAD, 0, origin->tid }),
		   legend_item, wait->start_ns, wait->end_ns);
}

static void add_gpu_span(struct observer *observer, const struct gpu_span *span)
{
	struct timeline *timeline = timeline_of(observer);
	const struct gpu *gpu = catalog_gpu(timeline->context.catalog, span->gpu);
	struct grid *grid = grid_of(timeline, gpu->process);
	bool unknown = span->state == GPU_UNKNOWN;

	if (unknown || span->after)
		grid_paint(grid, grid_row(grid, &(struct grid_row_key){ ROW_IDLE, gpu->ordinal }),
			   unknown ? &grid->unknown : &grid->idle,
			   unknown ? span->start_ns : span->end_ns - span->after_ns, span->end_ns);
}

static void add_gpu_spans(struct observer *observer, const struct gpu_span *spans, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_gpu_span(observer, &spans[i]);
}

/* Launching is shown already, and so are the short gaps that it leaves. */
static void add_idle(struct observer *observer, const struct idle_piece *piece)
{
	struct grid *grid = grid_of(timeline_of(observer), piece->process);

	if (!piece->tid || piece->cause == IDLE_UNKNOWN || piece->cause == IDLE_CUDA_CALL ||
	    span_length_ns(piece->gap) < span_length_ns(grid->span) / grid->columns)
		return;
	grid_paint(
		grid, grid_row(grid, &(struct grid_row_key){ ROW_THREAD, 0, piece->tid }),
		grid_legend_item(grid, &(struct legend_item_key){ idle_cause_phrases[piece->cause],
								  piece->site, .is_cause = true }),
		piece->start_ns, piece->end_ns);
}

static void timeline_finish(struct output *output)
{
	struct timeline *timeline = container_of(output, struct timeline, output);
	uint64_t lost = summary_lost_total(timeline->context.summary);

	array_each(process, &timeline->context.summary->processes) {
		if (!*process)
			continue;
		if (timeline->page.text.count)
			page_end_line(&timeline->page);
		drawing_print(&timeline->page, &timeline->context, (*process)->id,
			      grid_of(timeline, (*process)->id));
	}
	if (lost)
		page_paragraph(&timeline->page, INK_WARNING, 0,
			       "Records lost: %lu. The report says which.", lost);
	page_flush(&timeline->page, timeline->file);
}

static void timeline_free(struct output *output)
{
	struct timeline *timeline = container_of(output, struct timeline, output);
	struct grid *grid;

	map_each(grid, &timeline->grids)
		grid_free(grid);
	map_free(&timeline->grids);
	array_free(&timeline->page.text);
	free(timeline);
}

struct output *timeline_new(const struct output_context *context, struct outfile *file)
{
	struct timeline *timeline = alloc_new(struct timeline);

	timeline->output =
		(struct output){ { add_call, add_op, add_wait, add_gpu_spans, .idle = add_idle },
				 timeline_finish,
				 timeline_free };
	timeline->context = *context;
	timeline->file = file;
	timeline->page = page_for_stdout();
	return &timeline->output;
}
