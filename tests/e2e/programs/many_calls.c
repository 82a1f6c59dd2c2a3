// SPDX-License-Identifier: BSD-2-Clause
/*
 * many_calls COUNT: calls the driver with arguments that follow from the call's number, for a
 * test to check. Meant for NVIDIA's real driver with no GPU, where every call fails at once.
 */
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define HANDLE(type, base, number) ((type)(uintptr_t)((base) + (number)))

static CUresult make_call(unsigned int n)
{
	CUstream stream = HANDLE(CUstream, 0x500000000000, n % 97);
	CUfunction function = HANDLE(CUfunction, 0x600000000000, n);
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
	unsigned int count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0, failed = 0;
	CUresult initialised = cuInit(0);

	/* With a GPU, these made-up handles would be followed. */
	if (initialised == CUDA_SUCCESS)
		return 2;
	for (unsigned int n = 0; n < count; n++)
		failed += make_call(n) == CUDA_ERROR_NOT_INITIALIZED;
	printf("cuInit=%d not_initialized=%u\n", initialised, failed);
	return 0;
}
