// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rules of attribution, applied to one instant at a time by looking at every node. Where the
 * tracer saw every call, they leave one answer, but for which of several operations off the
 * critical path gets an instant. Where it was blind to some, it may say "unexplained" instead of
 * the true answer, and nothing else.
 */
#include "base/macros.h"
#include "world.h"

#define SHORT_WAIT_NS (200 * NS_PER_US)
/* Longer gaps are not launch latency, nor a thread's waking up. */
#define LATENCY_NS (100 * NS_PER_US)
#define WAKE_UP_NS NS_PER_MS

struct trial {
	const struct world *world;
	const struct step *step;
	bool blind;
	uint64_t last_loss_ns;
	uint64_t skew_ns;
	struct set timed; /* the awaited nodes whose times the tracer can tie to their call */
	struct set path;
	/* When each awaited node whose record is in doubt could have run, for all that is known. */
	uint64_t doubt_from_ns[NODES_MAX], doubt_until_ns[NODES_MAX];
};

static bool is_told(const struct world *world, const struct node *node)
{
	const struct step *step = &world->steps[node->step];

	/* With no call to its name, what began after the trace is not part of it. */
	return node->fate == FATE_INTACT &&
	       ((step->probed && step->logged) || node->told_start_ns < world->stop_ns);
}

static bool is_timed(const struct world *world, const struct node *node)
{
	const struct step *step = &world->steps[node->step];

	return node->fate == FATE_INTACT && step->probed && step->logged;
}

static bool is_told_running(const struct node *node, uint64_t at_ns)
{
	return node->told_start_ns <= at_ns && at_ns < node->told_end_ns;
}

static bool is_busy(const struct world *world, int gpu, uint64_t at_ns)
{
	for (const struct node *node = world->nodes; node < world->nodes + world->node_count;
	     node++) {
		if (node->gpu == gpu && is_told(world, node) && is_told_running(node, at_ns))
			return true;
	}
	return false;
}

/* No record shows a graph's edges, so a node may follow any that had ended when it began. */
static bool may_follow(const struct world *world, int later, int earlier)
{
	const struct node *a = &world->nodes[earlier], *b = &world->nodes[later];

	return a->step == b->step ? a->told_end_ns <= b->told_start_ns :
				    set_has(&b->after, earlier);
}

/* Walks back from the last to finish, each time to the predecessor that finished last. */
static void find_critical_path(struct trial *trial)
{
	const struct world *world = trial->world;

	for (int at = -1, next;; at = next) {
		next = -1;
		each_in_set(node, world, &trial->timed) {
			if ((at < 0 || may_follow(world, at, node)) &&
			    (next < 0 ||
			     world->nodes[node].told_end_ns >= world->nodes[next].told_end_ns))
				next = node;
		}
		if (next < 0)
			return;
		set_add(&trial->path, next);
	}
}

/* After a drop, nothing says how many records a graph launch should have had. */
static void find_doubts(struct trial *trial)
{
	const struct world *world = trial->world;

	each_in_set(index, world, &trial->step->awaited) {
		const struct node *node = &world->nodes[index];

		if (set_has(&trial->timed, index) && !(node->stream < 0 && world->drop_reported))
			continue;
		trial->doubt_until_ns[index] = TIME_NEVER;
		each_in_set(other_index, world, &trial->timed) {
			const struct node *other = &world->nodes[other_index];

			if (other->step != node->step && set_has(&node->after, other_index))
				trial->doubt_from_ns[index] =
					MAX(trial->doubt_from_ns[index], other->told_end_ns);
			if (other->step != node->step && set_has(&other->after, index))
				trial->doubt_until_ns[index] =
					MIN(trial->doubt_until_ns[index], other->told_start_ns);
		}
	}
}

