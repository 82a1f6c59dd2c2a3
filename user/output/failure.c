// SPDX-License-Identifier: BSD-2-Clause
#include "output/failure.h"

#include <signal.h>

#include "base/text.h"
#include "base/units.h"

/* A program that handles a signal by exiting gives its number plus this, as shells do. */
#define STATUS_OF_SIGNAL 128

enum ending {
	ENDING_ASKED_FOR,
	ENDING_FAULT,
	ENDING_KILLED,
	ENDING_IN_STOPPED_JOB, /* an exit that may have come before the stop, or of it */
};

struct deaths {
	const struct process_failure *first;
	size_t count, by_signal;
};

static bool signal_is_crash(uint32_t signal)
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

static enum ending ending_of(const struct catalog *catalog, const struct process_failure *failure)
{
	if (failure->signal)
		return signal_is_crash(failure->signal) ? ENDING_FAULT :
		       signal_is_kill(failure->signal)	? ENDING_KILLED :
							  ENDING_ASKED_FOR;
	/* A KeyboardInterrupt ends a worker of multiprocessing with 1, as any exception does. */
	if (failure->after_stop || signal_asks_to_stop(failure->status - STATUS_OF_SIGNAL))
		return ENDING_ASKED_FOR;
	return signal_asks_to_stop(catalog->job_failure.signal) ? ENDING_IN_STOPPED_JOB :
								  ENDING_FAULT;
}

/* But for that of the job's own process, which is told as the job's. */
static struct deaths deaths_by(const struct catalog *catalog, enum ending ending)
{
	struct deaths deaths = { 0 };

	array_each(failure, &catalog->process_failures) {
		if (failure->pid == catalog->job_failure.pid ||
		    ending_of(catalog, failure) != ending)
			continue;
		if (!deaths.count++)
			deaths.first = failure;
		deaths.by_signal += failure->signal != 0;
	}
	return deaths;
}

bool process_has_failed(const struct catalog *catalog, uint32_t process)
{
	const struct process_failure *failure = catalog_failure(catalog, process);

	return failure && ending_of(catalog, failure) == ENDING_FAULT;
}

bool job_ended_early(const struct catalog *catalog)
{
	return catalog->job_failure.pid || deaths_by(catalog, ENDING_FAULT).count;
}

bool job_has_failed(const struct catalog *catalog)
{
	return (catalog->job_failure.pid && !signal_asks_to_stop(catalog->job_failure.signal)) ||
	       deaths_by(catalog, ENDING_FAULT).count;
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

static char *describe_first(const struct catalog *catalog, struct deaths deaths)
{
	char *text = name_first(catalog, deaths);

	if (deaths.first->signal) {
		alloc_append(&text, " was killed by ");
		alloc_append_new(&text, name_signal(deaths.first->signal));
	} else {
		alloc_append(&text, " exited with status %u", deaths.first->status);
	}
	return text;
}

static char *describe_faults(const struct catalog *catalog, struct deaths faults)
{
	const char *verb = faults.by_signal == faults.count ? "crashed" : "failed";
	char *text = faults.count == 1 ? alloc_printf("A process of the job %s: ", verb) :
					 alloc_printf("%zu processes of the job %s: first ",
						      faults.count, verb);

	alloc_append_new(&text, describe_first(catalog, faults));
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
	struct deaths faults = deaths_by(catalog, ENDING_FAULT);
	char *text = faults.count ? describe_faults(catalog, faults) : NULL;

	if (catalog->job_failure.pid)
		alloc_append_new(&text, describe_exit(&catalog->job_failure));
	if (text)
		alloc_append(&text, "This report covers what %s did until then.",
			     faults.count > 1 && !catalog->job_failure.pid ? "they" : "it");
	return text;
}

static char *describe_kills(const struct catalog *catalog)
{
	struct deaths kills = deaths_by(catalog, ENDING_KILLED);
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

char *warning_of_doubtful_ends(const struct catalog *catalog)
{
	struct deaths exits = deaths_by(catalog, ENDING_IN_STOPPED_JOB);
	char *text = describe_kills(catalog);

	if (!exits.count)
		return text;
	alloc_append(&text, "%sWhether the job's stop is why ", text ? " " : "");
	alloc_append_new(&text, describe_first(catalog, exits));
	if (exits.count > 1)
		alloc_append(&text, ", and %zu more with an error,", exits.count - 1);
	alloc_append(&text, " is unknown.");
	return text;
}
