// SPDX-License-Identifier: BSD-2-Clause
#include "capture/sampling/proc_sampler.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "syscall_class.h"

/* The pause is drawn from this to three times this, so that no loop keeps time with it. */
#define PAUSE_MIN_NS NS_PER_MS
/* Deep stacks make it longer: we take at most a tenth of a core. */
#define PAUSE_PER_WORK 9
#define UNCOLLECTED_WORDS_MAX (1 << 20)
#define UNCOLLECTED_SAMPLES_MAX 65536
#define POLLED_MAX 8
#define TEXT_MAX 512

struct sampled_thread {
	uint32_t tid; /* 0 for none */
	int syscall_fd, stat_fd, schedstat_fd;
	uint64_t thread_pointer;
	struct thread_state state;
};

struct proc_sampler {
	pthread_t thread;
	pthread_mutex_t lock;
	int proc_fd, memory_fd;
	bool ending;
	uint32_t backward_caller; /* the last thread that was seen to wait in backward() */
	struct remote_python *python;
	struct sampled_thread threads[SAMPLED_THREADS_MAX];
	struct sample_batch batch;
};

struct blocked_call {
	int number;
	uint64_t first, second;
};

struct schedstat {
	uint64_t ready_ns, turns;
};

static bool read_text(int fd, char text[TEXT_MAX])
{
	ssize_t size = pread(fd, text, TEXT_MAX - 1, 0);

	text[MAX(size, 0)] = '\0';
	return size > 0;
}

/* All zero on a kernel that keeps none. */
static struct schedstat read_schedstat(const struct sampled_thread *thread)
{
	char text[TEXT_MAX], *rest = text;
	struct schedstat counts;

	read_text(thread->schedstat_fd, text);
	strtoull(rest, &rest, 10);
	counts.ready_ns = strtoull(rest, &rest, 10);
	counts.turns = strtoull(rest, &rest, 10);
	return counts;
}

/* The letter after its name, which may itself hold anything. */
static char read_state(const struct sampled_thread *thread)
{
	char text[TEXT_MAX];
	const char *name_end = read_text(thread->stat_fd, text) ? strrchr(text, ')') : NULL;

	if (!name_end || !name_end[1])
		return '\0';
	return name_end[2];
}

/* Only its waker tells a server that waits for a request from a job that waits for the network. */
static enum thread_status status_on_file(const struct proc_sampler *sampler, int fd)
{
	char name[sizeof("fd/-2147483648")], target[sizeof("pipe:")] = "";

	snprintf(name, sizeof(name), "fd/%d", fd);
	if (readlinkat(sampler->proc_fd, name, target, sizeof(target) - 1) < 0)
		return THREAD_BLOCKED;
	if (!strcmp(target, "pipe:"))
		return THREAD_LOCK;
	return target[0] == '/' ? THREAD_IO : THREAD_BLOCKED;
}

static enum thread_status status_in_poll(const struct proc_sampler *sampler,
					 struct blocked_call call)
{
	size_t count = (uint32_t)call.second, size = count * sizeof(struct pollfd);
	struct pollfd polled[POLLED_MAX];

	if (!count)
		return THREAD_SLEEP;
	if (count > POLLED_MAX ||
	    pread(sampler->memory_fd, polled, size, (off_t)call.first) != (ssize_t)size)
		return THREAD_BLOCKED;
	while (count--) {
		if (status_on_file(sampler, polled[count].fd) != THREAD_LOCK)
			return THREAD_BLOCKED;
	}
	return THREAD_LOCK;
}

/* 0 unless there is just one. */
static uint32_t only_autograd_thread(const struct proc_sampler *sampler)
{
	uint32_t tid = 0, count = 0;

	for (size_t i = 0; i < SAMPLED_THREADS_MAX; i++) {
		if (sampler->threads[i].tid && sampler->threads[i].state.runs_autograd) {
			tid = sampler->threads[i].tid;
			count++;
		}
	}
	return count == 1 ? tid : 0;
}

static enum thread_status status_in_futex(struct proc_sampler *sampler,
					  const struct sampled_thread *thread, uint64_t futex,
					  struct thread_sample *sample)
{
	/* First, since the GIL's holder is walked too. */
	bool in_backward = sample->key && remote_python_ended_in_backward(sampler->python);

