// SPDX-License-Identifier: BSD-2-Clause
/* Makes up a program call by call, and runs it by CUDA's ordering rules as it goes. */
#include "base/macros.h"
#include "world.h"

#define CONTEXTS_MAX 3
#define STREAM_HANDLES 4
#define EVENTS 4
#define GRAPHS 2
#define GRAPH_NODES_MAX 6
#define KERNEL_NAMES 7
#define INVALID_VALUE 1

struct queue {
	int id;
	uint64_t handle;
	struct set tail;
	bool capturing;
	uint32_t captured_tail;
};

struct context {
	int gpu;
	struct queue legacy, per_thread[THREADS_MAX];
	struct set all, blocking, barrier;
};

struct event {
	struct set snapshot;
	enum {
		EVENT_USABLE,
		EVENT_IN_CAPTURE,
		EVENT_STALE
	} state;
	uint32_t captured_tail;
};

struct graph {
	int context, node_count;
	uint32_t after[GRAPH_NODES_MAX];
	struct set last_launch;
};

struct machine {
	struct world *world;
	int thread_count, context_count;
	uint64_t ready_ns[THREADS_MAX];
	int current[THREADS_MAX];
	struct context contexts[CONTEXTS_MAX];
	struct queue created[STREAM_HANDLES]; /* handle 0 while the slot is free */
	struct event events[EVENTS];
	struct graph graphs[GRAPHS], draft;
	struct queue *capture_origin;
	uint32_t correlation;

	/* What the call in the making would act on. */
	struct step *step;
	struct context *context;
	struct queue *queue;
	struct event *event;
	bool per_thread_api;
};

static enum stream_kind kind_of(const struct machine *m, const struct queue *queue)
{
	return m->world->streams[queue->id].kind;
}

static int context_of(const struct machine *m, const struct queue *queue)
{
	return m->world->streams[queue->id].context;
}

static uint64_t context_handle(int context)
{
	return 0xc000 + 0x100 * context;
}

static void open_queue(struct machine *m, struct queue *queue, uint64_t handle, int context,
		       enum stream_kind kind)
{
	*queue = (struct queue){ m->world->stream_count++, handle, m->contexts[context].barrier };
	m->world->streams[queue->id] =
		(struct stream_life){ m->step ? m->step->start_ns : 0, context, kind };
}

static uint64_t end_of(const struct world *world, const struct set *set)
{
	uint64_t end_ns = 0;

	each_in_set(node, world, set)
		end_ns = MAX(end_ns, world->nodes[node].end_ns);
	return end_ns;
}

static bool capture_is_open(const struct machine *m)
{
	return m->capture_origin && m->context == &m->contexts[m->draft.context];
}

static void name_api(struct machine *m, const char *plain, const char *per_thread)
{
	m->step->api = m->per_thread_api ? per_thread : plain;
}

#define NAME_STREAM_API(m, name) name_api(m, name, name "_ptsz")

/* The legacy stream comes after the blocking streams, and they come after it. */
static struct set *take_place(struct machine *m)
{
	if (kind_of(m, m->queue) == STREAM_LEGACY)
		set_merge(&m->queue->tail, &m->context->blocking);
	else if (kind_of(m, m->queue) == STREAM_BLOCKING)
		set_merge(&m->queue->tail, &m->context->legacy.tail);
	return &m->queue->tail;
}

static void publish(struct machine *m)
{
	m->step->awaited = m->queue->tail;
	set_merge(&m->context->all, &m->queue->tail);
	if (kind_of(m, m->queue) == STREAM_BLOCKING)
		set_merge(&m->context->blocking, &m->queue->tail);
}

static struct node *run_node(struct machine *m, const struct set *after, enum op_kind kind)
{
	struct world *world = m->world;
	struct node *node = &world->nodes[world->node_count++];

