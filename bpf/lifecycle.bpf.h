// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Tracepoints that follow the traced processes and their descendants from fork to exit. */
#pragma once

#include "events.bpf.h"

#define FOLLOWED_MAX 32768

const volatile bool host_wide; /* the probes on CUDA are not filtered by pid */

__u32 job_pid;
__u32 loader_pid;
/* When someone other than the loader last sent each signal to the job. */
__u64 job_signalled_ns[SIGNAL_LIMIT];

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, FOLLOWED_MAX);
	__type(key, __u32);
	__type(value, __u8);
} followed SEC(".maps");

static __always_inline bool is_followed(__u32 pid)
{
	const __u8 *verdict = stopped ? NULL : bpf_map_lookup_elem(&followed, &pid);

	return verdict && *verdict == PROCESS_FOLLOWED;
}

static __always_inline void tell(enum probe_event_type type, __u32 pid, __u8 flags)
{
	struct probe_header event = {
		.time_ns = bpf_ktime_get_ns(), .pid = pid, .type = type, .flags = flags
	};

	send(&event, sizeof(event), BPF_RB_FORCE_WAKEUP);
}

static __always_inline void forget_thread(__u32 kernel_tid)
{
	struct thread_state *thread = bpf_map_lookup_elem(&threads, &kernel_tid);

	if (!thread)
		return;
	if (!stopped) {
		struct probe_header event = { .time_ns = bpf_ktime_get_ns(),
					      .pid = thread->pid,
					      .tid = thread->tid,
					      .type = PROBE_THREAD_EXIT };

		end_poll_run(thread);
		send(&event, sizeof(event), BPF_RB_NO_WAKEUP);
	}
	bpf_map_delete_elem(&threads, &kernel_tid);
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *child = (struct task_struct *)context->args[1];
	__u8 present = PROCESS_FOLLOWED;
	__u32 pid;

	if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid))
		return 0;
	pid = visible_id(child);
	if (pid == loader_pid ||
	    !is_followed(visible_pid((struct task_struct *)context->args[0]))) {
		/* The loader may have added the last owner of this pid just after its exit. */
		bpf_map_delete_elem(&followed, &pid);
		return 0;
	}
	if (bpf_map_update_elem(&followed, &pid, &present, BPF_ANY)) {
		__sync_fetch_and_add(&dropped_for_thread_table, 1);
		__sync_fetch_and_add(&dropped, 1);
	} else {
		tell(PROBE_FORK, pid, 0);
	}
	return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
	__u32 old_tid = context->args[1];
	__u32 pid = visible_pid(current_task());

	forget_thread(old_tid);
	if (is_followed(pid))
		tell(PROBE_EXEC, pid,
		     old_tid != (__u32)bpf_get_current_pid_tgid() ? PROBE_NEW_LEADER : 0);
	else if (host_wide)
		bpf_map_delete_elem(&followed, &pid); /* to be judged again */
	return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = current_task();
	__u32 pid;

	forget_thread(bpf_get_current_pid_tgid());
	if (BPF_CORE_READ(task, signal, live.counter))
		return 0;
	/* Several threads may find none left alive, but only one can delete the entry. */
	pid = visible_pid(task);
	if (!bpf_map_delete_elem(&followed, &pid) && !stopped)
		tell(PROBE_EXIT, pid, 0);
	return 0;
}

SEC("raw_tp/task_rename")
int on_rename(struct bpf_raw_tracepoint_args *context)
{
	const char wanted[] = AGENT_THREAD_NAME;
	char name[sizeof(wanted) + 1] = {};
	__u32 pid = visible_pid(current_task());

	if (!is_followed(pid))
		return 0;
	bpf_probe_read_kernel_str(name, sizeof(name), (const void *)context->args[1]);
	for (unsigned int i = 0; i < sizeof(wanted); i++) {
		if (name[i] != wanted[i])
			return 0;
	}
	tell(PROBE_AGENT, pid, 0);
	return 0;
}

/* A signal does not say whether it went to the whole process group; this shows if it did. */
SEC("raw_tp/signal_generate")
int on_signal(struct bpf_raw_tracepoint_args *context)
{
	__u64 number = context->args[0];

	if (number < SIGNAL_LIMIT && job_pid &&
	    visible_pid((struct task_struct *)context->args[2]) == job_pid &&
	    visible_pid(current_task()) != loader_pid)
		job_signalled_ns[number % SIGNAL_LIMIT] = bpf_ktime_get_ns();
	return 0;
}
