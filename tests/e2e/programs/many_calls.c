// SPDX-License-Identifier: BSD-2-Clause
/*
 * many_calls COUNT: calls the driver with arguments that follow from the call's number, for a
 * test to check. Meant for NVIDIA's real driver with no GPU, where every call fails at once.
 */
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The driver reads through a handle before it finds that it has no GPU, so they point at zeros. */
#define ZEROS 0x500000000000
#define ZEROS_SIZE (64 << 20)
#define HANDLE(type, number) ((type)(ZEROS + 8 * (uintptr_t)(number)))

static CUresult make_call(unsigned int n)
{
	CUstream stream = HANDLE(CUstream, n % 97);
	CUfunction function = HANDLE(CUfunction, n % 1000000 + 100);
	CUlaunchConfig config = { n + 1, 2, 3, n % 1024 + 1, 5, 6, n + 7, stream };

	switch (n % 4) {
	case 0:
		return cuLaunchKernel(function, n + 1, 2, 3, n % 1024 + 1, 5, 6, n + 7, stream,
				      NULL, NULL);
	case 1:
		return cuLaunchKernelEx(&config, function, NULL, NULL);
	case 2:
		return cuMemcpyDtoHAsync(function, 0, n + 7, stream);
	default:
		return cuStreamSynchronize(stream);
	}
}

int main(int argc, char **argv)
{
	unsigned int count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
	CUresult results[4] = { 0 };
	CUresult initialised = cuInit(0);

	if (initialised == CUDA_SUCCESS ||
	    mmap(HANDLE(void *, 0), ZEROS_SIZE, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
		return 2;
	for (unsigned int n = 0; n < count; n++)
		results[n % 4] = make_call(n);
	printf("%d %d %d %d\n", results[0], results[1], results[2], results[3]);
	return 0;
}