	if (sampler->python && remote_python_is_gil(sampler->python, futex, &sample->holder_key)) {
		if (remote_python_is_collecting(sampler->python, NULL))
			sample->flags = SPAN_HOLDER_COLLECTING;
		return THREAD_GIL;
	}
	/* We see no wakers, but autograd's thread and backward()'s caller wait for each other. */
	if (thread->state.runs_autograd) {
		sample->waker_tid = sampler->backward_caller;
	} else if (in_backward) {
		sampler->backward_caller = thread->tid;
		sample->waker_tid = only_autograd_thread(sampler);
	} else {
		return THREAD_LOCK;
	}
	sample->flags = SPAN_HANDS_OVER;
	return THREAD_LOCK;
}

static enum thread_status status_when_blocked(struct proc_sampler *sampler,
					      const struct sampled_thread *thread, char *text,
					      struct thread_sample *sample)
{
	struct blocked_call call = { (int)strtol(text, &text, 10) };
	char state = read_state(thread);

	call.first = strtoull(text, &text, 16);
	call.second = strtoull(text, &text, 16);
	if (state != 'S' && state != 'D')
		return THREAD_UNSEEN;
	switch (syscall_class(call.number)) {
	case SYSCALL_NONE:
	case SYSCALL_MEMORY:
		return state == 'D' ? THREAD_PAGE_FAULT : THREAD_UNSEEN;
	case SYSCALL_FUTEX:
		return status_in_futex(sampler, thread, call.first, sample);
	case SYSCALL_SLEEP:
		return THREAD_SLEEP;
	case SYSCALL_PROCESS:
		return THREAD_LOCK;
	case SYSCALL_READ:
	case SYSCALL_WRITE:
		return status_on_file(sampler, (int)call.first);
	case SYSCALL_POLL:
		return status_in_poll(sampler, call);
	case SYSCALL_SELECT:
		return (uint32_t)call.first ? THREAD_BLOCKED : THREAD_SLEEP;
	case SYSCALL_OTHER:
	case SYSCALL_CLOSE:
		return THREAD_IO;
	default:
		return THREAD_BLOCKED;
	}
}

static void forget_thread(struct sampled_thread *thread)
{
	const int fds[] = { thread->syscall_fd, thread->stat_fd, thread->schedstat_fd };

	for (size_t i = 0; thread->tid && i < LENGTH_OF(fds); i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
	thread->tid = 0;
}

static void take_sample(struct proc_sampler *sampler, struct sampled_thread *thread)
{
	struct schedstat before = read_schedstat(thread);
	struct thread_sample sample = { clock_now_ns(), .ready_ns = before.ready_ns,
					.tid = thread->tid, .status = THREAD_RUNNING };
	char text[TEXT_MAX];

	if (!read_text(thread->syscall_fd, text)) {
		forget_thread(thread);
		return;
	}
	if (sampler->python)
		sample.key = remote_python_stack(sampler->python, &thread->state,
						 thread->thread_pointer);
	if (!text_starts_with(text, "running")) {
		sample.status = status_when_blocked(sampler, thread, text, &sample);
		/* It has run since, so the stack may be another line's. */
		if (read_schedstat(thread).turns != before.turns)
			return;
	} else if (sampler->python && !sample.key && thread->state.python_state) {
		return;
	} else if (sampler->python &&
		   remote_python_is_collecting(sampler->python, &thread->state)) {
		sample.status = THREAD_COLLECTING;
	}
	array_push(&sampler->batch.samples, sample);
}

static bool has_room(const struct sample_batch *batch)
{
	return batch->samples.count < UNCOLLECTED_SAMPLES_MAX &&
	       batch->stacks.words.count < UNCOLLECTED_WORDS_MAX;
}

static void *run(void *argument)
{
	struct proc_sampler *sampler = argument;
	unsigned int seed = 1;

	pthread_mutex_lock(&sampler->lock);
	while (!sampler->ending) {
		uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), work_ns;
		struct timespec pause;

		for (size_t i = 0; i < SAMPLED_THREADS_MAX && has_room(&sampler->batch); i++) {
			if (sampler->threads[i].tid)
				take_sample(sampler, &sampler->threads[i]);
		}
		pthread_mutex_unlock(&sampler->lock);
		work_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
		pause = clock_timespec(MAX(PAUSE_MIN_NS, PAUSE_PER_WORK * work_ns) +
				       rand_r(&seed) % (2 * PAUSE_MIN_NS));
		nanosleep(&pause, NULL);
		pthread_mutex_lock(&sampler->lock);
	}
	pthread_mutex_unlock(&sampler->lock);
	return NULL;
}

