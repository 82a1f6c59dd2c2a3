// SPDX-License-Identifier: BSD-2-Clause
#include "output/rank_phrases.h"

#include <stdio.h>

#include "base/numbers.h"
#include "output/phrases.h"
#include "output/wording.h"

#define RUNS_NAMED 4
#define OTHER_REASONS_NAMED 2

static const char *const remedies[LATE_CAUSE_COUNT] = {
	[IDLE_PYTHON] =
		"Take that code out of the loop, share it among the ranks, or run it in a process of its own (logging and metrics often run on one rank only).",
	[IDLE_NATIVE] =
		"Take that code out of the loop, share it among the ranks, or run it on a thread of its own.",
	[IDLE_CUDA_CALL] =
		"Find what it launches or allocates that the others do not: `report --pid PID --by line` shows one rank.",
	[IDLE_GC] =
		"Call gc.disable() on every rank, and gc.collect() on all of them in the same step.",
	[IDLE_GIL] = "Move the thread that holds the GIL into a process of its own.",
	[IDLE_DATA_LOADER] =
		"Give its DataLoader more workers, and check its share of the data and its host's storage and CPUs.",
	[IDLE_COMPILE] =
		"Give all ranks the same shapes, by padding or with dynamic=True, so that none compiles in the loop.",
	[IDLE_IO] = "Move that reading or writing to a background thread, or do it in fewer steps.",
	[IDLE_SLEEP] = "Remove the sleep, or move it off the thread that launches the work.",
	[IDLE_LOCK] =
		"Let the thread or process that it waits for work a step ahead, or stop waiting for it.",
	[IDLE_CPU_STARVED] =
		"Give it CPUs of its own: check its affinity, and what else runs on its host.",
	[IDLE_THROTTLED] = "Raise its container's CPU limit, or run fewer threads in it.",
	[IDLE_PAGE_FAULT] =
		"Check its host for swapping, and read mapped files ahead of their use.",
	[IDLE_NO_REQUEST] = "Spread the requests evenly over the ranks.",
	[IDLE_UNKNOWN] =
		"Trace more steps, live or with with_stack=True, to see what it does while its GPU is idle.",
	[LATE_MORE_WORK] =
		"Divide the work evenly: give each rank as many tokens or samples in each step, or move layers to another stage.",
	[LATE_SLOWER_GPU] =
		"Check that GPU's clocks, temperature and other users (nvidia-smi -q), and replace it if need be. If it is healthy, its inputs are larger.",
};

char *phrase_rank_numbers(struct rank_numbers *ranks, size_t most_runs)
{
	const uint32_t *numbers = ranks->numbers.items;
	size_t count = ranks->numbers.count, first = 0;
	char *text = alloc_string("");

	array_sort(&ranks->numbers, compare_u32);
	for (size_t last; first < count && most_runs--; first = last + 1) {
		for (last = first; last + 1 < count && numbers[last + 1] - numbers[last] <= 1;
		     last++)
			;
		last = last == first + 1 ? first : last;
		alloc_append(&text, "%s%u",
			     !first	       ? "" :
			     last + 1 == count ? " and " :
						 ", ",
			     numbers[first]);
		if (last > first)
			alloc_append(&text, "-%u", numbers[last]);
	}
	if (first < count)
		alloc_append(&text, " and %zu more", count - first);
	return text;
}

struct period_text {
	char text[64];
};

/* "40.1 ms a step"; with no loop, all of it. */
static struct period_text each_step(const struct lateness *lateness, uint64_t ns)
{
	uint64_t steps = lateness->late->steady.steps;
	struct period_text time;

	snprintf(time.text, sizeof(time.text), "%s%s", units_duration(ns / MAX(steps, 1)).text,
		 steps ? " a step" : "");
	return time;
}

char *phrase_ranks(const struct catalog *catalog, const uint32_t *processes, size_t count)
{
	bool ranked = catalog_process(catalog, *processes)->rank != RANK_NONE;
	struct rank_numbers ranks = { 0 };
	char *numbers, *name;

	for (size_t i = 0; i < count; i++) {
		const struct process *process = catalog_process(catalog, processes[i]);

		array_push(&ranks.numbers, ranked ? process->rank : process->pid);
	}
	numbers = phrase_rank_numbers(&ranks, RUNS_NAMED);
	name = alloc_printf("%s%s %s", ranked ? "rank" : "pid", plural(count), numbers);
	free(numbers);
	array_free(&ranks.numbers);
	return name;
}

/* With any others that are as late. */
static char *name_late(const struct catalog *catalog, const struct lateness *lateness)
{
	ARRAY(uint32_t) late = { 0 };
	char *name;

	array_push(&late, lateness->late->process->id);
	array_each(other, &lateness->also_late) {
		if (!lateness->stands_alone)
			array_push(&late, *other);
	}
	name = phrase_ranks(catalog, late.items, late.count);
	array_free(&late);
	return name;
}

