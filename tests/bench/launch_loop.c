// SPDX-License-Identifier: BSD-2-Clause
/*
 * launch_loop BURSTS: launches in bursts that fit the queue, and prints the median burst's
 * nanoseconds per launch and the number of launches. With no GPU the launches fail at once.
 */
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define BURST 500
#define BURSTS_MAX 1000
#define PAUSE_US 5000

/* The driver reads through a handle before it finds that it has no GPU. */
static char zeros[1 << 16];

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static CUfunction load_kernel(void)
{
	static const char ptx[] = ".version 7.0\n.target sm_52\n.address_size 64\n"
				  ".visible .entry spin(.param .u64 ns) { ret; }\n";
	CUfunction kernel;
	CUcontext context;
	CUmodule module;

	if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
	    cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&kernel, module, "spin"))
		return (CUfunction)zeros;
	return kernel;
}

int main(int argc, char **argv)
{
	static double burst_ns[BURSTS_MAX];
	long bursts = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	CUfunction kernel = load_kernel();
	uint64_t kernel_ns = 0;
	void *parameters[] = { &kernel_ns };

	if (bursts < 1 || bursts > BURSTS_MAX)
		return 2;
	for (long burst = 0; burst < bursts; burst++) {
		double start_ns = now_ns();

		for (int i = 0; i < BURST; i++)
			cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
		burst_ns[burst] = now_ns() - start_ns;
		usleep(PAUSE_US);
	}
	cuCtxSynchronize();
	qsort(burst_ns, bursts, sizeof(*burst_ns), by_value);
	printf("%.1f %ld\n", burst_ns[bursts / 2] / BURST, bursts * BURST);
	return 0;
}
