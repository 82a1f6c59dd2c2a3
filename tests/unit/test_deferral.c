// SPDX-License-Identifier: BSD-2-Clause
#include "recording/deferral.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/macros.h"
#include "unit.h"

#define PAST_NS 1
#define OPS_MAX 3

/* Record number n is made from n alone, so the receiver knows what must come next. */
struct receiver {
	struct sink sink;
	uint32_t count;
};

static uint64_t noise(uint32_t number)
{
	return number * 0x9e3779b97f4a7c15ULL >> 24;
}

static void put_numbered(struct sink *sink, uint32_t number)
{
	struct op ops[OPS_MAX];
	char text[16];

	for (uint32_t i = 0; i < OPS_MAX; i++)
		ops[i] = (struct op){ noise(number + i), noise(number + i) + i };
	snprintf(text, sizeof(text), "%u", number);
	if (number % 100)
		sink_put(sink, CALL,
			 .call = { number, number + noise(number), .op_count = number % OPS_MAX,
				   .ops = ops });
	else
		sink_put(sink, STRING, .string = { number, text });
}

static void receive(struct sink *sink, const struct record *record)
{
	uint32_t number = container_of(sink, struct receiver, sink)->count++;

	assert_int_equal(record->type, number % 100 ? RECORD_CALL : RECORD_STRING);
	if (record->type == RECORD_STRING) {
		assert_int_equal(strtoul(record->string.text, NULL, 10), number);
		return;
	}
	assert_int_equal(record->call.end_ns, number + noise(number));
	assert_int_equal(record->call.op_count, number % OPS_MAX);
	for (uint32_t i = 0; i < record->call.op_count; i++)
		assert_int_equal(record->call.ops[i].end_ns, noise(number + i) + i);
}

static void nothing_waits_while_there_is_time(void **state)
{
	struct receiver receiver = { { receive } };
	struct deferral *deferral = deferral_new(&receiver.sink, SIZE_MAX);

	for (uint32_t number = 0; number < 2000; number++) {
		if (number == 1000)
			deferral_set_deadline(deferral, TIME_NEVER - 1);
		put_numbered(deferral_sink(deferral), number);
		assert_int_equal(receiver.count, number + 1);
	}
	deferral_free(deferral);
}

static void all_come_in_order_however_the_time_runs_out(void **state)
{
	struct receiver receiver = { { receive } };
	struct deferral *deferral = deferral_new(&receiver.sink, SIZE_MAX);
	unsigned int seed = 1;
	size_t longest = 0;
	uint32_t sent = 0;

	for (int round = 0; round < 200; round++) {
		size_t waiting;

		deferral_set_deadline(deferral, rand_r(&seed) % 8 ? PAST_NS : TIME_NEVER);
		for (int left = rand_r(&seed) % (round % 50 ? 1000 : 100000); left; left--)
			put_numbered(deferral_sink(deferral), sent++);
		waiting = deferral_length(deferral);
		longest = MAX(longest, waiting);
		deferral_catch_up(deferral);
		assert_true(!waiting || deferral_length(deferral) < waiting);
		assert_int_equal(receiver.count + deferral_length(deferral), sent);
	}
	assert_true(longest > 50000);
	deferral_set_deadline(deferral, TIME_NEVER);
	deferral_catch_up(deferral);
	assert_int_equal(receiver.count, sent);
	deferral_free(deferral);
}

static void past_its_memory_it_passes_the_oldest_on(void **state)
{
	struct receiver receiver = { { receive } };
	struct deferral *deferral = deferral_new(&receiver.sink, 1 << 20);

	deferral_set_deadline(deferral, PAST_NS);
	for (uint32_t number = 0; number < 500000; number++)
		put_numbered(deferral_sink(deferral), number);
	assert_in_range(deferral_length(deferral), 1, 250000);
	assert_int_equal(receiver.count + deferral_length(deferral), 500000);
	deferral_free(deferral);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_waits_while_there_is_time),
		cmocka_unit_test(all_come_in_order_however_the_time_runs_out),
		cmocka_unit_test(past_its_memory_it_passes_the_oldest_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
