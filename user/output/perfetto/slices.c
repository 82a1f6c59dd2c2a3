// SPDX-License-Identifier: BSD-2-Clause
#include "output/perfetto/slices.h"

#include "model/cuda_call.h"
#include "model/loss.h"
#include "output/open_waits.h"
#include "output/wording.h"

#define STACK_FRAMES_MAX 256
#define OUTSTANDING_NAMES_MAX 32
#define NEIGHBOUR_NAMES_MAX 32

enum phrase_kind {
	PHRASE_FRAME,
	PHRASE_SHORT_FRAME,
	PHRASE_SITE,
	PHRASE_FUSED,
	PHRASE_PART_KEY,
	PHRASE_IDLE_AFTER_SITE,
	PHRASE_IDLE_AFTER_API,
	PHRASE_PROCESS,
	PHRASE_LOSS,
	PHRASE_EVIDENCE,
};

struct phrase {
	struct phrase_key {
		uint32_t kind, id;
	} key;
	char *text;
};

struct joined_phrase {
	struct joined_key {
		const char *first, *second;
	} key;
	char *text;
};

static const char *const op_categories[OP_KIND_COUNT] = {
	[OP_KERNEL] = "kernel",
	[OP_COPY] = "copy",
	[OP_MEMSET] = "memset",
};

static const char *const state_names[THREAD_STATUS_COUNT] = {
	[THREAD_COLLECTING] = "collecting garbage",
	[THREAD_RUNNABLE] = "waiting for a CPU",
	[THREAD_THROTTLED] = "stopped by its CPU quota",
	[THREAD_GIL] = "waiting for the GIL",
	[THREAD_LOCK] = "waiting for another thread or process",
	[THREAD_IO] = "waiting for a file or socket",
	[THREAD_SLEEP] = "asleep",
	[THREAD_PAGE_FAULT] = "waiting for memory",
	[THREAD_NO_REQUEST] = "waiting for a request",
	[THREAD_BLOCKED] = "blocked",
};

static char *compose_frame(const struct catalog *catalog, const struct frame *frame)
{
	const char *function = catalog_text(catalog, frame->function);

	if (!frame->file)
		return alloc_string(function);
	if (!frame->line)
		return alloc_printf("%s %s", catalog_text(catalog, frame->file), function);
	return alloc_printf("%s:%u %s", catalog_text(catalog, frame->file), frame->line, function);
}

static char *compose(struct catalog *catalog, enum phrase_kind kind, uint32_t id)
{
	char *site, *text;

	switch (kind) {
	case PHRASE_FRAME:
		return compose_frame(catalog, catalog_frame(catalog, id));
	case PHRASE_SHORT_FRAME:
		return wording_frame(catalog, id);
	case PHRASE_SITE:
		site = wording_site(catalog, id);
		text = alloc_printf("%s%s",
				    catalog_site_breaks_graph(catalog, id) ? GRAPH_BREAK_MARK : "",
				    site);
		free(site);
		return text;
	case PHRASE_FUSED:
		return wording_fused(catalog, id);
	case PHRASE_PROCESS:
		return wording_process(catalog, id);
	case PHRASE_EVIDENCE:
		return open_waits_phrase(catalog, &catalog->evidence.items[id]);
	case PHRASE_PART_KEY:
		return alloc_printf("%s_ns", part_keys[id]);
	case PHRASE_IDLE_AFTER_SITE:
		site = wording_site(catalog, id);
		text = alloc_printf("idle after %s", site);
		free(site);
		return text;
	case PHRASE_IDLE_AFTER_API:
		return alloc_printf("idle after %s", catalog_text(catalog, id));
	default:
		return alloc_printf("lost: %s", loss_infos[id].description);
	}
}

static const char *phrase(struct slices *slices, enum phrase_kind kind, uint32_t id)
{
	struct phrase_key key = { kind, id };
	struct phrase *known = map_obtain(&slices->phrases, &key, struct phrase);

	if (!known->text)
		known->text = compose(slices->catalog, kind, id);
	return known->text;
}

/* Two texts that stay in place, as one that does. */
static const char *joined(struct slices *slices, const char *first, const char *second)
{
	struct joined_key key = { first, second };
	struct joined_phrase *known = map_obtain(&slices->joined, &key, struct joined_phrase);

	if (!known->text)
		known->text = alloc_printf("%s: %s", first, second);
	return known->text;
}

static const char *site_or_null(struct slices *slices, uint32_t site)
{
	return site ? phrase(slices, PHRASE_SITE, site) : NULL;
}

