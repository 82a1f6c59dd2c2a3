// SPDX-License-Identifier: BSD-2-Clause
#include "cli/output_name.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/procfs.h"
#include "capture/host/environment.h"
#include "capture/host/rank.h"
#include "capture/host/this_host.h"

static char *rank_of(uint32_t pid)
{
	struct environment environment = { 0 };
	int proc_fd = procfs_open(pid);
	char *text = NULL;
	uint32_t rank;

	if (proc_fd < 0)
		return NULL;
	environment_locate(&environment, proc_fd);
	if (environment_read(&environment, proc_fd) &&
	    rank_from_environment(environment.text.items, environment.text.count, &rank))
		text = alloc_printf("%u", rank);
	environment_free(&environment);
	close(proc_fd);
	return text;
}

static char *host_name(void)
{
	char *name = alloc_string(this_host_read().name);

	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '_';
	return name;
}

static char *expand(const char *pattern, uint32_t pid)
{
	char *name = alloc_string("");

	for (const char *at = pattern; *at; at++) {
		int letter = at[0] == '%' && at[1] && strchr("hrp%", at[1]) ? *++at : 0;
		char *part = letter == 'h' ? host_name() :
			     letter == 'r' ? rank_of(pid) :
			     letter == 'p' ? alloc_printf("%u", pid) :
					     alloc_printf("%c", *at);

		if (!part) {
			log_error(
				"%s needs a rank for %%r, but no variable such as RANK or SLURM_PROCID gives one; start us through the job's launcher (with sudo -E), or use %%h or %%p",
				pattern);
			free(name);
			return NULL;
		}
		alloc_append_new(&name, part);
	}
	return name;
}

bool output_names_expand(struct options *options, uint32_t pid)
{
	__typeof__(options->outputs) patterns = options->outputs;

	options->outputs = (__typeof__(patterns)){ 0 };
	array_each(pattern, &patterns) {
		char *name = expand(*pattern, pid);

		if (!name)
			return false;
		array_push(&options->outputs, name);
	}
	return true;
}

void output_names_free(struct options *options)
{
	array_each(name, &options->outputs)
		free((char *)*name);
	array_free(&options->outputs);
}
