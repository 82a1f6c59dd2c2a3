// SPDX-License-Identifier: BSD-2-Clause
/* Reads the ring that the BPF programs write to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "probe_events.h"

struct event_ring;

typedef void probe_handler(void *context, const struct probe_header *event);

/* NULL, with errno, on failure. */
struct event_ring *event_ring_new(int map_fd, size_t size);
/* Readable when it wants draining before the next tick. */
int event_ring_wake_fd(const struct event_ring *ring);
/* Hands over the events that were there when it began. False if a writer is still busy with one. */
bool event_ring_drain(struct event_ring *ring, probe_handler *handler, void *context);
/* Accepts NULL. */
void event_ring_free(struct event_ring *ring);
