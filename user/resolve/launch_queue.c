// SPDX-License-Identifier: BSD-2-Clause
#include "resolve/launch_queue.h"

#include "base/macros.h"

/* Few operations reach the same depth again and again by chance. */
#define DEPTH_MIN 16
#define CEILING_HITS_MIN 3
/* A stream this far behind needs no repeats, which would cost a real queue its first two holds. */
#define DEPTH_PERSUASIVE 900
/* The room that a launch needs is made by so many of the oldest operations at most. */
#define ENDED_MAX 8

/* Real queues hold bytes, so the number of operations in a full one varies by some percent. */
static bool reaches(size_t depth, size_t limit)
{
	return depth + 2 + limit / 16 >= limit;
}

void launch_queue_note_quick(struct launch_queue *queue, size_t depth)
{
	queue->deepest_passed = MAX(queue->deepest_passed, depth);
	if (depth >= queue->ceiling && depth < DEPTH_PERSUASIVE)
		queue->ceiling_hits = 0;
	if (!reaches(queue->capacity, depth))
		queue->capacity = 0;
}

bool launch_queue_was_full(struct launch_queue *queue, struct slow_launch launch)
{
	size_t depth = launch.depth;

	if (queue->capacity && reaches(depth, queue->capacity))
		return true;
	if (depth < DEPTH_MIN || !reaches(depth, queue->deepest_passed) || !launch.prompt ||
	    launch.ended > ENDED_MAX)
		return false;
	if (!reaches(depth, queue->ceiling) || !reaches(queue->ceiling, depth)) {
		queue->ceiling = depth;
		queue->ceiling_hits = 0;
	}
	if (++queue->ceiling_hits >= CEILING_HITS_MIN)
		queue->capacity = queue->ceiling;
	return queue->ceiling_hits >= CEILING_HITS_MIN || depth >= DEPTH_PERSUASIVE;
}
