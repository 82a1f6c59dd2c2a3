// SPDX-License-Identifier: BSD-2-Clause
#include "import/periods.h"

struct sighting *periods_add_sighting(struct periods *periods, const struct job_file *file)
{
	struct sighting *sighting = alloc_new(struct sighting);

	sighting->file = file;
	array_push(&periods->sightings, sighting);
	return sighting;
}

static bool names_differ(const char *a, const char *b)
{
	return *a && *b && strcmp(a, b) != 0;
}

/* The boot tells the host. Its name does not: each container may give it another. */
static bool is_same_live_process(const struct sighting *earlier, const struct sighting *later,
				 bool overlap)
{
	const struct process *a = &earlier->last, *b = &later->last;

	if (a->boot_id && b->boot_id ? a->boot_id != b->boot_id :
				       earlier->file->same_boot != later->file->same_boot)
		return false;
	/* One that was seen to begin after the other's end is new, if only by an exec. */
	return (a->start_ticks == b->start_ticks || !a->start_ticks || !b->start_ticks) &&
	       (a->rank == b->rank || a->rank == RANK_NONE || b->rank == RANK_NONE) &&
	       (overlap || (b->flags & PROCESS_JOINED_LATE));
}

/* They have one pid, and the earlier began no later. */
static bool is_same_process(const struct sighting *earlier, const struct sighting *later)
{
	bool overlap = later->last.start_ns < earlier->last.end_ns;
	bool knows_hosts = *earlier->host && *later->host;

	if (!earlier->has_calls || !later->has_calls || names_differ(earlier->name, later->name))
		return false;
	if (later->file->source == SOURCE_LIVE)
		return is_same_live_process(earlier, later, overlap);
	if (names_differ(earlier->host, later->host))
		return false;
	/* A process runs one profiler at a time, and containers have the same pids on every host.
	 */
	return earlier->last.rank == later->last.rank &&
	       (!overlap || later->last.rank != RANK_NONE || knows_hosts ||
		earlier->file->is_recording || later->file->is_recording);
}

static bool can_join(const struct job_process *process, const struct sighting *sighting)
{
	array_each(earlier, &process->sightings) {
		if ((*earlier)->file == sighting->file || !is_same_process(*earlier, sighting))
			return false;
	}
	return true;
}

static void join_process(struct periods *periods, struct sighting *sighting)
{
	for (size_t i = periods->processes.count; i-- && !sighting->process;) {
		struct job_process *process = periods->processes.items[i];

		if (process->sightings.items[0]->last.pid != sighting->last.pid)
			break;
		if (can_join(process, sighting))
			sighting->process = process;
	}
	if (!sighting->process) {
		sighting->process = alloc_new(struct job_process);
		sighting->process->index = periods->processes.count;
		array_push(&periods->processes, sighting->process);
	}
	array_push(&sighting->process->sightings, sighting);
}

static void add_periods(struct sighting *sighting)
{
	struct job_process *process = sighting->process;
	struct period rest = { sighting->last.start_ns, sighting->last.end_ns, sighting };

	array_each(gap, &sighting->gaps) {
		if (gap->start_ns < rest.start_ns || gap->end_ns >= rest.end_ns)
			continue;
		if (gap->start_ns > rest.start_ns)
			array_push(&process->periods,
				   (struct period){ rest.start_ns, gap->start_ns, sighting });
		rest.start_ns = gap->end_ns;
	}
	array_push(&process->periods, rest);
}

static int by_start_then_longest(const void *a, const void *b)
{
	const struct period *left = a, *right = b;

	return ORDER_OF(left->start_ns, right->start_ns) ?: ORDER_OF(right->end_ns, left->end_ns);
}

