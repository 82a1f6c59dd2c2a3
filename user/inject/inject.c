// SPDX-License-Identifier: BSD-2-Clause
#include "inject/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent_channel.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/text.h"
#include "inject/borrow.h"
#include "inject/forks.h"

#define SEARCH_NS (2 * NS_PER_S)
/* On a host too busy for this many looks in that time, the search goes on for them. */
#define SEARCH_ROUNDS_LEAST 50
#define SEARCH_LIMIT_NS (10 * NS_PER_S)
#define LOAD_WAIT_NS (10 * NS_PER_S)
#define FORK_WAIT_NS (2 * NS_PER_S)
#define STEP_US 2000
#define VERDICT_MAX 256

struct injection {
	pthread_t thread;
	bool has_thread, over, cancelled;
	int proc_fd, agent_fd;
	struct borrow borrow;
	char *why;
};

static bool is_cancelled(const struct injection *injection)
{
	return __atomic_load_n(&injection->cancelled, __ATOMIC_RELAXED);
}

static const char *state_objection(int proc_fd)
{
	char *status = procfs_read(proc_fd, "status", NULL);
	char state = *((status ? procfs_field(status, "State") : NULL) ?: "X");
	const char *why = NULL;

	if (state == 'X' || state == 'Z')
		why = "its main thread has ended";
	else if (*(procfs_field(status, "TracerPid") ?: "0") != '0')
		why = "a debugger or strace is attached to it";
	else if (state == 'T')
		why = "it is stopped";
	free(status);
	return why;
}

/* A thread that sleeps in any other call is left alone: a stop could cut that call short. */
static void list_candidates(int proc_fd, struct pid_list *sleeping, struct pid_list *running)
{
	struct pid_list threads = { 0 };

	procfs_list_threads(proc_fd, &threads);
	array_each(tid, &threads.pids) {
		char *line = procfs_read_of_thread(proc_fd, *tid, "syscall");

		if (line && borrow_is_sleeping_quietly(line))
			array_push(&sleeping->pids, *tid);
		else if (line && text_starts_with(line, "running"))
			array_push(&running->pids, *tid);
		free(line);
	}
	array_free(&threads.pids);
}

/* Newest first: the main thread is the one that signals are meant for, and the busiest. */
static enum borrow_result try_each(struct borrow *borrow, const struct pid_list *threads)
{
	enum borrow_result result = BORROW_NOT_NOW;

	for (size_t i = threads->pids.count; i-- && result == BORROW_NOT_NOW;)
		result = borrow_thread(borrow, (pid_t)threads->pids.items[i]);
	return result;
}

static void *search(void *argument)
{
	struct injection *injection = argument;
	struct borrow *borrow = &injection->borrow;
	enum borrow_result result = BORROW_NOT_NOW;
	uint64_t began_ns = clock_now_ns();

	for (int round = 0; result == BORROW_NOT_NOW; round++) {
		uint64_t limit_ns = round < SEARCH_ROUNDS_LEAST ? SEARCH_LIMIT_NS : SEARCH_NS;
		struct pid_list sleeping = { 0 }, running = { 0 };
		const char *why = state_objection(borrow->proc_fd);

		if (!why && (is_cancelled(injection) || clock_now_ns() - began_ns > limit_ns))
			why = "none of its threads came to a point where that is safe";
		if (why) {
			borrow->why = alloc_string(why);
			break;
		}
		list_candidates(borrow->proc_fd, &sleeping, &running);
		result = try_each(borrow, &sleeping);
		if (result == BORROW_NOT_NOW)
			result = try_each(borrow, &running);
		array_free(&sleeping.pids);
		array_free(&running.pids);
		if (result == BORROW_NOT_NOW)
			usleep(STEP_US);
	}
	return NULL;
}

static bool await_earlier_forks(const struct injection *injection, struct process_image *image)
{
	uint64_t deadline_ns = clock_now_ns() + FORK_WAIT_NS;
	struct pid_list threads = { 0 };
	bool over;

	procfs_list_threads(injection->proc_fd, &threads);
	for (;;) {
		forks_keep_preparing(image, injection->proc_fd, &threads);
		over = !threads.pids.count;
		if (over || is_cancelled(injection) || clock_now_ns() > deadline_ns)
			break;
		usleep(STEP_US);
	}
	array_free(&threads.pids);
	return over;
}

