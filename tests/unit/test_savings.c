// SPDX-License-Identifier: BSD-2-Clause
/* Savings of made-up programs: by hand, and against running each again without the wait. */
#include "analysis/engine.h"
#include "analysis/replay/savings.h"
#include "savings/machine.h"
#include "unit.h"

#define SITES 200

struct run {
	struct catalog catalog;
	struct view view;
	struct summary summary;
	struct savings *savings;
	struct engine *engine;
	struct machine machine;
};

static struct run *begin(struct selection selection)
{
	struct run *run = alloc_new(struct run);
	struct sink *sink;

	view_init(&run->view, &run->catalog, &selection);
	summary_init(&run->summary, &run->catalog, &run->view);
	run->savings = savings_new(&run->catalog, &run->view);
	view_add_output(&run->view, &run->summary.observer);
	view_add_output(&run->view, savings_observer(run->savings));
	run->engine = engine_new(&run->catalog, &run->view.observer);
	sink = run->machine.sink = engine_sink(run->engine);
	sink_put(sink, TRACE, .trace = { START_NS });
	sink_put(sink, STRING, .string = { 1, "name" });
	for (uint32_t id = 1; id <= SITES; id++)
		sink_put(sink, FRAME, .frame = { id, 0, FRAME_PYTHON, 1, 1, id });
	sink_put(sink, PROCESS,
		 .process = { 1, 1, PROCESS_DEVICE_TIMES, RANK_NONE, 1, .start_ns = START_NS });
	sink_put(sink, GPU, .gpu = { 1, 1 });
	return run;
}

static struct run *conclude(struct run *run, uint64_t end_ns)
{
	sink_put(engine_sink(run->engine), END, .time_ns = end_ns);
	summary_finish(&run->summary);
	savings_finish(run->savings, &run->summary);
	return run;
}

static struct run *analyse(const struct program *program)
{
	struct run *run = begin((struct selection){ .to_ns = TIME_NEVER });

	return conclude(run, machine_run(&run->machine, program, 0));
}

static void release(struct run *run, struct program *program)
{
	engine_free(run->engine);
	savings_free(run->savings);
	summary_free(&run->summary);
	view_free(&run->view);
	catalog_free(&run->catalog);
	free(run);
	array_free(&program->lines);
}

static const struct wait_origin *origin_at(const struct run *run, uint32_t site)
{
	const struct origin_total *origin;

	map_each(origin, &run->summary.processes.items[1]->origins) {
		if (origin->key.stack == catalog_site_of(&run->catalog, site))
			return &origin->key;
	}
	fail();
	return NULL;
}

static struct saving saving_at(const struct run *run, uint32_t site)
{
	return savings_of_origin(run->savings, origin_at(run, site), 0);
}

static struct saving what_if(const struct run *run, enum what_if change)
{
	return savings_of_what_if(run->savings, 1, change, 0);
}

#define assert_near(saving, expected_ns, slack_ns)                                \
	do {                                                                      \
		assert_true((saving).known);                                      \
		assert_in_range((saving).ns, time_since(expected_ns, (slack_ns)), \
				(expected_ns) + (slack_ns));                      \
	} while (0)

/* Each step is a kernel, a sync at site 1, and host work. */
static void add_steps(struct program *program, int steps, uint64_t kernel_ns, uint64_t host_ns)
{
	for (int i = 0; i < steps; i++) {
		add(program, LAUNCH, LEGACY, .ns = kernel_ns);
		add(program, SYNC, LEGACY, .site = 1);
		add(program, HOST, .ns = host_ns);
	}
	add(program, LAUNCH, LEGACY, .ns = kernel_ns);
}

/* The last kernel is still queued when the host is done, and is not saved. */
static void the_shorter_of_host_and_gpu_work_is_hidden(void **state)
{
	for (uint64_t host_ms = 0; host_ms <= 20; host_ms += 4) {
		struct program program = { 0 };
		uint64_t latencies_ns = host_ms < 10 ? WAKE_NS + CALL_NS + LATENCY_NS - GAP_NS :
						       WAKE_NS + LATENCY_NS;
		struct run *run;

		add_steps(&program, 10, 10 * MS, host_ms * MS);
		run = analyse(&program);
		assert_near(saving_at(run, 1), 10 * (MIN(host_ms, 10) * MS + latencies_ns), 0);
		release(run, &program);
	}
}

