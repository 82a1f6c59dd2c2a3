// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

#define URGENT_NICE (-15)

/* For the calling thread, if it may. A priority that the user chose is left alone. */
static inline bool thread_become_urgent(void)
{
	return !getpriority(PRIO_PROCESS, 0) && !setpriority(PRIO_PROCESS, 0, URGENT_NICE);
}

/* With every signal blocked, so that none lands on it. Returns 0 or a negative errno. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all, previous;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	error = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return -error;
}
