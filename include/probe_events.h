// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What the BPF programs send to the loader. Pids and tids are those of the loader's namespace. */
#pragma once

#include "cuda_calls.h"

/* A probe's cookie: the process that it is for, the API number, and this flag. */
#define COOKIE_HAS_RETURN_PROBE (1U << 16)
#define COOKIE_ANY_PID 0
#define COOKIE(pid, api) ((__u64)(pid) << 32 | (api))
#define COOKIE_PID(cookie) ((__u32)((cookie) >> 32))
#define COOKIE_API(cookie) ((__u16)(cookie))
/* The daemon's also have their process's gate, and the level from which they pass it. */
#define COOKIE_GATED(gate, level) ((__u64)(gate) << 19 | (level) << 17)
#define COOKIE_GATE(cookie) ((__u32)(cookie) >> 19 & (GATES_MAX - 1))
#define COOKIE_LEVEL(cookie) ((__u32)(cookie) >> 17 & 3)
/* It looks for stalls, and what it sees is no part of the trace. Its kind has the level's place. */
#define COOKIE_CHECKS (1U << 31)
#define COOKIE_CHECK_KIND(cookie) COOKIE_LEVEL(cookie)
/* Any other has there how often its link has been set anew. */
#define COOKIE_GENERATION(generation) COOKIE_GATED(0, (generation)&3)
#define COOKIE_OF_NEXT_LINK(cookie) \
	(((cookie) & ~COOKIE_GENERATION(3)) | COOKIE_GENERATION(COOKIE_LEVEL(cookie) + 1))

#define THREAD_NAME_SIZE 16
/* The agent's thread takes this name once its channel exists, which tells the loader to look. */
#define AGENT_THREAD_NAME "gputrace-agent"
/* Past SIGRTMAX, and a power of two for the verifier. */
#define SIGNAL_LIMIT 128

/* Names are padded with zeros. BPF has no memcmp. */
static inline __attribute__((always_inline)) int name_begins(const char *name, const char *start,
							     unsigned int length)
{
	for (unsigned int i = 0; i < length; i++) {
		if (name[i] != start[i])
			return 0;
	}
	return 1;
}

static inline __attribute__((always_inline)) int is_agent_thread(const char *name)
{
	return name_begins(name, AGENT_THREAD_NAME, sizeof(AGENT_THREAD_NAME));
}

/* libcuda names one in cuInit, as in cuda00001400006, and one for each context. */
static inline __attribute__((always_inline)) int is_driver_thread(const char *name)
{
	return name_begins(name, "cuda0", 5) || name_begins(name, "cuda-EvtHandlr", 15);
}

enum probe_event_type {
	PROBE_CALL,
	PROBE_RETURN,
	PROBE_THREAD, /* before a thread's first call */
	PROBE_THREAD_EXIT,
	PROBE_FORK, /* pid is the new process, and tid its parent */
	PROBE_EXEC,
	PROBE_EXIT,
	PROBE_AGENT,
	PROBE_STACK,	/* before the calls that name it */
	PROBE_NEWCOMER, /* before the first call of a process that was not followed */
	PROBE_LOOKUP,
	PROBE_HOST_STUB,
	PROBE_RUN_TIME,
	PROBE_DRIVER_THREAD, /* the process is initialising CUDA */
	PROBE_SCHEDULER,
	PROBE_COLLECTIVE,
	PROBE_CHECKED_CALL,   /* a probe_call, by a probe with COOKIE_CHECKS */
	PROBE_CHECKED_RETURN, /* only a header, and only of a poll or a sync */
};

enum process_verdict {
	PROCESS_FOLLOWED = 1,
	PROCESS_IGNORED,
	PROCESS_LINKED_APART, /* followed, with links of its own from before any were shared */
};

/* Which of a process's calls the daemon watches. Each level includes those before it. */
enum gate_level {
	GATE_NOTHING, /* only what later gives names to kernels and Python code */
	GATE_SYNCS,
	GATE_COPIES, /* those that can block */
	GATE_ALL,
	GATE_LEVELS,
};

#define GATES_MAX 4096
/* What a probe costs its thread, in traps. */
#define LOAD_OF_TRAP 1
#define LOAD_OF_STACK 2

/* The sets of probes with COOKIE_CHECKS. */
enum check_kind {
	CHECK_POLLS,
	CHECK_RECORDS, /* the calls that may record an event */
	CHECK_WORK,    /* the other calls that enqueue */
	CHECK_OTHERS,
	CHECK_KINDS,
};

/* Linking and unlinking take time, so this is what starts and ends a level for all its probes. */
struct probe_gate {
	__u64 level;
	__u64 load[GATE_LEVELS];	/* so far, by the probes of each level, passed or not */
	__u64 generation;		/* counts the processes that have had it */
	__s64 checks_left[CHECK_KINDS]; /* below 0, so many calls went untold */
	__u64 called_rows[API_ROWS_MAX / 64]; /* a bit for each that has hit a probe of GATE_ALL */
};

