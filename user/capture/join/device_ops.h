// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gives one process's device records to the calls that have their correlation ids. Records that no
 * call has are orphans: they get an entry of their own, from which a call may still take them.
 */
#pragma once

#include "capture/join/agent_status.h"
#include "capture/join/queue.h"

/* Set the first four; the rest is zero. */
struct device_ops {
	struct queue *queue;
	struct join_process *process;
	struct definer *definer;
	struct agent_status *agent;
	struct correlations entries;
	ARRAY(uint32_t) name_ids; /* by the agent's slot */
	ARRAY(char) partial_name;
	ARRAY(struct gpu) gpus; /* by ordinal: what the agent has said of each */
};

/* These three return false for a record that makes no sense. */
bool device_ops_take_op(struct device_ops *ops, const struct agent_op *record);
bool device_ops_take_name(struct device_ops *ops, const struct agent_name *piece);
bool device_ops_take_gpu(struct device_ops *ops, const struct agent_gpu *record);

/* The call has learnt its correlation id, and gets the records that have it from now on. */
void device_ops_expect(struct device_ops *ops, struct entry *entry);
/* Frees its records. Any that come later are orphans. */
void device_ops_forget(struct device_ops *ops, struct entry *entry);

/* The id of the GPU with this ordinal, which is defined at its first use. */
static inline uint32_t device_ops_gpu(struct device_ops *ops, uint32_t process, uint32_t ordinal)
{
	struct gpu *gpu = array_at(&ops->gpus, ordinal);

	if (!gpu->id) {
		gpu->process = process;
		gpu->ordinal = ordinal;
		gpu->id = definer_gpu(ops->definer, *gpu);
	}
	return gpu->id;
}

void device_ops_free(struct device_ops *ops);
