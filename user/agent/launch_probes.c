// SPDX-License-Identifier: BSD-2-Clause
#include "agent/launch_probes.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/own_memory.h"
#include "agent/python_stack.h"
#include "agent/watchdog.h"
#include "base/clock.h"

#define ANSWER_STEP_NS NS_PER_MS
/* Reading this many pages through the kernel takes about as long as a probe with its stack. */
#define PAGES_PER_TRAP 2
#define LAUNCHES_TO_JUDGE_BY 2048

/* A read of the thread's frames can be held up by the setting of the probes. */
#define TELLING_WAIT_NS (200 * NS_PER_MS)
#define TELLING_FLAGS 64

static bool were_back;
/* Threads beyond this many share them, and are then waited for less surely. */
static bool telling[TELLING_FLAGS] __attribute__((aligned(TELLING_FLAGS)));
static uint32_t telling_flags_given;
static struct {
	uint64_t launches, pages;
} judged;

static bool change(enum launch_probes from, enum launch_probes to)
{
	__u32 expected = from;

	return __atomic_compare_exchange_n(&channel->launch_probes, &expected, to, false,
					   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

/* A probe sits here, so that the kernel knows a thread that makes no other call. */
static void mark_thread(const uint32_t *count, uint64_t python_state)
{
	asm volatile("nop" : : "r"(count), "r"(python_state) : "memory");
}

/* Through this, the compiler cannot inline it or change how its arguments are passed. */
static void (*volatile thread_marker)(const uint32_t *count, uint64_t python_state) = mark_thread;

void launch_probes_begin_session(void)
{
	were_back = false;
	/* A fork may have copied a flag without its thread. */
	for (size_t i = 0; i < TELLING_FLAGS; i++)
		STORE(telling[i], false);
	judged.launches = 0;
	judged.pages = own_memory_stack_pages();
	STORE(channel->thread_marker, (uintptr_t)thread_marker);
	STORE(channel->launch_probes, LAUNCH_PROBES_ON);
}

/* Not nanosleep itself, at which a thread can be cancelled. */
static void sleep_a_step(void)
{
	struct timespec step = clock_timespec(ANSWER_STEP_NS);
	int saved_errno = errno;

	syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &step, NULL);
	errno = saved_errno;
}

void launch_probes_end_session(void)
{
	uint64_t deadline_ns = clock_now_ns() + TELLING_WAIT_NS;

	STORE(channel->launch_probes, LAUNCH_PROBES_STAY_ON);
	for (size_t i = 0; i < TELLING_FLAGS; i++) {
		while (LOAD(telling[i]) && clock_now_ns() < deadline_ns)
			sleep_a_step();
	}
}

void launch_probes_begin_telling(struct launch_count *own)
{
	uint32_t request = LOAD(channel->answered);

	own->telling =
		own->telling ?:
			&telling[__atomic_fetch_add(&telling_flags_given, 1, __ATOMIC_RELAXED) %
				 TELLING_FLAGS];
	STORE(*own->telling, true);
	own->count++;
	if (own->request == request)
		return;
	own->request = request;
	thread_marker(&own->count, python_stack_own_state());
}

/* A program that has closed our descriptor has not ended the tracer's lease. */
static bool tracer_may_answer(void)
{
	return LOAD(channel->request) == LOAD(channel->answered) &&
	       (channel_has_lease() || !channel_fd_is_ours());
}

void launch_probes_ask(enum launch_probes how, uint64_t wait_ns)
{
	uint64_t deadline_ns = clock_now_ns() + wait_ns;
	int saved_errno = errno;

	if (!change(LAUNCH_PROBES_ON, LAUNCH_PROBES_STAY_ON) && !change(LAUNCH_PROBES_OFF, how))
		change(LAUNCH_PROBES_WANTED, how);
	while (LOAD(channel->launch_probes) == how && clock_now_ns() < deadline_ns &&
	       tracer_may_answer())
		sleep_a_step();
	errno = saved_errno;
}

static bool stacks_cost_more_than_probes(void)
{
	uint64_t launches = watchdog_launches() - judged.launches;
	uint64_t pages = own_memory_stack_pages() - judged.pages;

	if (launches < LAUNCHES_TO_JUDGE_BY)
		return false;
	judged.launches += launches;
	judged.pages += pages;
	return pages > PAGES_PER_TRAP * launches;
}

void launch_probes_follow(void)
{
	if (stacks_cost_more_than_probes())
		change(LAUNCH_PROBES_OFF, LAUNCH_PROBES_WANTED);
	/* A call that passed its probe's place just before that came back must still be told. */
	if (were_back)
		change(LAUNCH_PROBES_BACK, LAUNCH_PROBES_STAY_ON);
	were_back = LOAD(channel->launch_probes) == LAUNCH_PROBES_BACK;
}
