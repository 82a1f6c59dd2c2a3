// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the calls that never returned, and had lasted far longer than their process's waits do. A
 * dump, or a recording that was cut short, lists those itself; a trace that was stopped does not.
 */
#pragma once

#include "analysis/view.h"

/* Its owner calls unreturned_init, and gives the observer to a view. */
struct unreturned {
	struct observer observer;
	ARRAY(struct process_calls) processes; /* by id */
	ARRAY(struct evidence) found;	       /* each open wait, and then its last launches */
};

void unreturned_init(struct unreturned *calls);
/* At the end. Adds them to the catalog's evidence, but for processes that have open waits there. */
void unreturned_report(struct unreturned *calls, struct catalog *catalog);
void unreturned_free(struct unreturned *calls);