	*node = (struct node){ .after = *after,
			       .step = m->step - world->steps,
			       .gpu = m->context->gpu,
			       .context = m->context - m->contexts,
			       .stream = m->queue->id,
			       .name = below(world, KERNEL_NAMES),
			       .kind = kind };
	node->start_ns = MAX(m->step->start_ns + 4 * NS_PER_US, end_of(world, after));
	node->start_ns += below(world, one_in(world, 4) ? world->scale_ns : 3 * NS_PER_US);
	node->end_ns = node->start_ns + NS_PER_US;
	node->end_ns += below(world, (one_in(world, 8) ? 20 : 3) * world->scale_ns);
	m->step->node_count++;
	return node;
}

static struct node *enqueue(struct machine *m, enum op_kind kind)
{
	struct node *node = run_node(m, take_place(m), kind);

	set_add(&m->queue->tail, node - m->world->nodes);
	publish(m);
	return node;
}

static void block_until(struct machine *m, const struct set *awaited, uint64_t time_ns)
{
	m->step->blocking = WAITS;
	m->step->awaited = *awaited;
	time_ns += 100 + below(m->world, 25 * NS_PER_US);
	m->step->end_ns = MAX(m->step->end_ns, time_ns);
}

static void block(struct machine *m, const struct set *awaited)
{
	block_until(m, awaited, end_of(m->world, awaited));
}

/* Each action makes m->step a call, or returns false where that would be an error in CUDA. */
static bool launch(struct machine *m)
{
	NAME_STREAM_API(m, "cuLaunchKernel");
	if (one_in(m->world, 30)) {
		m->step->result = INVALID_VALUE;
	} else if (!m->queue->capturing) {
		enqueue(m, OP_KERNEL);
	} else if (m->draft.node_count < GRAPH_NODES_MAX) {
		m->draft.after[m->draft.node_count] = m->queue->captured_tail;
		m->queue->captured_tail |= 1 << m->draft.node_count++;
	} else {
		return false;
	}
	return true;
}

static bool set_memory(struct machine *m)
{
	NAME_STREAM_API(m, "cuMemsetD8Async");
	enqueue(m, OP_MEMSET);
	return true;
}

static bool launch_on_host(struct machine *m)
{
	NAME_STREAM_API(m, "cuLaunchHostFunc");
	enqueue(m, OP_KERNEL)->on_host = true;
	return true;
}

static bool copy(struct machine *m)
{
	bool download = one_in(m->world, 2), pageable = one_in(m->world, 2);
	bool async = m->step->stream_handle || one_in(m->world, 2);
	struct node *node = enqueue(m, OP_COPY);

	node->direction = download ? COPY_TO_HOST : COPY_TO_DEVICE;
	node->pageable = pageable;
	if (async && download)
		NAME_STREAM_API(m, "cuMemcpyDtoHAsync_v2");
	else if (async)
		NAME_STREAM_API(m, "cuMemcpyHtoDAsync_v2");
	else if (download)
		name_api(m, "cuMemcpyDtoH_v2", "cuMemcpyDtoH_v2_ptds");
	else
		name_api(m, "cuMemcpyHtoD_v2", "cuMemcpyHtoD_v2_ptds");
	/* An upload from pageable memory returns once it is staged, which can be before it ends. */
	if (pageable && !download)
		block_until(m, &m->queue->tail,
			    MAX(node->start_ns + SKEW_MAX_NS, (node->start_ns + node->end_ns) / 2));
	else if (pageable || !async)
		block(m, &m->queue->tail);
	return true;
}

static bool launch_graph(struct machine *m)
{
	struct graph *graph = &m->graphs[below(m->world, GRAPHS)];
	int first = m->world->node_count;
	struct set before;

	if (!graph->node_count || m->context != &m->contexts[graph->context])
		return false;
	NAME_STREAM_API(m, "cuGraphLaunch");
	m->step->object = graph == m->graphs ? 0x6000 : 0x6100;
	before = *take_place(m);
	set_merge(&before, &graph->last_launch);
	m->queue->tail = before;
	for (int i = 0; i < graph->node_count; i++) {
		struct set after = before;

		for (int earlier = 0; earlier < i; earlier++) {
			if (graph->after[i] >> earlier & 1)
				set_add(&after, first + earlier);
		}
		run_node(m, &after, OP_KERNEL)->stream = -1;
		set_add(&m->queue->tail, first + i);
	}
	graph->last_launch = m->queue->tail;
	publish(m);
	return true;
}

