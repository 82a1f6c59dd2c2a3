// SPDX-License-Identifier: BSD-2-Clause
/* The answer of `diff`, in words. */
#pragma once

#include "diff/diff.h"

/* That a side's job failed, or NULL. The caller frees it. */
char *diff_failure(const struct diff *diff, enum side side);

/* Which of a program's processes a pair of workers is, or NULL. The caller frees it. */
char *diff_workers(const struct diff_program *program);

/* Who waits for whom on one side of a paired program, or NULL. The caller frees it. */
char *diff_lateness(const struct diff_program *program, enum side side);

/* What keeps a phase of the run after from being judged, as a predicate. */
const char *diff_lack(const struct comparison *phase);

/* A larger noise comes of a few stray steps, and says nothing of how two runs would differ. */
bool diff_noise_is_telling(const struct comparison *comparison);

/*
 * Whether the answer is about it: a phase that fails the gate, a loop that changed or is not
 * comparable, or else the main one.
 */
bool diff_phase_leads(const struct diff_program *program, const struct comparison *phase);

/*
 * A sentence or two on one phase of a paired program, which the caller frees. The main phase always
 * has them. Any other has NULL, unless it leads or comes more or less often.
 */
char *diff_outcome(const struct diff_program *program, const struct comparison *phase);
/* Of another loop that comes much more or less often, though its steps may be as before; or NULL.
 */
char *diff_frequency(const struct diff_program *program, const struct comparison *phase);
