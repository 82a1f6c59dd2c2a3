// SPDX-License-Identifier: BSD-2-Clause
/* Compares one phase of two runs, for the same amount of work. docs/reference/diff.md has the
 * rules. */
#pragma once

#include "advice/advice.h"
#include "analysis/ranks.h"
#include "diff/noise.h"
#include "diff/table.h"

/* A change of under a hundredth of the time is not stressed. */
#define NOTABLE_SHARE 0.01

/* With less of their work in the same kernels, two loops need other evidence to be the same. */
#define LIKENESS_MIN 0.1

enum diff_scale {
	SCALE_STEPS, /* each run by its own steps */
	SCALE_WORK,  /* by how often the kernels ran that both have */
	SCALE_NONE,
	SCALE_COUNT,
};

enum diff_total {
	TOTAL_TIME,
	TOTAL_WAITING,
	TOTAL_GPU_BUSY,
	TOTAL_GPU_IDLE,
	TOTAL_COUNT,
};

enum diff_table_kind {
	TABLE_TIME, /* its rows add up to TOTAL_TIME */
	TABLE_WAITS,
	TABLE_LINES,
	TABLE_KERNELS,
	TABLE_COUNT,
};

/* Why the times of two sides say nothing of their speeds. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_ONE_SIDE,
	OBSTACLE_NOT_TIMED,
	OBSTACLE_OTHER_KIND, /* such as training against evaluation */
	OBSTACLE_OTHER_WORK, /* they have hardly a kernel and no line in common */
	OBSTACLE_OTHER_SIZE, /* a step of one holds the work of several of the other */
	OBSTACLE_COUNT,
};

/* Why a phase does not pass the gate. The later ones are told first. */
enum objection {
	OBJECTION_NONE,
	OBJECTION_REQUESTED, /* it is asked for by name, and cannot be compared */
	OBJECTION_WORKER,    /* it is a worker's main phase, and cannot be compared */
	OBJECTION_GROWN,
};

/* One program of one run: a process, or the ranks of a job. */
struct diff_run {
	const struct advice *advice;
	const struct rank_group *group; /* NULL if that run has no such program */
};

/* One phase of such a program. */
struct diff_side {
	struct diff_run run;
	const struct phase *phase; /* its first process's; NULL for all of a run with none */
	ARRAY(const struct assessment *) members; /* of that phase; none if the run lacks it */
	uint64_t steps;				  /* of all its members; 0 unless each has a loop */
	uint64_t steady_ns;			  /* the same */
	double divisor;				  /* what makes its figures comparable */
	double totals[TOTAL_COUNT];
};

struct comparison {
	struct diff_side sides[SIDES];
	bool is_main;
	enum diff_scale scale;
	bool per_step;	   /* else figures are of as much work as the run before has */
	bool lopsided;	   /* the runs may hold different parts of their steps */
	bool device_times; /* in both */
	bool has_sites;	   /* in both */
	double likeness;   /* from 0 to 1: how far the same kernels fill the GPU's time */
	double work_ratio; /* of a step after to one before, by their common kernels; or 0 */
	enum obstacle obstacle;
	enum objection objection; /* see gate.h */
	struct noise noise;
	double own_change_percent; /* of the time before: see own_change.h */
	struct diff_table tables[TABLE_COUNT];
};

/* A loop has a name only on evidence, which one of the runs may lack. */
static inline bool phase_kinds_may_agree(enum phase_kind a, enum phase_kind b)
{
	enum phase_kind low = MIN(a, b), high = MAX(a, b);

	return low == high || (low == PHASE_LOOP && high <= PHASE_DECODE) ||
	       (low == PHASE_PREFILL && high == PHASE_CALL_OPENING);
}

/* Follows the setting of is_main, and of each side's run, phase and members. */
void comparison_make(struct comparison *comparison);
void comparison_free(struct comparison *comparison);

/* The side that names it. */
static inline const struct diff_side *comparison_latest(const struct comparison *comparison)
{
	return &comparison->sides[comparison->sides[AFTER].members.count ? AFTER : BEFORE];
}

static inline const char *comparison_name(const struct comparison *comparison)
{
	const struct phase *phase = comparison_latest(comparison)->phase;

	return phase ? phase->name : phase_kind_names[PHASE_WORK];
}

/* Whether a change to it counts in every step of a longer run. */
bool comparison_repeats(const struct comparison *comparison);

static inline bool comparison_is_main_or_repeats(const struct comparison *comparison)
{
	return comparison->is_main || comparison_repeats(comparison);
}

static inline bool comparison_is_other_loop(const struct comparison *comparison)
{
	return !comparison->is_main && comparison_repeats(comparison);
}

/* Whether its mean or its median has moved by more than the noise, and by NOTABLE_SHARE. */
bool comparison_has_changed(const struct comparison *comparison);

/* These need OBSTACLE_NONE. More than 0 is slower. The median's is 0 where the noise is unknown. */
double comparison_percent(const struct comparison *comparison);
double comparison_median_percent(const struct comparison *comparison);

/* What the program itself does differently is no noise, however much it makes its steps vary. */
bool comparison_mean_is_beyond_noise(const struct comparison *comparison);

enum growth {
	GROWTH_WITHIN_LIMIT,
	GROWTH_WITHIN_NOISE, /* it is over the limit, but chance could explain it */
	GROWTH_OF_MEAN,
	GROWTH_OF_MEDIAN, /* where a few stray steps leave the mean in doubt */
};

enum growth comparison_growth(const struct comparison *comparison, double limit_percent);