static void annotate_site(struct slices *slices, struct event *event, uint32_t stack)
{
	event_text(event, "site", site_or_null(slices, catalog_site_of(slices->catalog, stack)));
}

static void annotate_provenance(struct slices *slices, struct event *event,
				const struct provenance *provenance)
{
	if (provenance->captured_at)
		event_text(event, "captured_at", site_or_null(slices, provenance->captured_at));
	if (provenance->forward)
		event_text(event, "forward", site_or_null(slices, provenance->forward));
	if (provenance->fused)
		event_text(event, "fused", phrase(slices, PHRASE_FUSED, provenance->fused));
	if (provenance->autograd_node)
		event_text(event, "autograd_node",
			   catalog_text(slices->catalog, provenance->autograd_node));
	if (provenance->module)
		event_text(event, "module", provenance->module);
}

static void annotate_stack(struct slices *slices, struct event *event, uint32_t stack)
{
	const char *frames[STACK_FRAMES_MAX];
	size_t count = 0;

	for (; stack && count < LENGTH_OF(frames);
	     stack = catalog_frame(slices->catalog, stack)->caller)
		frames[count++] = phrase(slices, PHRASE_FRAME, stack);
	if (count)
		event_texts(event, "stack", frames, count);
}

static void annotate_call(struct slices *slices, struct event *event,
			  const struct call_slice *slice)
{
	const struct call *call = &slice->call;

	annotate_site(slices, event, call->stack);
	event_text(event, "launched", slice->launched);
	if (call->flags & CALL_CORRELATED)
		event_number(event, "correlation_id", call->correlation);
	/* As numbers: the Wasm build of Perfetto cuts a pointer annotation to 32 bits. */
	if (call->stream)
		event_number(event, "stream",
			     catalog_stream(slices->catalog, call->stream)->handle);
	if (call->object)
		event_number(event, "object", call->object);
	if (call->grid[0] || call->block[0]) {
		event_numbers(event, "grid", call->grid, LENGTH_OF(call->grid));
		event_numbers(event, "block", call->block, LENGTH_OF(call->block));
	}
	if (call->bytes)
		event_number(event, "bytes", call->bytes);
	if (!(call->flags & (CALL_NO_END | CALL_UNFINISHED)))
		event_number(event, "result", call->result);
	if (call_kind_is_poll(call->kind))
		event_number(event, "polls", call->count);
	event_flag(event, "captured", call->flags & CALL_CAPTURED);
	event_flag(event, "unfinished", call->flags & CALL_UNFINISHED);
	event_flag(event, "inferred",
		   slice->wait ? slice->wait->wait.inferred : call->flags & CALL_INFERRED);
	annotate_stack(slices, event, call->stack);
}

static void annotate_neighbours(struct slices *slices, struct event *event, const struct wait *wait)
{
	const char *names[NEIGHBOUR_NAMES_MAX];
	size_t count = MIN(wait->neighbour_count, LENGTH_OF(names));
	bool uncertain = false;

	if (!count)
		return;
	for (size_t i = 0; i < count; i++) {
		names[i] = phrase(slices, PHRASE_PROCESS, wait->neighbours[i].process);
		uncertain |= wait->neighbours[i].uncertain;
	}
	event_number(event, "overlap_ns", wait->overlap_ns);
	event_texts(event, "neighbours", names, count);
	event_flag(event, "neighbours_uncertain", uncertain);
}

static void annotate_wait(struct slices *slices, struct event *event, const struct wait *wait)
{
	const char *names[OUTSTANDING_NAMES_MAX];
	size_t count = MIN(wait->outstanding_count, LENGTH_OF(names));

	event_text(event, "cause", wait_cause_keys[wait->origin.cause]);
	for (int part = 0; part < PART_COUNT; part++)
		event_number(event, phrase(slices, PHRASE_PART_KEY, part), wait->part_ns[part]);
	annotate_neighbours(slices, event, wait);
	if (!count)
		return;
	for (size_t i = 0; i < count; i++) {
		const struct activity *launch = &wait->outstanding[i];

		names[i] = activity_has_name(launch) ?
				   catalog_op_label(slices->catalog, &launch->op) :
				   catalog_text(slices->catalog, launch->api);
	}
	event_number(event, "outstanding_count", wait->outstanding_count);
	event_texts(event, "outstanding", names, count);
}

