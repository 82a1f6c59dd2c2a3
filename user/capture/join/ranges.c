// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/state.h"
#include "model/label.h"

/* An honest agent has at most 128 pushed on each thread, and 2,048 started. */
#define OPEN_MAX (1 << 17)
#define ENCLOSING_MAX 128
/* Names are folded long before this, but those that are known can still nest in many ways. */
#define FRAMES_MAX (1 << 18)
#define GAPS_MAX 1024
#define UNKNOWN_RANGES "(unknown ranges)"
/* Times further than this outside the agent's session are on some other clock. */
#define TIME_SLACK_NS NS_PER_S

struct held_range {
	struct range range;
	enum frame_kind kind;
	uint32_t frame_name;	     /* string; 0 until asked for */
	uint64_t since_ns, until_ns; /* when it is known to have been open */
	bool shown;
	struct range_thread *thread; /* NULL once it can hold no more calls */
	TAILQ_ENTRY(held_range) link;
	char name[];
};

/* By its end the agent had been asked to have each thread repeat its ranges. */
struct range_gap {
	uint64_t from_ns, until_ns;
};

struct range_thread {
	uint32_t inner_tid;
	uint64_t asked_ns;
	TAILQ_HEAD(, held_range) ranges; /* by since_ns */
};

struct known_pthread {
	uint64_t pthread;
	uint32_t inner_tid;
};

struct open_slot {
	uint64_t id;
	struct held_range *held;
};

struct rooted_stack {
	struct rooted_key {
		uint32_t root, stack;
	} key;
	uint32_t frame;
};

static bool take_name_piece(struct ranges *ranges, const struct agent_name *piece)
{
	size_t length = MIN(piece->length - piece->offset, AGENT_NAME_PIECE);

	if (piece->length > AGENT_RANGE_NAME_MAX || piece->offset > piece->length ||
	    (piece->offset && piece->offset != ranges->name_length))
		return false;
	memcpy(ranges->name + piece->offset, piece->piece, length);
	ranges->name_length = piece->offset + length;
	return true;
}

static bool is_on_our_clock(struct join_process *process, uint64_t time_ns)
{
	struct join *join = process->join;

	if (time_ns > join->agent_time_limit_ns)
		join->agent_time_limit_ns = clock_now_ns() + TIME_SLACK_NS;
	return time_ns <= join->agent_time_limit_ns;
}

/* A thread that never calls CUDA is known only by the id that it has for itself. */
static uint32_t outer_tid(const struct join_process *process, uint32_t inner_tid)
{
	const struct thread_slot *slot = map_find(&process->threads_by_inner_tid, &inner_tid);

	return slot ? slot->thread->tid : inner_tid;
}

static void hold(struct ranges *ranges, uint64_t id, struct held_range opened, const char *name)
{
	struct held_range *held = alloc_zeroed(sizeof(*held) + strlen(name) + 1);

	*held = opened;
	stpcpy(held->name, name);
	held->until_ns = TIME_NEVER;
	if (TAILQ_EMPTY(&held->thread->ranges))
		TAILQ_INIT(&held->thread->ranges);
	TAILQ_INSERT_TAIL(&held->thread->ranges, held, link);
	map_obtain(&ranges->open, &id, struct open_slot)->held = held;
}

static bool take_open(struct join_process *process, const struct agent_range *record)
{
	struct ranges *ranges = &process->ranges;
	bool is_operator;

	if ((record->name_length && record->name_length != ranges->name_length) ||
	    record->start_ns > record->time_ns || !is_on_our_clock(process, record->time_ns) ||
	    map_count(&ranges->open) == OPEN_MAX || map_find(&ranges->open, &record->id))
		return false;
	ranges->name[record->name_length] = '\0';
	ranges->name[label_plain_length(ranges->name, &is_operator)] = '\0';
	ranges->name_length = 0;
	hold(ranges, record->id,
	     (struct held_range){
		     .range = { .start_ns = record->start_ns,
				.tid = record->tid,
				.flags = record->id & AGENT_RANGE_STARTED ? RANGE_OVERLAPS : 0 },
		     .kind = is_operator ? FRAME_OPERATOR : FRAME_RANGE,
		     .since_ns = record->time_ns,
		     .thread = map_obtain(&ranges->threads, &record->tid, struct range_thread),
	     },
	     ranges->name);
	map_obtain(&ranges->pthreads, &record->pthread, struct known_pthread)->inner_tid =
		record->tid;
	return true;
}

