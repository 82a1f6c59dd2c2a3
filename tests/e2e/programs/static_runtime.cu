// SPDX-License-Identifier: BSD-2-Clause
// With no GPU a static cudart gives up before any traced call. So this program, linked with
// --wrap=dlsym, makes one from deep inside it: as it looks up the driver's functions.
#include <cstdio>

extern "C" void *__real_dlsym(void *library, const char *name);

extern "C" void *__wrap_dlsym(void *library, const char *name)
{
	static bool done;
	auto init = (int (*)(unsigned))__real_dlsym(library, "cuInit");
	auto sync = (int (*)())__real_dlsym(library, "cuCtxSynchronize");

	if (init && sync && !done) {
		done = true;
		init(0);
		printf("%d\n", sync());
	}
	return __real_dlsym(library, name);
}

__global__ void kernel()
{
}

int main(int argc, char **)
{
	if (argc > 1)
		kernel<<<1, 1>>>(); // launch
	printf("%d\n", cudaDeviceSynchronize()); // sync
}
