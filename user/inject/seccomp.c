// SPDX-License-Identifier: BSD-2-Clause
#include "inject/seccomp.h"

#ifdef __x86_64__

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/alloc.h"

/* clang-format off */
#define NEEDED(name) { #name, SYS_##name, true }
#define TRIED(name) { #name, SYS_##name, false }

/* Those of the stub, glibc's threads and loader, the agent, and a library's usual start. */
static const struct system_call {
	const char *name;
	uint32_t number;
	bool must_succeed;
} calls[] = {
	NEEDED(rt_sigprocmask), NEEDED(mmap), NEEDED(munmap), NEEDED(mprotect), NEEDED(futex),
	NEEDED(exit), NEEDED(close), NEEDED(memfd_create), NEEDED(fcntl), NEEDED(ftruncate),
	NEEDED(openat), NEEDED(read), NEEDED(write), NEEDED(lseek), NEEDED(fstat), NEEDED(getpid),
	NEEDED(gettid), NEEDED(restart_syscall),
	TRIED(clone), TRIED(clone3), TRIED(rseq), TRIED(set_robust_list), TRIED(rt_sigaction),
	TRIED(madvise), TRIED(brk), TRIED(newfstatat), TRIED(stat), TRIED(pread64), TRIED(prctl),
	TRIED(prlimit64), TRIED(getrandom), TRIED(getcwd), TRIED(readlink), TRIED(nanosleep),
	TRIED(clock_nanosleep), TRIED(clock_gettime), TRIED(sched_getaffinity), TRIED(sched_yield),
	TRIED(ioctl), TRIED(uname), TRIED(access),
};
/* clang-format on */

/* What the accumulator can hold at an instruction, over all the ways of getting there. */
struct accumulator {
	bool reached, known;
	uint32_t value;
};

struct filter_walk {
	struct sock_filter program[BPF_MAXINSNS];
	struct accumulator at[BPF_MAXINSNS];
	size_t length;
};

static void reach(struct filter_walk *walk, size_t index, struct accumulator with)
{
	if (index >= walk->length)
		return;
	if (walk->at[index].reached)
		with.known &= walk->at[index].known && walk->at[index].value == with.value;
	walk->at[index] = with;
}

static bool is_taken(const struct sock_filter *jump, uint32_t value)
{
	switch (BPF_OP(jump->code)) {
	case BPF_JEQ:
		return value == jump->k;
	case BPF_JGT:
		return value > jump->k;
	case BPF_JGE:
		return value >= jump->k;
	default:
		return value & jump->k;
	}
}

static void follow_jump(struct filter_walk *walk, size_t index)
{
	const struct sock_filter *jump = &walk->program[index];
	struct accumulator now = walk->at[index];
	bool decided = now.known && BPF_SRC(jump->code) == BPF_K;

	if (BPF_OP(jump->code) == BPF_JA) {
		reach(walk, index + 1 + jump->k, now);
		return;
	}
	if (!decided || is_taken(jump, now.value))
		reach(walk, index + 1 + jump->jt, now);
	if (!decided || !is_taken(jump, now.value))
		reach(walk, index + 1 + jump->jf, now);
}

static bool is_harmless(const struct sock_filter *verdict, const struct system_call *call)
{
	uint32_t action = verdict->k & SECCOMP_RET_ACTION_FULL;

	return BPF_RVAL(verdict->code) == BPF_K &&
	       (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
		(action == SECCOMP_RET_ERRNO && !call->must_succeed));
}

/* For any arguments: where a branch depends on one, both ways count. Jumps only go forward. */
static bool always_passes(struct filter_walk *walk, const struct system_call *call)
{
	memset(walk->at, 0, sizeof(walk->at));
	walk->at[0].reached = true;
	for (size_t i = 0; i < walk->length; i++) {
		const struct sock_filter *step = &walk->program[i];
		struct accumulator next = { .reached = true };
		bool loads = step->code == (BPF_LD | BPF_W | BPF_ABS);

		if (!walk->at[i].reached)
			continue;
		if (loads && step->k == offsetof(struct seccomp_data, nr))
			next = (struct accumulator){ true, true, call->number };
		if (loads && step->k == offsetof(struct seccomp_data, arch))
			next = (struct accumulator){ true, true, AUDIT_ARCH_X86_64 };
		if (BPF_CLASS(step->code) == BPF_JMP)
			follow_jump(walk, i);
		else if (BPF_CLASS(step->code) != BPF_RET)
			reach(walk, i + 1, next);
		else if (!is_harmless(step, call))
			return false;
	}
	return true;
}

char *seccomp_objection(pid_t tid)
{
	struct filter_walk *walk = alloc_new(struct filter_walk);
	char *objection = NULL;

	for (size_t filter = 0; !objection; filter++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, filter, walk->program);

		if (length < 0 && errno == ENOENT && filter)
			break;
		if (length < 0)
			objection = alloc_string(
				"it has a seccomp filter that we cannot read, and which might kill it");
		walk->length = MAX(length, 0);
		for (size_t i = 0; !objection && i < LENGTH_OF(calls); i++) {
			if (!always_passes(walk, &calls[i]))
				objection = alloc_printf("its seccomp filter forbids %s",
							 calls[i].name);
		}
	}
	free(walk);
	return objection;
}

#endif
