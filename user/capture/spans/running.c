// SPDX-License-Identifier: BSD-2-Clause
#include "capture/spans/running.h"

#include "model/cuda_call.h"

#define TICK_TO_SWITCH_NS (100 * NS_PER_US)
#define LONG_CALL_NS (100 * NS_PER_US)
#define LONG_PAUSE_NS (400 * NS_PER_US)
/* Twice the slowest tick. A longer stretch has a sample, unless its stacks cannot be taken. */
#define SAMPLED_FOR_SURE_NS (20 * NS_PER_MS)

static void add(struct intervals *history, uint64_t start_ns, uint64_t end_ns, struct sample sample)
{
	intervals_add(history,
		      (struct interval){ start_ns, end_ns, sample.stack, .reason = REASON_RUNNING,
					 .flags = sample.flags });
}

static struct stretch_kind *kind_slot(struct stretch_kinds *kinds, uint64_t key)
{
	return &kinds->slots[key / (UINT64_MAX / STRETCH_KINDS + 1)];
}

/* Keeps its last sample for others like it. If it has none, returns the best that stands in. */
static struct sample compare_with_others(struct stretch_kinds *kinds, const struct stretch *stretch,
					 uint64_t length_ns, uint32_t end_stack,
					 const struct sample *last)
{
	const uint64_t keys[] = {
		stretch_kind_key(stretch->start_stack, end_stack,
				 1 + (64 - __builtin_clzll(length_ns)) / 2),
		stretch_kind_key(stretch->origin, 0, 0),
	};
	size_t key_count = stretch->call_ns <= stretch->start_ns ? 2 : 1;

	for (size_t i = 0; i < key_count; i++) {
		struct stretch_kind *kind = kind_slot(kinds, keys[i]);

		if (last)
			*kind = (struct stretch_kind){ keys[i], *last };
		else if (kind->key == keys[i])
			/* A collection makes a stretch longer, so only one as long has shared it.
			 */
			return (struct sample){ .stack = kind->sample.stack,
						.flags = i ? 0 : kind->sample.flags };
	}
	return (struct sample){ .stack = end_stack ?: stretch->start_stack };
}

static void close_stretch(struct stretch_kinds *kinds, struct stretch *stretch,
			  struct intervals *history, uint64_t end_ns, uint32_t end_stack)
{
	const struct sample *samples = stretch->samples.items;
	uint64_t from_ns = stretch->start_ns;
	struct sample inferred;
	size_t count;

	if (end_ns <= from_ns)
		return;
	count = array_bisect(sample, &stretch->samples, sample->time_ns <= end_ns);
	inferred = compare_with_others(kinds, stretch, end_ns - from_ns, end_stack,
				       count ? &samples[count - 1] : NULL);
	if (!count)
		add(history, from_ns, end_ns,
		    end_ns - from_ns < SAMPLED_FOR_SURE_NS ? inferred : (struct sample){ 0 });
	for (size_t i = 0; i < count; i++) {
		uint64_t to_ns =
			i + 1 < count ? (samples[i].time_ns + samples[i + 1].time_ns) / 2 : end_ns;

		add(history, from_ns, to_ns, samples[i]);
		from_ns = to_ns;
	}
	array_remove(&stretch->samples, 0, count);
	stretch->start_ns = end_ns;
	stretch->start_stack = end_stack;
}

static void close_pause(struct stretch_kinds *kinds, struct stretch *stretch,
			struct intervals *history, uint64_t end_ns, uint32_t end_stack,
			bool in_any_case)
{
	bool is_long =
		time_since(end_ns, MAX(stretch->call_ns, stretch->start_ns)) >= LONG_PAUSE_NS;

	if (is_long)
		close_stretch(kinds, stretch, history, stretch->call_ns, stretch->call_stack);
	if (is_long || in_any_case)
		close_stretch(kinds, stretch, history, end_ns, end_stack);
}