static const char *judge_device_work(const struct trial *trial, int claimed, uint64_t at_ns)
{
	const struct node *nodes = trial->world->nodes;

	if (!set_has(&trial->step->awaited, claimed))
		return "a node that was not awaited is blamed";
	if (nodes[claimed].fate != FATE_INTACT || !is_told_running(&nodes[claimed], at_ns))
		return "a node that was not running is blamed";
	/* Skew can reorder two ends, and so the path. */
	if (trial->blind || trial->skew_ns || set_has(&trial->path, claimed))
		return NULL;
	each_in_set(node, trial->world, &trial->path) {
		if (is_told_running(&nodes[node], at_ns))
			return "a node off the critical path is blamed while one on it runs";
	}
	return NULL;
}

/* Even a tracer that has lost track knows what it has since seen go into the awaited stream. */
static bool must_know_of(const struct trial *trial, const struct node *node)
{
	const struct step *step = trial->step, *launch = &trial->world->steps[node->step];
	unsigned int both = FAULT_LATE_START | FAULT_LOST_PROBES;

	/* With both, a thread's first log may be of a call that was lost, and cannot be used. */
	return !trial->blind ||
	       (!strncmp(step->api, "cuStreamSync", 12) && step->logged &&
		launch->stream == step->stream && launch->start_ns > trial->last_loss_ns &&
		(trial->world->faults & both) != both);
}

static const char *judge_unexplained(const struct trial *trial, uint64_t at_ns)
{
	each_in_set(node, trial->world, &trial->step->awaited) {
		if (trial->doubt_until_ns[node] &&
		    at_ns + 2 * trial->skew_ns >= trial->doubt_from_ns[node] &&
		    time_since(at_ns, 2 * trial->skew_ns) < trial->doubt_until_ns[node])
			return NULL;
	}
	return trial->blind ? NULL :
			      "time is unexplained though nothing that could fill it is lost";
}

static const char *judge_gap(const struct trial *trial, const struct piece *piece, int gpu,
			     uint64_t at_ns)
{
	const struct step *step = trial->step;
	const struct node *next = NULL;
	bool left = false;

	/* Until the agent starts, a short wait rests on a guess at its thread's context. */
	if (step->start_ns < trial->world->agent_from_ns &&
	    step->end_ns - step->start_ns < SHORT_WAIT_NS && piece->part == PART_DRIVER)
		return NULL;
	each_in_set(index, trial->world, &trial->step->awaited) {
		const struct node *node = &trial->world->nodes[index];

		if (node->start_ns + trial->skew_ns <= at_ns &&
		    at_ns + trial->skew_ns < node->end_ns)
			return "awaited work is running, and the time goes to something else";
		left |= at_ns + trial->skew_ns < node->end_ns;
		if (set_has(&trial->timed, index) && node->told_start_ns > at_ns &&
		    (!next || node->told_start_ns < next->told_start_ns))
			next = node;
	}
	if (piece->part == PART_UNEXPLAINED && next && !trial->skew_ns &&
	    is_busy(trial->world, next->gpu, at_ns))
		return "other work is called unexplained";
	if (piece->part == PART_UNEXPLAINED)
		return NULL;
	if (!step->node_count && !step->polls && step->blocking == WAITS &&
	    piece->part != PART_OTHER_WORK &&
	    piece->end_ns - piece->start_ns >
		    (piece->part == PART_QUEUED ? LATENCY_NS : WAKE_UP_NS))
		return "a long gap is given a cause";
	if (piece->part == PART_DRIVER)
		return left || (next && !trial->blind && !trial->skew_ns) ?
			       "driver time while awaited work is left" :
			       NULL;
	if (!next)
		return "queued or other work, though no awaited work is known to be pending";
	if (!trial->blind && !trial->skew_ns && gpu != next->gpu)
		return "a gap is judged by another GPU than that of the work that runs next";
	if ((piece->part == PART_OTHER_WORK) != is_busy(trial->world, gpu, at_ns))
		return "queued and other work are mixed up";
	return NULL;
}

