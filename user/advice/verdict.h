// SPDX-License-Identifier: BSD-2-Clause
/* What holds a process up in one phase. docs/reference/findings.md gives the rules. */
#pragma once

#include "advice/advice.h"

/* Divides the steady state among its causes, and names the one that holds the process up. */
void verdict_reach(struct assessment *assessment, const struct savings *savings);

/* The cause that has the most of the idle time, if that is a third of it; else IDLE_UNKNOWN. */
enum idle_cause verdict_idle_cause(const struct assessment *assessment);

/* The calls that made the copies that a wait was for; all zero if it was for none. */
struct tally verdict_copies_of(const struct assessment *assessment, const struct topic *wait);
/* Whether they moved so little that waiting for the GPU was all of their cost. */
bool verdict_copies_are_small(const struct tally *copies);
