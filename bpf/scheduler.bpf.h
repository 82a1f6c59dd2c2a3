// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Follows profiled threads off their CPUs and back, and samples them in the timer interrupts that
 * happen anyway. See docs/internals/idle-capture.md.
 */
#pragma once

#include "native.bpf.h"
#include "profiled.bpf.h"

#define MATTERS_FOR_NS (60000 * MS)
/* A little under a tick, at 1,000 Hz and at 250 Hz. */
#define CALLER_SAMPLE_GAP_NS (9 * MS / 10)
#define SAMPLE_GAP_NS (7 * MS / 2)
#define BYSTANDER_SAMPLE_GAP_NS (15 * MS)
#define BYSTANDER_SWITCH_COST_NS (2 * MS)
#define STACK_COST_NS (MS / 2)
#define CGROUP_LEVELS_MAX 8

/* Two programs end in this one, so that the verifier goes through the stack walkers only once. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} stack_sender SEC(".maps");

/* The thread whose timeout the last timer on this CPU was, if it was one. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} timed_out_task SEC(".maps");

static __always_inline bool matters(const struct profiled_thread *thread, __u32 kernel_tid,
				    __u64 now_ns)
{
	return now_ns < thread->matters_until_ns || bpf_map_lookup_elem(&threads, &kernel_tid);
}

/* The agent's and the driver's threads are no part of the program. */
static __always_inline bool is_cuda_thread(void)
{
	char name[THREAD_NAME_SIZE];

	bpf_get_current_comm(name, sizeof(name));
	return is_agent_thread(name) || is_driver_thread(name);
}

/* The sum that cpu.stat shows, in cgroup v1 and v2. It grows as each throttling ends. */
__noinline int read_throttled_time(struct probe_scheduler *event, __u64 task)
{
	const struct task_group *group = NULL;

	if (!event || !bpf_core_field_exists(group->cfs_bandwidth.throttled_time))
		return 0;
	group = BPF_CORE_READ((struct task_struct *)task, sched_task_group);
	for (int level = 0; level < CGROUP_LEVELS_MAX && group; level++) {
		event->throttled_ns += BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
		group = BPF_CORE_READ(group, parent);
	}
	return 0;
}

static __always_inline __u32 take_native_stack(struct thread_state *thread, bool is_sample)
{
	struct native_stack native = {
		.sp = USER_REGISTER(STACK_POINTER),
		.fp = USER_REGISTER(FRAME_POINTER),
		/* As if it were a return address. */
		.link = USER_REGISTER(INSTRUCTION_POINTER) + 1,
		.first_stack = bpf_get_current_task_btf()->mm->start_stack,
		/* A sample is seldom at the same instruction twice, so its rules are not taught. */
		.rule_owner = is_sample ? 0 : thread->rule_owner,
	};

	return (is_sample ? STACK_NONE : native_send_returns(thread, &native)) ?:
		       native_send_copy(thread, &native, TAUGHT_COPY_MAX);
}

/* Under Python, reading symbols pays only for a thread of a library's own that calls CUDA. */
static __always_inline bool wants_native_stack(const struct profiled_thread *thread,
					       __u32 kernel_tid, bool has_python)
{
	const struct profiled_process *process = profiled_process(bpf_get_current_pid_tgid() >> 32);
	__u64 now_ns = thread->event.header.time_ns;

	if (!has_python)
		return process && now_ns >= process->native_from_ns &&
		       matters(thread, kernel_tid, now_ns);
	return !thread->runs_python && !thread->stacks.runs_autograd &&
	       bpf_map_lookup_elem(&threads, &kernel_tid);
}

/* A library's own sockets, as gloo's, listen and accept too, but what comes is no request. */
static __always_inline bool may_serve(const struct profiled_thread *thread, bool has_python,
				      const char *name)
{
	return has_python ? thread->stacks.python_state :
			    !name_begins(name, "gloo", 4) && !name_begins(name, "NCCL", 4) &&
				    !name_begins(name, "pt_", 3);
}

