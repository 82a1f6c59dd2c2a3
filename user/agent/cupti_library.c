// SPDX-License-Identifier: BSD-2-Clause
#include "agent/cupti_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent_channel.h"
#include "base/macros.h"

struct cupti_library cupti;

struct mapped_search {
	const char *prefix;
	char path[PATH_MAX];
};

static const char *const sonames[] = { "libcupti.so.13", "libcupti.so.12", "libcupti.so.11.8",
				       "libcupti.so" };

/* Relative to libcudart's directory: a toolkit or conda, pip's wheels, an older toolkit. */
static const char *const near_runtime[] = { ".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64",
					    "../../../extras/CUPTI/lib64" };

static int match_mapped(struct dl_phdr_info *object, size_t size, void *context)
{
	struct mapped_search *search = context;
	const char *slash = strrchr(object->dlpi_name, '/');

	if (!slash || strncmp(slash + 1, search->prefix, strlen(search->prefix)) != 0)
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
	return 1;
}

/* directory is NULL for the process's own library path. */
static void *open_in(const char *directory, const char *subdirectory)
{
	for (size_t i = 0; i < LENGTH_OF(sonames); i++) {
		char path[2 * PATH_MAX];
		void *library;

		if (directory)
			snprintf(path, sizeof(path), "%s/%s/%s", directory, subdirectory,
				 sonames[i]);
		library = dlopen(directory ? path : sonames[i], RTLD_NOW | RTLD_LOCAL);
		if (library)
			return library;
	}
	return NULL;
}

static void *open_library(void)
{
	struct mapped_search search = { "libcupti" };
	const char *toolkit = getenv("CUDA_HOME") ?: "/usr/local/cuda";
	void *library;

	/* Two copies in one process are untested, so a mapped one is the only choice. */
	if (dl_iterate_phdr(match_mapped, &search))
		return dlopen(search.path, RTLD_NOW | RTLD_NOLOAD);
	library = open_in(NULL, NULL);
	search.prefix = "libcudart";
	if (!library && dl_iterate_phdr(match_mapped, &search)) {
		*strrchr(search.path, '/') = '\0';
		for (size_t i = 0; !library && i < LENGTH_OF(near_runtime); i++)
			library = open_in(search.path, near_runtime[i]);
	}
	return library ?: open_in(toolkit, "extras/CUPTI/lib64") ?: open_in(toolkit, "lib64");
}

int cupti_library_load(void)
{
	bool complete = true;
	void *library;

	if (cupti.version >= CUPTI_VERSION_11_8)
		return TROUBLE_NONE;
	library = open_library();
	if (library) {
#define RESOLVE(name) complete &= (cupti.name = dlsym(library, "cupti" #name)) != NULL;
		CUPTI_FUNCTIONS(RESOLVE)
#undef RESOLVE
	}
	dlerror(); /* our failures are not the program's to find */
	if (!library)
		return TROUBLE_NO_CUPTI;
	if (!complete || cupti.GetVersion(&cupti.version) || cupti.version < CUPTI_VERSION_11_8)
		return TROUBLE_CUPTI_TOO_OLD;
	return TROUBLE_NONE;
}
