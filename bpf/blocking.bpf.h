// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Why the current thread blocks, and whether it is the one that ends another's wait. */
#pragma once

#include "files.bpf.h"
#include "python_gil.bpf.h"
#include "syscall_class.h"

#define TASK_IS_KERNEL_THREAD 0x200000
#define TASK_IS_EXITING 0x4
#define TASK_UNINTERRUPTIBLE 0x2
/* Stopped, or frozen by cgroup v1. */
#define TASK_SUSPENDED (0x4 | 0x8000)
#define TASK_TRACED 0x8
#define TASK_WAKING 0x200
/* Two processes see a shared futex at the same place in a page. */
#define IN_PAGE_MASK 4095

struct block {
	__u64 futex;
	__u64 epoll; /* the struct eventpoll */
	__u64 reason;
};

static __always_inline const struct pt_regs *user_registers(void)
{
	return (const struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

#define USER_REGISTER(which)                                                              \
	({                                                                                \
		__u64 value_;                                                             \
		bpf_probe_read_kernel(&value_, sizeof(value_), &which(user_registers())); \
		value_;                                                                   \
	})

static __always_inline __u8 block_on_files(struct block *block, int class, __u8 *files)
{
	__u64 first = USER_REGISTER(SYSCALL_ARG_1), second = USER_REGISTER(SYSCALL_ARG_2);

	/* Before 3.11, Python sleeps in a select of nothing. */
	if ((class == SYSCALL_POLL && !(__u32)second) || (class == SYSCALL_SELECT && !(__u32)first))
		return BLOCK_SLEEP;
	if (class == SYSCALL_POLL) {
		*files = poll_kinds(first, second);
	} else if (class == SYSCALL_SELECT) {
		*files = select_kinds(second, first);
	} else if (class == SYSCALL_EPOLL) {
		block->epoll = (__u64)BPF_CORE_READ(file_at(first), private_data);
		*files = epoll_kinds(block->epoll);
	} else {
		*files = descriptor_kind(first);
	}
	return class == SYSCALL_WRITE ? BLOCK_WRITE : BLOCK_READ;
}

static __always_inline bool is_suspended(struct task_struct *task, __u32 state)
{
	return (state & TASK_SUSPENDED) || BPF_CORE_READ_BITFIELD_PROBED(task, frozen);
}

/* A waker holds this lock from before sched_waking until it has set that state. */
static __always_inline bool is_being_woken(struct task_struct *task)
{
	return BPF_CORE_READ(task, pi_lock.raw_lock.locked) ||
	       BPF_CORE_READ(task, __state) == TASK_WAKING;
}

/* Returns an enum block_reason, and fills in what the event says of it. */
__noinline int find_block_reason(struct block *block, struct probe_scheduler *event, __u32 state)
{
	int class = syscall_class(USER_REGISTER(SYSCALL_NUMBER));

	if (!block || !event || (state & TASK_TRACED) || is_suspended(current_task(), state))
		return BLOCK_OTHER;
	if (class == SYSCALL_NONE || class == SYSCALL_MEMORY)
		return BLOCK_MEMORY;
	if (class == SYSCALL_OPAQUE || class == SYSCALL_EXIT)
		return BLOCK_OTHER;
	if (class == SYSCALL_PROCESS)
		return BLOCK_PROCESS;
	if (class == SYSCALL_SLEEP)
		return BLOCK_SLEEP;
	if (class == SYSCALL_FUTEX) {
		block->futex = USER_REGISTER(SYSCALL_ARG_1);
		return python_futex_is_gil(event, block->futex) ? BLOCK_GIL : BLOCK_FUTEX;
	}
	if ((state & TASK_UNINTERRUPTIBLE) || class == SYSCALL_OTHER || class == SYSCALL_CLOSE)
		return BLOCK_DISK;
	return block_on_files(block, class, &event->files);
}

/*
 * An interrupt wakes threads too, on top of whichever was running. So the current thread is the
 * waker only if it is in a system call that could end this kind of wait.
 */
static __always_inline bool ends_block(const struct block *block)
{
	__u32 flags = BPF_CORE_READ(current_task(), flags);
	int class = flags & TASK_IS_EXITING ? SYSCALL_EXIT :
					      syscall_class(USER_REGISTER(SYSCALL_NUMBER));

	if (flags & TASK_IS_KERNEL_THREAD)
		return false;
	switch (block->reason) {
	case BLOCK_GIL:
	case BLOCK_FUTEX:
		return class == SYSCALL_EXIT ||
		       (class == SYSCALL_FUTEX &&
			!((USER_REGISTER(SYSCALL_ARG_1) ^ block->futex) & IN_PAGE_MASK));
	case BLOCK_PROCESS:
		return class != SYSCALL_NONE;
	case BLOCK_READ:
		return class == SYSCALL_WRITE || class == SYSCALL_CLOSE || class == SYSCALL_EXIT;
	case BLOCK_WRITE:
		return class == SYSCALL_READ || class == SYSCALL_CLOSE || class == SYSCALL_EXIT;
	default:
		return false;
	}
}
