// SPDX-License-Identifier: BSD-2-Clause
/* Shows a world to whoever has to find out why it failed. Times count from its start. */
#include <inttypes.h>
#include <stdio.h>

#include "world.h"

static void print_node(const struct world *world, int index)
{
	static const char *const fates[] = { "no record", "intact", "zeroed", "lost" };
	const struct node *node = &world->nodes[index];

	fprintf(stderr, "      node %d on GPU %d, %" PRIu64 "-%" PRIu64 ", %s\n", index, node->gpu,
		time_since(node->start_ns, WORLD_START_NS),
		time_since(node->end_ns, WORLD_START_NS), fates[node->fate]);
}

void world_print(const struct world *world, const struct step *last)
{
	static const char *const kinds[] = { "?", "legacy", "blocking", "non-blocking" };

	for (const struct step *step = world->steps; step <= last; step++) {
		fprintf(stderr,
			"%" PRIu64 "-%" PRIu64 " thread %d context %" PRIx64 " %s(stream %d %s, "
			"handle %" PRIx64 ", object %" PRIx64 ") = %u%s%s%s\n",
			step->start_ns - WORLD_START_NS, step->end_ns - WORLD_START_NS,
			step->thread, step->context_handle, step->api, step->stream,
			kinds[world->streams[step->stream].kind], step->stream_handle, step->object,
			step->result, step->probed ? "" : " UNPROBED",
			step->return_lost ? " RETURN LOST" : "", step->logged ? "" : " unlogged");
		for (int i = 0; i < step->node_count; i++)
			print_node(world, step->first_node + i);
	}
	fprintf(stderr, "The last of these awaits:\n");
	each_in_set(node, world, &last->awaited) {
		if (world->nodes[node].end_ns + SKEW_MAX_NS > last->start_ns)
			print_node(world, node);
	}
}
