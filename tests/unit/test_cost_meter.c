// SPDX-License-Identifier: BSD-2-Clause
/* Which price each trap gets in the report's estimate of its own cost. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "capture/probes/cost_meter.h"
#include "model/cuda_call.h"

static const struct trap_cost trap = { .warm_ns = 1, .cold_ns = 1000 };

static void call(struct cost_meter *meter, const char *name, uint64_t at_us, uint8_t flags)
{
	struct probe_call event = { .header = { NS_PER_S + at_us * NS_PER_US, .type = PROBE_CALL,
						.flags = flags, .api = cuda_call_find(name) },
				    .runtime_api = API_NONE };

	cost_meter_take(meter, &event.header);
}

static void only_the_first_of_a_burst_is_cold(void **state)
{
	struct cost_meter meter = { 0 };

	for (uint64_t i = 0; i < 50; i++)
		call(&meter, "cuLaunchKernel", 100 * i, 0);
	assert_int_equal(cost_meter_ns(&meter, trap), 1049);
}

static void a_sync_in_each_step_is_cold_amid_launches(void **state)
{
	struct cost_meter meter = { 0 };

	for (uint64_t i = 0; i < 60; i++) {
		call(&meter, "cuLaunchKernel", 100 * i, 0);
		if (i % 20 == 0)
			call(&meter, "cuStreamSynchronize", 100 * i + 50, PROBE_RETURN_FOLLOWS);
	}
	assert_int_equal(cost_meter_ns(&meter, trap), 1059 + 3 * 2 * 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_first_of_a_burst_is_cold),
		cmocka_unit_test(a_sync_in_each_step_is_cold_amid_launches),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
