// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/device_ops.h"

#include <stdio.h>

#include "model/cuda_call.h"

void device_ops_init(struct device_ops *ops, struct queue *queue, struct join_process *process,
		     struct definer *definer, struct agent_status *agent)
{
	*ops = (struct device_ops){ queue,
				    process,
				    definer,
				    agent,
				    .check = { agent },
				    .by_order = { agent, &ops->check } };
}

void device_ops_begin_session(struct device_ops *ops)
{
	id_check_reset(&ops->check);
	ops->repair.had_good_times = false;
}

static struct entry *find(const struct device_ops *ops, uint32_t correlation)
{
	struct correlation_link *link = correlations_find(&ops->entries, correlation);

	return link ? container_of(link, struct entry, correlation) : NULL;
}

/* The orphans' entry stays in the queue, empty. */
static void adopt(struct entry *entry, struct entry *orphans)
{
	op_list_move(&entry->ops, &orphans->ops);
	entry->ops_forced = orphans->ops_forced;
}

void device_ops_take_log(struct device_ops *ops, const struct agent_call *log, struct entry *entry)
{
	struct correlation_link *link;

	id_check_take_log(&ops->check, log);
	if (!entry)
		by_order_note_unseen(&ops->by_order, log->order_key, log->enter_ns);
	if (!entry || !call_kind_runs_on_device(entry->pending.call.kind) || log->result)
		return;
	entry->pending.order_key = log->order_key;
	link = correlations_add(&ops->entries, &entry->correlation, log->correlation);
	if (link && container_of(link, struct entry, correlation)->type == ENTRY_ORPHAN_OPS)
		adopt(entry, container_of(link, struct entry, correlation));
}

void device_ops_forget(struct device_ops *ops, struct entry *entry)
{
	correlations_remove(&ops->entries, &entry->correlation);
	op_list_free(&entry->ops);
}

static void drop_times(struct op *op)
{
	op->start_ns = op->end_ns = 0;
	op->flags |= OP_UNTIMED;
}

static struct op op_from(struct device_ops *ops, const struct agent_op *record)
{
	static const uint8_t kinds[] = { [AGENT_OP_KERNEL] = OP_KERNEL,
					 [AGENT_OP_COPY] = OP_COPY,
					 [AGENT_OP_MEMSET] = OP_MEMSET };
	struct op op = { .start_ns = record->start_ns,
			 .end_ns = record->end_ns,
			 .bytes = record->bytes,
			 .gpu = record->device, /* an id only once it is emitted */
			 .device_stream = record->stream_id,
			 .correlation = record->correlation,
			 .name = array_get(&ops->name_ids, record->name_slot),
			 .kind = kinds[record->kind],
			 .flags = record->pageable ? OP_PAGEABLE : 0,
			 .direction = record->direction };

	if (!op.start_ns || !agent_status_is_on_our_clock(ops->agent, op.start_ns, op.end_ns))
		drop_times(&op);
	return op;
}

/* A graph's records come in any order, and must leave the queue in time for the earliest. */
static struct entry *orphans_for(struct device_ops *ops, struct entry *known, const struct op *op)
{
	uint64_t time_ns = (op->start_ns ?: clock_now_ns()) + ORPHAN_MARGIN_NS;
	struct entry *entry;

	if (known && known->time_ns <= time_ns)
		return known;
	entry = queue_new_entry(ops->queue, ENTRY_ORPHAN_OPS, ops->process);
	queue_insert(ops->queue, entry, time_ns);
	correlations_add(&ops->entries, &entry->correlation, op->correlation);
	if (known)
		adopt(entry, known);
	return entry;
}

PER_CALL bool give(struct device_ops *ops, struct entry *named, const struct joined_op *op,
		   bool forced)
{
	struct entry *entry = named;

	if (entry && entry->type == ENTRY_CALL)
		entry_prefetch_ahead(entry);
	else
		entry = orphans_for(ops, entry, &op->op);
	if (entry->ops.count == CALL_OPS_MAX)
		return false;
	entry->ops_forced |= forced;
	op_list_add(&entry->ops, op);
	return true;
}

/* One that the last flush found unfinished has no times either, but is known to come last. */
static void keep_for_order(struct device_ops *ops, const struct joined_op *op, bool forced)
{
	if (((op->op.flags & OP_UNTIMED) && !forced) || !by_order_add(&ops->by_order, op))
		ops->unplaced++;
}

