// SPDX-License-Identifier: BSD-2-Clause
/* A libcuda that does nothing, for C libraries that the simulated one is not built for. */
int cuDeviceGetCount(int *count);
int cuCtxSynchronize(void);

int cuDeviceGetCount(int *count)
{
	*count = 1;
	return 0;
}

int cuCtxSynchronize(void)
{
	return 0;
}
