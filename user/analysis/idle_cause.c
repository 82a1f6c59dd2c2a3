// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/idle_cause.h"

#include "base/text.h"
#include "model/catalog.h"

const char *const idle_cause_keys[IDLE_CAUSE_COUNT] = {
	[IDLE_PYTHON] = "python",
	[IDLE_NATIVE] = "native",
	[IDLE_CUDA_CALL] = "cuda_call",
	[IDLE_GC] = "gc",
	[IDLE_GIL] = "gil",
	[IDLE_DATA_LOADER] = "data_loader",
	[IDLE_COMPILE] = "compile",
	[IDLE_IO] = "io",
	[IDLE_SLEEP] = "sleep",
	[IDLE_LOCK] = "lock",
	[IDLE_CPU_STARVED] = "cpu_starved",
	[IDLE_THROTTLED] = "throttled",
	[IDLE_PAGE_FAULT] = "page_fault",
	[IDLE_NO_REQUEST] = "no_request",
	[IDLE_UNKNOWN] = "unknown",
};

const char *const idle_cause_labels[IDLE_CAUSE_COUNT] = {
	[IDLE_PYTHON] = "Python",
	[IDLE_NATIVE] = "native code",
	[IDLE_CUDA_CALL] = "CUDA calls",
	[IDLE_GC] = "garbage collection",
	[IDLE_GIL] = "waiting for the GIL",
	[IDLE_DATA_LOADER] = "DataLoader",
	[IDLE_COMPILE] = "compiling",
	[IDLE_IO] = "waiting for I/O",
	[IDLE_SLEEP] = "sleeping",
	[IDLE_LOCK] = "waiting for a thread or process",
	[IDLE_CPU_STARVED] = "waiting for a CPU",
	[IDLE_THROTTLED] = "CPU quota",
	[IDLE_PAGE_FAULT] = "page faults",
	[IDLE_NO_REQUEST] = "waiting for a request",
	[IDLE_UNKNOWN] = "unknown",
};

const char *const idle_cause_phrases[IDLE_CAUSE_COUNT] = {
	[IDLE_PYTHON] = "running Python",
	[IDLE_NATIVE] = "running native code",
	[IDLE_CUDA_CALL] = "inside CUDA calls",
	[IDLE_GC] = "collecting garbage",
	[IDLE_GIL] = "waiting for the GIL",
	[IDLE_DATA_LOADER] = "waiting for the DataLoader",
	[IDLE_COMPILE] = "compiling",
	[IDLE_IO] = "waiting for a file or socket",
	[IDLE_SLEEP] = "asleep",
	[IDLE_LOCK] = "waiting for another thread or process",
	[IDLE_CPU_STARVED] = "waiting for a CPU",
	[IDLE_THROTTLED] = "stopped by its CPU quota",
	[IDLE_PAGE_FAULT] = "waiting for memory",
	[IDLE_NO_REQUEST] = "waiting for a request",
	[IDLE_UNKNOWN] = "doing something that was not recorded",
};

static const enum idle_cause by_status[THREAD_STATUS_COUNT] = {
	[THREAD_COLLECTING] = IDLE_GC,
	[THREAD_RUNNABLE] = IDLE_CPU_STARVED,
	[THREAD_THROTTLED] = IDLE_THROTTLED,
	[THREAD_GIL] = IDLE_GIL,
	[THREAD_LOCK] = IDLE_LOCK,
	[THREAD_IO] = IDLE_IO,
	[THREAD_SLEEP] = IDLE_SLEEP,
	[THREAD_PAGE_FAULT] = IDLE_PAGE_FAULT,
	[THREAD_NO_REQUEST] = IDLE_NO_REQUEST,
	[THREAD_BLOCKED] = IDLE_UNKNOWN,
};

static enum idle_cause cause_of_role(enum frame_role role, enum idle_cause otherwise)
{
	if (role_is_loader(role))
		return IDLE_DATA_LOADER;
	return role == ROLE_COMPILING ? IDLE_COMPILE : otherwise;
}

/* Another profiler may leave the Python frames out. Only autograd calls operators without any. */
static bool hides_python(const struct catalog *catalog, const struct thread_span *span,
			 struct stack_role role)
{
	uint32_t program = catalog_process(catalog, span->process)->name;

	return span->status == THREAD_UNSEEN && role.role != ROLE_BACKWARD &&
	       (role.has_operator || catalog->trace.source == SOURCE_KINETO ||
		text_starts_with(catalog_text(catalog, program), "python"));
}

static enum idle_cause cause_of_code(const struct catalog *catalog, const struct thread_span *span)
{
	struct stack_role role = catalog_role_of(catalog, span->stack);

	if (!span->stack)
		return IDLE_UNKNOWN;
	return role.has_python || hides_python(catalog, span, role) ? IDLE_PYTHON : IDLE_NATIVE;
}

enum idle_cause idle_cause_of(const struct catalog *catalog, const struct thread_span *span)
{
	enum frame_role role = catalog_role_of(catalog, span->stack).role;
	enum idle_cause cause = by_status[span->status];
	bool behind_collection = span->flags & SPAN_HOLDER_COLLECTING;

	switch (span->status) {
	case THREAD_RUNNING:
	case THREAD_UNSEEN:
		return cause_of_role(role, cause_of_code(catalog, span));
	case THREAD_COLLECTING:
	case THREAD_RUNNABLE:
	case THREAD_THROTTLED:
		return cause;
	case THREAD_LOCK:
		if (span->flags & SPAN_HANDS_OVER)
			return IDLE_UNKNOWN;
		break;
	case THREAD_GIL:
		return behind_collection ? IDLE_GC : cause;
	default:
		break;
	}
	/* A worker's collections are part of the loader's work. */
	return cause_of_role(role, behind_collection ? IDLE_GC : cause);
}

enum idle_cause idle_cause_of_call(const struct catalog *catalog, uint32_t stack)
{
	return cause_of_role(catalog_role_of(catalog, stack).role, IDLE_CUDA_CALL);
}

uint32_t idle_flags_of(const struct catalog *catalog, const struct thread_span *span)
{
	enum frame_role role = catalog_role_of(catalog, span->stack).role;
	bool restarting = role == ROLE_RESTARTING ||
			  (role == ROLE_LOADING && (span->flags & SPAN_HOLDER_STARTING));

	return (thread_is_blocked(span->status) ? IDLE_BLOCKED : 0) |
	       (restarting ? IDLE_RESTARTING : 0);
}
