// SPDX-License-Identifier: BSD-2-Clause
/* Finds the loops in a window: by --step, else by the program's marks, and by inference. */
#pragma once

#include "steps/rounds.h"

struct found_loop {
	enum step_source source;
	enum phase_kind kind;
	bool is_whole_pass, may_be_inner; /* as its anchor says */
	struct extent usual;		  /* the events of one round */
};

struct found_loops {
	ARRAY(struct found_loop) loops;
	struct round_list list;	  /* of all of them, in order */
	struct round_list tokens; /* inside the first loop's rounds, if those are marked */
	bool has_too_few_updates; /* it trains, but shows no whole step */
};

/* in_calls: it begins within a loop that is known to be run in calls. */
struct found_loops loops_find(const struct step_window *window, bool in_calls);
void found_loops_free(struct found_loops *found);