static void init_activity(struct slices *slices, struct event *event, const char *category,
			  const struct activity *activity)
{
	const struct op *op = &activity->op;

	event_init(event, slices->encoder, category, catalog_op_label(slices->catalog, op));
	event_text(event, "name", catalog_op_name(slices->catalog, op));
	annotate_site(slices, event, activity->stack);
	annotate_provenance(slices, event, catalog_provenance_of(slices->catalog, activity->stack));
	event_number(event, "correlation_id", op->correlation);
	event_flag(event, "before_trace", op->flags & OP_BEFORE_TRACE);
}

static void write_children(struct slices *slices, struct track track, struct wait_slice *slice)
{
	const struct wait *wait = &slice->wait;
	struct event event;

	for (size_t i = 0; i < wait->piece_count; i++) {
		const struct piece *piece = &wait->pieces[i];

		if (piece->part == PART_DEVICE_WORK)
			init_activity(slices, &event, "absorbed", &piece->activity);
		else
			event_init(&event, slices->encoder, "part", part_labels[piece->part]);
		if (slice->wake_arrow && !slice->wakes_at_end && i + 1 == wait->piece_count)
			event_end_arrow(&event, &slice->wake_arrow);
		event_write(&event, track, piece->start_ns, piece->end_ns);
	}
	if (slice->wakes_at_end) {
		event_init(&event, slices->encoder, "return", "return");
		event_end_arrow(&event, &slice->wake_arrow);
		event_write(&event, track, wait->end_ns, wait->end_ns);
	}
}

void slices_write_call(struct slices *slices, struct call_slice *slice,
		       struct arrow_list *launch_arrows)
{
	const struct wait *wait = slice->wait ? &slice->wait->wait : NULL;
	struct event event;

	event_init(&event, slices->encoder, wait ? "wait" : "call",
		   catalog_text(slices->catalog, slice->call.api));
	if (wait)
		annotate_wait(slices, &event, wait);
	annotate_call(slices, &event, slice);
	event_start_arrows(&event, launch_arrows->ids.items, launch_arrows->ids.count);
	if (!wait) {
		event_write(&event, slice->track, slice->call.start_ns, slice->call.end_ns);
	} else if (!wait->piece_count) {
		event_write(&event, slice->track, wait->start_ns, wait->end_ns);
	} else {
		event_begin_slice(&event, slice->track, wait->start_ns);
		write_children(slices, slice->track, slice->wait);
		encoder_end_slice(slices->encoder, slice->track, wait->end_ns);
	}
}

void slices_write_op(struct slices *slices, struct op_slice *slice)
{
	const struct op *op = &slice->activity.op;
	struct event event;

	init_activity(slices, &event, op_categories[op->kind], &slice->activity);
	if (op->kind != OP_KERNEL)
		event_number(&event, "bytes", op->bytes);
	if (slice->shift_ns)
		event_number(&event, "shifted_ns", slice->shift_ns);
	if (slice->launch_arrow)
		event_end_arrow(&event, &slice->launch_arrow);
	event_start_arrows(&event, slice->wake_arrows.ids.items, slice->wake_arrows.ids.count);
	event_write(&event, slice->track, op->start_ns + slice->shift_ns,
		    op->end_ns + slice->shift_ns);
}

static const char *name_cause(struct slices *slices, const struct idle_piece *piece)
{
	const char *label = idle_cause_labels[piece->cause];

	return piece->site ? joined(slices, label, site_or_null(slices, piece->site)) : label;
}

static const char *name_gap(struct slices *slices, const struct wait_origin *after,
			    const struct idle_piece *cause)
{
	uint32_t site = after ? catalog_site_of(slices->catalog, after->stack) : 0;
	const char *name = site	 ? phrase(slices, PHRASE_IDLE_AFTER_SITE, site) :
			   after ? phrase(slices, PHRASE_IDLE_AFTER_API, after->api) :
				   "idle";

	return cause && cause->cause != IDLE_UNKNOWN ?
		       joined(slices, name, name_cause(slices, cause)) :
		       name;
}

void slices_write_gap(struct slices *slices, struct track track, const struct gpu_span *gap,
		      const struct idle_piece *cause)
{
	const struct wait_origin *after = gap->after;
	struct event event;

	if (gap->state == GPU_UNKNOWN)
		event_init(&event, slices->encoder, "unknown", "unknown: device times are missing");
	else
		event_init(&event, slices->encoder, "idle", name_gap(slices, after, cause));
	if (after) {
		annotate_site(slices, &event, after->stack);
		event_text(&event, "api", catalog_text(slices->catalog, after->api));
		event_number(&event, "tid", after->tid);
		event_number(&event, "idle_after_ns", gap->after_ns);
	}
	if (cause && gap->state == GPU_IDLE) {
		event_text(&event, "cause", idle_cause_keys[cause->cause]);
		event_text(&event, "cause_site", site_or_null(slices, cause->site));
		event_text(&event, "holder", site_or_null(slices, cause->holder));
	}
	event_write(&event, track, gap->start_ns, gap->end_ns);
}

