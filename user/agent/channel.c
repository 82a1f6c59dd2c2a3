// SPDX-License-Identifier: BSD-2-Clause
#include "agent/channel.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/descriptor.h"
#include "agent_lease.h"
#include "base/clock.h"
#include "base/macros.h"
#include "model/cuda_call.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define CUPTI_WAIT_NS (5 * NS_PER_S)
#define CUPTI_STEP_US 2000
/* Touching whole rings would cost a short program more than all else that tracing does. */
#define FIRST_SLOTS 256
#define SLOTS_PER_USED 16

struct agent_channel *channel;

static int channel_fd = -1;
static struct stat channel_identity;
static size_t calls_touched, device_touched; /* slots */

/* Growing a file past this limit raises SIGXFSZ, which would end the program. */
static bool file_size_allowed(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur >= sizeof(*channel);
}

static int create_above_stdio(const char *name)
{
	return descriptor_move_above_stdio(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
}

bool channel_open(void)
{
	int fd = file_size_allowed() ? create_above_stdio(AGENT_MEMFD_NAME) : -1;
	struct agent_channel *shared = MAP_FAILED;

	if (fd < 0)
		return false;
	if (!ftruncate(fd, sizeof(*shared)) && descriptor_identify(fd, &channel_identity) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (shared == MAP_FAILED) {
		close(fd);
		return false;
	}
	madvise(shared, sizeof(*shared), MADV_DONTDUMP);
	shared->protocol = AGENT_PROTOCOL;
	shared->table_fingerprint = cuda_call_table_fingerprint();
	shared->pid = getpid();
	STORE(shared->magic, AGENT_MAGIC);
	channel_fd = fd;
	STORE(channel, shared);
	return true;
}

bool channel_fd_is_ours(void)
{
	return descriptor_is(channel_fd, &channel_identity);
}

void channel_forget_in_child(void)
{
	if (!channel)
		return;
	if (channel_fd_is_ours())
		close(channel_fd);
	munmap(channel, sizeof(*channel));
	channel = NULL;
	channel_fd = -1;
	calls_touched = device_touched = 0;
}

static void touch_ahead(struct agent_ring *ring, size_t *touched)
{
	size_t wanted = MIN(FIRST_SLOTS + SLOTS_PER_USED * LOAD(ring->head), AGENT_RING_SLOTS);
	char *from = (char *)(ring->slots + *touched);

	if (wanted <= *touched)
		return;
	from -= (uintptr_t)from % getpagesize();
	madvise(from, (char *)(ring->slots + wanted) - from, MADV_POPULATE_WRITE);
	*touched = wanted;
}

void channel_touch_rings(void)
{
	touch_ahead(&channel->calls, &calls_touched);
	touch_ahead(&channel->device, &device_touched);
}

bool channel_has_lease(void)
{
	return channel_fd_is_ours() && agent_lease_is_held(channel_fd);
}

void channel_wait_for_request(uint32_t seen, uint64_t timeout_ns)
{
	struct timespec timeout = clock_timespec(timeout_ns);

	syscall(SYS_futex, &channel->request, FUTEX_WAIT, seen, &timeout, NULL, 0);
}

int channel_wait_for_cupti(void)
{
	uint64_t deadline_ns = clock_now_ns() + CUPTI_WAIT_NS;
	int fd = create_above_stdio(AGENT_CUPTI_MEMFD_NAME);

	if (fd < 0)
		return -1;
	STORE(channel->cupti_fd, fd);
	while (LOAD(channel->cupti_fd) && channel_has_lease() && clock_now_ns() < deadline_ns)
		usleep(CUPTI_STEP_US);
	if (!__atomic_exchange_n(&channel->cupti_fd, 0, __ATOMIC_ACQ_REL) &&
	    LOAD(channel->cupti_offer))
		return fd;
	close(fd);
	return -1;
}
