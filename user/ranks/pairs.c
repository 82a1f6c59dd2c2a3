// SPDX-License-Identifier: BSD-2-Clause
#include "ranks/pairs.h"

#include "ranks/meetings.h"

/* NCCL's buffers hold far fewer sends than this, so the oldest has no peer in the trace. */
#define UNMATCHED_MAX 256

/* It holds sends or receives, whichever side is ahead. */
struct channel {
	struct channel_key {
		uint64_t communicator;
		uint32_t from, to;
	} key;
	bool holds_sends;
	FIFO(struct kernel *) unmatched;
};

static void wait_for(struct splitting *splitting, struct kernel *kernel, struct kernel *peer)
{
	kernel_meet(splitting, kernel, peer);
	peer->split.late_ns = MAX(peer->split.late_ns,
				  time_since(peer->placed.start_ns, kernel->placed.start_ns));
}

static void join(struct splitting *splitting, struct kernel *send, struct kernel *receive)
{
	uint64_t serial = send->split.serial ?: receive->split.serial ?: ++splitting->serials;

	send->split.serial = send->split.serial ?: serial;
	receive->split.serial = receive->split.serial ?: serial;
	wait_for(splitting, receive, send);
	/* A send that fits the buffers ends before its peer comes. */
	if (receive->placed.start_ns < send->placed.end_ns)
		wait_for(splitting, send, receive);
	meetings_tell(splitting, (struct kernel *[]){ send, receive }, 2, send);
}

static bool can_be_pair(const struct splitting *splitting, const struct kernel *send,
			const struct kernel *receive)
{
	uint64_t end_ns = receive->placed.end_ns;

	return send->placed.start_ns <=
		       end_ns + rank_clock_slack_ns(&receive->rank->clock, end_ns) &&
	       rank_was_recorded(splitting, receive->rank, send->placed.end_ns);
}

void pairs_add(struct pairs *pairs, struct splitting *splitting, struct kernel *kernel,
	       const struct collective *what)
{
	bool sends = what->operation == COLLECTIVE_SEND;
	struct channel_key key = { what->communicator, sends ? what->place : what->peer,
				   sends ? what->peer : what->place };
	struct channel *channel = map_obtain(&pairs->channels, &key, struct channel);

	while (channel->holds_sends != sends && fifo_length(&channel->unmatched)) {
		struct kernel *other = fifo_pop(&channel->unmatched);
		struct kernel *send = sends ? kernel : other, *receive = sends ? other : kernel;
		bool is_pair = can_be_pair(splitting, send, receive);

		if (is_pair)
			join(splitting, send, receive);
		kernel_release(splitting, other);
		if (is_pair)
			return;
	}
	if (fifo_length(&channel->unmatched) == UNMATCHED_MAX)
		kernel_release(splitting, fifo_pop(&channel->unmatched));
	channel->holds_sends = sends;
	kernel->references++;
	fifo_push(&channel->unmatched, kernel);
}

void pairs_finish(struct pairs *pairs, struct splitting *splitting)
{
	struct channel *channel;

	map_each(channel, &pairs->channels) {
		while (fifo_length(&channel->unmatched))
			kernel_release(splitting, fifo_pop(&channel->unmatched));
		fifo_free(&channel->unmatched);
	}
	map_free(&pairs->channels);
}
