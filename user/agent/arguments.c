// SPDX-License-Identifier: BSD-2-Clause
#include "agent/arguments.h"

#include <string.h>

#include "agent/channel.h"
#include "model/cuda_call.h"

/*
 * CUPTI gives the arguments as a struct. Only a launch has two narrow ones in a row before one that
 * we read, so in every other the padding gives each argument eight bytes.
 */
_Static_assert(offsetof(cuLaunchKernel_params, hStream) ==
		       offsetof(cuLaunchCooperativeKernel_params, hStream),
	       "launched alike");
_Static_assert(offsetof(cuMemsetD2D8Async_params, hStream) == 5 * sizeof(uint64_t), "padded");

static uint64_t argument(const void *arguments, unsigned int number)
{
	uint64_t value = 0;

	if (number)
		memcpy(&value, (const uint64_t *)arguments + number - 1, sizeof(value));
	return value;
}

static const void *first_pointer(const void *arguments)
{
	return *(const void *const *)arguments;
}

#define TAKE_LAUNCH(entry, launch)                              \
	do {                                                    \
		(entry)->grid[0] = (launch)->gridDimX;          \
		(entry)->grid[1] = (launch)->gridDimY;          \
		(entry)->grid[2] = (launch)->gridDimZ;          \
		(entry)->block[0] = (launch)->blockDimX;        \
		(entry)->block[1] = (launch)->blockDimY;        \
		(entry)->block[2] = (launch)->blockDimZ;        \
		(entry)->size = (launch)->sharedMemBytes;       \
		(entry)->stream = (uintptr_t)(launch)->hStream; \
	} while (0)

static void read_arguments(struct agent_entry_event *entry, const struct call_spec *spec,
			   const void *arguments)
{
	const CUlaunchConfig *config;

	entry->object = argument(arguments, spec->object_arg);
	if (spec->layout == LAYOUT_LAUNCH) {
		TAKE_LAUNCH(entry, (const cuLaunchKernel_params *)arguments);
		return;
	}
	entry->stream = argument(arguments, spec->stream_arg);
	entry->size = argument(arguments, spec->size_arg) << spec->element_shift;
	if (spec->kind == CALL_STREAM_CREATE)
		entry->size = (uint32_t)entry->size;
	if (spec->layout == LAYOUT_WIDTH_HEIGHT)
		entry->size *= argument(arguments, spec->size_arg + 1);
	/* The driver is about to read these too. */
	if (spec->layout >= LAYOUT_KERNEL_NODE && (entry->size || spec->layout != LAYOUT_ANY_NODE))
		entry->size = added_node(spec->layout, entry->size, (const void *)entry->size);
	config = spec->layout == LAYOUT_LAUNCH_CONFIG ? first_pointer(arguments) : NULL;
	if (config)
		TAKE_LAUNCH(entry, config);
}

void arguments_send(enum agent_record_type type, unsigned int api, const CUpti_CallbackData *call,
		    uint32_t tid, uint64_t now_ns)
{
	struct agent_record record = { .type = type,
				       .entry = { .time_ns = now_ns, .tid = tid, .api = api } };

	if (call->functionParams)
		read_arguments(&record.entry, cuda_call_spec(api), call->functionParams);
	ring_put(&channel->calls, &record);
}

uint64_t arguments_object(const struct call_spec *spec, const CUpti_CallbackData *call)
{
	return call->functionParams ? argument(call->functionParams, spec->object_arg) : 0;
}

uint64_t arguments_handle(const struct call_spec *spec, const CUpti_CallbackData *call)
{
	const void *arguments = call->functionParams, *made;

	if (!arguments)
		return 0;
	if (spec->layout == LAYOUT_LAUNCH)
		return (uintptr_t)((const cuLaunchKernel_params *)arguments)->hStream;
	if (spec->layout != LAYOUT_LAUNCH_CONFIG && spec->layout != LAYOUT_NEW_HANDLE)
		return argument(arguments, spec->stream_arg);
	/* Only its success shows that the pointer is good. */
	if (*(const CUresult *)call->functionReturnValue)
		return 0;
	if (spec->layout == LAYOUT_LAUNCH_CONFIG)
		return (uintptr_t)((const CUlaunchConfig *)first_pointer(arguments))->hStream;
	made = first_pointer((const uint64_t *)arguments + (spec->object_arg ?: 1) - 1);
	return made ? argument(made, 1) : 0;
}
