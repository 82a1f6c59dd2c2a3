// SPDX-License-Identifier: BSD-2-Clause
#include "capture/probes/spill.h"

#include <errno.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

/* The fastest launches fill about a sixth of an agent's ring in this time. */
#define PERIOD_NS (10 * NS_PER_MS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, spillable) rings;
static int timer_fd;

void spill_lock(void)
{
	pthread_mutex_lock(&lock);
}

void spill_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

static void *run(void *unused)
{
	struct spillable *ring;
	uint64_t periods;

	/* It works when the main thread is busy, and that may have the same core. */
	thread_become_urgent();
	while (read(timer_fd, &periods, sizeof(periods)) > 0 || errno == EINTR) {
		spill_lock();
		LIST_FOREACH(ring, &rings, link)
		ring->spill(ring);
		spill_unlock();
	}
	return NULL;
}

void spill_add_ring(struct spillable *ring)
{
	spill_lock();
	LIST_INSERT_HEAD(&rings, ring, link);
	spill_unlock();
}

void spill_remove_ring(struct spillable *ring)
{
	spill_lock();
	if (ring->link.le_prev)
		LIST_REMOVE(ring, link);
	spill_unlock();
}

static void start(void)
{
	pthread_t thread = 0;
	int error;

	timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	error = timer_fd < 0 ? -errno : thread_start(&thread, run, NULL);
	if (error)
		log_warning(
			"cannot start a thread: %s; records may be lost. Check `ulimit -u` and `-n`",
			strerror(-error));
	else
		pthread_detach(thread);
}

void spill_expect_drain(uint64_t within_ns)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct itimerspec times = { clock_timespec(PERIOD_NS), clock_timespec(within_ns) };

	pthread_once(&once, start);
	timerfd_settime(timer_fd, 0, &times, NULL);
}
