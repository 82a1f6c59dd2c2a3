// SPDX-License-Identifier: BSD-2-Clause
#include "cli/host_driver.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>

#include "job/job.h"

struct host_driver host_driver_try(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_LAZY);
	int (*get_version)(int *) = library ? dlsym(library, "cuDriverGetVersion") : NULL;
	int (*initialise)(unsigned int) = library ? dlsym(library, "cuInit") : NULL;
	struct host_driver driver = { HOST_DRIVER_LOADED };

	if (!get_version || !initialise)
		return (struct host_driver){ HOST_DRIVER_MISSING };
	unsetenv(INJECTION_VARIABLE);
	get_version(&driver.version);
	driver.init_error = initialise(0);
	return driver;
}

int host_driver_open_program(void)
{
	return open("/proc/self/exe", O_RDONLY);
}
