// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agents/agent_entry.h"

#include "agent_channel.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "inject/inject.h"

#define ATTEMPTS_MAX 3
#define RETRY_PAUSE_NS (100 * NS_PER_MS)

/*
 * A forked child shows its parent's driver, and after vfork it even shares its memory. So a data
 * loader's worker or a child on its way to exec is left alone, unless it calls CUDA itself.
 */
static bool is_due(struct agent_entry *entry, int proc_fd, bool newborn)
{
	if (entry->attempts)
		return entry->called && entry->attempts < ATTEMPTS_MAX && entry->why_not &&
		       !strcmp(entry->why_not, AGENT_TOO_EARLY) &&
		       clock_now_ns() >= entry->next_attempt_ns;
	if (entry->called || entry->next_attempt_ns)
		return entry->called;
	entry->next_attempt_ns = clock_now_ns();
	return !newborn && !procfs_is_fork(proc_fd);
}

void agent_entry_try(struct agent_entry *entry, int proc_fd, const char *agent_path, bool newborn)
{
	if (entry->running || !is_due(entry, proc_fd, newborn))
		return;
	entry->attempts++;
	entry->called = false;
	entry->running = injection_start(proc_fd, agent_path);
}

bool agent_entry_collect(struct agent_entry *entry)
{
	if (!entry->running || !injection_is_over(entry->running))
		return false;
	free(entry->why_not);
	entry->why_not = injection_finish(entry->running);
	entry->running = NULL;
	entry->next_attempt_ns = clock_now_ns() + RETRY_PAUSE_NS;
	return true;
}

void agent_entry_forget(struct agent_entry *entry)
{
	if (entry->running) {
		injection_cancel(entry->running);
		free(injection_finish(entry->running));
	}
	free(entry->why_not);
	*entry = (struct agent_entry){ 0 };
}
