// SPDX-License-Identifier: BSD-2-Clause
/*
 * Observes the analysis, and finds each process's steps. Events wait in a window. Whenever that is
 * full, its loops are found afresh, and its earlier steps are measured and leave it. A selection
 * may be too little to find steps in, so it observes the uncut view, and keeps what is selected.
 */
#pragma once

#include "analysis/view.h"
#include "steps/phase.h"

struct step_finder;

/* What is known of a run only at its end. */
struct run_facts {
	struct span work; /* from the end of its setting up to the end of its last operation */
	uint64_t end_ns;
	bool joined_late; /* so one pass through a model may be all that the trace has */
	bool has_holes;	  /* so its steps cannot be counted */
};

/* option is the text of --step, or NULL. */
struct step_finder *step_finder_new(struct catalog *catalog, const struct view *view,
				    const char *option);
struct observer *step_finder_observer(struct step_finder *finder);
/* Once for each process, after its last record. */
struct phase_list step_finder_finish(struct step_finder *finder, uint32_t process,
				     const struct run_facts *run);
/* The option, if nothing in the trace matched it; else NULL. These two take NULL. */
const char *step_finder_unmatched_option(const struct step_finder *finder);
void step_finder_free(struct step_finder *finder);