/* What follows "because". */
static char *reason(unsigned int cause, const char *subject)
{
	if (cause == LATE_SLOWER_GPU)
		return alloc_printf("the same kernels take longer on %s",
				    strcmp(subject, "it") ? subject : "its GPU");
	if (cause == LATE_MORE_WORK)
		return alloc_printf("%s has more GPU work", subject);
	return alloc_printf("%s is %s", subject, idle_cause_phrases[cause]);
}

static void append_reason(char **text, const struct lateness *lateness)
{
	const struct catalog *catalog = lateness->catalog;
	size_t others = lateness->stands_alone ? 0 : lateness->also_late.count, alike = 0,
	       named = 0;
	unsigned int cause = lateness->why.cause;

	if (cause == IDLE_UNKNOWN)
		return;
	for (size_t i = 0; i < others; i++)
		alike += lateness->also_why.items[i] == cause;
	alloc_append(text, ", because ");
	if (alike == others) {
		alloc_append_new(text, reason(cause, others ? "each" : "it"));
		return;
	}
	alloc_append_new(text,
			 reason(cause, wording_rank(catalog, lateness->late->process->id).text));
	for (size_t i = 0; i < others && named < OTHER_REASONS_NAMED; i++) {
		if (lateness->also_why.items[i] == IDLE_UNKNOWN)
			continue;
		alloc_append(text, " and ");
		alloc_append_new(text,
				 reason(lateness->also_why.items[i],
					wording_rank(catalog, lateness->also_late.items[i]).text));
		named++;
	}
}

/* Those that a saving which stands alone leaves as they are. */
static void append_others(char **text, const struct lateness *lateness)
{
	for (size_t i = 0;
	     lateness->stands_alone && i < MIN(lateness->also_late.count, OTHER_REASONS_NAMED);
	     i++) {
		unsigned int cause = lateness->also_why.items[i];

		alloc_append(text, " Part of the waiting is for %s",
			     wording_rank(lateness->catalog, lateness->also_late.items[i]).text);
		if (cause != IDLE_UNKNOWN) {
			alloc_append(text, ", because ");
			alloc_append_new(text, reason(cause, "it"));
		}
		alloc_append(text, ".");
	}
}

char *phrase_late_title(const struct finding *finding)
{
	const struct lateness *lateness = finding->lateness;
	char *text = NULL;

	if (lateness->kind == LATENESS_WANDERING) {
		alloc_append(&text, "Now one rank is late and now another");
	} else {
		alloc_append(&text, "The other ranks %swait for ",
			     lateness->kind == LATENESS_AT_TIMES ? "often " : "");
		alloc_append_new(&text, name_late(lateness->catalog, lateness));
	}
	append_reason(&text, lateness);
	return text;
}

static char *compare_cause(const struct catalog *catalog, const struct lateness *lateness)
{
	const struct late_cause *why = &lateness->why;
	struct period_text own = each_step(lateness, why->own_ns);
	struct unit_text others =
		units_duration(why->others_ns / MAX(lateness->late->steady.steps, 1));
	char *text;

	if (lateness->came_late)
		return alloc_string(
			"It was behind already at the trace's first collective, so the cause lies before the trace.");
	if (!why->topic)
		return alloc_string("No one thing that it does accounts for the difference.");
	if (why->cause >= IDLE_CAUSE_COUNT)
		return alloc_printf("Its GPU computes for %s, against %s on %s.", own.text,
				    others.text, wording_rank(catalog, why->other).text);
	text = alloc_printf("Its GPU is idle for %s while it is %s, against %s on %s", own.text,
			    idle_cause_phrases[why->cause], others.text,
			    wording_rank(catalog, why->other).text);
	if (why->holder) {
		alloc_append(&text, "; what it waits for is at ");
		alloc_append_new(&text, phrase_place(catalog, why->holder));
	}
	alloc_append(&text, ".");
	return text;
}

