// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Whose threads the scheduler's programs profile: those of each process that calls CUDA, of its
 * forks, and of each traced process that wakes a thread that matters. A thread matters if it calls
 * CUDA, or has lately woken one that matters. The others get a small ration of events.
 */
#pragma once

#include "blocking.bpf.h"
#include "gates.bpf.h"
#include "lifecycle.bpf.h"
#include "native_copy.bpf.h"

#define PROFILED_PROCESSES_MAX 8192
#define PROFILED_THREADS_MAX 16384
#define MS 1000000ULL
#define PYTHON_FOUND_WITHIN_NS (250 * MS)

const volatile bool profiles_threads;

__u32 scheduler_dropped;

struct profiled_thread {
	struct thread_state stacks; /* apart from its calls', which these programs can interrupt */
	struct probe_scheduler event; /* the one that waits for its stack */
	struct block block;
	__u64 matters_until_ns;
	__u64 sampled_ns;
	/* Each ration is spent up to this time. */
	__u64 switches_spent_ns, stacks_spent_ns;
	__u32 muted;
	__u32 runs_python; /* it has had a Python stack */
};

/* Both are keyed by the kernel's own ids, so that the filter need not translate any. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, PROFILED_PROCESSES_MAX);
	__type(key, __u32);
	__type(value, struct profiled_process);
} profiled_processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, PROFILED_THREADS_MAX);
	__type(key, __u32);
	__type(value, struct profiled_thread);
} profiled_threads SEC(".maps");

static const struct profiled_thread new_profiled_thread;

static __always_inline void profile_current_process(struct profiled_process process, __u64 when)
{
	__u32 kernel_pid = bpf_get_current_pid_tgid() >> 32;

	process.gate_generation = gate_of(COOKIE_GATED(process.gate, 0))->generation;
	bpf_map_update_elem(&profiled_processes, &kernel_pid, &process, when);
}

static __always_inline bool is_in_window(const struct profiled_process *process)
{
	const struct probe_gate *gate = gate_of(COOKIE_GATED(process->gate, 0));

	return gate->level >= GATE_ALL && (__u32)gate->generation == process->gate_generation;
}

/* NULL unless it is profiled just now. */
static __always_inline const struct profiled_process *profiled_process(__u32 kernel_pid)
{
	const struct profiled_process *process =
		bpf_map_lookup_elem(&profiled_processes, &kernel_pid);

	if (!process || stopped || (gated && !is_in_window(process)))
		return NULL;
	return process;
}

static __always_inline struct profiled_thread *profile_thread(struct task_struct *task)
{
	__u32 kernel_tid = BPF_CORE_READ(task, pid);
	struct profiled_thread *thread = bpf_map_lookup_elem(&profiled_threads, &kernel_tid);

	/* Nothing would delete it again. */
	if (thread || (BPF_CORE_READ(task, flags) & TASK_IS_EXITING))
		return thread;
	bpf_map_update_elem(&profiled_threads, &kernel_tid, &new_profiled_thread, BPF_NOEXIST);
	thread = bpf_map_lookup_elem(&profiled_threads, &kernel_tid);
	if (!thread)
		return NULL;
	thread->stacks.pid = visible_pid(task);
	thread->stacks.tid = visible_id(task);
	thread->stacks.stack_flags = PROBE_FOR_SCHEDULER;
	thread->stacks.rule_owner = mix(loader_time_ns(), kernel_tid) | 1;
	return thread;
}

/* Allows one for each `cost_ns` that passes, and a second's worth at once. */
static __always_inline bool take_ration(__u64 *spent_ns, __u64 now_ns, __u64 cost_ns)
{
	if (*spent_ns > now_ns + 1000 * MS)
		return false;
	*spent_ns = (*spent_ns > now_ns ? *spent_ns : now_ns) + cost_ns;
	return true;
}

static __always_inline struct probe_scheduler event_of(const struct profiled_thread *thread,
						       const struct profiled_process *process,
						       enum scheduler_change change)
{
	return (struct probe_scheduler){
		.header = { loader_time_ns(), thread->stacks.pid, thread->stacks.tid,
			    .type = PROBE_SCHEDULER },
		.change = change,
		.gate = process->gate,
	};
}

__noinline int send_scheduler_event(struct probe_scheduler *event)
{
	__u64 used = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);

	if (!event)
		return 0;
	event->header.dropped = scheduler_dropped;
	event->took_ns = loader_time_ns() - event->header.time_ns;
	if (!has_room_for_stack(used, 0) ||
	    bpf_ringbuf_output(&events, event, sizeof(*event), wakeup_for(used, sizeof(*event))))
		__sync_fetch_and_add(&scheduler_dropped, 1);
	return 0;
}

/* An exec leaves a process profiled, but its threads and interpreter are new. */
static __always_inline void forget_profiled_thread(__u32 kernel_tid)
{
	const struct profiled_process *process = profiled_process(bpf_get_current_pid_tgid() >> 32);
	struct profiled_thread *thread = bpf_map_lookup_elem(&profiled_threads, &kernel_tid);
	struct probe_scheduler event;

	if (!thread)
		return;
	if (process)
		event = event_of(thread, process, CHANGE_ENDED);
	/* First, since a sample after its end would pass for a new thread's. */
	bpf_map_delete_elem(&profiled_threads, &kernel_tid);
	if (process)
		send_scheduler_event(&event);
}

SEC("raw_tp/sched_process_fork")
int profile_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *child = (struct task_struct *)context->args[1];
	__u32 parent_pid = bpf_get_current_pid_tgid() >> 32, child_pid = BPF_CORE_READ(child, tgid);
	const struct profiled_process *process =
		bpf_map_lookup_elem(&profiled_processes, &parent_pid);
	struct probe_scheduler event;
	struct profiled_thread *thread;

	if (!process || stopped || visible_id(child) == loader_pid)
		return 0;
	if (child_pid != parent_pid) {
		bpf_map_update_elem(&profiled_processes, &child_pid, process, BPF_ANY);
		python_inherit(current_pid(), visible_id(child));
	}
	thread = profiled_process(child_pid) ? profile_thread(child) : NULL;
	if (!thread)
		return 0;
	event = event_of(thread, process, CHANGE_BORN);
	event.other_tid = visible_id(current_task());
	return send_scheduler_event(&event);
}

SEC("raw_tp/sched_process_exec")
int profile_exec(struct bpf_raw_tracepoint_args *context)
{
	__u32 old_tid = context->args[1], kernel_pid = bpf_get_current_pid_tgid() >> 32;
	struct profiled_process *process = bpf_map_lookup_elem(&profiled_processes, &kernel_pid);

	if (!process)
		return 0;
	process->native_from_ns = loader_time_ns() + PYTHON_FOUND_WITHIN_NS;
	bpf_map_delete_elem(&profiled_threads, &old_tid);
	python_forget_unprobed(current_pid());
	return 0;
}

SEC("raw_tp/sched_process_exit")
int profile_exit(struct bpf_raw_tracepoint_args *context)
{
	__u32 kernel_pid = bpf_get_current_pid_tgid() >> 32;

	forget_profiled_thread(bpf_get_current_pid_tgid());
	if (!BPF_CORE_READ(current_task(), signal, live.counter) &&
	    !bpf_map_delete_elem(&profiled_processes, &kernel_pid))
		python_forget_unprobed(current_pid());
	return 0;
}
