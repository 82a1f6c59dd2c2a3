// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/id_check.h"

#include "model/cuda_call.h"

/* Ids work or they do not. After so many fits, a few odd records are the driver's own. */
#define PROVEN_FITS 256
#define MISFITS_ONCE_PROVEN 8
#define MISFITS_FORGOTTEN_EVERY 4096
/* A look-up for every kernel would slow the tracer. */
#define PROVEN_KERNELS_CHECKED_EVERY 17
#define AGREEMENTS_TO_TRUST 16
/* The agent is untrusted, and keys are not used again. */
#define KNOWN_MAX 65536

struct known_key {
	uint32_t key;
	uint32_t recorded_key; /* that of its calls' records, which need not be the same */
	uint32_t first_id, last_id;
	uint64_t first_ns;
	uint32_t strays;
	uint32_t chosen_node_id; /* of the last record of one of its graph's nodes */
	uint64_t chosen_node;
	uint64_t strays_until_ns;
};

struct known_kernel {
	uint64_t handle;
	uint32_t name;
};

/* The ids of graphs are known to go wrong in a process's second session. */
static bool is_proven(const struct id_check *check, const struct id_trust *trust)
{
	return trust->fits >= PROVEN_FITS &&
	       (trust == &check->of_streams || check->agent->report.started_in_init);
}

static uint32_t misfits_allowed(const struct id_check *check, const struct id_trust *trust)
{
	return is_proven(check, trust) ? MISFITS_ONCE_PROVEN - 1 : 0;
}

static void fail(struct id_trust *trust)
{
	*trust = (struct id_trust){ .failed = true };
}

/* A session that starts late may have no records of its first launches. */
static void note_awaited_graph(struct id_check *check, const struct agent_call *log,
			       enum call_kind kind)
{
	struct agent_call *launch = &check->graph_launch;

	if (check->awaited_count == AWAITED_GRAPHS || log->result ||
	    check->agent->report.started_in_init)
		return;
	if (kind == CALL_GRAPH_LAUNCH) {
		*launch = *log;
	} else if (launch->tid == log->tid && launch->context == log->context &&
		   (kind == CALL_CONTEXT_SYNC ||
		    (kind == CALL_STREAM_SYNC && launch->handle == log->handle))) {
		check->awaited[check->awaited_count++] =
			(struct awaited_graph){ launch->correlation, log->exit_ns };
		launch->tid = 0;
	}
}

bool id_check_ran_too_late(const struct id_check *check, uint32_t launch_id, const struct op *op)
{
	for (uint32_t i = 0; i < check->awaited_count; i++) {
		if (check->awaited[i].id == launch_id)
			return op->end_ns > check->awaited[i].over_ns + DEVICE_CLOCK_ERROR_MAX_NS;
	}
	return false;
}

void id_check_take_log(struct id_check *check, const struct agent_call *log)
{
	enum call_kind kind = cuda_call_spec(log->api)->kind;
	struct known_key *known;

	note_awaited_graph(check, log, kind);
	if (call_kind_is_sync(kind) || kind == CALL_EVENT_RECORD || kind == CALL_STREAM_WAIT)
		check->waiting_ids[log->correlation % WAITING_IDS] = log->correlation;
	if (kind == CALL_LOAD || kind == CALL_FREE) {
		map_free(&check->kernels);
		check->kernels_from_ns = log->exit_ns;
	}
	if (!log->order_key)
		return;
	if (map_count(&check->keys) == KNOWN_MAX)
		map_free(&check->keys);
	check->tells_graphs_apart |= log->order_key > AGENT_KEY_OF_GRAPH;
	known = map_obtain(&check->keys, &log->order_key, struct known_key);
	if (!known->first_ns) {
		known->first_id = log->correlation;
		known->first_ns = log->enter_ns;
	}
	known->last_id = log->correlation;
}

bool id_check_kernel_fits(struct id_check *check, const struct pending_call *launch,
			  const struct op *op)
{
	struct known_kernel *known;
	uint32_t before;

	if (!launch->call.object || !op->name || launch->entered_ns < check->kernels_from_ns ||
	    map_count(&check->kernels) == KNOWN_MAX)
		return true;
	known = map_obtain(&check->kernels, &launch->call.object, struct known_kernel);
	before = known->name ?: op->name;
	/* Either may be the wrong one. */
	known->name = before == op->name ? before : 0;
	return before == op->name;
}

static bool key_fits(struct id_check *check, uint32_t key, const struct joined_op *op)
{
	struct known_key *known = map_find(&check->keys, &key);

	if (!known)
		return true;
	known->recorded_key = known->recorded_key ?: op->order_key;
	return known->recorded_key == op->order_key;
}

