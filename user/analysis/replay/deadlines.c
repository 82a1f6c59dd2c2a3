// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/replay/deadlines.h"

#include <math.h>

#define LINES_MAX 32
/* Lengths that differ by less say nothing, as the clocks are read about this far from the sleep. */
#define TELLING_NS 2000.0
#define TELLING_MIN 12
/* A period that differs from the last by more has a pause in it, which a change may remove. */
#define UNEVEN_SHARE 0.25

struct timed_line {
	struct delay_origin origin;
	uint32_t fence;
	bool is_anchored;		     /* that fence was set in this schedule */
	double end_ns, period_ns, length_ns; /* of the last time */
	/* Times that its length changed; and those in which its period changed by under half that.
	 */
	uint64_t telling, steadier;
	double even_ns;
	uint64_t even_periods;
	ARRAY(struct period {
		size_t task;
		double ns;
	}) periods; /* in this schedule */
};

static struct timed_line *find_line(const struct deadlines *deadlines, struct delay_origin origin)
{
	array_each(line, &deadlines->lines) {
		if (delay_origins_equal(line->origin, origin))
			return line;
	}
	return NULL;
}

/* Whatever else varies, a line of a fixed length is steadier at most one time in six. */
static bool has_deadlines(const struct timed_line *line)
{
	return line->telling >= TELLING_MIN && line->steadier * 2 > line->telling;
}

void deadlines_add(struct deadlines *deadlines, struct schedule *schedule,
		   struct delay_origin origin, double length_ns)
{
	struct timed_line *line = find_line(deadlines, origin);
	uint32_t thread = array_last(&schedule->tasks)->thread;
	double end_ns = schedule_time(schedule, thread), period_ns, period_change_ns, change_ns;
	size_t task = schedule->tasks.count - 1;

	if (!line && deadlines->lines.count == LINES_MAX)
		return;
	if (!line) {
		array_push(&deadlines->lines,
			   (struct timed_line){ origin, schedule_new_fence(schedule),
						.end_ns = end_ns });
		line = array_last(&deadlines->lines);
	}
	period_ns = end_ns - line->end_ns;
	period_change_ns = fabs(period_ns - line->period_ns);
	change_ns = fabs(length_ns - line->length_ns);
	if (line->period_ns > 0 && change_ns >= TELLING_NS) {
		line->telling++;
		line->steadier += period_change_ns * 2 < change_ns;
	}
	if (line->is_anchored && period_change_ns < line->period_ns * UNEVEN_SHARE) {
		array_push(&line->periods, (struct period){ task, period_ns });
		line->even_ns += period_ns;
		line->even_periods++;
	} else {
		schedule_assign(schedule, line->fence, thread);
	}
	line->is_anchored = true;
	line->end_ns = end_ns;
	line->period_ns = period_ns;
	line->length_ns = length_ns;
}

void deadlines_settle(struct deadlines *deadlines, struct schedule *schedule)
{
	array_each(line, &deadlines->lines) {
		for (size_t i = 0; has_deadlines(line) && i < line->periods.count; i++) {
			struct task *task = &schedule->tasks.items[line->periods.items[i].task];

			task->fence = line->fence;
			task->length_ns = line->periods.items[i].ns;
		}
		array_free(&line->periods);
		line->is_anchored = false;
	}
}

uint64_t deadlines_period_ns(const struct deadlines *deadlines, struct delay_origin origin)
{
	const struct timed_line *line = find_line(deadlines, origin);

	return line && has_deadlines(line) && line->even_periods ?
		       (uint64_t)(line->even_ns / (double)line->even_periods) :
		       0;
}

void deadlines_free(struct deadlines *deadlines)
{
	array_each(line, &deadlines->lines)
		array_free(&line->periods);
	array_free(&deadlines->lines);
}
