// SPDX-License-Identifier: BSD-2-Clause
#include "capture/standstill.h"

#include <unistd.h>

#include "capture/thread_look.h"
#include "model/cuda_call.h"

struct main_thread_position {
	struct target *target;
	struct found_wait at;
};

/* A thread that the first of two looks found inside CUDA. */
struct seen_call {
	uint32_t tid;
	struct cuda_frame frame;
};

/* A loader's workers have their parent's rank, but no CUDA. */
static bool is_rank(const struct target *target)
{
	return target_identity(target)->rank != RANK_NONE && target_uses_cuda(target);
}

static struct found_wait position_of(struct target *target, int memory_fd,
				     const struct thread_snapshot *snapshot,
				     const struct cuda_frame *frame, uint64_t since_ns)
{
	uint64_t now_ns = snapshot->thread.header.time_ns;

	return (struct found_wait){ snapshot->thread, MIN(since_ns, now_ns), now_ns,
				    thread_look_take_stack(target, memory_fd, snapshot->thread.name,
							   frame ? &frame->caller :
								   &snapshot->registers,
							   snapshot->thread_pointer),
				    frame ? frame->api : API_NONE };
}

struct look {
	struct capture *capture;
	uint64_t since_ns;
	struct map seen_calls;
	size_t silent_ranks;
	struct main_thread_positions *positions;
	/* Of the thread in hand. */
	struct target *target;
	int memory_fd;
};

static void look_at_threads(struct look *look, bool (*is_wanted)(const struct target *),
			    void (*take)(struct look *, const struct thread_snapshot *))
{
	struct thread_snapshots snapshots = { 0 };

	for (size_t cursor = 0; (look->target = capture_next_target(look->capture, &cursor));) {
		if (!is_wanted(look->target) ||
		    (look->memory_fd = thread_look_open_memory(look->target)) < 0)
			continue;
		thread_look_take_snapshots(look->target, &snapshots);
		array_each(snapshot, &snapshots.list)
			take(look, snapshot);
		close(look->memory_fd);
	}
	array_free(&snapshots.list);
}

static bool is_silent(const struct look *look, const struct thread_snapshot *snapshot)
{
	return !join_knows_thread(target_joined(look->target), snapshot->thread.header.tid);
}

static bool is_main_of_rank(const struct look *look, const struct thread_snapshot *snapshot)
{
	return snapshot->thread.header.tid == target_pid(look->target) && is_rank(look->target);
}

static void take_first_look(struct look *look, const struct thread_snapshot *snapshot)
{
	struct cuda_frame frame;

	if (!is_silent(look, snapshot))
		return;
	look->silent_ranks += is_main_of_rank(look, snapshot);
	if (thread_look_find_call(look->target, look->memory_fd, snapshot, &frame))
		map_obtain(&look->seen_calls, &snapshot->thread.header.tid, struct seen_call)
			->frame = frame;
}

/* Any call that can block has a probe, so one that the thread is still in began before them. */
static void take_second_look(struct look *look, const struct thread_snapshot *snapshot)
{
	const struct seen_call *seen = map_find(&look->seen_calls, &snapshot->thread.header.tid);
	struct cuda_frame frame;
	struct found_wait position;
	bool waits;

	if (!is_silent(look, snapshot))
		return;
	waits = seen && thread_look_find_call(look->target, look->memory_fd, snapshot, &frame) &&
		frame.caller.link == seen->frame.caller.link &&
		frame.caller.sp == seen->frame.caller.sp;
	if (!waits && !is_main_of_rank(look, snapshot))
		return;
	position = position_of(look->target, look->memory_fd, snapshot, waits ? &frame : NULL,
			       look->since_ns);
	join_put_evidence(target_joined(look->target),
			  waits ? EVIDENCE_OPEN_WAIT : EVIDENCE_POSITION, &position);
}

void standstill_note_silent_threads(struct capture *capture, uint64_t since_ns)
{
	struct look look = { capture, since_ns };
	struct target *target;

	for (size_t cursor = 0; (target = capture_next_target(capture, &cursor));)
		join_put_nccl_calls(target_joined(target), false, clock_now_ns());
	look_at_threads(&look, target_uses_cuda, take_first_look);
	if (map_count(&look.seen_calls) || look.silent_ranks > 1) {
		/* A call that had only just begun is told of by then. */
		usleep(CAPTURE_TICK_MS * 1000);
		capture_poll(capture);
		look_at_threads(&look, target_uses_cuda, take_second_look);
	}
	map_free(&look.seen_calls);
}

static void take_position(struct look *look, const struct thread_snapshot *snapshot)
{
	if (is_main_of_rank(look, snapshot))
		array_push(&look->positions->list,
			   (struct main_thread_position){
				   look->target, position_of(look->target, look->memory_fd,
							     snapshot, NULL, TIME_NEVER) });
}

static bool is_watched_rank(const struct target *target)
{
	return is_rank(target) &&
	       gated_links_has_gate(attachment_gated_links(target_attachment(target)));
}

void standstill_find_ranks(struct capture *capture, struct main_thread_positions *positions)
{
	look_at_threads(&(struct look){ capture, .positions = positions }, is_watched_rank,
			take_position);
}

void standstill_note_for_dump(struct capture *capture,
			      const struct main_thread_positions *positions)
{
	struct target *target;

	array_each(position, &positions->list)
		join_put_evidence(target_joined(position->target), EVIDENCE_POSITION,
				  &position->at);
	for (size_t cursor = 0; (target = capture_next_target(capture, &cursor));) {
		const struct gated_links *links = attachment_gated_links(target_attachment(target));

		if (!links->nccl_in_windows)
			join_put_nccl_calls(target_joined(target), links->nccl_before_cuda,
					    join_horizon_ns(capture_join(capture)));
	}
}

void main_thread_positions_free(struct main_thread_positions *positions)
{
	array_free(&positions->list);
}
