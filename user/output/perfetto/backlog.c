// SPDX-License-Identifier: BSD-2-Clause
#include "output/perfetto/backlog.h"

/* What a wait and its call have in common. The times are clipped, as a wait's are. */
struct call_key {
	uint64_t start_ns, end_ns;
	uint32_t process, tid, api, correlation;
};

/* What the heap has of a pending call or operation. */
struct due_entry {
	bool is_call;
};

struct pending_call {
	struct due_entry entry;
	struct call_slice slice;
	uint64_t first_serial;
	struct pending_call
		*twin; /* an earlier call with the same key, as coarse clocks make them */
};

struct unclaimed_call {
	struct call_key key;
	struct pending_call *latest;
};

struct pending_op {
	uint64_t serial;
	struct due_entry entry;
	struct op_slice slice;
};

static struct call_key key_of(const struct backlog *backlog, const struct call *call)
{
	struct span shown = view_clip(backlog->view, call->start_ns, call->end_ns);

	return (struct call_key){ shown.start_ns, shown.end_ns, call->process,
				  call->tid,	  call->api,	call->correlation };
}

static void make_due(struct backlog *backlog, struct due_entry *entry, struct subtrack *subtrack,
		     uint64_t after_ns)
{
	subtrack->due_ns = MAX(subtrack->due_ns, after_ns) + 1;
	heap_push(&backlog->due, subtrack->due_ns, entry);
}

void backlog_add_call(struct backlog *backlog, const struct call *call, uint64_t first_serial)
{
	struct subtrack *subtrack =
		tracks_thread_subtrack(backlog->tracks, call->process, call->tid, call->start_ns);
	struct call_key key = key_of(backlog, call);
	struct unclaimed_call *unclaimed =
		map_obtain(&backlog->unclaimed_calls, &key, struct unclaimed_call);
	struct pending_call *pending = alloc_new(struct pending_call);

	pending->entry.is_call = true;
	pending->slice.track = subtrack->track;
	pending->slice.call = *call;
	pending->slice.call.ops = NULL;
	if (call->op_count == 1)
		pending->slice.launched = catalog_op_label(backlog->slices->catalog, call->ops);
	else if (call->kernel)
		pending->slice.launched = catalog_op_label(backlog->slices->catalog,
							   &(struct op){ .name = call->kernel });
	pending->first_serial = first_serial;
	pending->twin = unclaimed->latest;
	unclaimed->latest = pending;
	subtrack->free_ns = call->end_ns;
	make_due(backlog, &pending->entry, subtrack, call->end_ns);
	backlog->launch_due_ns = subtrack->due_ns;
}

/*
 * Clock skew can put an operation before its launch, where Perfetto would lose the arrow. It is
 * then drawn later, and pushes along those that follow it closely on its subtrack.
 */
uint64_t backlog_add_op(struct backlog *backlog, const struct activity *activity,
			const struct call *launch)
{
	const struct op *op = &activity->op;
	struct subtrack *subtrack = tracks_stream_subtrack(backlog->tracks, op);
	struct pending_op *pending =
		map_obtain(&backlog->ops, &activity->serial, struct pending_op);
	uint64_t earliest_ns = MAX(subtrack->shown_end_ns, launch ? launch->start_ns : 0);

	pending->slice.track = subtrack->track;
	pending->slice.activity = *activity;
	pending->slice.shift_ns = time_since(earliest_ns, op->start_ns);
	subtrack->free_ns = op->end_ns;
	subtrack->shown_end_ns = op->end_ns + pending->slice.shift_ns;
	make_due(backlog, &pending->entry, subtrack,
		 MAX(subtrack->shown_end_ns, launch ? backlog->launch_due_ns : 0));
	return pending->slice.shift_ns;
}

static uint64_t shown_start_ns(const struct op_slice *slice)
{
	return slice->activity.op.start_ns + slice->shift_ns;
}

/* Not wait->last: with real clocks, a short final copy often seems to begin after the wait. */
static struct pending_op *last_absorbed(const struct backlog *backlog, const struct wait *wait)
{
	for (size_t i = wait->piece_count; i-- > 0;) {
		if (wait->pieces[i].part == PART_DEVICE_WORK)
			return map_find(&backlog->ops, &wait->pieces[i].activity.serial);
	}
	return NULL;
}