char *phrase_late_evidence(const struct catalog *catalog, const struct finding *finding)
{
	const struct lateness *lateness = finding->lateness;
	const struct process *late = catalog_process(catalog, finding->of->process->id);
	uint64_t own_ns = lateness->own_waiting_ns / MAX(finding->of->steady.steps, 1);
	char *text;

	if (lateness->kind == LATENESS_WANDERING)
		return alloc_printf(
			"Every rank waits at least %s in collectives, and no one rank is the late one. In %lu of them the last to arrive had spent its delay on this, most of all %s.",
			each_step(lateness, lateness->waiting_ns).text, lateness->occasions,
			wording_rank(catalog, late->id).text);
	if (lateness->kind == LATENESS_AT_TIMES) {
		text = alloc_printf("It comes last to %lu collectives, and by %s. ",
				    lateness->occasions,
				    each_step(lateness, lateness->waiting_ns).text);
		alloc_append_new(&text, compare_cause(catalog, lateness));
		return text;
	}
	text = alloc_printf(
		"The others wait %s %s, and %s (pid %u%s%s) %s%s. ",
		each_step(lateness, lateness->waiting_ns).text,
		lateness->by_collectives ? "in collectives" : "on the host, and keep its pace",
		wording_rank(catalog, late->id).text, late->pid,
		catalog->has_several_hosts ? " on " : "",
		catalog->has_several_hosts ? catalog_text(catalog, late->host) : "",
		own_ns ? "only " : "", own_ns ? units_duration(own_ns).text : "not at all");
	alloc_append_new(&text, compare_cause(catalog, lateness));
	if (!lateness->stands_alone && lateness->also_late.count)
		alloc_append(&text, " The saving needs all the late ranks mended.");
	return text;
}

const char *phrase_late_remedy(const struct finding *finding)
{
	return remedies[finding->lateness->why.cause];
}

/* Of two jobs that run one program, the first with a late rank. */
static const struct lateness *lateness_of(const struct advice *advice,
					  const struct rank_group *group)
{
	const struct lateness *found = NULL;

	array_each(member, &group->members) {
		const struct lateness *lateness =
			advice_of(advice, (*member)->id)->rank_time.lateness;

		if (lateness && (!found || (lateness->kind && !found->kind)))
			found = lateness;
	}
	return found;
}

char *phrase_lateness(const struct advice *advice, const struct rank_group *group)
{
	const struct catalog *catalog = advice->collector.catalog;
	const struct lateness *lateness = lateness_of(advice, group);
	char *text;

	if (lateness && lateness->kind == LATENESS_ALWAYS) {
		text = alloc_string("The others wait for ");
		alloc_append_new(&text, name_late(catalog, lateness));
		alloc_append(&text, " (%s on average)",
			     each_step(lateness, lateness->waiting_ns).text);
		if (lateness->came_late)
			alloc_append(&text, ", which was behind already when its trace began");
	} else if (lateness && lateness->kind == LATENESS_WANDERING) {
		text = alloc_printf(
			"Every rank waits %s or more, now for one rank and now for another",
			each_step(lateness, lateness->waiting_ns).text);
	} else if (lateness && lateness->also_late.count) {
		text = alloc_string("No one rank is always the late one");
	} else if (lateness && lateness->by_collectives) {
		return alloc_string("Their collectives show no one rank that the others wait for.");
	} else if (group->evidence == LAG_GPU_TIME) {
		return alloc_printf(
			"The slowest on the GPU is %s, with %s of work%s against the others' median of %s. No collectives were seen, so we cannot tell if they wait for it.",
			wording_rank(catalog, group->slowest->id).text,
			units_duration(group->slowest_ns).text,
			group->slowest->step_ns ? " a step" : "",
			units_duration(group->others_ns).text);
	} else if (catalog_process(catalog, group->members.items[0]->id)->flags &
		   PROCESS_CLOCK_IN_DOUBT) {
		return alloc_string(
			"Who waits for whom is unknown: their clocks cannot be aligned by collectives that are of several groups and name none. Trace them live, or with a profiler that records each kernel's group.");
	} else if (!lateness && group->members.count > 1 && group->members.items[0]->collectives) {
		return alloc_string(
			"None of their collectives was found on two ranks, so who waits for whom is unknown. Trace all ranks over the same steps.");
	} else {
		return NULL;
	}
	append_reason(&text, lateness);
	alloc_append(&text, ".");
	append_others(&text, lateness);
	return text;
}

char *phrase_missing_ranks(const struct advice *advice, const struct rank_group *group)
{
	const struct summary *summary = advice->collector.summary;
	struct rank_numbers missing = { 0 };
	char *numbers, *text;
	uint32_t size = rank_group_missing(group, summary, &missing);

	if (!missing.numbers.count ||
	    (group->members.count == 1 && !group->members.items[0]->collectives)) {
		array_free(&missing.numbers);
		return NULL;
	}
	numbers = phrase_rank_numbers(&missing, RUNS_NAMED);
	if (group->members.count == 1)
		text = alloc_printf(
			"This is one rank of %u, so how much of its communication is waiting is unknown. Give the files of all ranks together.",
			size);
	else
		text = alloc_printf(
			"Rank%s %s of %u %s not in the trace. Waiting for a missing rank counts as transfer, and it may be the late one.",
			plural(missing.numbers.count), numbers, size,
			missing.numbers.count == 1 ? "is" : "are");
	free(numbers);
	array_free(&missing.numbers);
	return text;
}
