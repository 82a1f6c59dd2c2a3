// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The lock on an agent's channel by which a tracer holds its lease. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

#define AGENT_LEASE_LOCK ((struct flock){ .l_type = F_WRLCK, .l_whence = SEEK_SET })

static inline bool agent_lease_take(int fd)
{
	return !fcntl(fd, F_OFD_SETLK, &AGENT_LEASE_LOCK);
}

/* By another open file description than this one. */
static inline bool agent_lease_is_held(int fd)
{
	struct flock lock = AGENT_LEASE_LOCK;

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}
