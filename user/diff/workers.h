// SPDX-License-Identifier: BSD-2-Clause
/*
 * Compares like processes that go each at its own pace. Their mean would hide one that got slower
 * behind one that got faster, and their pids come in any order. So they are paired by their speeds.
 */
#pragma once

#include "diff/diff.h"

/* Adds a program to the diff for each of them. Returns false if this one is to be taken whole. */
bool workers_compare(struct diff *diff, const struct diff_program *whole);
