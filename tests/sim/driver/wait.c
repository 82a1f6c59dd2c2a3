// SPDX-License-Identifier: BSD-2-Clause
/* Holding a thread until work has finished, and noting for the ground truth what it awaited. */
#include "driver/driver.h"

/* Longer than a sleep usually overshoots, so that a wait ends on time. */
#define SPIN_NS 150000

static void note_awaited(struct call *call, const struct list *ops)
{
	static uint64_t visit;
	struct list stack = {};
	struct op *op;

	visit++;
	list_for_each(op, ops)
		list_add(&stack, op);
	while (stack.count) {
		struct op *earlier;

		op = stack.items[--stack.count];
		if (op->visit == visit || activity_finished(&op->activity, call->start_ns))
			continue;
		op->visit = visit;
		if (op->id)
			list_add(&call->awaited_ids, (void *)(uintptr_t)op->id);
		list_for_each(earlier, &op->after)
			list_add(&stack, earlier);
	}
	list_free(&stack);
}

static void pass_time(uint64_t deadline_ns)
{
	if (!settings.spin && deadline_ns > now_ns() + SPIN_NS)
		sleep_until(deadline_ns - SPIN_NS);
	while (now_ns() < deadline_ns)
		;
}

static void wait_until_near_end(struct call *call, struct list *ops, uint64_t early_ns)
{
	uint64_t deadline_ns = 0;
	struct op *op;

	call->waited = true;
	if (truth_enabled())
		note_awaited(call, ops);
	/* The call's own records take their place in CUPTI's buffer before it blocks. */
	if (call->unpublished.count) {
		call_unlock(call);
		call_relock(call);
	}
	list_for_each(op, ops) {
		while (!op->activity.end_ns)
			timeline_wait_for_change(0);
		deadline_ns = max_u64(deadline_ns, op->activity.end_ns - early_ns);
	}
	ops_release(ops);
	call_unlock(call);
	pass_time(deadline_ns);
	call_relock(call);
}

/* Drops the lock meanwhile, and releases the list. */
void wait_for_ops(struct call *call, struct list *ops)
{
	wait_until_near_end(call, ops, 0);
}

/* Returns early_ns before the op ends. With no op, this is a wait that found nothing pending. */
void wait_for_op(struct call *call, struct op *op, uint64_t early_ns)
{
	struct list ops = {};

	ops_add(&ops, op);
	wait_until_near_end(call, &ops, early_ns);
}

void wait_for_context(struct call *call, struct context *context)
{
	struct list ops = {};

	queue_context_work(call, context, &ops);
	wait_for_ops(call, &ops);
}