static void take_back_from(struct device_ops *ops, struct entry *entry)
{
	struct op_list given;

	op_list_move(&given, &entry->ops);
	array_each(op, &given) {
		if (id_check_trust(&ops->check, op->order_key)->failed)
			keep_for_order(ops, op, entry->ops_forced);
		else
			op_list_add(&entry->ops, op);
	}
	op_list_free(&given);
}

#define each_entry(link, ops)                     \
	array_each(chain, &(ops)->entries.chains) \
		for (struct correlation_link * (link) = *chain; (link); (link) = (link)->next)

/* Ids have just failed, so what they gave to the calls that are still here may be others'. */
static void take_back(struct device_ops *ops)
{
	each_entry(link, ops)
	{
		struct entry *entry = container_of(link, struct entry, correlation);

		if (entry->type != ENTRY_CALL || !entry->pending.matched_by_order)
			take_back_from(ops, entry);
	}
}

static uint32_t order_key_of(const struct device_ops *ops, const struct agent_op *record)
{
	if (!record->graph_id)
		return agent_stream_key(record->context_id, record->stream_id);
	return AGENT_KEY_OF_GRAPH | (ops->check.tells_graphs_apart ? record->graph_id : 0);
}

bool device_ops_take_op(struct device_ops *ops, const struct agent_op *record)
{
	struct entry *entry = find(ops, record->correlation);
	const struct pending_call *named =
		entry && entry->type == ENTRY_CALL ? &entry->pending : NULL;
	const struct id_trust *trust;
	struct joined_op op;

	if (record->kind > AGENT_OP_MEMSET || record->device > UINT8_MAX ||
	    record->direction >= COPY_DIRECTION_COUNT)
		return false;
	op = (struct joined_op){ op_from(ops, record), record->graph_node, record->graph_id,
				 order_key_of(ops, record) };
	if ((op.op.flags & OP_UNTIMED) && !record->forced)
		cupti_repair_note_times(&ops->repair, false);
	trust = id_check_trust(&ops->check, op.order_key);
	if (likely(!trust->failed)) {
		id_check_take_op(&ops->check, named, &op);
		if (trust->failed)
			take_back(ops);
	}
	/* As orphans, all that have no id would leave together, in time for the earliest. */
	if (likely(!trust->failed &&
		   (named || record->correlation || !map_count(&ops->check.keys))))
		return give(ops, entry, &op, record->forced);
	keep_for_order(ops, &op, record->forced);
	return true;
}

void device_ops_take_overhead(struct device_ops *ops, const struct agent_overhead *record)
{
	struct entry *entry = find(ops, record->correlation);
	struct call *call = entry && entry->type == ENTRY_CALL ? &entry->pending.call : NULL;

	if (call && record->start_ns >= entry->pending.entered_ns &&
	    record->start_ns <= call->end_ns)
		call->flags |= record->kind == AGENT_OVERHEAD_QUEUE_FULL ? CALL_MET_FULL_QUEUE :
									   CALL_LOADED_MODULE;
}

static bool must_have_record(const struct pending_call *pending)
{
	return call_is_launch(&pending->call) ||
	       (pending->call.bytes && agent_status_has_one_op(pending));
}

void device_ops_review_ids(struct device_ops *ops)
{
	struct id_check *check = &ops->check;
	int failed = check->of_streams.failed + check->of_graphs.failed;

	if (!check->any_strays)
		return;
	each_entry(link, ops)
	{
		const struct entry *entry = container_of(link, struct entry, correlation);

		if (entry->type == ENTRY_CALL && !entry->ops.count &&
		    must_have_record(&entry->pending))
			id_check_note_lacking(check, &entry->pending);
	}
	id_check_forget_strays(check);
	if (check->of_streams.failed + check->of_graphs.failed > failed)
		take_back(ops);
}

static void go_back_to_ids(struct device_ops *ops)
{
	struct op_list kept = { 0 };

	by_order_expire(&ops->by_order, TIME_NEVER, &kept);
	array_each(op, &kept) {
		if (id_check_trust(&ops->check, op->order_key)->failed)
			keep_for_order(ops, op, true);
		else
			give(ops, find(ops, op->op.correlation), op, op->op.flags & OP_UNTIMED);
	}
	op_list_free(&kept);
}

