// SPDX-License-Identifier: BSD-2-Clause
/* With no target: the processes that have loaded CUDA. */
#include <stdio.h>
#include <unistd.h>

#include "agent_channel.h"
#include "base/log.h"
#include "base/maps.h"
#include "base/procfs.h"
#include "base/text.h"
#include "capture/host/program.h"
#include "cli/commands.h"

static bool has_agent(int proc_fd)
{
	const struct maps_entry *entry;
	struct maps maps;
	bool found = false;

	maps_open(&maps, proc_fd);
	while (!found && (entry = maps_next(&maps)))
		found = text_starts_with(entry->path, "/memfd:" AGENT_MEMFD_NAME " ");
	maps_close(&maps);
	return found;
}

static void print_process(uint32_t pid, int proc_fd, bool first, size_t *without_agent)
{
	bool agent = has_agent(proc_fd);
	char *name = program_read_name(proc_fd, NULL);
	char *printable = text_printable(name ?: "");

	if (first)
		printf("%8s  %-5s  %s\n", "PID", "AGENT", "PROGRAM");
	printf("%8u  %-5s  %s\n", pid, agent ? "yes" : "no", printable);
	*without_agent += !agent;
	free(printable);
	free(name);
}

int command_list(void)
{
	struct pid_list all = { 0 };
	size_t listed = 0, without_agent = 0;

	procfs_list(&all);
	array_each(pid, &all.pids) {
		struct mapped_libraries libraries = { 0 };
		int fd = procfs_open(*pid);

		if (fd < 0)
			continue;
		if (!program_cuda_libraries(fd, &libraries) && libraries.list.count)
			print_process(*pid, fd, !listed++, &without_agent);
		array_free(&libraries.list);
		close(fd);
	}
	array_free(&all.pids);
	fflush(stdout);
	if (listed)
		log_info("Trace one with: %sgputrace-bpf -p PID", command_sudo());
	else
		log_info("No process has loaded CUDA. Start one with: %sgputrace-bpf -- COMMAND",
			 command_sudo());
	if (geteuid() != 0 && without_agent)
		log_info("One with no agent needs sudo, or --inject where ptrace is allowed.");
	if (geteuid() != 0)
		log_info("Other users' processes show only with sudo.");
	return EXIT_SUCCESS;
}
