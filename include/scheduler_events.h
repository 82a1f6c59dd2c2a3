// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What the programs on the scheduler's tracepoints tell the loader about a thread. */
#pragma once

#include "probe_events.h"

enum scheduler_change {
	CHANGE_SAMPLE,
	CHANGE_OFF_CPU,
	CHANGE_WOKEN,
	CHANGE_ON_CPU,
	CHANGE_BORN,
	CHANGE_MUTED, /* it switches too often for a thread that nobody waits for */
	CHANGE_ENDED,
};

/* Why a thread left its CPU. */
enum block_reason {
	BLOCK_PREEMPTED,
	BLOCK_GIL,
	BLOCK_FUTEX,
	BLOCK_PROCESS, /* on a child, a file's lock or a System V object */
	BLOCK_SLEEP,
	BLOCK_DISK, /* or on anything else that a signal would not interrupt */
	BLOCK_READ,
	BLOCK_WRITE,
	BLOCK_MEMORY,
	BLOCK_OTHER,
	BLOCK_REASONS,
};

enum scheduler_flag {
	SCHEDULER_IN_CALL = 1 << 0, /* in a CUDA call whose return is probed; it has no stack */
	SCHEDULER_COLLECTING = 1 << 1,
	SCHEDULER_TIMED_OUT = 1 << 2,
	SCHEDULER_STACK_SKIPPED = 1 << 3, /* it blocks too often to take one each time */
	SCHEDULER_SERVES_NOBODY = 1 << 4, /* its sockets are a library's own */
	SCHEDULER_NO_PYTHON = 1 << 5,	  /* the probes know of no interpreter in its process */
	SCHEDULER_BEING_WOKEN = 1 << 6,	  /* as it leaves its CPU, so CHANGE_WOKEN may come first */
};

/* What a BLOCK_READ or BLOCK_WRITE waits for. With CHANGE_WOKEN, the one that is ready if known. */
enum awaited_file {
	FILE_PIPE = 1 << 0, /* or an eventfd */
	FILE_LOCAL_SOCKET = 1 << 1,
	FILE_LOCAL_LISTENER = 1 << 2,
	FILE_SERVED_SOCKET = 1 << 3, /* on the network: one that listens, or was accepted */
	FILE_CLIENT_SOCKET = 1 << 4,
	FILE_OTHER = 1 << 5,
};

/* PROBE_SCHEDULER. Its header's `dropped` counts only these events. */
struct probe_scheduler {
	struct probe_header header;
	__u8 change;
	__u8 reason;
	__u8 flags;
	__u8 files;
	__u32 stack; /* as a probe_call's, of the stacks with PROBE_FOR_SCHEDULER */
	__u64 stack_key;
	__u64 throttled_ns; /* so far, in all the cgroups that the thread is in */
	__u64 python_state;
	__u64 gil_holder; /* its python_state */
	__u32 other_tid;  /* the thread that woke or made it, or 0 */
	__u32 gate;
	__u64 took_ns; /* to make it */
};

/* The value of the map of processes whose threads are profiled. */
struct profiled_process {
	__u32 gate;
	__u32 gate_generation; /* it may outlive the gate, which then goes to another process */
	__u64 native_from_ns;  /* until then the loader may yet find that it runs Python */
};

_Static_assert(sizeof(struct probe_scheduler) == 80, "no hidden padding");
