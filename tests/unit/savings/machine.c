// SPDX-License-Identifier: BSD-2-Clause
#include "machine.h"

/* As late as can be, so that some streams are made after their context was held. */
static void create_stream(struct machine *machine, uint32_t id)
{
	static const uint32_t kinds[] = { 0, STREAM_LEGACY, STREAM_BLOCKING, STREAM_NON_BLOCKING,
					  STREAM_NON_BLOCKING };

	if (id && machine->sink && !machine->created[id])
		sink_put(machine->sink, STREAM, .stream = { id, 1, 1, kinds[id], true });
	machine->created[id] = true;
}

static void put_call(struct machine *machine, struct call call, uint64_t end_ns)
{
	create_stream(machine, call.stream);
	call.start_ns = machine->now_ns;
	call.end_ns = machine->now_ns = end_ns;
	call.process = call.api = call.context = call.count = call.tid = 1;
	if (machine->sink)
		sink_put(machine->sink, CALL, .call = call);
}

static uint64_t device_done_ns(const struct machine *machine)
{
	uint64_t done_ns = 0;

	for (int stream = LEGACY; stream < STREAMS; stream++)
		done_ns = MAX(done_ns, machine->done_ns[stream]);
	return done_ns;
}

static uint64_t *enter(struct machine *machine, uint32_t stream)
{
	if (stream == LEGACY || stream == BLOCKING)
		machine->done_ns[stream] =
			MAX(machine->done_ns[LEGACY], machine->done_ns[BLOCKING]);
	return &machine->done_ns[stream];
}

static void launch(struct machine *machine, const struct line *line, bool blocks)
{
	uint64_t *slot_ns =
		&machine->queue_ns[line->stream][machine->launches[line->stream]++ % DEPTH];
	uint64_t return_ns = MAX(machine->now_ns, *slot_ns) + CALL_NS;
	uint64_t *done_ns = enter(machine, line->stream);
	bool is_copy = line->verb == READ;
	struct op op = { .start_ns = MAX(return_ns + LATENCY_NS, *done_ns + GAP_NS),
			 .gpu = 1,
			 .name = !is_copy,
			 .kind = is_copy ? OP_COPY : OP_KERNEL,
			 .flags = blocks ? OP_PAGEABLE : 0,
			 .direction = is_copy ? COPY_TO_HOST : 0 };

	*slot_ns = *done_ns = op.end_ns = op.start_ns + line->ns;
	put_call(machine,
		 (struct call){ .kind = is_copy ? CALL_COPY : CALL_LAUNCH,
				.flags = CALL_ASYNC,
				.stack = line->site,
				.stream = line->stream,
				.op_count = 1,
				.ops = &op },
		 blocks ? op.end_ns + WAKE_NS : return_ns);
}

static void wait_until(struct machine *machine, struct call call, enum call_kind kind,
		       uint64_t done_ns)
{
	call.kind = kind;
	put_call(machine, call, MAX(machine->now_ns, done_ns) + WAKE_NS);
}

static void execute(struct machine *machine, const struct line *line, bool removed)
{
	struct call call = { .stack = line->site,
			     .stream = line->stream,
			     .object = line->event + 1 };
	uint64_t *event_ns = &machine->event_ns[line->event];

	if (line->verb == LAUNCH || line->verb == READ) {
		launch(machine, line, line->verb == READ && !removed);
	} else if (line->verb == HOST) {
		machine->now_ns += line->ns;
	} else if (line->verb == RECORD) {
		*event_ns = *enter(machine, line->stream);
		wait_until(machine, call, CALL_EVENT_RECORD, 0);
	} else if (line->verb == FOLLOW) {
		uint64_t *done_ns = enter(machine, line->stream);

		*done_ns = MAX(*done_ns, *event_ns);
		wait_until(machine, call, CALL_STREAM_WAIT, 0);
	} else if (line->verb == HOLD_CONTEXT) {
		for (int stream = LEGACY; stream < STREAMS; stream++)
			machine->done_ns[stream] = MAX(machine->done_ns[stream], *event_ns);
		wait_until(machine, call, CALL_CONTEXT_WAIT, 0);
	} else if (removed) {
		return;
	} else if (line->verb == SYNC) {
		wait_until(machine, call, CALL_STREAM_SYNC,
			   MAX(machine->done_ns[line->stream],
			       line->stream == LEGACY ? machine->done_ns[BLOCKING] : 0));
	} else if (line->verb == SYNC_EVENT) {
		wait_until(machine, call, CALL_EVENT_SYNC, *event_ns);
	} else {
		wait_until(machine, call, line->verb == RELEASE ? CALL_FREE : CALL_CONTEXT_SYNC,
			   device_done_ns(machine));
	}
}

uint64_t machine_run(struct machine *machine, const struct program *program, uint32_t removed_site)
{
	machine->now_ns = START_NS;
	array_each(line, &program->lines)
		execute(machine, line, line->site && line->site == removed_site);
	return MAX(machine->now_ns, device_done_ns(machine));
}

uint64_t program_gain_ns(const struct program *program, uint32_t site)
{
	struct machine with = { 0 }, without = { 0 };

	return machine_run(&with, program, 0) - machine_run(&without, program, site);
}
