// SPDX-License-Identifier: BSD-2-Clause
#include "cli/agent_path.h"

#include <string.h>

#include "base/alloc.h"

#define AGENT_NAME "libgputrace-agent.so"

char *agent_path_find(void)
{
	static const char *const places[] = { "", "/../lib/gputrace-bpf" };
	char *directory = realpath("/proc/self/exe", NULL), *found = NULL;

	if (directory)
		*strrchr(directory, '/') = '\0';
	for (size_t i = 0; directory && !found && i < LENGTH_OF(places); i++) {
		char *path = alloc_printf("%s%s/" AGENT_NAME, directory, places[i]);

		found = realpath(path, NULL);
		free(path);
	}
	free(directory);
	return found;
}
