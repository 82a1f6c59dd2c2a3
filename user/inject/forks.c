// SPDX-License-Identifier: BSD-2-Clause
#include "inject/forks.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"

#define STACK_SIZE_MAX (8 << 20)

static bool holds_fork_frame(const struct process_image *image, uint64_t from, uint64_t to)
{
	size_t size = (to - from) & ~7ULL;
	uint64_t *words = alloc_zeroed(size + 1);
	bool found = false;

	/* A stack that cannot be read has gone with its thread. */
	if (image_peek(image, from & ~7ULL, words, size)) {
		for (size_t i = 0; !found && i < size / sizeof(*words); i++)
			found = words[i] == image->fork_return;
	}
	free(words);
	return found;
}

static bool holds_fork_frame_above(const struct process_image *image, uint64_t bottom)
{
	const struct code_range *stack = image_writable_at(image, bottom);

	return stack && holds_fork_frame(image, bottom, MIN(stack->end, bottom + STACK_SIZE_MAX));
}

static bool holds_fork_frame_below(const struct process_image *image, uint64_t top)
{
	const struct code_range *stack = image_writable_at(image, top);

	return stack && holds_fork_frame(image, top - MIN(top - stack->start, STACK_SIZE_MAX), top);
}

/* The kernel tells no stack pointer then, but glibc keeps a robust list on top of each stack. */
static bool running_thread_may_prepare(const struct process_image *image, uint32_t tid,
				       bool is_main)
{
	uint64_t robust_list;
	size_t size;

	if (syscall(SYS_get_robust_list, tid, &robust_list, &size))
		return errno != ESRCH;
	return holds_fork_frame_below(image, robust_list) ||
	       (is_main && holds_fork_frame_below(image, image->main_stack_top));
}

/* The line ends with the stack pointer and the instruction pointer. */
static uint64_t stack_pointer_in(char *system_call_line)
{
	char *last = strrchr(system_call_line, ' ');

	if (last)
		*last = '\0';
	return strtoull(strrchr(system_call_line, ' ') ?: "", NULL, 16);
}

void forks_keep_preparing(struct process_image *image, int proc_fd, struct pid_list *threads)
{
	struct process_status status = { 0 };
	size_t kept = 0;

	procfs_status(proc_fd, &status);
	image_update_writable(image, proc_fd);
	array_each(tid, &threads->pids) {
		char *line = procfs_read_of_thread(proc_fd, *tid, "syscall");

		if (line && (text_starts_with(line, "running") ?
				     running_thread_may_prepare(image, *tid, *tid == status.pid) :
				     holds_fork_frame_above(image, stack_pointer_in(line))))
			threads->pids.items[kept++] = *tid;
		free(line);
	}
	threads->pids.count = kept;
}