static void a_wait_moves_to_the_next_sync_or_free(void **state)
{
	for (enum verb verb = SYNC_DEVICE; verb <= RELEASE; verb += RELEASE - SYNC_DEVICE) {
		struct program program = { 0 };
		struct run *run;

		for (int i = 0; i < 10; i++) {
			add(&program, LAUNCH, LEGACY, .ns = 10 * MS);
			add(&program, SYNC, LEGACY, .site = 1);
			add(&program, verb, .site = 2);
			add(&program, HOST, .ns = 4 * MS);
		}
		run = analyse(&program);
		assert_near(saving_at(run, 1), 10 * WAKE_NS, 0);
		assert_int_equal(saving_at(run, 1).moves_to->stack,
				 catalog_site_of(&run->catalog, 2));
		if (verb == SYNC_DEVICE)
			assert_near(what_if(run, WHAT_IF_TOP_SITES), 36 * MS, 200 * US);
		release(run, &program);
	}
}

static void the_host_gets_only_a_queue_ahead(void **state)
{
	struct program program = { 0 };
	struct run *run;

	for (int step = 0; step < 2; step++) {
		for (int i = 0; i < 800; i++)
			add(&program, LAUNCH, LEGACY, .ns = 100 * US - GAP_NS);
		add(&program, SYNC, LEGACY, .site = 1);
	}
	add(&program, HOST, .ns = 500 * MS);
	add(&program, LAUNCH, LEGACY, .ns = US);
	run = analyse(&program);
	assert_near(saving_at(run, 1), DEPTH * 100 * US, 16 * 100 * US);
	release(run, &program);
}

static void a_narrowed_sync_lets_the_other_stream_run_on(void **state)
{
	struct program program = { 0 };
	struct run *run;

	for (int i = 0; i < 10; i++) {
		add(&program, LAUNCH, FREE_1, .ns = 10 * MS);
		add(&program, LAUNCH, FREE_2, .ns = 7 * MS);
		add(&program, SYNC_DEVICE, .site = 1);
		add(&program, HOST, .ns = 5 * MS);
	}
	add(&program, LAUNCH, FREE_2, .ns = US);
	run = analyse(&program);
	assert_near(savings_of_narrowing(run->savings, origin_at(run, 1), 0), 30 * MS, 100 * US);
	assert_near(saving_at(run, 1), 50 * MS, 200 * US);
	release(run, &program);
}

static void a_held_context_holds_the_streams_that_it_makes_later(void **state)
{
	struct program program = { 0 };
	struct run *run;

	add(&program, LAUNCH, FREE_1, .ns = 10 * MS);
	add(&program, RECORD, FREE_1);
	add(&program, SYNC, FREE_1, .site = 1);
	add(&program, HOLD_CONTEXT);
	add(&program, LAUNCH, FREE_2, .ns = 10 * MS);
	run = analyse(&program);
	assert_near(saving_at(run, 1), 0, 30 * US);
	release(run, &program);
}

static void start_up_and_what_is_not_selected_can_be_left_out(void **state)
{
	struct program program = { 0 };
	struct run *run;

	add_steps(&program, 1, 500 * MS, 400 * MS);
	add(&program, SYNC_DEVICE, .site = 2);
	add_steps(&program, 1000, 10 * MS, 4 * MS);
	run = analyse(&program);
	assert_near(saving_at(run, 1), 4400 * MS, 20 * MS);
	assert_near(savings_of_origin(run->savings, origin_at(run, 1), START_NS + 1400 * MS),
		    4000 * MS, 40 * MS);
	release(run, &(struct program){ 0 });

	run = begin((struct selection){ 2000 * MS, 3400 * MS });
	conclude(run, machine_run(&run->machine, &program, 0));
	assert_near(saving_at(run, 1), 400 * MS, 8 * MS);
	release(run, &program);
}

static void waits_at_the_edges_of_a_short_selection_do_not_void_the_rest(void **state)
{
	struct run *run = begin((struct selection){ 5 * MS, 47 * MS });
	struct program program = { 0 };

	add_steps(&program, 10, 10 * MS, 4 * MS);
	conclude(run, machine_run(&run->machine, &program, 0));
	assert_near(saving_at(run, 1), 2 * 4 * MS, 50 * US);
	release(run, &program);
}

static void a_trace_of_many_schedules_loses_little(void **state)
{
	struct program program = { 0 };
	struct run *run;

	add_steps(&program, 100000, MS, 400 * US);
	run = analyse(&program);
	assert_near(saving_at(run, 1), program_gain_ns(&program, 1), 5 * 400 * US);
	assert_int_equal(savings_check(run->savings, 1).replayed_ns,
			 savings_check(run->savings, 1).recorded_ns);
	release(run, &program);
}