enum probe_flag {
	PROBE_RETURN_FOLLOWS = 1 << 0,
	PROBE_RUNTIME_ONLY = 1 << 1, /* a libcudart call that made no driver call of its kind */
	PROBE_STREAM_UNREADABLE = 1 << 2,
	PROBE_NEW_LEADER = 1 << 3,     /* an exec by another thread than the first */
	PROBE_OUTSIDE_WINDOW = 1 << 4, /* its gate was below GATE_ALL */
	PROBE_FOR_SCHEDULER = 1 << 5,  /* a stack that a PROBE_SCHEDULER will name, and no call */
	PROBE_BY_AGENT = 1 << 6,       /* a stack that the loader made of an agent's records */
	PROBE_NOT_READY = 1 << 6,
};

struct probe_header {
	__u64 time_ns;
	__u32 pid;
	__u32 tid;
	__u32 dropped; /* all drops so far, which places each gap among the events */
	__u8 type;
	__u8 flags;
	__u16 api;
};

struct probe_call {
	struct probe_header header;
	__u64 stream;
	__u64 object;
	__u64 size;
	__u32 grid[3];
	__u16 block[3];
	__u16 runtime_api; /* the libcudart call that it was made for, or API_NONE */
	__u32 stack;	   /* the serial of the thread's last stack, or STACK_NONE */
	__u64 stack_key;   /* if that has one, no PROBE_STACK need have come just before */
};

/* Also ends a run of polls, whose first poll was the only PROBE_CALL. */
struct probe_return {
	struct probe_header header;
	__u64 call_ns; /* the time of its PROBE_CALL */
	__u64 handle;  /* the one that was made, or that a run of polls waited for last */
	__u32 result;
	__u32 count;
	__u32 repeats;	   /* the most times that one handle is known to have been polled */
	__u32 other_count; /* the run's polls by another function, and its name */
	__u32 other_api;
	__u32 padding;
};

/* How long the entry program took, for one call in many. */
struct probe_run_time {
	struct probe_header header;
	__u64 ns;
	__u64 runs; /* that this one stands for */
};

struct probe_thread {
	struct probe_header header;
	__u32 kernel_tid; /* the key of its thread_state */
	__u32 inner_tid;  /* as the thread itself sees it */
	char name[THREAD_NAME_SIZE];
};

#define STACK_NONE 0

enum stack_kind {
	STACK_PYTHON,
	STACK_PYTHON_EXCERPT,
	STACK_NATIVE,
	STACK_NATIVE_RETURNS,
};

/* What follows it depends on the kind. */
struct probe_stack {
	struct probe_header header;
	__u32 serial;
	__u16 size; /* of what follows */
	__u16 kind;
};

/*
 * The registers on entry to a function. In STACK_NATIVE the stack follows, from sp up, and in
 * STACK_NATIVE_RETURNS its return addresses.
 */
struct native_stack {
	__u64 sp;
	__u64 fp;
	__u64 link;	   /* the return address; 0 where that lies at sp */
	__u64 first_stack; /* where the first thread's stack began, which tells programs apart */
	__u64 rule_owner;  /* its thread's; 0 if the probes have no use for its rules */
};

enum thread_phase {
	THREAD_OUTSIDE,
	THREAD_IN_CALL,
	THREAD_BETWEEN_POLLS,
};

/* The loader reads this to close a run of polls that the thread never came back to. */
struct thread_state {
	struct probe_return pending; /* the next return event, as far as it is known */
	struct probe_call runtime;   /* the libcudart call in progress; api is API_NONE if none */
	__u64 polled;		     /* by the poll in progress */
	__u32 called_api;
	__u32 asides;
	__u64 first_polled;
	__u32 first_polled_count;
	__u32 same_handle_count;
	__u64 last_cookie; /* tells a shared probe that the process's own has just run */
	__u32 pid;
	__u32 tid;
	__u32 phase;
	__u32 announced;
	__u32 stack_serial;
	__u32 python_serial; /* of its last Python stack */
	__u64 rule_owner;    /* a number that no other thread or exec shares */
	__u64 python_key;
	__u64 python_state; /* its PyThreadState when last seen, or 0 */
	__u64 waiter_state; /* that of the thread that it last did autograd's work for, or 0 */
	__u64 surveys_to_skip;
	__u32 runs_autograd;
	__u32 unchecked_sends;
	__u32 stack_flags; /* for the headers of its stacks */
	__u32 profiled;
	__u64 launch_count_at; /* where its agent counts the launches that have no probe, or 0 */
	__u64 launch_count;    /* at its last poll */
	__u64 lookup_result, lookup_owner, lookup_name; /* the arguments of one in progress */
};

_Static_assert(sizeof(struct probe_header) == 24, "no hidden padding");
_Static_assert(sizeof(struct probe_call) == 80, "no hidden padding");
_Static_assert(sizeof(struct probe_return) == 64, "no hidden padding");
_Static_assert(sizeof(struct probe_stack) == 32, "no hidden padding");
_Static_assert(sizeof(struct probe_thread) == 48, "no hidden padding");