static bool record_event(struct machine *m)
{
	NAME_STREAM_API(m, "cuEventRecord");
	if (m->queue->capturing) {
		*m->event = (struct event){ .state = EVENT_IN_CAPTURE,
					    .captured_tail = m->queue->captured_tail };
		return true;
	}
	*m->event = (struct event){ *take_place(m) };
	publish(m);
	return true;
}

static bool wait_for_event(struct machine *m)
{
	NAME_STREAM_API(m, "cuStreamWaitEvent");
	if (m->event->state == EVENT_IN_CAPTURE && capture_is_open(m)) {
		m->queue->capturing = true;
		m->queue->captured_tail |= m->event->captured_tail;
		return true;
	}
	if (m->event->state != EVENT_USABLE || m->queue->capturing)
		return false;
	set_merge(take_place(m), &m->event->snapshot);
	publish(m);
	return true;
}

static bool destroy_event(struct machine *m)
{
	m->step->api = "cuEventDestroy_v2";
	*m->event = (struct event){ 0 };
	return true;
}

static bool record_context(struct machine *m)
{
	m->step->api = "cuCtxRecordEvent";
	m->step->stream_handle = m->step->context_handle;
	*m->event = (struct event){ m->context->all };
	return true;
}

static bool hold_context(struct machine *m)
{
	const struct set *snapshot = &m->event->snapshot;

	/* The engine takes a stream that it saw made to be empty, whatever it missed before. */
	if (m->event->state != EVENT_USABLE ||
	    (m->world->faults & (FAULT_LOST_PROBES | FAULT_LATE_START)))
		return false;
	m->step->api = "cuCtxWaitEvent";
	m->step->stream_handle = m->step->context_handle;
	set_merge(&m->context->barrier, snapshot);
	set_merge(&m->context->all, snapshot);
	set_merge(&m->context->legacy.tail, snapshot);
	for (int i = 0; i < THREADS_MAX; i++)
		set_merge(&m->context->per_thread[i].tail, snapshot);
	for (struct queue *queue = m->created; queue < m->created + STREAM_HANDLES; queue++) {
		if (queue->handle && m->context == &m->contexts[context_of(m, queue)])
			set_merge(&queue->tail, snapshot);
	}
	return true;
}

/* Turns a sync into a loop of polls, where it is long enough for one. */
static bool may_poll(struct machine *m)
{
	if (m->step->end_ns - m->step->start_ns < 20 * NS_PER_US || !one_in(m->world, 5))
		return false;
	m->step->polls = 4 + below(m->world, 100);
	return true;
}

static bool sync_stream(struct machine *m)
{
	struct set awaited = m->queue->tail;

	if (kind_of(m, m->queue) == STREAM_LEGACY)
		set_merge(&awaited, &m->context->blocking);
	block(m, &awaited);
	m->step->object = m->step->stream_handle;
	if (may_poll(m))
		NAME_STREAM_API(m, "cuStreamQuery");
	else
		NAME_STREAM_API(m, "cuStreamSynchronize");
	return true;
}

static bool sync_event(struct machine *m)
{
	if (m->event->state != EVENT_USABLE)
		return false;
	block(m, &m->event->snapshot);
	m->step->api = may_poll(m) ? "cuEventQuery" : "cuEventSynchronize";
	return true;
}

static bool sync_context(struct machine *m)
{
	block(m, &m->context->all);
	m->step->api = one_in(m->world, 2) ? "cuCtxSynchronize" : "cuCtxSynchronize_v2";
	m->step->object = m->step->api[16] && one_in(m->world, 2) ? m->step->context_handle : 0;
	return true;
}

static bool free_memory(struct machine *m)
{
	block(m, &m->context->all);
	m->step->blocking = MAY_WAIT;
	m->step->api = "cuMemFree_v2";
	return true;
}

static bool set_context(struct machine *m)
{
	int context = m->current[m->step->thread] = below(m->world, m->context_count);

	m->step->api = "cuCtxSetCurrent";
	m->step->object = context_handle(context);
	return true;
}