static void remove_overlaps(struct job_process *process)
{
	struct period *periods = process->periods.items;
	size_t kept = 0;

	array_sort(&process->periods, by_start_then_longest);
	for (size_t i = 0; i < process->periods.count; i++) {
		struct period *before = kept ? &periods[kept - 1] : NULL;

		if (before && periods[i].end_ns <= before->end_ns)
			continue;
		if (before && periods[i].start_ns < before->end_ns) {
			periods[i].continues = true;
			before->end_ns = periods[i].start_ns;
		}
		periods[i].sighting->has_period = true;
		periods[kept++] = periods[i];
	}
	process->periods.count = kept;
}

static void shift(struct sighting *sighting)
{
	int64_t shift_ns = sighting->file->shift_ns;

	sighting->last.start_ns += shift_ns;
	sighting->last.end_ns += shift_ns;
	array_each(gap, &sighting->gaps) {
		gap->start_ns += shift_ns;
		gap->end_ns += shift_ns;
	}
	array_each(wait, &sighting->resumed)
		wait->end_ns += shift_ns;
}

static int by_pid_then_start(const void *a, const void *b)
{
	const struct process *left = &(*(struct sighting *const *)a)->last;
	const struct process *right = &(*(struct sighting *const *)b)->last;

	return ORDER_OF(left->pid, right->pid) ?: ORDER_OF(left->start_ns, right->start_ns);
}

static bool is_timed(const struct sighting *sighting)
{
	return sighting->last.flags & PROCESS_DEVICE_TIMES;
}

/* Launches with no names and times would pass for start-up. A dump is needed for its hang. */
static bool lacks_times_of_others(const struct sighting *sighting)
{
	if (is_timed(sighting) || (sighting->last.flags & PROCESS_SAMPLED))
		return false;
	array_each(other, &sighting->process->sightings) {
		if (is_timed(*other) && !((*other)->last.flags & PROCESS_SAMPLED))
			return true;
	}
	return false;
}

void periods_find(struct periods *periods)
{
	array_each(sighting, &periods->sightings)
		shift(*sighting);
	array_sort(&periods->sightings, by_pid_then_start);
	array_each(sighting, &periods->sightings)
		join_process(periods, *sighting);
	array_each(sighting, &periods->sightings) {
		(*sighting)->lacks_times = lacks_times_of_others(*sighting);
		if (!(*sighting)->lacks_times)
			add_periods(*sighting);
	}
	array_each(process, &periods->processes)
		remove_overlaps(*process);
}

void periods_free(struct periods *periods)
{
	array_each(sighting, &periods->sightings) {
		array_free(&(*sighting)->gaps);
		array_free(&(*sighting)->resumed);
		free(*sighting);
	}
	array_each(process, &periods->processes) {
		array_free(&(*process)->sightings);
		array_free(&(*process)->periods);
		free(*process);
	}
	array_free(&periods->sightings);
	array_free(&periods->processes);
}

/* What a file clipped to its own start lies at that very instant, and the one before has it whole.
 */
static size_t period_at(const struct job_process *process, uint64_t time_ns)
{
	size_t begun = array_bisect(period, &process->periods,
				    period->start_ns + period->continues <= time_ns);

	return begun ? begun - 1 : 0;
}

bool sighting_speaks_at(const struct sighting *sighting, uint64_t time_ns)
{
	const struct job_process *process = sighting->process;

	time_ns = MAX(MIN(time_ns, sighting->last.end_ns - 1), sighting->last.start_ns);
	return process->periods.items[period_at(process, time_ns)].sighting == sighting;
}

void sighting_finish_call(const struct sighting *sighting, struct call *call)
{
	const struct job_process *process = sighting->process;

	for (size_t i = period_at(process, call->start_ns) + 1; i < process->periods.count; i++) {
		const struct period *period = &process->periods.items[i];

		if (!(call->flags & CALL_UNFINISHED) || period->start_ns >= call->end_ns)
			break;
		array_each(wait, &period->sighting->resumed) {
			if (wait->tid != call->tid || wait->end_ns <= call->end_ns)
				continue;
			call->end_ns = wait->end_ns;
			call->flags &= wait->unfinished ? ~0 : ~CALL_UNFINISHED;
		}
	}
}
