// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/device_ops.h"

#include <stdio.h>

/* An operation that began this long before a call is not that call's. */
#define ORPHAN_MARGIN_NS (100 * NS_PER_US)

static void op_list_add(struct op_list *list, const struct op *op)
{
	uint32_t count = list->count;

	if (count == 0) {
		list->items = &list->single;
	} else if (!(count & (count - 1))) {
		list->items = alloc_resize(count == 1 ? NULL : list->items, 2 * (size_t)count,
					   sizeof(*op));
		if (count == 1)
			list->items[0] = list->single;
	}
	list->items[list->count++] = *op;
}

static struct entry *find(const struct device_ops *ops, uint32_t correlation)
{
	struct correlation_link *link = correlations_find(&ops->entries, correlation);

	return link ? container_of(link, struct entry, correlation) : NULL;
}

/* The orphans' entry stays in the queue, empty. */
static void adopt(struct entry *entry, struct entry *orphans)
{
	entry->ops = orphans->ops;
	entry->ops_forced = orphans->ops_forced;
	if (entry->ops.count == 1)
		entry->ops.items = &entry->ops.single;
	orphans->ops.count = 0;
}

void device_ops_expect(struct device_ops *ops, struct entry *entry)
{
	struct correlation_link *link = correlations_add(&ops->entries, &entry->correlation,
							 entry->pending.call.correlation);
	struct entry *before = link ? container_of(link, struct entry, correlation) : NULL;

	if (before && before->type == ENTRY_ORPHAN_OPS)
		adopt(entry, before);
}

void device_ops_forget(struct device_ops *ops, struct entry *entry)
{
	correlations_remove(&ops->entries, &entry->correlation);
	if (entry->ops.count > 1)
		free(entry->ops.items);
	entry->ops.count = 0;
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

	if (!op.start_ns || !agent_status_is_on_our_clock(ops->agent, op.start_ns, op.end_ns)) {
		op.start_ns = op.end_ns = 0;
		op.flags |= OP_UNTIMED;
	}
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

bool device_ops_take_op(struct device_ops *ops, const struct agent_op *record)
{
	struct entry *entry = find(ops, record->correlation);
	struct op op;

	if (record->kind > AGENT_OP_MEMSET || record->device > UINT8_MAX ||
	    record->direction >= COPY_DIRECTION_COUNT)
		return false;
	op = op_from(ops, record);
	if (entry && entry->type == ENTRY_CALL)
		entry_prefetch_next(entry);
	else
		entry = orphans_for(ops, entry, &op);
	if (entry->ops.count == CALL_OPS_MAX)
		return false;
	if (!entry->ops.count)
		entry->ops.context_id = record->context_id;
	entry->ops_forced |= record->forced;
	op_list_add(&entry->ops, &op);
	return true;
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
	array_free(&ops->name_ids);
	array_free(&ops->partial_name);
	array_free(&ops->gpus);
}
