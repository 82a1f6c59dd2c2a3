// SPDX-License-Identifier: BSD-2-Clause
#include "import/queues.h"

/* Only so many of the latest streams are searched, which keeps the work per call bounded. */
#define RECENT_MAX 256
/* An operation starts within about 10 us of being free to, unless something holds it. */
#define DELAY_MIN_NS ((int64_t)(20 * NS_PER_US))
/* Some files round device times to microseconds. */
#define ROUNDING_NS ((int64_t)NS_PER_US)

static void take_edge(struct order *order, const struct order_edge *edge)
{
	struct queues *queues = container_of(order, struct queues, order);

	finish_times_apply(&queues->finish_times, edge, queues->launch_end_ns - LONG_AGO_NS);
}

struct recorded_event {
	uint64_t event;
	struct position position;
};

void queues_init(struct queues *queues, struct table *table)
{
	*queues = (struct queues){
		table, { take_edge }, .launch_end_ns = LONG_AGO_NS, .all_done_ns = LONG_AGO_NS
	};
	array_each(call, &table->calls)
		queues->has_records |= call->kind == CALL_EVENT_RECORD;
}

void queues_free(struct queues *queues)
{
	array_each(queue, &queues->streams)
		array_free(&queue->positions);
	array_free(&queues->streams);
	map_free(&queues->events);
	array_free(&queues->without_position);
	array_free(&queues->recent);
	order_free(&queues->order);
	finish_times_free(&queues->finish_times);
}

struct queue *queues_get(struct queues *queues, uint32_t stream)
{
	while (queues->streams.count <= queues->table->streams.count) {
		uint32_t id = queues->streams.count;
		const struct table_stream *known = id ? table_stream(queues->table, id) : NULL;

		if (known)
			order_define_stream(&queues->order,
					    &(struct stream){ id, .context = known->context,
							      .kind = known->kind });
		array_push(&queues->streams,
			   (struct queue){ order_stream_point(&queues->order, id) });
	}
	return &queues->streams.items[stream];
}

static int64_t done_ns_of(struct queues *queues, uint32_t order_point)
{
	return LONG_AGO_NS + (int64_t)finish_time_of(&queues->finish_times, order_point).ns;
}

int64_t queues_done_ns(struct queues *queues, uint32_t stream)
{
	return done_ns_of(queues, queues_get(queues, stream)->order_point);
}

static struct call begin_call(struct queues *queues, const struct table_call *from)
{
	struct call call = { .object = from->op_count ? 0 : from->event,
			     .stream = from->stream,
			     .kind = from->kind };

	queues_get(queues, from->stream);
	order_begin_call(&queues->order, &call);
	return call;
}

void queues_add_event_call(struct queues *queues, const struct table_call *from)
{
	struct call call = begin_call(queues, from);

	order_end_call(&queues->order, &call);
}

bool queues_op_times(const struct table *table, const struct table_call *call, int64_t *start_ns,
		     int64_t *end_ns)
{
	*start_ns = INT64_MAX;
	*end_ns = LONG_AGO_NS;
	for (uint32_t i = 0; i < call->op_count; i++) {
		const struct table_op *op = &table->ops.items[call->first_op + i];

		if (!(op->flags & OP_UNTIMED)) {
			*start_ns = MIN(*start_ns, op->start_ns);
			*end_ns = MAX(*end_ns, op->end_ns);
		}
	}
	return *start_ns != INT64_MAX;
}

static void add_position_at_tail(struct queues *queues, uint32_t stream)
{
	struct queue *queue = queues_get(queues, stream);

	if (!queue->tail_is_position)
		array_push(&queue->positions,
			   (struct position){ queues_done_ns(queues, stream), queue->tail });
	queue->tail_is_position = true;
}

void queues_allow_event(struct queues *queues)
{
	array_each(stream, &queues->without_position)
		add_position_at_tail(queues, *stream);
	queues->without_position.count = 0;
}

/* The last position that was reached by to_ns, of those queued before a call. */
static struct position last_position(const struct queue *queue, int64_t to_ns, uint32_t before_call)
{
	size_t passed = array_bisect(position, &queue->positions,
				     position->done_ns <= to_ns && position->call < before_call);

	return passed ? queue->positions.items[passed - 1] : (struct position){ LONG_AGO_NS };
}

