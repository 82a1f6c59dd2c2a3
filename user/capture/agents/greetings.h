// SPDX-License-Identifier: BSD-2-Clause
/* With no probes, a job's processes are found by their agents, which connect to its beacon. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Listens under the name of the beacon, whose datagrams would be too few. Returns a descriptor, or
 * warns and returns -1.
 */
int greetings_listen(int beacon_fd);
/*
 * Tells of each process that has connected. One that does so again runs a new program. Its cuInit
 * is held at most until the handler returns. Returns false if the time ran out first.
 */
bool greetings_take(int listener_fd, uint64_t until_ns,
		    void (*handler)(void *context, uint32_t pid), void *context);
