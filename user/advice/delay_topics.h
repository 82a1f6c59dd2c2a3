// SPDX-License-Identifier: BSD-2-Clause
/* How a delay lies in a journal, as a topic of TOPIC_DELAY. */
#pragma once

#include "advice/journal.h"
#include "analysis/replay/delays.h"

/* Its amounts, after its length. */
enum {
	DELAY_STALLED = 1,
	DELAY_BEFORE_REPLAY,
	DELAY_YOUNG,
	DELAY_LONG,
	DELAY_LONG_COUNT,
	DELAY_FURTHER_SLEEPS, /* a count of those that follow another at their line */
	DELAY_RECEIVING,
	DELAY_SUPPLYING,
	DELAY_AFTER_REQUEST = DELAY_RECEIVING, /* which only a loader has */
	DELAY_FULL_QUEUES = DELAY_RECEIVING,   /* a supplier's count of those that it waited at */
};

static inline struct delay_origin delay_topic_origin(const struct topic *topic)
{
	return (struct delay_origin){ topic->key.direction, topic->key.copy_api };
}
