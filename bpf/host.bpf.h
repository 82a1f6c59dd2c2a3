// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * For probes that are set in every process that maps a library. An unknown process is followed
 * from its first call, so that none is missed, until the loader says that it is to be ignored.
 */
#pragma once

#include "lifecycle.bpf.h"

/* The loader maps a file at this address, and is told which inode is behind it. */
__u64 asked_address;
__u64 real_inode;

static __always_inline bool is_for_process(__u64 cookie, const struct thread_state *thread)
{
	return host_wide || thread->pid == COOKIE_PID(cookie);
}

static __noinline bool admit_process(void)
{
	__u32 pid = pid_namespace ? visible_pid(current_task()) : bpf_get_current_pid_tgid() >> 32;
	const __u8 *known = bpf_map_lookup_elem(&followed, &pid);
	struct probe_header event = { .pid = pid, .type = PROBE_NEWCOMER };
	__u8 verdict = PROCESS_FOLLOWED;

	if (known || !pid)
		return known && *known == PROCESS_FOLLOWED;
	/* The event first: another thread that finds the entry sends its calls at once. */
	event.time_ns = bpf_ktime_get_ns();
	if (!send(&event, sizeof(event), BPF_RB_FORCE_WAKEUP))
		return false;
	bpf_map_update_elem(&followed, &pid, &verdict, BPF_NOEXIST);
	return true;
}

/* stat gives a file of an image another identity in each container; a mapping has the real one. */
SEC("iter/task_vma")
int find_real_inode(struct bpf_iter__task_vma *context)
{
	struct task_struct *task = context->task;
	struct vm_area_struct *area = context->vma;

	if (task && area && area->vm_start == asked_address &&
	    task->tgid == bpf_get_current_pid_tgid() >> 32)
		real_inode = (__u64)BPF_CORE_READ(area, vm_file, f_inode);
	return 0;
}
