// SPDX-License-Identifier: BSD-2-Clause
#include "cli/signals.h"

#include <errno.h>
#include <string.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

/*
 * A signal to our process group reaches the job by itself, and reaches us a second time through
 * sudo. One that the job gets this close to ours, before or after, is the same signal.
 */
#define SAME_SIGNAL_NS (100 * NS_PER_MS)

/* Batch systems send the last two to have a job save a checkpoint. */
static const int usual[] = { SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2 };
/* With the real-time ones. A fault of our own kills us even while its signal is blocked. */
static const int other_fatal[] = {
	SIGILL,	   SIGTRAP, SIGABRT,   SIGBUS,	SIGFPE, SIGSEGV, SIGALRM,
	SIGSTKFLT, SIGXCPU, SIGVTALRM, SIGPROF, SIGIO,	SIGPWR,	 SIGSYS
};

static sigset_t usual_set(void)
{
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < LENGTH_OF(usual); i++)
		sigaddset(&set, usual[i]);
	return set;
}

static int take(struct signals *signals, const sigset_t *for_job)
{
	struct sigaction hangup;
	sigset_t taken = *for_job;

	*signals = (struct signals){ .for_job = *for_job };
	sigaddset(&taken, SIGCHLD);
	/* A closed pipe or a full quota is an error to report, not a reason to die. */
	sigaddset(&taken, SIGPIPE);
	sigaddset(&taken, SIGXFSZ);
	/* Under nohup the trace goes on. */
	if (sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN)
		sigaddset(&taken, SIGHUP);
	/* Inherited as ignored, it would have the kernel discard the job's exit status. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &taken, &signals->original_mask);
	signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals->fd >= 0)
		return 0;
	log_error("cannot take signals: %s; check `ulimit -n`", strerror(errno));
	return -EMFILE;
}

int signals_open(struct signals *signals)
{
	sigset_t set = usual_set();

	return take(signals, &set);
}

/* One that has a handler, as a sanitizer's, or that is ignored, does not end us. */
static void add_if_fatal(sigset_t *set, int number)
{
	struct sigaction action;

	if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_DFL)
		sigaddset(set, number);
}

int signals_open_for_trace(struct signals *signals)
{
	sigset_t set = usual_set();

	for (size_t i = 0; i < LENGTH_OF(other_fatal); i++)
		add_if_fatal(&set, other_fatal[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		add_if_fatal(&set, number);
	return take(signals, &set);
}

static void receive(struct signals *signals, const struct signalfd_siginfo *info, uint64_t now_ns)
{
	int number = (int)info->ssi_signo;

	/* Our own limit is no reason to end the job, but the hard one will soon end us. */
	if (number == SIGHUP || (number == SIGXCPU && info->ssi_code == SI_KERNEL)) {
		if (number == SIGXCPU && !signals->hung_up)
			log_warning(
				"the tracer has used up its CPU time, so tracing stops; raise `ulimit -t`");
		signals->hung_up = true;
	} else if (sigismember(&signals->for_job, number) > 0 && !signals->received[number].by_ns) {
		signals->interrupted |= number != SIGUSR1 && number != SIGUSR2;
		signals->received[number].after_ns = signals->looked_ns;
		signals->received[number].by_ns = now_ns;
	}
}

void signals_wait(struct signals *signals, int other_fd, int timeout_ms)
{
	struct pollfd fds[] = { { signals->fd, POLLIN }, { other_fd, POLLIN } };
	struct signalfd_siginfo info;
	uint64_t now_ns;

	poll(fds, LENGTH_OF(fds), timeout_ms);
	now_ns = clock_now_ns();
	while (read(signals->fd, &info, sizeof(info)) == sizeof(info))
		receive(signals, &info, now_ns);
	signals->looked_ns = now_ns;
}

bool signals_listen_to_group(struct signals *signals)
{
	signals->group = group_listener_new(&signals->for_job);
	return signals->group;
}

static uint64_t job_signalled_ns(const struct signals *signals, const struct probes *probes,
				 pid_t job, int number)
{
	if (probes)
		return probes_job_signalled_ns(probes, number);
	return getpgid(job) == getpgrp() ? group_listener_signalled_ns(signals->group, number) : 0;
}

void signals_pass_on(struct signals *signals, const struct probes *probes, pid_t job)
{
	for (int number = 1; number < NSIG; number++) {
		uint64_t received_ns = signals->received[number].by_ns, job_got_it_ns;

		if (!received_ns || clock_now_ns() < received_ns + SAME_SIGNAL_NS)
			continue;
		signals->received[number].by_ns = 0;
		job_got_it_ns = job_signalled_ns(signals, probes, job, number);
		if (!job_got_it_ns ||
		    job_got_it_ns + SAME_SIGNAL_NS < signals->received[number].after_ns)
			kill(job, number);
	}
}
