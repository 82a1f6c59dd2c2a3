// SPDX-License-Identifier: BSD-2-Clause
/* What is kept of one process's steps once they have left the window. */
#pragma once

#include "steps/slow_steps.h"

#define NO_LOOP UINT32_MAX

struct loop_steps {
	struct step_times times;
	struct slow_steps slow;
	uint64_t tails_ns; /* in its phase, but in none of the steps */
};

struct known_loop {
	enum step_source source;
	enum phase_kind kind;
	struct positions types;	   /* of the kernels in a round, sorted */
	struct positions launches; /* the type of each kernel of a usual round */
	struct loop_steps steps, openings;
	struct step_times calls, tokens;
	struct span open_call;
	uint64_t rounds, last_end_ns;
	uint64_t work_ns; /* without device times, its launches */
	/* Its events since other work last broke into it, and how often that ended a long run. */
	uint64_t unbroken_events, long_runs;
};

struct known_stretch {
	struct span span;
	/* PHASE_LOOP, PHASE_CALL_OPENING or PHASE_WARM_UP, with a loop; else what has no steps. */
	enum phase_kind kind;
	uint32_t loop;
	uint64_t steps;
};

/* All zero but for the first four is a process that has done nothing. */
struct step_history {
	const struct catalog *catalog;
	uint32_t process;
	uint64_t covered_ns; /* until when */
	bool is_cut;	     /* by --from, so its first steps are not the run's first */
	bool follows_step;   /* that is the end of a step */
	uint32_t going_on;   /* the loop that the window begins with: its index plus one, or 0 */
	/* That loop may be an inner one, but even the largest window showed nothing around it. */
	bool runs_flat_out;
	ARRAY(struct known_loop) loops;
	ARRAY(struct known_stretch) stretches;
	uint64_t unlisted_ns[PHASE_KIND_COUNT]; /* past the last stretch that there was room for */
	bool lacks_stretches;
};

enum taking {
	TAKE_IF_MANY, /* the earlier steps, if the window has so many that it need not grow */
	TAKE_EARLIER,
	TAKE_ALL,
};

/* Takes steps in, and removes from the window what is done with. Returns whether it did. */
bool history_take(struct step_history *history, struct step_window *window, enum taking taking);
/* Follows the last of those: what is left of the run had no steps. */
void history_cover(struct step_history *history, const struct step_window *window,
		   uint64_t until_ns);
/* Whether its rounds turned out to be parts of steps that are too long for the window. */
bool history_is_inner_loop(const struct known_loop *loop);
/* The share of one loop's launches whose kernels the other has too, by their names alone. */
unsigned int history_shared_percent(const struct event_types *types, const struct known_loop *loop,
				    const struct known_loop *other);
