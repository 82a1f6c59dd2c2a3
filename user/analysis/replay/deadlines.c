// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/deadlines.h"

#include <math.h>

#define LINES_MAX 16
/* Lengths that differ by less say nothing, as the clocks are read about this far from the sleep. */
#define TELLING_NS 2000.0
#define TELLING_MIN 8
/* With few of them, a bare majority could be chance. */
#define SURPLUS_MIN 4
/* A sleep overruns by less than this, unless the machine is busy. */
#define SHIFT_MIN_NS 200000.0
#define RECENT_PERIODS 15
/* A loop that keeps to a clock is this close to it, in most of at least so many steps. */
#define ON_TIME_NS 250000.0
#define ON_TIME_SHARE 0.02
#define ON_TIME_MIN 48

/* Whether a line's ends stay at whole periods from one of them, however many go by. */
struct grid {
	double first_ns, period_ns;
	uint64_t ends, on_time;
	double off_ns; /* their distances from it, each counted up to ON_TIME_NS */
};

/* One time that a line waited. */
struct line_wait {
	double end_ns, length_ns; /* both 0 in a step in which it did not */
};

struct timed_line {
	struct delay_origin origin;
	uint32_t stack; /* of the call that follows it */
	uint32_t fence; /* the last arrival there */
	bool in_that_call;
	double arrival_ns;
	struct line_wait wait, wait_before;
	/* Periods run from end to end, in two steps running. */
	double period_ns, length_ns; /* of the last one */
	double recent_ns[RECENT_PERIODS];
	uint64_t periods;
	double unevenness_ns; /* from each to the next, counted up to ON_TIME_NS */
	/* Times that its length changed; and that its period then changed under half as much. */
	uint64_t telling, steadier;
	/* Times that the rest of the loop did by far; and the period under a quarter as much. */
	uint64_t shifts, made_up;
	struct grid grids[2];
	ARRAY(struct arrival {
		size_t task;
		bool was_early; /* in this step and the one before */
	}) arrivals;		/* in this schedule */
};

static struct timed_line *find_line(const struct deadlines *deadlines, struct delay_origin origin)
{
	array_each(line, &deadlines->lines) {
		if (delay_origins_equal(line->origin, origin))
			return line;
	}
	return NULL;
}

static int by_value(const void *a, const void *b)
{
	return ORDER_OF(*(const double *)a, *(const double *)b);
}

static double usual_period_ns(const struct timed_line *line)
{
	size_t count = MIN(line->periods, RECENT_PERIODS);
	double ns[RECENT_PERIODS];

	memcpy(ns, line->recent_ns, sizeof(ns));
	qsort(ns, count, sizeof(*ns), by_value);
	return ns[count / 2];
}

/* A line of a fixed length is steadier at most one time in six, and makes up one time in twelve. */
static bool makes_up_for_the_rest(const struct timed_line *line)
{
	return (line->telling >= TELLING_MIN && line->steadier * 2 > line->telling + SURPLUS_MIN) ||
	       (line->made_up >= TELLING_MIN && line->made_up * 2 > line->shifts);
}

/* Without a clock, a loop whose steps happen to be that long strays further than they vary. */
static double grid_period_ns(const struct timed_line *line)
{
	for (size_t i = 0; line->telling >= TELLING_MIN && i < LENGTH_OF(line->grids); i++) {
		const struct grid *grid = &line->grids[i];

		if (grid->on_time >= ON_TIME_MIN && grid->on_time * 4 > grid->ends * 3 &&
		    grid->off_ns * (double)line->periods < line->unevenness_ns * (double)grid->ends)
			return grid->period_ns;
	}
	return 0;
}

/* 0 if it has none. All lines of a loop that keeps to a clock do so, but only one sets the pace. */
static double deadline_period_ns(const struct deadlines *deadlines, const struct timed_line *line)
{
	if (makes_up_for_the_rest(line))
		return usual_period_ns(line);
	array_each(other, &deadlines->lines) {
		if (makes_up_for_the_rest(other) ||
		    (grid_period_ns(other) > 0 &&
		     other->unevenness_ns * (double)line->periods <
			     line->unevenness_ns * (double)other->periods))
			return 0;
	}
	return grid_period_ns(line);
}

void deadlines_note_delay(struct deadlines *deadlines, struct schedule *schedule,
			  struct delay_origin origin, uint32_t stack, double length_ns)
{
	struct timed_line *line = find_line(deadlines, origin);

