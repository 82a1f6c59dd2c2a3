// SPDX-License-Identifier: BSD-2-Clause
#include "unit.h"

#include "capture/join/correlations.h"

#define COUNT 5000

static void entries_are_found_until_they_are_removed(void **state)
{
	static const uint32_t strides[] = { 1, 7, 4096 };
	static struct correlation_link all[COUNT];

	for (size_t s = 0; s < LENGTH_OF(strides); s++) {
		uint32_t first = UINT32_MAX - 100, stride = strides[s];
		struct correlations table = { 0 };

		assert_null(correlations_find(&table, first));
		for (uint32_t i = 0; i < COUNT; i++)
			correlations_add(&table, &all[i], first + i * stride);
		for (uint32_t i = 0; i < COUNT; i += 3)
			correlations_remove(&table, &all[i]);
		for (uint32_t i = 0; i < COUNT; i++)
			assert_ptr_equal(correlations_find(&table, first + i * stride),
					 i % 3 ? &all[i] : NULL);
		correlations_free(&table);
	}
}

static void only_the_latest_with_an_id_is_found(void **state)
{
	struct correlation_link earlier, later, never_added = { 0 };
	struct correlations table = { 0 };

	correlations_add(&table, &earlier, 0);
	correlations_add(&table, &later, 0);
	correlations_remove(&table, &earlier);
	correlations_remove(&table, &never_added);
	assert_ptr_equal(correlations_find(&table, 0), &later);
	correlations_remove(&table, &later);
	assert_null(correlations_find(&table, 0));
	assert_int_equal(table.count, 0);
	correlations_free(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(entries_are_found_until_they_are_removed),
		cmocka_unit_test(only_the_latest_with_an_id_is_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
