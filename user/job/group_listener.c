// SPDX-License-Identifier: BSD-2-Clause
#include "job/group_listener.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

/* Shared with the child. */
struct group_listener {
	pid_t pid;
	uint64_t signalled_ns[NSIG];
};

static void listen_until_killed(struct group_listener *listener, const sigset_t *signals,
				pid_t tracer)
{
	/* pkill must not find it by the tracer's name, with -f or without. */
	prctl(PR_SET_NAME, "signal-listener");
	memset(program_invocation_name, '-', strlen(program_invocation_name));
	syscall(SYS_close_range, 0, ~0U, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == tracer) {
		int number = sigwaitinfo(signals, NULL);

		if (number > 0)
			__atomic_store_n(&listener->signalled_ns[number], clock_now_ns(),
					 __ATOMIC_RELEASE);
	}
	_exit(0);
}

struct group_listener *group_listener_new(const sigset_t *signals)
{
	struct group_listener *listener = mmap(NULL, sizeof(*listener), PROT_READ | PROT_WRITE,
					       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t tracer = getpid(), child = listener == MAP_FAILED ? -1 : fork();

	if (child == 0)
		listen_until_killed(listener, signals, tracer);
	if (child > 0) {
		listener->pid = child;
		return listener;
	}
	log_error("cannot start a process: %s; check `ulimit -u` and `ulimit -v`", strerror(errno));
	if (listener != MAP_FAILED)
		munmap(listener, sizeof(*listener));
	return NULL;
}

uint64_t group_listener_signalled_ns(const struct group_listener *listener, int number)
{
	return __atomic_load_n(&listener->signalled_ns[number], __ATOMIC_ACQUIRE);
}

void group_listener_free(struct group_listener *listener)
{
	if (!listener)
		return;
	kill(listener->pid, SIGKILL);
	waitpid(listener->pid, NULL, 0);
	munmap(listener, sizeof(*listener));
}
