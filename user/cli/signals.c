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
static const int for_job[] = { SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2 };

static sigset_t set_for_job(void)
{
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < LENGTH_OF(for_job); i++)
		sigaddset(&set, for_job[i]);
	return set;
}

int signals_open(struct signals *signals)
{
	struct sigaction hangup;
	sigset_t taken = set_for_job();

	*signals = (struct signals){ 0 };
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

void signals_wait(struct signals *signals, int other_fd, int timeout_ms)
{
	struct pollfd fds[] = { { signals->fd, POLLIN }, { other_fd, POLLIN } };
	struct signalfd_siginfo info;
	uint64_t now_ns;

	poll(fds, LENGTH_OF(fds), timeout_ms);
	now_ns = clock_now_ns();
	while (read(signals->fd, &info, sizeof(info)) == sizeof(info)) {
		signals->hung_up |= info.ssi_signo == SIGHUP;
		for (size_t i = 0; i < LENGTH_OF(for_job); i++) {
			int number = for_job[i];

			if ((int)info.ssi_signo != number || signals->received[number].by_ns)
				continue;
			signals->interrupted |= number != SIGUSR1 && number != SIGUSR2;
			signals->received[number].after_ns = signals->looked_ns;
			signals->received[number].by_ns = now_ns;
		}
	}
	signals->looked_ns = now_ns;
}

bool signals_listen_to_group(struct signals *signals)
{
	sigset_t set = set_for_job();

	signals->group = group_listener_new(&set);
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
	for (size_t i = 0; i < LENGTH_OF(for_job); i++) {
		int number = for_job[i];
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