void slices_write_idle_cause(struct slices *slices, struct track track,
			     const struct idle_piece *piece)
{
	struct event event;

	event_init(&event, slices->encoder, "idle_cause", name_cause(slices, piece));
	event_text(&event, "cause", idle_cause_keys[piece->cause]);
	event_text(&event, "site", site_or_null(slices, piece->site));
	event_text(&event, "holder", site_or_null(slices, piece->holder));
	if (piece->tid)
		event_number(&event, "tid", piece->tid);
	event_write(&event, track, piece->start_ns, piece->end_ns);
}

void slices_begin_frame(struct slices *slices, struct track track, uint32_t frame, uint64_t time_ns)
{
	struct event event;

	event_init(&event, slices->encoder, "frame",
		   frame == FRAMES_LEFT_OUT ? "more frames of libraries" :
					      phrase(slices, PHRASE_SHORT_FRAME, frame));
	event_begin_slice(&event, track, time_ns);
}

void slices_write_state(struct slices *slices, struct track track, const struct thread_span *span,
			uint64_t start_ns)
{
	const char *holder = site_or_null(slices, catalog_site_of(slices->catalog, span->holder));
	const char *name = state_names[span->status];
	struct event event;

	if (!name)
		return;
	event_init(&event, slices->encoder, "state", holder ? joined(slices, name, holder) : name);
	event_text(&event, "holder", holder);
	if (span->waker_tid)
		event_number(&event, "woken_by", span->waker_tid);
	event_write(&event, track, start_ns, span->end_ns);
}

void slices_write_range(struct slices *slices, struct track track, const struct range *range)
{
	struct event event;

	event_init(&event, slices->encoder, "range", catalog_text(slices->catalog, range->name));
	event_number(&event, "tid", range->tid);
	event_flag(&event, "unfinished", range->flags & RANGE_UNFINISHED);
	event_write(&event, track, range->start_ns, range->end_ns);
}

void slices_write_loss(struct slices *slices, struct track track, const struct loss *loss,
		       uint64_t time_ns)
{
	struct event event;

	event_init(&event, slices->encoder, "loss", phrase(slices, PHRASE_LOSS, loss->cause));
	event_text(&event, "cause", loss_infos[loss->cause].key);
	event_number(&event, "count", loss->count);
	event_text(&event, "remedy", loss_infos[loss->cause].remedy);
	if (loss->process)
		event_number(&event, "pid", catalog_process(slices->catalog, loss->process)->pid);
	event_write(&event, track, time_ns, time_ns);
}

void slices_write_open_wait(struct slices *slices, struct track track, uint32_t index,
			    uint64_t start_ns, uint64_t end_ns)
{
	const struct evidence *wait = &slices->catalog->evidence.items[index];
	const char *launches[OUTSTANDING_NAMES_MAX];
	size_t count = MIN(open_waits_launch_count(slices->catalog, wait), LENGTH_OF(launches));
	struct event event;

	event_init(&event, slices->encoder, "open_wait", phrase(slices, PHRASE_EVIDENCE, index));
	annotate_site(slices, &event, wait->stack);
	event_text(&event, "api", catalog_text(slices->catalog, wait->api));
	event_number(&event, "tid", wait->tid);
	event_number(&event, "age_ns", wait->age_ns);
	for (uint32_t i = 0; i < count; i++)
		launches[i] = phrase(slices, PHRASE_EVIDENCE, index + 1 + i);
	if (count)
		event_texts(&event, "last_launches", launches, count);
	annotate_stack(slices, &event, wait->stack);
	event_write(&event, track, start_ns, end_ns);
}

void slices_write_caveat(struct slices *slices, struct track track, const struct process *process,
			 uint64_t start_ns, uint64_t end_ns)
{
	struct event event;

	event_init(&event, slices->encoder, "caveat",
		   process->caveat ? catalog_text(slices->catalog, process->caveat) :
				     "no device times");
	event_write(&event, track, start_ns, end_ns);
}

void slices_free(struct slices *slices)
{
	struct joined_phrase *pair;
	struct phrase *known;

	map_each(pair, &slices->joined)
		free(pair->text);
	map_free(&slices->joined);
	map_each(known, &slices->phrases)
		free(known->text);
	map_free(&slices->phrases);
}