static const char *judge_instant(const struct trial *trial, const struct piece *piece, int gpu,
				 uint64_t at_ns)
{
	const char *wrong;

	if (piece->part == PART_DEVICE_WORK)
		return judge_device_work(trial, NODE_OF(&piece->activity.op), at_ns);
	each_in_set(index, trial->world, &trial->timed) {
		const struct node *node = &trial->world->nodes[index];

		if (is_told_running(node, at_ns) && at_ns + trial->skew_ns < node->end_ns &&
		    must_know_of(trial, node))
			return "awaited work with a good record is running, and is not blamed";
	}
	if (piece->part != PART_UNEXPLAINED)
		return judge_gap(trial, piece, gpu, at_ns);
	wrong = judge_unexplained(trial, at_ns);
	return wrong && piece->end_ns - piece->start_ns > LATENCY_NS ?
		       judge_gap(trial, piece, gpu, at_ns) :
		       wrong;
}

/* The next instant at which any answer can change. */
static uint64_t next_edge(const struct world *world, uint64_t skew_ns, uint64_t after_ns)
{
	uint64_t next_ns = TIME_NEVER;

	for (const struct node *node = world->nodes; node < world->nodes + world->node_count;
	     node++) {
		uint64_t edges[] = { node->told_start_ns, node->told_end_ns,
				     node->start_ns + skew_ns, node->end_ns - skew_ns,
				     node->told_start_ns + 2 * skew_ns };

		for (size_t i = 0; i < LENGTH_OF(edges); i++)
			next_ns = edges[i] > after_ns ? MIN(next_ns, edges[i]) : next_ns;
	}
	return next_ns;
}

static uint64_t skew_of(const struct world *world)
{
	return world->faults & FAULT_SKEW ? SKEW_MAX_NS : 0;
}

const char *reference_judge_wait(const struct world *world, const struct catalog *catalog,
				 const struct step *step, const struct wait *wait,
				 uint64_t last_loss_ns, uint64_t *at_ns)
{
	struct trial trial = { world, step, world->blind_from_ns <= step->start_ns, last_loss_ns,
			       skew_of(world) };

	each_in_set(node, world, &step->awaited) {
		if (is_timed(world, &world->nodes[node]))
			set_add(&trial.timed, node);
	}
	find_critical_path(&trial);
	find_doubts(&trial);
	for (size_t i = 0; i < wait->piece_count; i++) {
		const struct piece *piece = &wait->pieces[i];
		uint32_t id = piece->activity.op.gpu;
		int gpu = id ? (int)catalog_gpu(catalog, id)->ordinal : -1;

		for (*at_ns = piece->start_ns; *at_ns < piece->end_ns;
		     *at_ns = next_edge(world, trial.skew_ns, *at_ns)) {
			const char *wrong = judge_instant(&trial, piece, gpu, *at_ns);

			if (wrong)
				return wrong;
		}
	}
	return NULL;
}

const char *reference_judge_span(const struct world *world, const struct gpu_span *span, int gpu)
{
	uint64_t skew_ns = skew_of(world);

	for (uint64_t at_ns = span->start_ns; at_ns < MIN(span->end_ns, world->stop_ns);
	     at_ns = next_edge(world, skew_ns, at_ns)) {
		if ((span->state == GPU_BUSY) != is_busy(world, gpu, at_ns))
			return "the GPU's busy time is not the union of its records";
	}
	if (span->state != GPU_IDLE)
		return span->state == GPU_UNKNOWN && !(world->faults & ~FAULT_SKEW) ?
			       "the GPU's state is unknown though nothing is lost" :
			       NULL;
	for (const struct node *node = world->nodes; node < world->nodes + world->node_count;
	     node++) {
		const struct step *step = &world->steps[node->step];

		if (node->gpu == gpu && !node->on_host && step->probed &&
		    step->start_ns < world->blind_from_ns &&
		    MAX(node->start_ns + skew_ns, span->start_ns) <
			    MIN(node->end_ns - skew_ns, span->end_ns))
			return "the GPU is called idle while a launch that was seen runs";
	}
	return NULL;
}
