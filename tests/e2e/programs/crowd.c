// SPDX-License-Identifier: BSD-2-Clause
/*
 * Jobs of many processes. Each that uses CUDA launches two kernels and waits for them.
 *
 *   crowd alone                  one such process
 *   crowd programs TOTAL AT_ONCE runs so many of those, and prints the seconds that it took
 *   crowd forks TOTAL AT_ONCE    the same with forks that never exec
 *   crowd idle TOTAL AT_ONCE     uses CUDA, and forks workers that only sleep for a while
 *
 * With "paused" after them, it says "ready" and waits for a line before it begins, and again after.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../bench/programs/common.h"

#define IDLE_US 200000

static int use_cuda(void)
{
	CUfunction kernel = load_spin();
	uint64_t ns = 100000;

	for (int i = 0; kernel && i < 2; i++)
		cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &ns }, NULL);
	return !kernel || cuStreamSynchronize(NULL);
}

static void run_child(const char *program, const char *mode)
{
	if (!strcmp(mode, "programs"))
		execl(program, program, "alone", NULL);
	else if (!strcmp(mode, "forks"))
		exit(use_cuda());
	else
		_exit(usleep(IDLE_US));
	_exit(1);
}

static void reap(void)
{
	int status;

	if (wait(&status) < 0 || status)
		exit(1);
}

static void pause_at(const char *word)
{
	puts(word);
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	int total, at_once, running = 0;
	uint64_t began_ns;

	if (argc < 4)
		return use_cuda();
	total = atoi(argv[2]);
	at_once = atoi(argv[3]);
	if (!strcmp(argv[1], "idle") && use_cuda())
		return 1;
	if (argc > 4)
		pause_at("ready");
	began_ns = now_ns();
	for (int i = 0; i < total; i++) {
		if (!fork())
			run_child(argv[0], argv[1]);
		for (running++; running >= at_once; running--)
			reap();
	}
	while (running--)
		reap();
	printf("%.3f\n", (double)(now_ns() - began_ns) / 1e9);
	if (argc > 4)
		pause_at("done");
	return 0;
}