static bool create_stream(struct machine *m)
{
	int slot = below(m->world, STREAM_HANDLES);

	if (m->created[slot].handle || m->world->stream_count == STREAMS_MAX)
		return false;
	m->step->api = "cuStreamCreate";
	m->step->size = one_in(m->world, 2);
	m->step->object = 0x5000 + 0x100 * slot;
	m->step->end_ns = m->step->start_ns + 1; /* before another thread can use the handle */
	open_queue(m, &m->created[slot], m->step->object, m->context - m->contexts,
		   m->step->size ? STREAM_NON_BLOCKING : STREAM_BLOCKING);
	return true;
}

static bool destroy_stream(struct machine *m)
{
	if (m->queue->handle <= 2)
		return false;
	m->step->api = "cuStreamDestroy_v2";
	m->queue->handle = 0;
	return true;
}

static bool begin_capture(struct machine *m)
{
	if (m->capture_origin || kind_of(m, m->queue) == STREAM_LEGACY)
		return false;
	NAME_STREAM_API(m, "cuStreamBeginCapture_v2");
	m->capture_origin = m->queue;
	m->queue->capturing = true;
	m->draft = (struct graph){ .context = m->context - m->contexts };
	return true;
}

static void leave_capture(struct queue *queues, int count)
{
	for (int i = 0; i < count; i++) {
		queues[i].capturing = false;
		queues[i].captured_tail = 0;
	}
}

/* A graph that exists is kept: its handle would be another one's, which no probe can tell. */
static bool end_capture(struct machine *m)
{
	struct graph *graph = &m->graphs[m->graphs[0].node_count ? 1 : 0];

	if (m->queue != m->capture_origin || (m->draft.node_count < 3 && !one_in(m->world, 8)))
		return false;
	NAME_STREAM_API(m, "cuStreamEndCapture");
	if (!graph->node_count)
		*graph = m->draft;
	m->capture_origin = NULL;
	leave_capture(m->created, STREAM_HANDLES);
	leave_capture(m->context->per_thread, THREADS_MAX);
	for (int i = 0; i < EVENTS; i++)
		m->events[i].state =
			m->events[i].state == EVENT_USABLE ? EVENT_USABLE : EVENT_STALE;
	return true;
}

static const struct action {
	bool (*make)(struct machine *m);
	int weight;
	enum {
		ANY_TIME,
		NOT_WHILE_STREAM_CAPTURES,
		NOT_WHILE_CONTEXT_CAPTURES,
	} when;
} actions[] = {
	{ launch, 60 },
	{ record_event, 24 },
	{ wait_for_event, 24 },
	{ destroy_event, 2 },
	{ set_context, 6 },
	{ create_stream, 16 },
	{ end_capture, 40 },
	{ sync_event, 8 },
	{ begin_capture, 3, NOT_WHILE_STREAM_CAPTURES },
	{ launch_graph, 16, NOT_WHILE_STREAM_CAPTURES },
	{ set_memory, 3, NOT_WHILE_STREAM_CAPTURES },
	{ launch_on_host, 1, NOT_WHILE_STREAM_CAPTURES },
	{ copy, 10, NOT_WHILE_STREAM_CAPTURES },
	{ sync_stream, 14, NOT_WHILE_STREAM_CAPTURES },
	{ destroy_stream, 10, NOT_WHILE_STREAM_CAPTURES },
	{ sync_context, 3, NOT_WHILE_CONTEXT_CAPTURES },
	{ free_memory, 1, NOT_WHILE_CONTEXT_CAPTURES },
	{ record_context, 1, NOT_WHILE_CONTEXT_CAPTURES },
	{ hold_context, 1, NOT_WHILE_CONTEXT_CAPTURES },
};

static const struct action *pick_action(struct machine *m)
{
	for (;;) {
		const struct action *action = &actions[below(m->world, LENGTH_OF(actions))];

		if (below(m->world, 60) < (uint64_t)action->weight)
			return action;
	}
}