	if (!line && deadlines->lines.count == LINES_MAX)
		return;
	if (!line) {
		array_push(&deadlines->lines,
			   (struct timed_line){ origin, stack, schedule_new_fence(schedule) });
		line = array_last(&deadlines->lines);
	}
	/* The first step is often followed by another call than the rest are. */
	if (line->stack != stack && line->periods < RECENT_PERIODS) {
		line->stack = stack;
		line->arrival_ns = 0;
	}
	if (line->stack == stack) {
		line->wait = (struct line_wait){
			schedule_time(schedule, array_last(&schedule->tasks)->thread), length_ns
		};
		line->in_that_call = false;
	}
}

/* Programs ask for whole milliseconds, or for a whole number of steps in a second. */
static void follow_grids(struct timed_line *line)
{
	double end_ns = line->wait.end_ns;

	if (line->periods == RECENT_PERIODS) {
		double ns = fmax(usual_period_ns(line), NS_PER_MS);

		line->grids[0] = (struct grid){ end_ns, round(ns / NS_PER_MS) * NS_PER_MS };
		line->grids[1] = (struct grid){ end_ns, NS_PER_S / fmax(round(NS_PER_S / ns), 1) };
	}
	for (size_t i = 0; line->periods >= RECENT_PERIODS && i < LENGTH_OF(line->grids); i++) {
		struct grid *grid = &line->grids[i];
		double off_ns = fabs(remainder(end_ns - grid->first_ns, grid->period_ns));

		grid->ends++;
		grid->on_time += off_ns < fmin(ON_TIME_NS, grid->period_ns * ON_TIME_SHARE);
		grid->off_ns += fmin(off_ns, ON_TIME_NS);
	}
}

static void note_period(struct timed_line *line)
{
	double period_ns = line->wait.end_ns - line->wait_before.end_ns;
	double period_change_ns = fabs(period_ns - line->period_ns);
	double change_ns = fabs(line->wait.length_ns - line->length_ns);
	double shift_ns =
		fabs(period_ns - line->wait.length_ns - (line->period_ns - line->length_ns));

	if (line->periods && shift_ns >= SHIFT_MIN_NS) {
		line->shifts++;
		line->made_up += period_change_ns * 4 < shift_ns;
	}
	if (line->periods && change_ns >= TELLING_NS) {
		line->telling++;
		line->steadier += period_change_ns * 2 < change_ns;
	}
	line->unevenness_ns += fmin(period_change_ns, ON_TIME_NS);
	line->recent_ns[line->periods++ % RECENT_PERIODS] = line->period_ns = period_ns;
	line->length_ns = line->wait.length_ns;
	follow_grids(line);
}

static void add_arrival(struct timed_line *line, struct schedule *schedule,
			const struct deadline_arrival *arrival)
{
	bool was_early = line->wait.length_ns > 0 && line->wait_before.length_ns > 0;
	struct task *task = host_thread_add_task(arrival->thread, schedule, arrival->after,
						 arrival->start_ns, arrival->start_ns);

	task->kind = TASK_DELAY;
	task->length_ns = arrival->start_ns - line->arrival_ns;
	if (line->arrival_ns > 0 && task->length_ns > 0) {
		array_push(&line->arrivals,
			   (struct arrival){ schedule->tasks.count - 1, was_early });
		if (was_early)
			note_period(line);
	}
	schedule_assign(schedule, line->fence, arrival->thread->fence);
	line->arrival_ns = arrival->start_ns;
	line->wait_before = line->wait;
	line->wait = (struct line_wait){ 0 };
}

const struct delay_origin *deadlines_arrive(struct deadlines *deadlines, struct schedule *schedule,
					    const struct deadline_arrival *arrival)
{
	array_each(line, &deadlines->lines) {
		bool arrives = line->stack == arrival->stack && !line->in_that_call;

		line->in_that_call = line->stack == arrival->stack;
		if (arrives) {
			add_arrival(line, schedule, arrival);
			return &line->origin;
		}
	}
	return NULL;
}

void deadlines_settle(struct deadlines *deadlines, struct schedule *schedule)
{
	array_each(line, &deadlines->lines) {
		double period_ns = deadline_period_ns(deadlines, line);

		for (size_t i = 0; period_ns > 0 && i < line->arrivals.count; i++) {
			struct arrival arrival = line->arrivals.items[i];
			struct task *task = &schedule->tasks.items[arrival.task];

			task->fence = line->fence;
			if (!arrival.was_early)
				task->length_ns = MIN(task->length_ns, period_ns);
		}
		array_free(&line->arrivals);
	}
}

uint64_t deadlines_period_ns(const struct deadlines *deadlines, struct delay_origin origin)
{
	const struct timed_line *line = find_line(deadlines, origin);

	return line ? (uint64_t)fmax(deadline_period_ns(deadlines, line), 0) : 0;
}

void deadlines_free(struct deadlines *deadlines)
{
	array_each(line, &deadlines->lines)
		array_free(&line->arrivals);
	array_free(&deadlines->lines);
}
