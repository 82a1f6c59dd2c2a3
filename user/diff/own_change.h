// SPDX-License-Identifier: BSD-2-Clause
/*
 * A change in a part of a run makes its steps vary just as a disturbed machine does. What the time
 * went to tells them apart.
 */
#pragma once

#include "diff/comparison.h"

/* A busy machine, a slow disk or another process can bring about any other cause. */
bool own_change_has_cause(enum idle_cause cause);

/* The part of a step's change that neither the machine nor chance explains. Follows the noise. */
double own_change_ns(const struct comparison *comparison, double change_percent);
/* The part of it that is waiting for a CPU. */
double own_change_without_cpu_ns(const struct comparison *comparison);