static void match_by_order(struct device_ops *ops, struct entry *entry)
{
	struct pending_call *pending = &entry->pending;
	bool agreed = true;

	pending->matched_by_order = by_order_match(&ops->by_order, entry);
	if (!entry->ops.count)
		return;
	array_each(op, &entry->ops) {
		agreed &= op->op.correlation == pending->call.correlation;
		op->op.correlation = pending->call.correlation;
	}
	if (!agreed) {
		pending->call.flags |= CALL_INFERRED;
		ops->any_inferred = true;
		cupti_repair_note_wrong_id(&ops->repair, pending->entered_ns);
	}
	if (id_check_note_agreement(&ops->check, pending->order_key, agreed))
		go_back_to_ids(ops);
}

PER_CALL void check_times(struct device_ops *ops, struct entry *entry)
{
	for (uint32_t i = 0; i < entry->ops.count; i++) {
		struct op *op = &entry->ops.items[i].op;
		bool good = op->start_ns + DEVICE_CLOCK_ERROR_MAX_NS >= entry->pending.entered_ns;

		if (op->flags & OP_UNTIMED)
			continue;
		cupti_repair_note_times(&ops->repair, good);
		if (!good) {
			drop_times(op);
			entry->ops_forced = false;
		}
	}
}

enum ops_status device_ops_settle(struct device_ops *ops, struct entry *entry, bool now)
{
	struct pending_call *pending = &entry->pending;
	bool of_graph = pending->call.kind == CALL_GRAPH_LAUNCH;
	enum ops_status status = OPS_AWAITED;
	bool by_order = (of_graph ? ops->check.of_graphs : ops->check.of_streams).failed &&
			!entry->ops.count && agent_status_expects_ops(&pending->call) &&
			agent_status_covers(ops->agent, pending);

	if (unlikely(by_order))
		match_by_order(ops, entry);
	if (!by_order || pending->matched_by_order)
		status = agent_status_of_ops(ops->agent, entry);
	if (!now && (status == OPS_AWAITED ||
		     (ops->check.any_strays && id_check_is_undecided(&ops->check, pending))))
		return OPS_AWAITED;
	if (status != OPS_COMPLETE)
		by_order_skip(&ops->by_order, pending->order_key, pending->entered_ns);
	if (unlikely(pending->handles.joined_capture) && entry->ops.count)
		pending->call.flags &= ~CALL_CAPTURED;
	check_times(ops, entry);
	return status == OPS_COMPLETE ? OPS_COMPLETE : OPS_MISSING;
}

bool device_ops_take_name(struct device_ops *ops, const struct agent_name *name)
{
	size_t length = MIN(name->length - name->offset, AGENT_NAME_PIECE);
	uint32_t *id;

	if (name->slot >= AGENT_NAME_SLOTS || name->length > AGENT_NAME_MAX ||
	    name->offset > name->length)
		return false;
	id = array_at(&ops->name_ids, name->slot);
	*id = 0;
	if (!name->offset)
		ops->partial_name.count = 0;
	if (ops->partial_name.count != name->offset)
		return true;
	array_reserve(&ops->partial_name, name->offset + length + 1);
	memcpy(ops->partial_name.items + name->offset, name->piece, length);
	ops->partial_name.count += length;
	if (length < AGENT_NAME_PIECE) {
		ops->partial_name.items[name->length] = '\0';
		*id = definer_string(ops->definer, ops->partial_name.items);
	}
	return true;
}

/* As nvidia-smi -L writes it. */
static uint32_t uuid_string(struct definer *definer, const struct agent_gpu *record)
{
	char text[sizeof("GPU-01234567-0123-0123-0123-0123456789ab")];
	char *end = stpcpy(text, record->flags & AGENT_GPU_MIG ? "MIG" : "GPU");
	uint8_t any = 0;

	for (size_t i = 0; i < sizeof(record->uuid); i++) {
		bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);

		end += sprintf(end, "%s%02x", starts_group ? "-" : "", record->uuid[i]);
		any |= record->uuid[i];
	}
	return any ? definer_string(definer, text) : 0;
}

bool device_ops_take_gpu(struct device_ops *ops, const struct agent_gpu *record)
{
	struct gpu *gpu;

	if (record->device > UINT8_MAX)
		return false;
	gpu = array_at(&ops->gpus, record->device);
	gpu->uuid = gpu->uuid ?: uuid_string(ops->definer, record);
	gpu->flags |= record->flags & AGENT_GPU_MPS ? GPU_UNDER_MPS : 0;
	return true;
}

void device_ops_free(struct device_ops *ops)
{
	correlations_free(&ops->entries);
	id_check_reset(&ops->check);
	by_order_free(&ops->by_order);
	array_free(&ops->name_ids);
	array_free(&ops->partial_name);
	array_free(&ops->gpus);
}