/* After the agent's code, the stub's thread appends its requests, and at last its verdict. */
static char *await_verdict(const struct injection *injection, struct process_image *image,
			   int code_fd)
{
	uint64_t deadline_ns = clock_now_ns() + LOAD_WAIT_NS;
	char verdict[VERDICT_MAX] = "";
	struct stat agent;

	if (fstat(injection->agent_fd, &agent))
		return alloc_string(strerror(errno));
	for (off_t at = agent.st_size;;) {
		bool has_said = pread(code_fd, verdict, sizeof(verdict) - 1, at) > 0;

		if (has_said && *verdict != STUB_AWAIT_FORKS)
			return *verdict ? text_printable(verdict) : NULL;
		if (procfs_has_ended(injection->proc_fd))
			return alloc_string("it ended meanwhile");
		if (is_cancelled(injection) || clock_now_ns() > deadline_ns)
			return alloc_string(
				"it could not start a thread, or its dlopen did not finish in time");
		if (has_said) {
			bool may_go_on = await_earlier_forks(injection, image);

			if (pwrite(code_fd, &may_go_on, 1, at + 1) != 1)
				return alloc_string(strerror(errno));
			if (!may_go_on)
				return alloc_string(
					"one of its threads stays in the middle of a fork");
			at += 2;
		}
		usleep(STEP_US);
	}
}

static const char *prepare(const struct injection *injection, struct process_image *image)
{
	if (!borrow_stub_size())
		return "that is implemented only for x86-64";
	if (!procfs_may_grow_files_to(injection->proc_fd, sizeof(struct agent_channel)))
		return "its ulimit -f is too low for the agent's shared memory";
	/* Two tracers would choose the same spare bytes. */
	if (flock(injection->proc_fd, LOCK_EX | LOCK_NB))
		return "another gputrace-bpf is doing so";
	return state_objection(injection->proc_fd) ?:
		       image_read(image, injection->proc_fd, borrow_stub_size());
}

static void *run(void *argument)
{
	struct injection *injection = argument;
	struct process_image image = { .memory_fd = -1 };
	struct borrow *borrow = &injection->borrow;
	const char *objection = prepare(injection, &image);
	pthread_t tracer;

	*borrow = (struct borrow){ &image, injection->proc_fd, injection->agent_fd, .code_fd = -1 };
	/* The end of that thread releases a tracee that is past our reach, before we wait more. */
	if (!objection && pthread_create(&tracer, NULL, search, injection))
		objection = "we cannot start a thread";
	if (!objection)
		pthread_join(tracer, NULL);
	injection->why = objection ? alloc_string(objection) : borrow->why;
	if (borrow->code_fd >= 0) {
		injection->why = await_verdict(injection, &image, borrow->code_fd);
		close(borrow->code_fd);
	}
	image_free(&image);
	__atomic_store_n(&injection->over, true, __ATOMIC_RELEASE);
	return NULL;
}

struct injection *injection_start(int proc_fd, const char *agent_path)
{
	struct injection *injection = alloc_new(struct injection);
	int error;

	injection->agent_fd = agent_path ? open(agent_path, O_RDONLY | O_CLOEXEC) : -1;
	error = agent_path && injection->agent_fd < 0 ? errno : 0;
	injection->proc_fd = openat(proc_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (!error)
		error = injection->proc_fd < 0 ?
				errno :
				pthread_create(&injection->thread, NULL, run, injection);
	injection->has_thread = !error;
	if (error) {
		injection->why = alloc_printf("we could not begin (%s)", strerror(error));
		injection->over = true;
	}
	return injection;
}

bool injection_is_over(const struct injection *injection)
{
	return __atomic_load_n(&injection->over, __ATOMIC_ACQUIRE);
}

void injection_cancel(struct injection *injection)
{
	__atomic_store_n(&injection->cancelled, true, __ATOMIC_RELAXED);
}

char *injection_finish(struct injection *injection)
{
	char *why;

	if (injection->has_thread)
		pthread_join(injection->thread, NULL);
	why = injection->why;
	if (injection->proc_fd >= 0)
		close(injection->proc_fd);
	if (injection->agent_fd >= 0)
		close(injection->agent_fd);
	free(injection);
	return why;
}