/* Makes process 1 a rank beside another, by an all-reduce on each before the program starts. */
static void add_second_rank(struct run *run)
{
	struct sink *sink = engine_sink(run->engine);

	sink_put(sink, STRING, .string = { 2, "ncclDevKernel_AllReduce_Sum_f32" });
	sink_put(sink, PROCESS,
		 .process = { 2, 2, PROCESS_DEVICE_TIMES, 1, 1, .start_ns = START_NS });
	sink_put(sink, GPU, .gpu = { 2, 2 });
	for (uint32_t id = 1; id <= 2; id++) {
		struct op op = {
			.start_ns = START_NS + US, .end_ns = START_NS + 2 * US, .gpu = id, .name = 2
		};

		sink_put(sink, STREAM, .stream = { id, id, id, STREAM_LEGACY, true });
		run->machine.created[id] = true;
		sink_put(sink, CALL,
			 .call = { .start_ns = START_NS,
				   .end_ns = START_NS,
				   .process = id,
				   .api = 1,
				   .context = id,
				   .count = 1,
				   .tid = id,
				   .kind = CALL_LAUNCH,
				   .stream = id,
				   .op_count = 1,
				   .ops = &op });
	}
}

/* Returns the share that was replayed. */
static double replay_between(const struct run *run, uint32_t site, struct span span, uint64_t *ns)
{
	struct saving_change change = { *origin_at(run, site) };

	return savings_of_sets(run->savings, &(struct set_question){ 1, &change, 1, &span, 1 },
			       &(change_set){ 1 }, 1, ns);
}

static void a_line_from_before_what_a_long_job_replays_gets_no_figure(void **state)
{
	struct run *run = begin((struct selection){ .to_ns = TIME_NEVER });
	struct program program = { 0 };
	uint64_t end_ns, gain_ns;

	for (int step = 0; step < 20; step++) {
		add(&program, LAUNCH, LEGACY, .ns = MS);
		add(&program, SYNC, LEGACY, .site = 2);
		add(&program, HOST, .ns = 400 * US);
	}
	add_steps(&program, 140000, MS, 400 * US);
	add_second_rank(run);
	end_ns = machine_run(&run->machine, &program, 0);
	savings_join(conclude(run, end_ns)->savings, (uint32_t[]){ 1, 2 }, 2, false);
	assert_int_equal(savings_ranks_joined(run->savings, 1), 2);
	assert_true(replay_between(run, 2, (struct span){ START_NS, START_NS + 28 * MS },
				   &gain_ns) == 0);
	assert_true(replay_between(run, 1, (struct span){ START_NS, end_ns }, &gain_ns) > 0);
	assert_in_range(gain_ns / MS, program_gain_ns(&program, 1) / MS * 99 / 100,
			program_gain_ns(&program, 1) / MS * 101 / 100);
	release(run, &program);
}

static void origins_beyond_the_limit_get_no_figure(void **state)
{
	struct program program = { 0 };
	struct run *run;

	for (uint32_t site = 1; site <= SITES; site++) {
		add(&program, LAUNCH, LEGACY, .ns = (SITES + 1 - site) * MS);
		add(&program, SYNC, LEGACY, .site = site);
		add(&program, HOST, .ns = MS);
	}
	run = analyse(&program);
	for (uint32_t site = 1; site <= 128; site++)
		assert_near(saving_at(run, site), program_gain_ns(&program, site), 0);
	assert_false(saving_at(run, 129).known);
	assert_true(savings_is_top(run->savings, origin_at(run, 3)));
	assert_false(savings_is_top(run->savings, origin_at(run, 4)));
	release(run, &program);
}

static void a_delay_that_nothing_explains_fails_the_check(void **state)
{
	struct run *run = begin((struct selection){ .to_ns = TIME_NEVER });
	struct program program = { 0 };
	struct replay_check check;

	run->machine.done_ns[LEGACY] = START_NS + 50 * MS;
	add_steps(&program, 10, 10 * MS, 4 * MS);
	check = savings_check(conclude(run, machine_run(&run->machine, &program, 0))->savings, 1);
	assert_in_range(check.recorded_ns - check.replayed_ns, 49 * MS, 50 * MS);
	assert_non_null(check.obstacle);
	assert_false(saving_at(run, 1).known);
	release(run, &program);
}

/* It may have filled the GPU, or be ahead by a rule that the order lacks. */
static void another_streams_work_excuses_no_delay(void **state)
{
	struct run *run = begin((struct selection){ .to_ns = TIME_NEVER });
	struct program program = { 0 };

	run->machine.done_ns[LEGACY] = START_NS + 50 * MS;
	add(&program, LAUNCH, FREE_1, .ns = 50 * MS);
	add_steps(&program, 10, 10 * MS, 4 * MS);
	conclude(run, machine_run(&run->machine, &program, 0));
	assert_non_null(savings_check(run->savings, 1).obstacle);
	assert_false(saving_at(run, 1).known);
	release(run, &program);
}

