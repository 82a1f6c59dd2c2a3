// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded into the tracer, it has the verifier refuse attach cookies as one before 5.15 does. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>

static bool asks_for_cookie(const union bpf_attr *request)
{
	const struct bpf_insn *code = (void *)(uintptr_t)request->insns;

	for (uint32_t i = 0; i < request->insn_cnt; i++) {
		if (code[i].code == (BPF_JMP | BPF_CALL) && !code[i].src_reg &&
		    code[i].imm == BPF_FUNC_get_attach_cookie)
			return true;
	}
	return false;
}

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	const union bpf_attr *request = (void *)b;

	if (number != SYS_bpf || (int)a != BPF_PROG_LOAD || !asks_for_cookie(request))
		return real(number, a, b, c, d, e, f);
	if (request->log_buf)
		snprintf((char *)(uintptr_t)request->log_buf, request->log_size,
			 "invalid func unknown#%d\n", BPF_FUNC_get_attach_cookie);
	errno = EINVAL;
	return -1;
}
