// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/tap_format.h"

/* clang-format off */
#define FIELD(member) { offsetof(TYPE, member), sizeof(((TYPE *)0)->member), \
	.is_bool = _Generic(((TYPE *)0)->member, bool: true, default: false) }
#define API(member) { offsetof(TYPE, member), sizeof(((TYPE *)0)->member), true }
#define SHAPE FIELD(stream), FIELD(object), FIELD(size), FIELD(grid[0]), FIELD(grid[1]), \
	FIELD(grid[2]), FIELD(block[0]), FIELD(block[1]), FIELD(block[2])

#define TYPE struct tap_numbers
static const struct tap_field numbers[] = { FIELD(first), FIELD(second), FIELD(third), { 0 } };
#undef TYPE

#define TYPE struct frame
static const struct tap_field frame[] = {
	FIELD(id), FIELD(caller), FIELD(kind), FIELD(function), FIELD(file), FIELD(line), { 0 } };
#undef TYPE

#define TYPE struct probe_thread
static const struct tap_field thread[] = {
	FIELD(header.time_ns), FIELD(header.tid), FIELD(kernel_tid), FIELD(inner_tid), { 0 } };
static const struct tap_field thread_exit[] = { FIELD(header.time_ns), FIELD(header.tid), { 0 } };
#undef TYPE

#define TYPE struct probe_call
static const struct tap_field call[] = {
	FIELD(header.time_ns), FIELD(header.tid), FIELD(header.flags), API(header.api),
	API(runtime_api), FIELD(stack), SHAPE, { 0 } };
#undef TYPE

#define RETURN(at) FIELD(at header.time_ns), FIELD(at header.tid), FIELD(at call_ns), \
	FIELD(at handle), FIELD(at result), FIELD(at count), FIELD(at repeats), \
	FIELD(at other_count), API(at other_api)
#define TYPE struct probe_return
static const struct tap_field returned[] = { RETURN(), { 0 } };
#undef TYPE

#define TYPE struct thread_state
static const struct tap_field thread_state[] = { FIELD(phase), RETURN(pending.), { 0 } };
#undef TYPE

#define TYPE struct agent_entry_event
static const struct tap_field entry[] = { FIELD(time_ns), FIELD(tid), API(api), SHAPE, { 0 } };
#undef TYPE

#define TYPE struct agent_call
static const struct tap_field call_log[] = {
	FIELD(previous_exit_ns), FIELD(enter_ns), FIELD(exit_ns), FIELD(tid), API(api),
	FIELD(correlation), FIELD(result), FIELD(context), FIELD(order_key), FIELD(handle), { 0 } };
#undef TYPE

#define TYPE struct agent_polls
static const struct tap_field polls[] = {
	FIELD(call_ns), FIELD(time_ns), FIELD(tid), FIELD(handle), FIELD(context), FIELD(result),
	FIELD(count), FIELD(repeats), FIELD(other_count), API(other_api), { 0 } };
#undef TYPE

#define TYPE struct agent_report
static const struct tap_field report[] = {
	FIELD(taken_ns), FIELD(state), FIELD(trouble), FIELD(cupti_result), FIELD(cupti_version),
	FIELD(started_in_init), FIELD(active_from_ns), FIELD(active_until_ns),
	FIELD(delivered_until_ns), FIELD(forced_flush_ns), FIELD(calls_dropped), FIELD(ring_dropped),
	FIELD(cupti_dropped), FIELD(launches_are_async), { 0 } };
#undef TYPE
/* clang-format on */

const struct tap_layout tap_layouts[TAP_KIND_COUNT] = {
	[TAP_START] = { "start", numbers },
	[TAP_API] = { "api", numbers },
	[TAP_PROCESS] = { "process", numbers },
	[TAP_LATE] = { "late", numbers },
	[TAP_SOURCES] = { "sources", numbers },
	[TAP_STRING] = { "string", numbers },
	[TAP_FRAME] = { "frame", frame },
	[TAP_STACK] = { "stack", numbers },
	[TAP_THREAD] = { "thread", thread },
	[TAP_THREAD_EXIT] = { "thread-exit", thread_exit },
	[TAP_CALL] = { "call", call },
	[TAP_RETURN] = { "return", returned },
	[TAP_THREAD_STATE] = { "thread-state", thread_state },
	[TAP_DROPS] = { "drops", numbers },
	[TAP_EXPECT_AGENT] = { "expect-agent", numbers },
	[TAP_ENTRY] = { "enter-callback", entry },
	[TAP_LOG] = { "exit-callback", call_log },
	[TAP_CUPTI_RECORD] = { "cupti", numbers },
	[TAP_REPORT] = { "report", report },
	[TAP_REPORTED] = { "reported", numbers },
	[TAP_FLUSH] = { "flush", numbers },
	[TAP_STOPPING] = { "stopping", numbers },
	[TAP_STOP] = { "stop", numbers },
	[TAP_CUT] = { "cut", numbers },
	[TAP_END] = { "end", numbers },
	[TAP_AGENT_STACK] = { "agent-stack", numbers },
	[TAP_LAUNCH] = { "launch", entry },
	[TAP_POLLS] = { "polls", polls },
};