static void end_range(struct join_process *process, struct open_slot *slot, uint64_t end_ns,
		      bool shown)
{
	struct held_range *held = slot->held;

	held->until_ns = held->range.end_ns = end_ns;
	held->range.tid = outer_tid(process, held->range.tid);
	held->shown = shown && held->kind != FRAME_UNKNOWN_RANGES;
	entry_append(process->join, ENTRY_RANGE, process)->range = held;
	map_delete(&process->ranges.open, slot);
}

static bool take_close(struct join_process *process, const struct agent_range *record)
{
	struct open_slot *slot = map_find(&process->ranges.open, &record->id);
	struct held_range unknown;

	if (!is_on_our_clock(process, record->time_ns) ||
	    record->time_ns < time_since(process->agent_expected_ns, TIME_SLACK_NS))
		return false;
	if (!slot)
		return true;
	slot->held->range.flags |= (record->flags & AGENT_RANGE_OVERLAPS ? RANGE_OVERLAPS : 0) |
				   (record->flags & AGENT_RANGE_UNFINISHED ? RANGE_UNFINISHED : 0);
	process->ranges.lost += !!(record->flags & AGENT_RANGE_GIVEN_UP);
	unknown = (struct held_range){ .range.start_ns = slot->held->range.start_ns,
				       .kind = FRAME_UNKNOWN_RANGES,
				       .since_ns = record->time_ns,
				       .thread = slot->held->thread };
	end_range(process, slot, record->time_ns, !(record->flags & AGENT_RANGE_GIVEN_UP));
	if (record->flags & AGENT_RANGE_END_FOLLOWS)
		hold(&process->ranges, record->id, unknown, UNKNOWN_RANGES);
	return true;
}

static bool take_record(struct join_process *process, const struct agent_record *record)
{
	if (record->type == AGENT_RECORD_RANGE_NAME)
		return take_name_piece(&process->ranges, &record->name);
	if (record->type == AGENT_RECORD_RANGE_OPEN)
		return take_open(process, &record->range);
	return take_close(process, &record->range);
}

void ranges_take_record(struct join_process *process, const struct agent_record *record)
{
	process->ranges.in_use = true;
	if (process->ranges.broken)
		process->ranges.lost += record->type != AGENT_RECORD_RANGE_NAME;
	else if (!take_record(process, record))
		process->ranges.broken = ++process->damaged;
}

static void note_gap(struct ranges *ranges)
{
	struct range_gap gap = { ranges->known_until_ns,
				 ranges->broken ? TIME_NEVER : clock_now_ns() };
	size_t count = ranges->gaps.count;

	if (count == GAPS_MAX || (count && array_last(&ranges->gaps)->until_ns >= gap.from_ns))
		array_last(&ranges->gaps)->until_ns = gap.until_ns;
	else
		array_push(&ranges->gaps, gap);
}

/* The loss came after the last complete report, and may have been any range's end. */
static void distrust_all(struct join_process *process)
{
	struct ranges *ranges = &process->ranges;
	struct range_thread *thread;
	struct held_range *held;
	struct open_slot *slot;

	note_gap(ranges);
	map_each(slot, &ranges->open)
		end_range(process, slot, ranges->known_until_ns, false);
	map_each(thread, &ranges->threads) {
		TAILQ_FOREACH(held, &thread->ranges, link)
		held->until_ns = MIN(held->until_ns, ranges->known_until_ns);
	}
}