SEC("raw_tp")
int send_with_stack(struct bpf_raw_tracepoint_args *context)
{
	__u32 kernel_tid = bpf_get_current_pid_tgid(), pid;
	struct profiled_thread *thread = bpf_map_lookup_elem(&profiled_threads, &kernel_tid);
	const struct python_process *python;
	struct probe_scheduler *event;
	char name[THREAD_NAME_SIZE];
	__u64 used;

	if (!thread)
		return 0;
	event = &thread->event;
	pid = thread->stacks.pid;
	python = bpf_map_lookup_elem(&python_processes, &pid);
	bpf_get_current_comm(name, sizeof(name));
	thread->stacks.runs_autograd = is_autograd_thread(name);
	/* The stacks of calls matter more, and a native one is large. */
	used = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
	if (used < ring_size / 2 &&
	    !(event->flags & (SCHEDULER_IN_CALL | SCHEDULER_STACK_SKIPPED))) {
		event->stack = python_take_stack(&thread->stacks, USER_REGISTER(STACK_POINTER), 0);
		event->stack_key = event->stack ? thread->stacks.python_key : 0;
		thread->runs_python |= event->stack != STACK_NONE;
		if (used < ring_size / 4 && wants_native_stack(thread, kernel_tid, python))
			event->stack =
				take_native_stack(&thread->stacks, event->change == CHANGE_SAMPLE);
		gate_charge(COOKIE_GATED((__u64)event->gate, GATE_ALL), LOAD_OF_STACK);
	}
	event->python_state = thread->stacks.python_state;
	if (python && python_is_collecting(python, event->python_state))
		event->flags |= SCHEDULER_COLLECTING;
	if (!python)
		event->flags |= SCHEDULER_NO_PYTHON;
	if (event->files && !may_serve(thread, python, name))
		event->flags |= SCHEDULER_SERVES_NOBODY;
	return send_scheduler_event(event);
}

static __always_inline __u8 call_flags(const struct thread_state *caller)
{
	return caller && caller->phase == THREAD_IN_CALL ? SCHEDULER_IN_CALL : 0;
}

SEC("raw_tp/hrtimer_expire_entry")
int on_timer(struct bpf_raw_tracepoint_args *context)
{
	__u64 ids = bpf_get_current_pid_tgid(), now_ns, gap_ns;
	const struct profiled_process *process = profiled_process(ids >> 32);
	__u64 *sleeper = bpf_map_lookup_elem(&timed_out_task, &(__u32){ 0 });
	const struct thread_state *caller;
	struct profiled_thread *thread;

	if (sleeper)
		*sleeper = (__u64)BPF_CORE_READ((struct hrtimer_sleeper *)context->args[0], task);
	thread = process && !is_cuda_thread() ? profile_thread(current_task()) : NULL;
	if (!thread)
		return 0;
	now_ns = loader_time_ns();
	caller = bpf_map_lookup_elem(&threads, &(__u32){ ids });
	gap_ns = caller				   ? CALLER_SAMPLE_GAP_NS :
		 now_ns < thread->matters_until_ns ? SAMPLE_GAP_NS :
						     BYSTANDER_SAMPLE_GAP_NS;
	if (now_ns < thread->sampled_ns + gap_ns || thread->muted || call_flags(caller))
		return 0;
	thread->sampled_ns = now_ns;
	thread->event = event_of(thread, process, CHANGE_SAMPLE);
	bpf_tail_call(context, &stack_sender, 0);
	return 0;
}

static __always_inline void switch_in(struct task_struct *task)
{
	const struct profiled_process *process = profiled_process(BPF_CORE_READ(task, tgid));
	struct profiled_thread *thread;
	struct probe_scheduler event;

	if (!process)
		return;
	thread = bpf_map_lookup_elem(&profiled_threads, &(__u32){ BPF_CORE_READ(task, pid) });
	if (!thread || thread->muted)
		return;
	event = event_of(thread, process, CHANGE_ON_CPU);
	read_throttled_time(&event, (__u64)task);
	send_scheduler_event(&event);
}

