// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* Never loads the driver. NULL if the process has not. */
static inline void *driver_function(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

	return driver ? dlsym(driver, name) : NULL;
}
