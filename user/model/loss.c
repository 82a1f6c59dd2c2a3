// SPDX-License-Identifier: BSD-2-Clause
#include "model/loss.h"

#include <stddef.h>

const struct loss_info loss_infos[LOSS_CAUSE_COUNT] = {
	[LOSS_PROBE_RING_FULL] = { "probe_ring_full", "probe events that found the ring full",
				   "raise --ring-size", true },
	[LOSS_THREAD_TABLE_FULL] = { "thread_table_full",
				     "probe events from more threads than can be followed",
				     "trace fewer processes", true },
	[LOSS_AGENT_RING_FULL] = { "agent_ring_full", "records that found the agent's ring full",
				   "give the tracer a free core, or record only to a .gtrace" },
	[LOSS_AGENT_RING_DAMAGED] = { "agent_ring_damaged",
				      "unreadable records in the agent's ring" },
	[LOSS_CUPTI_DROPPED] = { "cupti_dropped", "device records that CUPTI dropped" },
	[LOSS_INVALID_DEVICE_TIMES] = { "invalid_device_times",
					"device records with no usable times" },
	[LOSS_DEVICE_RECORD_MISSING] = { "device_record_missing",
					 "calls whose device records never came" },
	[LOSS_UNFINISHED_AT_END] = { "unfinished_at_end",
				     "operations still unfinished when tracing ended" },
	[LOSS_WAIT_WITHOUT_END] = { "wait_without_end", "syncs whose return was not seen" },
	[LOSS_INPUT_CUT_SHORT] = { "input_cut_short",
				   "input files that end early and were read as far as they go" },
	[LOSS_STREAM_UNREADABLE] = { "stream_unreadable", "calls whose stream could not be read",
				     NULL, true },
	[LOSS_RANGE] = { "range_lost", "NVTX events that could not be followed",
			 "push fewer ranges, or give them fewer different names" },
	[LOSS_NATIVE_STACK] = { "native_stack_lost", "native stacks left out of a filling ring",
				"raise --ring-size" },
	[LOSS_MALFORMED_EVENT] = { "malformed_event", "events in the input that make no sense" },
};
