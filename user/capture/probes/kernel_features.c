// SPDX-License-Identifier: BSD-2-Clause
#include "capture/probes/kernel_features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/version.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/macros.h"

#define UPROBE_MULTI_RETURN 1

/* The part of union bpf_attr that BPF_LINK_CREATE reads for this kind of link (Linux 6.6). */
struct uprobe_multi_attr {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, counter_offsets, cookies;
	uint32_t count, flags, pid, padding;
};

int kernel_link_uprobe_multi(const struct uprobe_multi_request *request)
{
	struct uprobe_multi_attr attr = {
		.program_fd = request->program_fd,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)request->path,
		.offsets = (uintptr_t)request->offsets,
		.cookies = (uintptr_t)request->cookies,
		.count = request->count,
		.flags = request->on_return ? UPROBE_MULTI_RETURN : 0,
		.pid = request->pid,
	};
	long fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

	return fd < 0 ? -errno : (int)fd;
}

int kernel_load_empty_program(bool for_uprobe_multi)
{
	static const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						   { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .expected_attach_type = for_uprobe_multi ? ATTACH_UPROBE_MULTI : 0);

	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, LENGTH_OF(nothing),
			     &options);
}

bool kernel_refuses_probes(void)
{
	int fd = kernel_load_empty_program(false);

	if (fd >= 0)
		close(fd);
	return fd == -EPERM || fd == -EACCES || fd == -ENOSYS;
}

bool kernel_lacks_attach_cookies(void)
{
	int fd = kernel_load_empty_program(false);

	if (fd < 0)
		return false;
	close(fd);
	return !libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie, NULL);
}

bool kernel_has_uprobe_multi(void)
{
	struct uprobe_multi_request request = { .path = "/",
						.offsets = &(uint64_t){ 0 },
						.count = 1 };
	bool usable;

	request.program_fd = kernel_load_empty_program(true);
	if (request.program_fd < 0)
		return false;
	/* Only a kernel that has these links gets as far as finding that "/" is no regular file. */
	usable = kernel_link_uprobe_multi(&request) == -EBADF;
	/* The series that mended the filter also began to refuse negative pids, before the path. */
	request.pid = -1;
	usable = usable && kernel_link_uprobe_multi(&request) == -EINVAL;
	close(request.program_fd);
	return usable;
}

#ifdef __x86_64__

#define SYS_URETPROBE 335
#define FILTER_ERRNO EDOM

static sigjmp_buf refused;

static void on_refusal(int number)
{
	siglongjmp(refused, 1);
}

/* Outside its trampoline the call fails, at first by SIGILL. */
static int try_uretprobe_call(void)
{
	if (sigsetjmp(refused, 1))
		return EFAULT;
	return syscall(SYS_URETPROBE) < 0 ? errno : 0;
}

static bool child_finds_call_filtered(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | FILTER_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { LENGTH_OF(rules), rules };
	sigset_t none;

	/* The tracer blocks SIGILL, and a blocked fault kills. */
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGILL, on_refusal);
	/* Under a filter of our own, ENOSYS could be that filter's word and not the kernel's. */
	if (try_uretprobe_call() == ENOSYS && prctl(PR_GET_SECCOMP) <= 0)
		return false;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		return true;
	return try_uretprobe_call() == FILTER_ERRNO;
}

bool kernel_filters_return_probes(void)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(child_finds_call_filtered());
	/* Whatever went wrong, the safe answer is yes. */
	return child < 0 || waitpid(child, &status, 0) != child || status != 0;
}

#else

bool kernel_filters_return_probes(void)
{
	return false;
}

#endif

bool kernel_may_hang_on_samples(const struct utsname *kernel)
{
	/* Debian's release is that of its ABI, as in 6.1.0-40-amd64. */
	const char *debian = strstr(kernel->version, "Debian ");
	char *rest = (char *)(debian ? debian + strlen("Debian ") : kernel->release);
	unsigned long parts[3], version;

	for (size_t i = 0; i < LENGTH_OF(parts); i++)
		parts[i] = strtoul(rest + (*rest == '.'), &rest, 10);
	version = KERNEL_VERSION(parts[0], parts[1], parts[2]);
	return (version >= KERNEL_VERSION(5, 19, 0) && version < KERNEL_VERSION(6, 1, 37)) ||
	       (version >= KERNEL_VERSION(6, 2, 0) && version < KERNEL_VERSION(6, 3, 11));
}