static void close_call(struct stretch_kinds *kinds, struct stretch *stretch,
		       struct intervals *history, uint64_t end_ns)
{
	close_stretch(kinds, stretch, history, stretch->call_ns, stretch->call_stack);
	add(history, stretch->start_ns, end_ns,
	    (struct sample){ .stack = stretch->call_stack, .flags = SCHEDULER_IN_CALL });
	stretch->start_ns = MAX(stretch->start_ns, end_ns);
	stretch->start_stack = stretch->call_stack;
	stretch->samples.count = 0;
	stretch->after_wait = true;
}

void running_begin(struct stretch *stretch, uint64_t time_ns, uint32_t stack)
{
	if (stretch->start_ns)
		return;
	stretch->start_ns = time_ns;
	stretch->start_stack = stack;
	stretch->after_wait = true;
	if (stretch->interrupted.stack)
		array_push(&stretch->samples, (struct sample){ time_ns, stretch->interrupted.stack,
							       stretch->interrupted.flags });
	stretch->interrupted.stack = 0;
}

/* The tick that preempts a thread has just sampled it, and it will go on from there. */
void running_end(struct stretch_kinds *kinds, struct stretch *stretch, struct intervals *history,
		 uint64_t time_ns, uint32_t stack, bool preempted)
{
	stretch->interrupted.stack = 0;
	if (preempted && stretch->samples.count &&
	    time_ns < array_last(&stretch->samples)->time_ns + TICK_TO_SWITCH_NS)
		stretch->interrupted = *array_last(&stretch->samples);
	if (stretch->start_ns && stretch->in_call)
		close_call(kinds, stretch, history, time_ns);
	else if (stretch->start_ns)
		close_pause(kinds, stretch, history, time_ns, stack, true);
	stretch->start_ns = stretch->samples.count = 0;
	stretch->origin = preempted ? stretch->origin : stack;
}

/* The last sample stays, for the time after it. */
void running_cut(struct stretch_kinds *kinds, struct stretch *stretch, struct intervals *history,
		 uint64_t time_ns)
{
	struct sample last =
		stretch->samples.count ? *array_last(&stretch->samples) : (struct sample){ 0 };

	if (!stretch->start_ns)
		return;
	if (stretch->in_call) {
		close_call(kinds, stretch, history, time_ns);
		return;
	}
	close_pause(kinds, stretch, history, time_ns, last.stack, true);
	if (!stretch->samples.count && last.time_ns > stretch->call_ns &&
	    time_since(time_ns, last.time_ns) < SAMPLED_FOR_SURE_NS)
		array_push(&stretch->samples, last);
}

void running_take_sample(struct stretch *stretch, struct sample sample)
{
	stretch->in_call = false;
	if (sample.stack)
		array_push(&stretch->samples, sample);
}

void running_take_call(struct stretch_kinds *kinds, struct stretch *stretch,
		       struct intervals *history, const struct probe_header *call, uint32_t stack)
{
	enum call_kind kind = cuda_call_spec(call->api)->kind;
	bool ends_idling = stretch->after_wait && call_kind_runs_on_device(kind);

	/* Polls are folded, so their time is not all the call's. */
	stretch->in_call = (call->flags & PROBE_RETURN_FOLLOWS) && !call_kind_is_poll(kind);
	if (!stack && !stretch->in_call)
		return;
	close_pause(kinds, stretch, history, call->time_ns, stack, ends_idling);
	stretch->after_wait &= !ends_idling;
	stretch->call_ns = call->time_ns;
	stretch->origin = stretch->call_stack = stack;
}

void running_take_return(struct stretch_kinds *kinds, struct stretch *stretch,
			 struct intervals *history, uint64_t time_ns)
{
	if (stretch->in_call && time_since(time_ns, stretch->call_ns) >= LONG_CALL_NS)
		close_call(kinds, stretch, history, time_ns);
	stretch->in_call = false;
}
