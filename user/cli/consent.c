// SPDX-License-Identifier: BSD-2-Clause
#include "cli/consent.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/units.h"

bool consent_ask(size_t processes, bool no_finalize)
{
	if (tcgetpgrp(STDIN_FILENO) != getpgrp() || !isatty(STDERR_FILENO))
		return false;
	fprintf(stderr,
		"Device times need the agent loaded into %zu running process%s, by ptrace.\n"
		"One thread of each is borrowed for a moment. Afterwards:\n"
		"  - the agent, its sleeping thread and libcupti stay until the process exits;\n"
		"  - %s, launches can stay slower;\n"
		"  - its calls that exit, exec or start torch.profiler pass through the agent.\n"
		"--inject or --no-inject skips this question. Load the agent? [y/N] ",
		processes, plural_es(processes),
		no_finalize ? "as CUPTI is not finalized" : "with CUPTI before 12.6");
	return true;
}

bool consent_is_answered(void)
{
	return poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 0) != 0;
}

bool consent_is_given(void)
{
	char answer[256] = "";

	if (read(STDIN_FILENO, answer, sizeof(answer) - 1) <= 0)
		fputc('\n', stderr);
	answer[strcspn(answer, " \r\n")] = '\0';
	return !strcasecmp(answer, "y") || !strcasecmp(answer, "yes");
}
