// SPDX-License-Identifier: BSD-2-Clause
// Each launch and sync is marked with its kernel's name and the function that makes the call.
#include <cstdio>

__device__ void wait_for(unsigned long long ns)
{
	for (long long start = clock64(); clock64() - start < ns;)
		;
}

__global__ void spin_plain(unsigned long long ns)
{
	wait_for(ns);
}

template <class T> __global__ void spin_template(unsigned long long ns, T)
{
	wait_for(ns);
}

__global__ void spin_by_address(unsigned long long ns)
{
	wait_for(ns);
}

__noinline__ int step(float *device)
{
	unsigned long long ns = 50000000;
	void *parameters[] = { &ns };
	int failed = 0;
	float host;

	spin_plain<<<1, 1>>>(ns); // launch spin_plain step
	failed |= cudaDeviceSynchronize(); // sync spin_plain step
	spin_template<<<1, 1>>>(ns, 1.0f); // launch spin_template step
	failed |= cudaMemcpy(&host, device, 4, cudaMemcpyDeviceToHost); // sync spin_template step
	cudaLaunchKernel(spin_by_address, 1, 1, parameters); // launch spin_by_address step
	failed |= cudaStreamSynchronize(0); // sync spin_by_address step
	return failed;
}

// With an argument it steps twice, and waits for a line in between.
int main(int argc, char **)
{
	float *device;

	if (cudaMalloc(&device, 4) || step(device))
		return 1;
	if (argc == 1)
		return 0;
	puts("ready");
	fflush(stdout);
	getchar();
	return step(device);
}