static struct position latest_position(struct queues *queues, int64_t from_ns, int64_t to_ns,
				       uint32_t before_call)
{
	struct position best = { from_ns };

	array_each(stream, &queues->recent) {
		struct position position =
			last_position(queues_get(queues, *stream), to_ns, before_call);

		if (position.done_ns > best.done_ns)
			best = position;
	}
	return best;
}

struct position queues_find_position(struct queues *queues, int64_t from_ns, int64_t to_ns)
{
	return latest_position(queues, from_ns, to_ns, UINT32_MAX);
}

uint32_t queues_find_drained(struct queues *queues, int64_t from_ns, int64_t to_ns)
{
	uint32_t best = 0;

	array_each(stream, &queues->recent) {
		int64_t done_ns = queues_done_ns(queues, *stream);

		if (done_ns > from_ns && done_ns <= to_ns) {
			from_ns = done_ns;
			best = *stream;
		}
	}
	return best;
}

int64_t queues_context_done(struct queues *queues, uint32_t context)
{
	return context ? done_ns_of(queues, order_context_point(&queues->order, context)) :
			 queues->all_done_ns;
}

void queues_set_awaited(struct queues *queues, struct table_call *call, uint32_t awaited)
{
	call->awaited = awaited;
	table_call(queues->table, awaited)->last_awaiter = table_call_number(queues->table, call);
}

/*
 * Work waited for another stream if three things agree: a cudaStreamWaitEvent that may be its
 * stream's came just before its launch; it started late; and work that an event could have marked
 * before that call ended at the close of the delay.
 */
static void find_awaited_stream(struct queues *queues, struct table_call *call, int64_t start_ns)
{
	const struct queue *queue = queues_get(queues, call->stream);
	uint32_t wait = MAX(queue->last_wait, queues->last_wait);
	int64_t done_ns = queues_done_ns(queues, call->stream);
	/* A blocking call returns only after its work, so its return says nothing. */
	int64_t free_ns = MAX(done_ns, call->end_ns < start_ns ? call->end_ns : call->start_ns);
	int64_t delay_ns = start_ns - free_ns;
	struct position position;

	if (wait <= queue->tail || delay_ns < DELAY_MIN_NS)
		return;
	position = latest_position(queues,
				   MAX(free_ns, start_ns - MAX(EVIDENCE_WAKE_UP_NS, delay_ns / 4)),
				   start_ns + ROUNDING_NS, wait);
	if (position.call)
		queues_set_awaited(queues, call, position.call);
	else if (delay_ns > EVIDENCE_WAKE_UP_NS)
		call->flags |= CALL_INFERRED; /* that it waited for nothing */
}

static void note_recent(struct queues *queues, uint32_t stream)
{
	size_t at = 0;

	while (at < queues->recent.count && queues->recent.items[at] != stream)
		at++;
	if (at == RECENT_MAX)
		at--;
	else if (at == queues->recent.count)
		array_push(&queues->recent, stream);
	memmove(queues->recent.items + 1, queues->recent.items, at * sizeof(stream));
	queues->recent.items[0] = stream;
}

void queues_launch(struct queues *queues, struct table_call *call)
{
	struct queue *queue = queues_get(queues, call->stream);
	int64_t start_ns, end_ns;
	struct call launch;

	if (!queues_op_times(queues->table, call, &start_ns, &end_ns))
		return;
	/* With no records to go by, a change of stream is where one is likely. */
	if (!queues->has_records && queues->recent.count &&
	    queues->recent.items[0] != call->stream && !(call->flags & CALL_IMPLIED))
		queues_allow_event(queues);
	launch = begin_call(queues, call);
	find_awaited_stream(queues, call, start_ns);
	if (!queue->tail || queue->tail_is_position)
		array_push(&queues->without_position, call->stream);
	queue->tail = table_call_number(queues->table, call);
	queue->tail_is_position = false;
	queues->launch_end_ns = end_ns;
	order_end_call(&queues->order, &launch);
	queues->all_done_ns = MAX(queues->all_done_ns, end_ns);
	note_recent(queues, call->stream);
}

void queues_record_event(struct queues *queues, const struct table_call *call)
{
	queues_add_event_call(queues, call);
	map_obtain(&queues->events, &call->event, struct recorded_event)->position =
		(struct position){ queues_done_ns(queues, call->stream),
				   table_call_number(queues->table, call) };
}

const struct position *queues_find_event(const struct queues *queues, uint64_t event)
{
	const struct recorded_event *recorded = map_find(&queues->events, &event);

	return recorded ? &recorded->position : NULL;
}