void ranges_take_report(struct join_process *process, const struct agent_report *report,
			bool complete, bool damaged)
{
	struct ranges *ranges = &process->ranges;

	ranges->broken |= damaged;
	ranges->in_use |= report->ranges_dropped != 0;
	if (report->ranges_dropped || damaged)
		distrust_all(process);
	if (complete)
		ranges->known_until_ns = report->taken_ns;
	ranges->lost += report->ranges_dropped;
	if (ranges->lost)
		entry_append(process->join, ENTRY_LOSS, process)->loss =
			(struct loss){ report->taken_ns, ranges->lost, LOSS_RANGE };
	ranges->lost = 0;
}

static int by_start(const void *a, const void *b)
{
	return ORDER_OF((*(struct held_range *const *)a)->range.start_ns,
			(*(struct held_range *const *)b)->range.start_ns);
}

void ranges_end_process(struct join_process *process, uint64_t end_ns)
{
	struct open_slot *slot;

	process->ranges.ended = true;
	map_each(slot, &process->ranges.open) {
		slot->held->range.flags |= RANGE_UNFINISHED;
		end_range(process, slot, end_ns, true);
	}
}

static void unlist(struct held_range *held)
{
	struct range_thread *thread = held->thread;

	held->thread = NULL;
	if (thread)
		TAILQ_REMOVE(&thread->ranges, held, link);
}

static uint32_t frame_name_of(struct join_process *process, struct held_range *held)
{
	struct definer *definer = &process->join->definer;
	struct ranges *ranges = &process->ranges;

	if (held->kind == FRAME_UNKNOWN_RANGES)
		return definer_string(definer, held->name);
	if (!held->frame_name)
		held->frame_name = range_names_for_stack(&ranges->names, definer, held->name,
							 map_count(&ranges->rooted));
	return held->frame_name;
}

static uint32_t unknown_ranges_frame(struct definer *definer)
{
	return definer_frame(definer,
			     (struct frame){ .kind = FRAME_UNKNOWN_RANGES,
					     .function = definer_string(definer, UNKNOWN_RANGES) });
}

/* The same frames with another outermost caller. */
static uint32_t put_under(struct ranges *ranges, struct definer *definer, uint32_t root,
			  uint32_t stack)
{
	struct rooted_key key = { root, stack };
	const struct rooted_stack *known;
	ARRAY(uint32_t) unrooted = { 0 };
	uint32_t caller;

	while (!(known = map_find(&ranges->rooted, &key)) && key.stack) {
		array_push(&unrooted, key.stack);
		key.stack = definer_frame_at(definer, key.stack).caller;
	}
	if (!known)
		map_obtain(&ranges->rooted, &key, struct rooted_stack)->frame = root;
	for (caller = known ? known->frame : root; unrooted.count;) {
		struct frame frame;

		key.stack = unrooted.items[--unrooted.count];
		frame = definer_frame_at(definer, key.stack);
		frame.caller = caller;
		caller = definer_frame(definer, frame);
		map_obtain(&ranges->rooted, &key, struct rooted_stack)->frame = caller;
	}
	array_free(&unrooted);
	return caller;
}

static void find_enclosing(struct ranges *ranges, struct range_thread *thread, uint64_t time_ns)
{
	struct held_range *held = TAILQ_FIRST(&thread->ranges), *next;

	ranges->enclosing.count = 0;
	thread->asked_ns = time_ns;
	for (; held && held->since_ns <= time_ns; held = next) {
		next = TAILQ_NEXT(held, link);
		if (held->until_ns <= time_ns)
			unlist(held);
		else
			array_push(&ranges->enclosing, held);
	}
	array_sort(&ranges->enclosing, by_start);
}

/* Defines a thread's ranges as frames under root, and returns the innermost. */
static uint32_t add_frames(struct join_process *process, uint32_t root, uint32_t inner_tid,
			   uint64_t time_ns)
{
	struct ranges *ranges = &process->ranges;
	struct range_thread *thread = map_find(&ranges->threads, &inner_tid);
	size_t count;

	if (!thread || time_ns < thread->asked_ns)
		return root;
	find_enclosing(ranges, thread, time_ns);
	count = ranges->enclosing.count;
	if (count && map_count(&ranges->rooted) >= FRAMES_MAX) {
		ranges->lost++;
		return unknown_ranges_frame(&process->join->definer);
	}
	for (size_t i = count - MIN(count, ENCLOSING_MAX); i < count; i++) {
		struct held_range *held = ranges->enclosing.items[i];

		root = definer_frame(&process->join->definer,
				     (struct frame){ .caller = root,
						     .kind = held->kind,
						     .function = frame_name_of(process, held) });
	}
	return root;
}

