// SPDX-License-Identifier: BSD-2-Clause
/* Look-ups in the table of traced CUDA functions. Needs only libc: the agent links it too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "model/record.h"
#include "probe_events.h"

/* CU_STREAM_LEGACY and CU_STREAM_PER_THREAD. */
#define STREAM_HANDLE_LEGACY 1
#define STREAM_HANDLE_PER_THREAD 2

/* Handle 0 is one of those two, by the function that it is given to. */
static inline __u64 stream_handle_meant(__u64 handle, bool per_thread)
{
	return handle ?: per_thread ? STREAM_HANDLE_PER_THREAD : STREAM_HANDLE_LEGACY;
}

/* As far as the handle that was meant tells. */
static inline enum stream_kind stream_kind_of_handle(__u64 handle)
{
	return handle == STREAM_HANDLE_LEGACY	  ? STREAM_LEGACY :
	       handle == STREAM_HANDLE_PER_THREAD ? STREAM_BLOCKING :
						    STREAM_UNKNOWN;
}

struct cuda_call {
	const char *symbol;
	size_t length;
	struct call_spec spec;
};

extern const struct cuda_call cuda_calls[];
extern const size_t cuda_call_count;

/* The API number of an exported symbol, or API_NONE. */
unsigned int cuda_call_find(const char *symbol);

/* Differs between builds that number the functions differently. */
__u32 cuda_call_table_fingerprint(void);

/* The length of a function's name without _ptsz, _ptds and version suffixes such as _v2. */
size_t cuda_call_plain_length(const char *symbol);

static inline const struct call_spec *cuda_call_spec(unsigned int api)
{
	return &cuda_calls[API_ROW(api)].spec;
}

/* Whether such a call leaves device records. */
static inline bool call_kind_runs_on_device(enum call_kind kind)
{
	return kind == CALL_LAUNCH || kind == CALL_GRAPH_LAUNCH || kind == CALL_COPY ||
	       kind == CALL_MEMSET;
}

static inline bool call_kind_is_sync(enum call_kind kind)
{
	return kind == CALL_STREAM_SYNC || kind == CALL_EVENT_SYNC || kind == CALL_CONTEXT_SYNC;
}

static inline bool call_kind_is_poll(enum call_kind kind)
{
	return kind == CALL_STREAM_POLL || kind == CALL_EVENT_POLL;
}

/* Whether such a call holds up its stream with work that leaves no device record. */
static inline bool call_kind_runs_unrecorded(enum call_kind kind)
{
	return kind == CALL_HOST_FUNCTION || kind == CALL_PREFETCH;
}

/* Whether the driver may have such a call wait for all the work of its context. */
static inline bool call_kind_may_drain_context(enum call_kind kind)
{
	return kind == CALL_ALLOC || kind == CALL_FREE || kind == CALL_LOAD ||
	       kind == CALL_GRAPH_BUILD;
}

/* Whether such a call takes a place in a stream. */
static inline bool call_kind_enqueues(enum call_kind kind)
{
	return call_kind_runs_on_device(kind) || call_kind_runs_unrecorded(kind) ||
	       kind == CALL_EXTERNAL_WAIT || kind == CALL_EVENT_RECORD || kind == CALL_STREAM_WAIT;
}

static inline bool call_kind_switches_context(enum call_kind kind)
{
	return kind >= CALL_CONTEXT_CREATE && kind <= CALL_CONTEXT_POP;
}

/* Polls would flood the agent's ring, and are folded instead; each log has the context. */
static inline bool call_kind_is_logged(enum call_kind kind)
{
	return !call_kind_is_poll(kind) && !call_kind_switches_context(kind);
}

/* These four take any number. */
static inline bool cuda_call_is_of_driver(unsigned int api)
{
	return API_ROW(api) < cuda_call_count && !(cuda_call_spec(api)->traits & TRAIT_RUNTIME);
}

static inline bool cuda_call_is_driver_poll(unsigned int api)
{
	return cuda_call_is_of_driver(api) && call_kind_is_poll(cuda_call_spec(api)->kind);
}

static inline bool cuda_call_is_logged(unsigned int api)
{
	return cuda_call_is_of_driver(api) && call_kind_is_logged(cuda_call_spec(api)->kind);
}

/* Whether the agent has a callback on it. */
static inline bool cuda_call_is_told(unsigned int api, bool no_probes)
{
	return cuda_call_is_logged(api) || (no_probes && cuda_call_is_driver_poll(api));
}

/*
 * Whether the probe on this function comes off where the agent runs. A copy's stays, since it takes
 * its name from the probe on libcudart's call.
 */
static inline bool cuda_call_is_left_to_agent(unsigned int api)
{
	return cuda_call_is_logged(api) && (cuda_call_spec(api)->traits & TRAIT_ONE_TRAP) &&
	       cuda_call_spec(api)->kind != CALL_COPY;
}

/* Of such a call's arguments, only the stream matters that its device record does not tell. */
static inline bool call_kind_needs_only_stream(enum call_kind kind)
{
	return kind == CALL_LAUNCH || kind == CALL_COPY || kind == CALL_MEMSET ||
	       kind == CALL_STREAM_SYNC;
}

/* PyTorch's .item() waits in an Async copy, so only its direction shows that one cannot block. */
static inline enum gate_level cuda_call_gate_level(unsigned int api)
{
	const struct call_spec *spec = cuda_call_spec(api);
	bool on_devices = spec->direction == COPY_ON_DEVICE || spec->direction == COPY_PEER;

	if (call_kind_is_sync(spec->kind))
		return GATE_SYNCS;
	return spec->kind == CALL_COPY && !on_devices ? GATE_COPIES : GATE_ALL;
}

static inline enum check_kind cuda_call_check_kind(unsigned int api)
{
	enum call_kind kind = cuda_call_spec(api)->kind;

	if (call_kind_is_poll(kind))
		return CHECK_POLLS;
	if (kind == CALL_EVENT_RECORD || kind == CALL_CONTEXT_RECORD || kind == CALL_GRAPH_LAUNCH)
		return CHECK_RECORDS;
	return call_kind_enqueues(kind) ? CHECK_WORK : CHECK_OTHERS;
}
