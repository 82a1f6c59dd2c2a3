// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agents/greetings.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

int greetings_listen(int beacon_fd)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;
	socklen_t size = sizeof(address);

	if (fd >= 0 && !getsockname(beacon_fd, (struct sockaddr *)&address, &size) &&
	    !bind(fd, (struct sockaddr *)&address, size) && !listen(fd, SOMAXCONN))
		return fd;
	log_warning("cannot listen for the job's agents: %s; none of its calls will be seen",
		    strerror(errno));
	if (fd >= 0)
		close(fd);
	return -1;
}

bool greetings_take(int listener_fd, uint64_t until_ns,
		    void (*handler)(void *context, uint32_t pid), void *context)
{
	do {
		int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);
		struct ucred sender;

		if (fd < 0)
			return true;
		if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &sender,
				&(socklen_t){ sizeof(sender) }) &&
		    sender.pid > 0 && (sender.uid == getuid() || !getuid()))
			handler(context, sender.pid);
		close(fd);
	} while (clock_now_ns() < until_ns);
	return false;
}