static bool is_in_gap(struct ranges *ranges, uint64_t time_ns)
{
	while (ranges->gaps.count && ranges->gaps.items[0].until_ns <= time_ns) {
		array_remove(&ranges->gaps, 0, 1);
		ranges->gaps_passed++;
	}
	return time_ns > ranges->known_until_ns ||
	       (ranges->gaps.count && ranges->gaps.items[0].from_ns <= time_ns);
}

/*
 * After a gap, as after a late start, a thread repeats its ranges at its next NVTX call or logged
 * CUDA call. Having none, it sends nothing.
 */
static bool is_known(struct join_process *process, struct join_thread *thread,
		     const struct call *call, bool has_ranges)
{
	struct ranges *ranges = &process->ranges;
	uint32_t gaps;

	if (is_in_gap(ranges, call->start_ns))
		return has_ranges;
	gaps = ranges->gaps_passed + process->late;
	if (has_ranges || (call->flags & CALL_CORRELATED))
		thread->range_gaps_made_good = gaps;
	return thread->range_gaps_made_good >= gaps;
}

uint32_t ranges_enclose(struct join_process *process, struct join_thread *thread, uint64_t waiter,
			const struct call *call)
{
	struct definer *definer = &process->join->definer;
	struct ranges *ranges = &process->ranges;
	const struct known_pthread *lender = waiter ? map_find(&ranges->pthreads, &waiter) : NULL;
	uint32_t lent = 0, root = 0;

	if (!ranges->in_use)
		return call->stack;
	if (call->start_ns <= ranges->known_until_ns) {
		/* A thread that has ended leaves its pthread_t to the next, and perhaps a range. */
		if (lender && map_find(&process->threads_by_inner_tid, &lender->inner_tid))
			lent = add_frames(process, 0, lender->inner_tid, call->start_ns);
		root = add_frames(process, lent, thread->inner_tid, call->start_ns);
	}
	if (!is_known(process, thread, call, root != lent))
		root = unknown_ranges_frame(definer);
	return root ? put_under(ranges, definer, root, call->stack) : call->stack;
}

void ranges_emit(struct join_process *process, struct held_range *held)
{
	struct range *range = &held->range;
	struct range_thread *thread = held->thread;
	struct join *join = process->join;

	range->process = process->definition.id;
	/* Those cut to one start would not come outermost first. */
	range->flags |= (range->start_ns < join->start_ns ? RANGE_OVERLAPS : 0) |
			(range->end_ns > join->end_ns ? RANGE_UNFINISHED : 0);
	range->start_ns = MAX(range->start_ns, join->start_ns);
	range->end_ns = MIN(range->end_ns, join->end_ns);
	if (held->shown && range->process && range->start_ns <= range->end_ns) {
		range->name =
			range_names_for_display(&process->ranges.names, &join->definer, held->name,
						map_count(&process->ranges.rooted));
		sink_put(join->definer.sink, RANGE, .range = *range);
	}
	unlist(held);
	if (thread && TAILQ_EMPTY(&thread->ranges))
		map_delete(&process->ranges.threads, thread);
	free(held);
}

void ranges_free(struct join_process *process)
{
	struct ranges *ranges = &process->ranges;

	if (ranges->lost)
		sink_put(process->join->definer.sink, LOSS,
			 .loss = { ranges->known_until_ns, ranges->lost, LOSS_RANGE,
				   process->definition.id });
	map_free(&ranges->open);
	map_free(&ranges->threads);
	map_free(&ranges->pthreads);
	range_names_free(&ranges->names);
	array_free(&ranges->gaps);
	map_free(&ranges->rooted);
	array_free(&ranges->enclosing);
}
