// SPDX-License-Identifier: BSD-2-Clause
/* Loads the libcuda that is named, and syncs until standard input is readable. */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	void *driver = dlopen(argv[1], RTLD_NOW);
	int (*synchronize)(void) = driver ? dlsym(driver, "cuCtxSynchronize") : NULL;
	int ready;

	if (!synchronize)
		return 1;
	puts("ready");
	fflush(stdout);
	while (!(ready = poll(&(struct pollfd){ 0, POLLIN }, 1, 20)))
		synchronize();
	return ready != 1;
}