static void lost_calls_leave_no_figure(void **state)
{
	struct run *run = begin((struct selection){ .to_ns = TIME_NEVER });
	struct program program = { 0 };
	uint64_t end_ns;

	add_steps(&program, 10, 10 * MS, 4 * MS);
	end_ns = machine_run(&run->machine, &program, 0);
	sink_put(engine_sink(run->engine), LOSS, .loss = { end_ns, 1, LOSS_PROBE_RING_FULL });
	assert_false(saving_at(conclude(run, end_ns), 1).known);
	release(run, &program);
}

static void a_sampled_process_gets_no_figure(void **state)
{
	struct run *run = begin((struct selection){ .to_ns = TIME_NEVER });
	struct process sampled = *catalog_process(&run->catalog, 1);
	struct program program = { 0 };

	sampled.flags |= PROCESS_SAMPLED;
	sink_put(engine_sink(run->engine), PROCESS, .process = sampled);
	add_steps(&program, 10, 10 * MS, 4 * MS);
	assert_false(saving_at(conclude(run, machine_run(&run->machine, &program, 0)), 1).known);
	release(run, &program);
}

static struct line random_line(unsigned int *seed, uint32_t site)
{
	static const enum verb verbs[] = { LAUNCH,  LAUNCH,	 LAUNCH, LAUNCH,     HOST,
					   HOST,    HOST,	 RECORD, RECORD,     FOLLOW,
					   FOLLOW,  SYNC,	 READ,	 SYNC_EVENT, SYNC_DEVICE,
					   RELEASE, HOLD_CONTEXT };
	struct line line = { verbs[rand_r(seed) % LENGTH_OF(verbs)] };

	line.stream = LEGACY + rand_r(seed) % (STREAMS - LEGACY);
	line.event = rand_r(seed) % EVENTS;
	line.ns = (200 + rand_r(seed) % 3000) * US;
	line.site = line.verb >= SYNC ? site : 0;
	if (line.verb == SYNC_EVENT || line.verb == SYNC_DEVICE || line.verb == RELEASE ||
	    line.verb == HOLD_CONTEXT)
		line.stream = 0;
	return line;
}

static void random_loops_gain_what_is_predicted(void **state)
{
	enum {
		BODY = 14,
		STEPS = 12
	};
	unsigned int gains = 0;

	for (unsigned int number = 0; number < 1000; number++) {
		struct program program = { 0 };
		unsigned int seed = number;
		struct line body[BODY];
		struct run *run;

		for (uint32_t i = 0; i < BODY; i++)
			body[i] = random_line(&seed, i + 1);
		add(&program, LAUNCH, LEGACY, .ns = US);
		for (int i = 0; i < BODY * STEPS; i++) {
			array_push(&program.lines, body[i % BODY]);
			/* A copy and a sync on neighbouring lines would be one origin. */
			if (body[i % BODY].verb == READ)
				add(&program, HOST, .ns = 2 * MS);
		}
		add(&program, LAUNCH, LEGACY, .ns = US);
		run = analyse(&program);
		assert_in_range(savings_check(run->savings, 1).replayed_ns,
				savings_check(run->savings, 1).recorded_ns - US,
				savings_check(run->savings, 1).recorded_ns + US);
		for (uint32_t site = 1; site <= BODY; site++) {
			uint64_t measured_ns = program_gain_ns(&program, site);

			if (!body[site - 1].site)
				continue;
			assert_near(savings_of_site(run->savings, 1,
						    catalog_site_of(&run->catalog, site), 1),
				    measured_ns, STEPS * 20 * US);
			gains += measured_ns > MS;
		}
		release(run, &program);
	}
	assert_true(gains > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_shorter_of_host_and_gpu_work_is_hidden),
		cmocka_unit_test(a_wait_moves_to_the_next_sync_or_free),
		cmocka_unit_test(the_host_gets_only_a_queue_ahead),
		cmocka_unit_test(a_narrowed_sync_lets_the_other_stream_run_on),
		cmocka_unit_test(a_held_context_holds_the_streams_that_it_makes_later),
		cmocka_unit_test(start_up_and_what_is_not_selected_can_be_left_out),
		cmocka_unit_test(waits_at_the_edges_of_a_short_selection_do_not_void_the_rest),
		cmocka_unit_test(a_trace_of_many_schedules_loses_little),
		cmocka_unit_test(a_line_from_before_what_a_long_job_replays_gets_no_figure),
		cmocka_unit_test(origins_beyond_the_limit_get_no_figure),
		cmocka_unit_test(a_delay_that_nothing_explains_fails_the_check),
		cmocka_unit_test(another_streams_work_excuses_no_delay),
		cmocka_unit_test(lost_calls_leave_no_figure),
		cmocka_unit_test(a_sampled_process_gets_no_figure),
		cmocka_unit_test(random_loops_gain_what_is_predicted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