struct proc_sampler *proc_sampler_new(int proc_fd)
{
	struct proc_sampler *sampler = alloc_new(struct proc_sampler);

	pthread_mutex_init(&sampler->lock, NULL);
	sampler->proc_fd = proc_fd;
	sampler->memory_fd = openat(proc_fd, "mem", O_RDONLY | O_CLOEXEC);
	if (sampler->memory_fd >= 0 && !thread_start(&sampler->thread, run, sampler))
		return sampler;
	if (sampler->memory_fd >= 0)
		close(sampler->memory_fd);
	free(sampler);
	return NULL;
}

void proc_sampler_set_python(struct proc_sampler *sampler, const struct python_process *description)
{
	pthread_mutex_lock(&sampler->lock);
	if (!sampler->python)
		sampler->python =
			remote_python_new(description, sampler->memory_fd, &sampler->batch.stacks);
	pthread_mutex_unlock(&sampler->lock);
}

static int open_of_thread(const struct proc_sampler *sampler, uint32_t tid, const char *name)
{
	char path[sizeof("task/4294967295/schedstat")];

	snprintf(path, sizeof(path), "task/%u/%s", tid, name);
	return openat(sampler->proc_fd, path, O_RDONLY | O_CLOEXEC);
}

static struct sampled_thread *find_thread(struct proc_sampler *sampler, uint32_t tid)
{
	for (size_t i = 0; i < SAMPLED_THREADS_MAX; i++) {
		if (sampler->threads[i].tid == tid)
			return &sampler->threads[i];
	}
	return NULL;
}

bool proc_sampler_add_thread(struct proc_sampler *sampler, uint32_t tid, uint64_t thread_pointer)
{
	struct sampled_thread *thread;
	char text[TEXT_MAX];
	bool added = false;

	pthread_mutex_lock(&sampler->lock);
	thread = tid ? find_thread(sampler, 0) : NULL;
	if (thread) {
		*thread = (struct sampled_thread){ tid, open_of_thread(sampler, tid, "syscall"),
						   open_of_thread(sampler, tid, "stat"),
						   open_of_thread(sampler, tid, "schedstat"),
						   thread_pointer };
		added = read_text(thread->stat_fd, text) && strchr(text, '(');
		if (added)
			thread->state.runs_autograd =
				remote_is_autograd_thread(strchr(text, '(') + 1);
		else
			forget_thread(thread);
	}
	pthread_mutex_unlock(&sampler->lock);
	return added;
}

void proc_sampler_remove_thread(struct proc_sampler *sampler, uint32_t tid)
{
	struct sampled_thread *thread;

	pthread_mutex_lock(&sampler->lock);
	thread = find_thread(sampler, tid);
	if (thread)
		forget_thread(thread);
	pthread_mutex_unlock(&sampler->lock);
}

bool proc_sampler_has_thread(struct proc_sampler *sampler, uint32_t tid)
{
	bool found;

	pthread_mutex_lock(&sampler->lock);
	found = find_thread(sampler, tid);
	pthread_mutex_unlock(&sampler->lock);
	return found;
}

void proc_sampler_collect(struct proc_sampler *sampler, struct sample_batch *batch)
{
	struct sample_batch empty = *batch;

	pthread_mutex_lock(&sampler->lock);
	*batch = sampler->batch;
	sampler->batch = empty;
	pthread_mutex_unlock(&sampler->lock);
}

void proc_sampler_free(struct proc_sampler *sampler)
{
	if (!sampler)
		return;
	pthread_mutex_lock(&sampler->lock);
	sampler->ending = true;
	pthread_mutex_unlock(&sampler->lock);
	pthread_join(sampler->thread, NULL);
	for (size_t i = 0; i < SAMPLED_THREADS_MAX; i++)
		forget_thread(&sampler->threads[i]);
	remote_python_free(sampler->python);
	array_free(&sampler->batch.stacks.words);
	array_free(&sampler->batch.samples);
	close(sampler->memory_fd);
	free(sampler);
}
