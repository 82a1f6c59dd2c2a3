// SPDX-License-Identifier: BSD-2-Clause
#include "output/failure.h"

#include <signal.h>

#include "base/text.h"
#include "base/units.h"

struct deaths {
	const struct fatal_signal *first;
	size_t count;
};

bool signal_is_crash(uint32_t signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

static bool signal_is_kill(uint32_t signal)
{
	return signal == SIGKILL;
}

static bool signal_asks_to_stop(uint32_t signal)
{
	return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

/* But for that of the job's own process, which is told as the job's. */
static struct deaths deaths_by(const struct catalog *catalog, bool (*counts)(uint32_t signal))
{
	struct deaths deaths = { 0 };

	array_each(fatal, &catalog->fatal_signals) {
		if (fatal->pid != catalog->job_failure.pid && counts(fatal->signal) &&
		    !deaths.count++)
			deaths.first = fatal;
	}
	return deaths;
}

bool job_ended_early(const struct catalog *catalog)
{
	return catalog->job_failure.pid || deaths_by(catalog, signal_is_crash).count;
}

bool job_has_failed(const struct catalog *catalog)
{
	return (catalog->job_failure.pid && !signal_asks_to_stop(catalog->job_failure.signal)) ||
	       deaths_by(catalog, signal_is_crash).count;
}

static char *name_signal(uint32_t signal)
{
	return alloc_printf("signal %u (%s)", signal, strsignal((int)signal));
}

static char *name_first(const struct catalog *catalog, struct deaths deaths)
{
	char *text = alloc_printf("pid %u", deaths.first->pid);
	uint32_t rank = RANK_NONE;

	array_each(process, &catalog->processes)
		rank = process->pid == deaths.first->pid ? process->rank : rank;
	/* Two hosts may have the same pid. */
	if (rank != RANK_NONE && !catalog->has_several_hosts)
		alloc_append(&text, " (rank %u)", rank);
	return text;
}

static char *describe_crashes(const struct catalog *catalog, struct deaths crashes)
{
	char *text = crashes.count == 1 ? alloc_string("A process of the job crashed: ") :
					  alloc_printf("%zu processes of the job crashed: first ",
						       crashes.count);

	alloc_append_new(&text, name_first(catalog, crashes));
	alloc_append(&text, " was killed by ");
	alloc_append_new(&text, name_signal(crashes.first->signal));
	alloc_append(&text, ". ");
	return text;
}

static char *describe_exit(const struct job_failure *failure)
{
	char *text;

	if (!failure->signal)
		return alloc_printf("The job failed: it exited with status %u. ", failure->status);
	text = alloc_printf("The job %s by ",
			    signal_asks_to_stop(failure->signal) ? "was stopped" :
			    signal_is_kill(failure->signal)	 ? "was killed" :
								   "crashed: it was killed");
	alloc_append_new(&text, name_signal(failure->signal));
	alloc_append(&text, ". ");
	return text;
}

char *warning_of_failure(const struct catalog *catalog)
{
	struct deaths crashes = deaths_by(catalog, signal_is_crash);
	char *text = crashes.count ? describe_crashes(catalog, crashes) : NULL;

	if (catalog->job_failure.pid)
		alloc_append_new(&text, describe_exit(&catalog->job_failure));
	if (text)
		alloc_append(&text, "This report covers what %s did until then.",
			     crashes.count > 1 && !catalog->job_failure.pid ? "they" : "it");
	return text;
}

char *warning_of_killed_processes(const struct catalog *catalog)
{
	struct deaths kills = deaths_by(catalog, signal_is_kill);
	char *text;

	/* They may have been killed with it. */
	if (!kills.count || signal_is_kill(catalog->job_failure.signal))
		return NULL;
	text = alloc_string("SIGKILL ended ");
	alloc_append_new(&text, name_first(catalog, kills));
	if (kills.count > 1)
		alloc_append(&text, " and %zu more", kills.count - 1);
	alloc_append(
		&text,
		". Who sent it is unknown: a launcher may, and so does the kernel when memory runs out.");
	return text;
}
