// SPDX-License-Identifier: BSD-2-Clause
/* What is kept of one process's steps once they have left the window. */
#pragma once

#include "steps/slow_steps.h"

#define NO_LOOP UINT32_MAX

/* The time of kernels outside compiling; without device times, their number. */
struct kernel_work {
	uint64_t ns, selected_ns;
};

/* Those that are selected. */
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
	/* The rest are of the whole trace. */
	uint64_t rounds;
	struct span span;	/* from its first round to its last, warm-up included */
	uint64_t first_step_ns; /* when the first of its plain steps began; or 0 */
	bool has_openings;
	struct kernel_work work;
	/* Its events since other work last broke into it, and how often that ended a long run. */
	uint64_t unbroken_events, long_runs;
};

struct known_stretch {
	struct span span;
	/* With a loop PHASE_LOOP, PHASE_CALL_OPENING, PHASE_WARM_UP or PHASE_PART_OF_STEP. */
	enum phase_kind kind;
	uint32_t loop;
	uint64_t steps;
};

/* All zero but for the first four is a process that has done nothing. */
struct step_history {
	const struct catalog *catalog;
	uint32_t process;
	uint64_t covered_ns;  /* until when */
	struct span selected; /* steps and stretches are kept only within it */
	bool follows_step;    /* covered_ns is the end of a step */
	uint32_t going_on;    /* the loop that the window begins with: its index plus one, or 0 */
	/* That loop may be an inner one, but even the largest window showed nothing around it. */
	bool runs_flat_out;
	struct kernel_work work;
	ARRAY(struct known_loop) loops;
	ARRAY(struct known_stretch) stretches;
	uint64_t unlisted_ns[PHASE_KIND_COUNT]; /* past the last stretch that there was room for */
	bool lacks_stretches;
	bool has_too_few_updates;
};

enum taking {
	TAKE_IF_MANY, /* the earlier steps, if the window has so many that it need not grow */
	TAKE_EARLIER,
	TAKE_ALL,
};

static inline void history_add_work(const struct step_history *history, struct kernel_work *work,
				    struct span kernel)
{
	uint64_t ns = MAX(span_length_ns(kernel), 1);

	work->ns += ns;
	if (kernel.end_ns >= history->selected.start_ns &&
	    kernel.start_ns < history->selected.end_ns)
		work->selected_ns += ns;
}

/* Takes steps in, and removes from the window what is done with. Returns whether it did. */
bool history_take(struct step_history *history, struct step_window *window, enum taking taking);
/* Follows the last of those: what is left of the run had no steps. */
void history_cover(struct step_history *history, const struct step_window *window,
		   uint64_t until_ns);
/* Counts the call that the loop is in, if any. */
void history_end_call(const struct step_history *history, struct known_loop *loop);
/* Whether its rounds turned out to be parts of steps that are too long for the window. */
bool history_is_inner_loop(const struct known_loop *loop);
/* The share of one loop's launches whose kernels the other has too, by their names alone. */
unsigned int history_shared_percent(const struct event_types *types, const struct known_loop *loop,
				    const struct known_loop *other);