/* A graph's loop repeats nodes too, so this counts only where the fault is known to occur. */
static bool repeats_node(struct id_check *check, const struct joined_op *op)
{
	struct known_key *known = map_find(&check->keys, &op->order_key);
	uint32_t id = op->op.correlation;
	bool repeats;

	if (!known || check->agent->report.started_in_init ||
	    (known->chosen_node && known->chosen_node != op->graph_node))
		return false;
	repeats = known->chosen_node && known->chosen_node_id == id && known->last_id != id;
	known->chosen_node = op->graph_node;
	known->chosen_node_id = id;
	return repeats;
}

/* The driver may add copies and kernels of its own to other calls, and copies to a launch. */
static bool fits_call(struct id_check *check, const struct pending_call *named,
		      const struct joined_op *op)
{
	const struct id_trust *trust = &check->of_streams;

	if (op->graph_id)
		return named->call.kind == CALL_GRAPH_LAUNCH && !repeats_node(check, op);
	if (named->call.kind != CALL_LAUNCH || op->op.kind != OP_KERNEL || !named->order_key ||
	    (is_proven(check, trust) && trust->fits % PROVEN_KERNELS_CHECKED_EVERY))
		return true;
	return key_fits(check, named->order_key, op) && id_check_kernel_fits(check, named, &op->op);
}

/* Returns whether its id is wrong for certain. Otherwise only a call that lacks it can tell. */
static bool take_stray(struct id_check *check, const struct joined_op *op)
{
	struct known_key *known = map_find(&check->keys, &op->order_key);
	uint32_t id = op->op.correlation;

	if (!known || op->op.start_ns < known->first_ns)
		return false;
	if (op->graph_id && (!id || (int32_t)(id - known->first_id) < 0))
		return true;
	if (id && op->op.kind == OP_KERNEL && check->waiting_ids[id % WAITING_IDS] == id)
		return true;
	known->strays++;
	known->strays_until_ns = MAX(known->strays_until_ns, op->op.end_ns);
	check->any_strays = true;
	return false;
}

void id_check_take_op(struct id_check *check, const struct pending_call *named,
		      const struct joined_op *op)
{
	struct id_trust *trust = id_check_trust(check, op->order_key);

	if ((op->graph_id && id_check_ran_too_late(check, op->op.correlation, &op->op)) ||
	    (named ? !fits_call(check, named, op) : take_stray(check, op))) {
		if (++trust->misfits > misfits_allowed(check, trust))
			fail(trust);
	} else if (named && ++trust->fits % MISFITS_FORGOTTEN_EVERY == 0) {
		trust->misfits = 0;
		trust->fits = PROVEN_FITS;
	}
}

/* NULL unless they are enough to put its ids in doubt. */
static const struct known_key *strays_beside(struct id_check *check,
					     const struct pending_call *pending)
{
	const struct known_key *known = map_find(&check->keys, &pending->order_key);
	const struct id_trust *trust = id_check_trust(check, pending->order_key);

	return known && !trust->failed && known->strays > misfits_allowed(check, trust) ? known :
											  NULL;
}

void id_check_note_lacking(struct id_check *check, const struct pending_call *lacking)
{
	const struct known_key *known = strays_beside(check, lacking);

	if (known && check->agent->last_drop_ns < lacking->entered_ns &&
	    agent_status_has_delivered(check->agent,
				       MAX(lacking->call.end_ns, known->strays_until_ns)))
		fail(id_check_trust(check, lacking->order_key));
}

/* Their calls began before they ended, and so have been looked at by now. */
void id_check_forget_strays(struct id_check *check)
{
	struct known_key *known;

	check->any_strays = false;
	map_each(known, &check->keys) {
		if (agent_status_has_delivered(check->agent, known->strays_until_ns))
			known->strays = 0;
		check->any_strays |= known->strays > 0;
	}
}

bool id_check_is_undecided(struct id_check *check, const struct pending_call *pending)
{
	return check->any_strays && !check->agent->gone &&
	       !is_proven(check, id_check_trust(check, pending->order_key)) &&
	       strays_beside(check, pending);
}

bool id_check_note_agreement(struct id_check *check, uint32_t order_key, bool agreed)
{
	struct id_trust *trust = id_check_trust(check, order_key);

	trust->agreed = agreed ? trust->agreed + 1 : 0;
	trust->failed = trust->agreed < AGREEMENTS_TO_TRUST;
	return !trust->failed;
}

void id_check_reset(struct id_check *check)
{
	map_free(&check->keys);
	map_free(&check->kernels);
	*check = (struct id_check){ check->agent,
				    { check->of_streams.failed },
				    { check->of_graphs.failed } };
}
