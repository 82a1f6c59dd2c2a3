// SPDX-License-Identifier: BSD-2-Clause
/* Which wake ends a block, in each order in which two CPUs can tell of them. */
#include "unit.h"

#include "capture/spans/thread.h"

#define BLOCKED_AT_US 1000
#define RUNS_AGAIN_AT_US 21000

/* A running thread is woken, leaves its CPU to read, and gets it back. Returns its time blocked. */
static uint64_t blocked_us(uint64_t woken_at_us, uint8_t leaving_flags)
{
	static struct stretch_kinds kinds;
	const struct probe_scheduler events[] = {
		{ { NS_PER_US }, .change = CHANGE_ON_CPU },
		{ { woken_at_us * NS_PER_US }, .change = CHANGE_WOKEN },
		{ { BLOCKED_AT_US * NS_PER_US },
		  .change = CHANGE_OFF_CPU,
		  .reason = BLOCK_READ,
		  .flags = leaving_flags },
		{ { RUNS_AGAIN_AT_US * NS_PER_US }, .change = CHANGE_ON_CPU },
	};
	struct span_thread thread = { 0 };
	struct map threads = { 0 };
	uint64_t blocked_ns = 0;

	for (size_t i = 0; i < LENGTH_OF(events); i++)
		changes_take(&threads, &kinds, &thread, &events[i], 0);
	for (size_t i = 0; i < intervals_count(&thread.history); i++) {
		const struct interval *interval = intervals_at(&thread.history, i);

		if (interval->reason == BLOCK_READ)
			blocked_ns += interval->end_ns - interval->start_ns;
	}
	intervals_free(&thread.history);
	running_free(&thread.stretch);
	return blocked_ns / NS_PER_US;
}

static void a_wake_that_kept_it_on_its_cpu_leaves_its_next_block_whole(void **state)
{
	assert_int_equal(blocked_us(BLOCKED_AT_US - 20, 0), RUNS_AGAIN_AT_US - BLOCKED_AT_US);
}

static void a_wake_that_was_under_way_ends_the_block(void **state)
{
	assert_int_equal(blocked_us(BLOCKED_AT_US - 2, SCHEDULER_BEING_WOKEN), 0);
}

static void so_does_a_later_one_that_was_told_first(void **state)
{
	assert_int_equal(blocked_us(BLOCKED_AT_US + 3, 0), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wake_that_kept_it_on_its_cpu_leaves_its_next_block_whole),
		cmocka_unit_test(a_wake_that_was_under_way_ends_the_block),
		cmocka_unit_test(so_does_a_later_one_that_was_told_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
