// SPDX-License-Identifier: BSD-2-Clause
#include "capture/probes/spill.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"

#define PERIOD_US 25000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, spillable) rings;
static bool is_awake, started;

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

	for (;;) {
		usleep(PERIOD_US);
		spill_lock();
		while (!is_awake)
			pthread_cond_wait(&woken, &lock);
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

void spill_set_awake(bool awake)
{
	pthread_t thread;
	int error;

	if (awake == is_awake)
		return;
	spill_lock();
	is_awake = awake;
	pthread_cond_signal(&woken);
	spill_unlock();
	if (started)
		return;
	started = true;
	error = thread_start(&thread, run, NULL);
	if (error)
		log_warning("cannot start a thread: %s; records may be lost. Check `ulimit -u`",
			    strerror(-error));
	else
		pthread_detach(thread);
}
