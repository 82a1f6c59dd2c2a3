// SPDX-License-Identifier: BSD-2-Clause
/*
 * How long CUDA itself takes to start work and to return from a wait. Only that much may be called
 * queued or the driver's. What takes longer has a cause that left no record, such as a graph's
 * host node, a prefetch, an untraced process or a thread with no CPU, and is unexplained.
 */
#pragma once

#include "base/clock.h"
#include "resolve/resolved_call.h"

/* An idle GPU starts work that is ready within a few microseconds. */
#define LAUNCH_LATENCY_MAX_NS (100 * NS_PER_US)
/* A call that spins returns within 24 us of its work's end in 99% of real cases. */
#define WAKE_UP_MAX_NS (100 * NS_PER_US)
/* One that sleeps needs an interrupt, and a core that may have been asleep too. */
#define SLEEPER_WAKE_UP_MAX_NS NS_PER_MS
/* With no device times only a call's length can show that it blocked. */
#define BLOCKED_UNTIMED_MIN_NS (200 * NS_PER_US)

/*
 * The longest that a wait's own call accounts for after its work has ended. The nodes of a graph
 * that leave no record can be brief, so a process that launches graphs gets less benefit of doubt.
 */
uint64_t latency_of_return(const struct call *call, enum wait_cause cause, bool launches_graphs);
/* The same before its own operation begins. */
uint64_t latency_of_start(const struct call *call);