/* The built-in streams each go by two handles, one of which depends on the function. */
static bool pick_stream(struct machine *m)
{
	int choice = below(m->world, STREAM_HANDLES + 2);

	m->queue = choice < STREAM_HANDLES  ? &m->created[choice] :
		   choice == STREAM_HANDLES ? &m->context->legacy :
					      &m->context->per_thread[m->step->thread];
	m->per_thread_api = one_in(m->world, 2);
	m->step->stream = m->queue->id;
	m->step->stream_handle = m->queue->handle;
	if (m->queue->handle == (m->per_thread_api ? 2 : 1) && !one_in(m->world, 4))
		m->step->stream_handle = 0;
	return m->queue->handle && m->context == &m->contexts[context_of(m, m->queue)] &&
	       !(m->queue == &m->context->legacy && capture_is_open(m));
}

static bool try_step(struct machine *m, int thread)
{
	const struct action *action = pick_action(m);
	int event = below(m->world, EVENTS), context = MAX(m->current[thread], 0);

	*m->step = (struct step){ .thread = thread,
				  .start_ns = m->ready_ns[thread],
				  .object = 0xe000 + 0x100 * event,
				  .context_handle = context_handle(context),
				  .first_node = m->world->node_count };
	m->step->end_ns = m->step->start_ns + 2 * NS_PER_US + below(m->world, 10 * NS_PER_US);
	m->context = &m->contexts[context];
	m->event = &m->events[event];
	if (m->current[thread] < 0)
		return set_context(m);
	return pick_stream(m) &&
	       !(action->when == NOT_WHILE_STREAM_CAPTURES && m->queue->capturing) &&
	       !(action->when == NOT_WHILE_CONTEXT_CAPTURES && capture_is_open(m)) &&
	       action->make(m);
}

static void add_step(struct machine *m)
{
	struct world *world = m->world;
	int thread = 0;

	for (int other = 1; other < m->thread_count; other++)
		thread = m->ready_ns[other] < m->ready_ns[thread] ? other : thread;
	m->step = &world->steps[world->step_count++];
	while (!try_step(m, thread))
		continue;
	m->step->correlation = m->correlation += 1 + below(world, 3);
	m->ready_ns[thread] = m->step->end_ns + 500;
	m->ready_ns[thread] += below(world, one_in(world, 10) ? 5 * world->scale_ns : 5000);
	/* No two calls begin at one instant, or their order would be a matter of opinion. */
	for (int other = 0; other < m->thread_count; other++)
		m->ready_ns[other] = MAX(m->ready_ns[other], m->step->start_ns + 2);
	world->end_ns = MAX(world->end_ns, m->step->end_ns);
}

void program_run(struct world *world)
{
	static const uint64_t scales_ns[] = { 5000, 40000, 40000, 600000, 30000000 };
	struct machine m = { .world = world };
	int steps = 10 + below(world, STEPS_MAX - 10);

	world->scale_ns = scales_ns[below(world, LENGTH_OF(scales_ns))];
	m.thread_count = 1 + below(world, THREADS_MAX);
	m.context_count = 1 + below(world, CONTEXTS_MAX);
	m.correlation = one_in(world, 2) ? -below(world, 2 * steps) : 0;
	for (int i = 0; i < m.context_count; i++) {
		m.contexts[i].gpu = below(world, 2);
		open_queue(&m, &m.contexts[i].legacy, 1, i, STREAM_LEGACY);
		for (int thread = 0; thread < THREADS_MAX; thread++)
			open_queue(&m, &m.contexts[i].per_thread[thread], 2, i, STREAM_BLOCKING);
	}
	for (int thread = 0; thread < m.thread_count; thread++) {
		m.ready_ns[thread] = WORLD_START_NS + NS_PER_MS + below(world, world->scale_ns);
		m.current[thread] = -1;
	}
	while (world->step_count < steps && world->node_count + GRAPH_NODES_MAX <= NODES_MAX)
		add_step(&m);
	for (int i = 0; i < world->node_count; i++)
		world->end_ns = MAX(world->end_ns, world->nodes[i].end_ns);
}