/* An arrow runs from one slice's end to another's start, so it lands on the wait's tail. */
static void add_wake_arrow(struct backlog *backlog, struct wait_slice *slice)
{
	const struct wait *wait = &slice->wait;
	struct pending_op *last = last_absorbed(backlog, wait);
	bool returned =
		wait->end_ns < view_to_ns(backlog->view) && !(wait->call_flags & CALL_UNFINISHED);
	uint64_t tail_ns;

	if (!last || !returned || shown_start_ns(&last->slice) >= wait->end_ns)
		return;
	tail_ns = wait->pieces[wait->piece_count - 1].start_ns;
	slice->wakes_at_end =
		tail_ns < last->slice.activity.op.end_ns || tail_ns <= shown_start_ns(&last->slice);
	slice->wake_arrow = ++backlog->arrows;
	array_push(&last->slice.wake_arrows.ids, slice->wake_arrow);
}

static void *copy_items(const void *items, size_t count, size_t size)
{
	return count ? memcpy(alloc_resize(NULL, count, size), items, count * size) : NULL;
}

void backlog_add_wait(struct backlog *backlog, const struct wait *wait)
{
	const struct wait_origin *origin = &wait->origin;
	struct call_key key = { wait->start_ns, wait->end_ns, origin->process,
				origin->tid,	origin->api,  wait->correlation };
	struct unclaimed_call *unclaimed = map_find(&backlog->unclaimed_calls, &key);
	struct wait_slice *slice;

	if (!unclaimed || !unclaimed->latest)
		return;
	slice = alloc_new(struct wait_slice);
	slice->wait = *wait;
	slice->wait.pieces = copy_items(wait->pieces, wait->piece_count, sizeof(*wait->pieces));
	slice->wait.outstanding =
		copy_items(wait->outstanding, wait->outstanding_count, sizeof(*wait->outstanding));
	slice->wait.neighbours =
		copy_items(wait->neighbours, wait->neighbour_count, sizeof(*wait->neighbours));
	slice->wait.shared = NULL;
	slice->wait.shared_count = 0;
	slice->wait.absorbed = NULL;
	slice->wait.absorbed_count = 0;
	add_wake_arrow(backlog, slice);
	unclaimed->latest->slice.wait = slice;
	unclaimed->latest = unclaimed->latest->twin;
}

static void write_call(struct backlog *backlog, struct pending_call *pending)
{
	struct call_slice *slice = &pending->slice;
	uint64_t start_ns = slice->wait ? slice->wait->wait.start_ns : slice->call.start_ns;

	backlog->launch_arrows.ids.count = 0;
	for (uint32_t i = 0; i < slice->call.op_count; i++) {
		uint64_t serial = pending->first_serial + i;
		struct pending_op *op = map_find(&backlog->ops, &serial);

		/* A selection can clip a launch that waited to begin after its own work does. */
		if (!op || shown_start_ns(&op->slice) < start_ns)
			continue;
		op->slice.launch_arrow = ++backlog->arrows;
		array_push(&backlog->launch_arrows.ids, op->slice.launch_arrow);
	}
	slices_write_call(backlog->slices, slice, &backlog->launch_arrows);
}

static void drop_call(struct backlog *backlog, struct pending_call *pending)
{
	struct call_key key = key_of(backlog, &pending->slice.call);
	struct unclaimed_call *unclaimed = map_find(&backlog->unclaimed_calls, &key);
	struct wait_slice *slice = pending->slice.wait;

	if (unclaimed)
		map_delete(&backlog->unclaimed_calls, unclaimed);
	if (slice) {
		free((void *)slice->wait.pieces);
		free((void *)slice->wait.outstanding);
		free((void *)slice->wait.neighbours);
		free(slice);
	}
	free(pending);
}

static void release(struct backlog *backlog, struct due_entry *entry, bool write)
{
	if (entry->is_call) {
		struct pending_call *call = container_of(entry, struct pending_call, entry);

		if (write)
			write_call(backlog, call);
		drop_call(backlog, call);
	} else {
		struct pending_op *op = container_of(entry, struct pending_op, entry);

		if (write)
			slices_write_op(backlog->slices, &op->slice);
		array_free(&op->slice.wake_arrows.ids);
		map_delete(&backlog->ops, op);
	}
}

void backlog_write(struct backlog *backlog, uint64_t until_ns)
{
	struct due_entry *entry;

	while ((entry = heap_pop_until(&backlog->due, until_ns)))
		release(backlog, entry, true);
}

void backlog_free(struct backlog *backlog)
{
	array_each(entry, &backlog->due.entries)
		release(backlog, entry->item, false);
	heap_free(&backlog->due);
	map_free(&backlog->unclaimed_calls);
	map_free(&backlog->ops);
	array_free(&backlog->launch_arrows.ids);
}