/* Returns whether the thread's event is to be sent. */
static __always_inline bool switch_out(struct profiled_thread *thread, __u32 kernel_tid,
				       bool preempted)
{
	struct probe_scheduler *event = &thread->event;
	__u32 state = BPF_CORE_READ(current_task(), __state);
	__u64 now_ns = event->header.time_ns;
	bool was_muted = thread->muted;

	event->flags = call_flags(bpf_map_lookup_elem(&threads, &kernel_tid));
	if (is_being_woken(current_task()))
		event->flags |= SCHEDULER_BEING_WOKEN;
	thread->block = (struct block){ .reason = BLOCK_PREEMPTED };
	if (state && !preempted)
		thread->block.reason = find_block_reason(&thread->block, event, state);
	event->reason = thread->block.reason;
	if (event->reason == BLOCK_PREEMPTED)
		read_throttled_time(event, (__u64)current_task());
	thread->muted = !matters(thread, kernel_tid, now_ns) &&
			!take_ration(&thread->switches_spent_ns, now_ns, BYSTANDER_SWITCH_COST_NS);
	if (thread->muted)
		event->change = CHANGE_MUTED;
	if (thread->muted || !take_ration(&thread->stacks_spent_ns, now_ns, STACK_COST_NS))
		event->flags |= SCHEDULER_STACK_SKIPPED;
	return !thread->muted || !was_muted;
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
	__u64 ids = bpf_get_current_pid_tgid();
	const struct profiled_process *process = profiled_process(ids >> 32);
	struct profiled_thread *thread;

	switch_in((struct task_struct *)context->args[2]);
	thread = process && !is_cuda_thread() ? profile_thread(current_task()) : NULL;
	if (!thread)
		return 0;
	gate_charge(COOKIE_GATED(process->gate, GATE_ALL), LOAD_OF_TRAP);
	thread->event = event_of(thread, process, CHANGE_OFF_CPU);
	if (switch_out(thread, ids, context->args[0]))
		bpf_tail_call(context, &stack_sender, 0);
	return 0;
}

/* The current thread has woken one that matters. */
static __always_inline void promote_waker(__u32 gate, __u64 now_ns)
{
	struct profiled_thread *waker;

	if (!is_followed(current_pid()) || is_cuda_thread())
		return;
	if (!profiled_process(bpf_get_current_pid_tgid() >> 32))
		profile_current_process(
			(struct profiled_process){ gate, .native_from_ns =
								 now_ns + PYTHON_FOUND_WITHIN_NS },
			BPF_NOEXIST);
	waker = profile_thread(current_task());
	if (waker)
		waker->matters_until_ns = now_ns + MATTERS_FOR_NS;
}

SEC("raw_tp/sched_waking")
int on_waking(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (struct task_struct *)context->args[0];
	const struct profiled_process *process = profiled_process(BPF_CORE_READ(task, tgid));
	struct profiled_thread *thread;
	struct probe_scheduler event;
	__u32 kernel_tid;
	__u64 *sleeper;

	if (!process)
		return 0;
	kernel_tid = BPF_CORE_READ(task, pid);
	thread = bpf_map_lookup_elem(&profiled_threads, &kernel_tid);
	sleeper = bpf_map_lookup_elem(&timed_out_task, &(__u32){ 0 });
	if (!thread || thread->muted || !sleeper)
		return 0;
	event = event_of(thread, process, CHANGE_WOKEN);
	if (*sleeper == (__u64)task) {
		event.flags = SCHEDULER_TIMED_OUT;
		*sleeper = 0;
	} else if (ends_block(&thread->block)) {
		event.other_tid = visible_id(current_task());
	}
	if (thread->block.epoll && !event.flags)
		event.files = epoll_ready_kind((const void *)thread->block.epoll);
	if (event.other_tid && !(thread->event.flags & SCHEDULER_IN_CALL) &&
	    matters(thread, kernel_tid, event.header.time_ns))
		promote_waker(process->gate, event.header.time_ns);
	read_throttled_time(&event, (__u64)task);
	return send_scheduler_event(&event);
}
